"""The default neural graph against linear graphs with the same reads and lags, on the simulated evaporator.

Each seed draws its own trials and its own starting weights. The models get the validation record's inputs
and nothing else, and are scored against its noise-free signals.

    python benchmarks/accuracy.py [--seeds 0 1 2 3 4]
"""

import argparse
import time

import pandas as pd
from calandria.plants import compare
from calandria.plants.reference import evaporator, evaporator_graph
from calandria.subnets import ARX, Local

PLANTS = {
    "nets": evaporator_graph(Local),
    "least-squares ARX": evaporator_graph(ARX),
    "linear, trained jointly": evaporator_graph(ARX, refine=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    seeds = parser.parse_args().seeds
    for product in ("water", "milk"):
        reference, rows = evaporator(product), {}
        for seed in seeds:
            train, stop, validation = reference.trials(seed=seed)
            models, seconds = {}, {}
            for name, plant in PLANTS.items():
                began = time.perf_counter()
                models[name] = plant.fit(train.log, stop=stop.log, seed=seed)
                seconds[name] = time.perf_counter() - began
            inputs = validation.log[list(reference.excitation)]
            score = compare(models, inputs, truth=validation.truth).score
            rows[seed] = {
                **score[list(PLANTS)],
                "nets / ARX": score["nets"] / score["least-squares ARX"],
                "nets / joint linear": score["nets"] / score["linear, trained jointly"],
                "nets' fit (s)": seconds["nets"],
            }
        table = pd.DataFrame(rows).T.rename_axis("seed")
        table.loc["median"] = table.median()
        print(
            f"\n{product} (simulated): scaled MSE on validation\n{table.to_string(float_format='{:.4g}'.format)}"
        )


if __name__ == "__main__":
    main()
