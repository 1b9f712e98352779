"""The published Cascaded Tanks and Silverbox protocols (nonlinearbenchmark.org).

A model is fitted on the training record, reads the output in the first 50 test rows, and runs free over the rest.

    python benchmarks/published.py [--data FOLDER] [--cases tanks physics silverbox] [--seeds 0 1 2]
"""

import argparse
import time
from pathlib import Path

import datasets
from calandria.plants import Model, Plant, discover
from calandria.subnets import Physics
from datasets import WARMUP, Case

# Two tanks that drain by Torricelli's law plus a linear term, in volts of the level sensor. Only the lower level is
# measured. What the pump adds to a full upper tank spills, in part into the lower one. The sensor reads up to 10 V.
NET_INFLOW = "pump * u - drain * sqrt(max(upper, 1e-6)) - loss * upper"
TANKS = Plant(
    {
        "spill": Physics(f"max({NET_INFLOW}, 0) * (1 + tanh((upper - 10) / 0.2)) / 2", algebraic=True),
        "upper": Physics(f"{NET_INFLOW} - spill", params={"pump": 0.04, "drain": 0.05, "loss": 0}),
        "gain": Physics(
            "passed * sqrt(max(upper, 1e-6)) + also * upper + caught * spill"
            " - leak * sqrt(max(lower, 1e-6)) - seep * lower",
            params={"passed": 0.06, "caught": 0.5, "leak": 0.06, "also": 0, "seep": 0},
            algebraic=True,
        ),
        "lower": Physics("gain - max(gain, 0) * (1 + tanh((lower - brim) / 0.2)) / 2", params={"brim": 10}),
        "y": Physics("min(lower + zero, 10)", params={"zero": 0}, algebraic=True),
    },
    dt=4,
)


def rmse(model: Model, case: Case) -> float:
    return float(case.rmse(model.simulate(case.question, warmup=WARMUP)[case.outputs].to_numpy())[0])


def report(name: str, model: Model, case: Case, factor: float, unit: str) -> None:
    print(f"{name}: {factor * rmse(model, case):.3f} {unit}", flush=True)


def found(case: Case, seed: int) -> Model:
    began = time.perf_counter()
    model = discover(case.train, inputs=case.inputs, outputs=case.outputs, seed=seed)
    print(f"Seed {seed}: {model.plant.blocks['y'].summary}, in {time.perf_counter() - began:.0f} s")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.FOLDER)
    parser.add_argument("--cases", nargs="+", default=["tanks", "physics", "silverbox"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    tanks, silverbox = datasets.tanks(arguments.data), datasets.silverbox(arguments.data)
    for seed in arguments.seeds if "tanks" in arguments.cases else ():
        report("Cascaded Tanks, black box", found(tanks, seed), tanks, 1, "V")
    if "physics" in arguments.cases:
        model = TANKS.fit(tanks.train)
        print({name: round(value, 4) for name, value in model.parameters.items()})
        report("Cascaded Tanks, physics", model, tanks, 1, "V")
    for seed in arguments.seeds if "silverbox" in arguments.cases else ():
        model = found(silverbox["arrow"], seed)
        for name, case in silverbox.items():
            report(f"Silverbox, {name}", model, case, 1000, "mV")


if __name__ == "__main__":
    main()
