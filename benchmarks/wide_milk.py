"""`discover` against the best linear model on the simulated wide-range milk evaporator.

Each seed draws its own trials. Models are fitted on the training trial and get the validation trial's first 50 rows
and its inputs. They are scored against its noise-free signals. The linear model is picked on that very score.

    python benchmarks/wide_milk.py [--seeds 0 1 2] [--outputs x3 T2 Q3 | --outputs all]
"""

import argparse

import pandas as pd
from calandria import plants, subnets
from calandria.plants.reference import wide_milk


def linear_plants(inputs: list[str], outputs: list[str]) -> dict[str, plants.Plant]:
    graphs = {}
    for lags in (2, 4, 8):
        for refine, how in ((False, "least squares"), (True, "trained through time")):
            graphs[f"ARX, {lags} lags, {how}"] = dict.fromkeys(outputs, subnets.ARX(inputs, lags=lags, refine=refine))
    for states in (2, 4, 6, 8, 12):
        graphs[f"state space, {states} states"] = {tuple(outputs): subnets.StateSpace(inputs, states=states)}
    return {name: plants.Plant(blocks, dt=10) for name, blocks in graphs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--outputs", nargs="+", default=["x3", "T2", "Q3"])
    arguments = parser.parse_args()
    reference, rows = wide_milk(), {}
    inputs = list(reference.excitation)
    outputs = list(reference.noise) if arguments.outputs == ["all"] else arguments.outputs
    for seed in arguments.seeds:
        train, _, validation = reference.trials(seed=seed)
        linear = {name: plant.fit(train.log) for name, plant in linear_plants(inputs, outputs).items()}
        linear["discover, linear"] = plants.discover(train.log, inputs=inputs, outputs=outputs, nonlinear=False)
        found = plants.discover(train.log, inputs=inputs, outputs=outputs, seed=seed)
        score = plants.compare({"discover": found, **linear}, validation.log, warmup=50, truth=validation.truth).score
        best = score[list(linear)].idxmin()
        rows[seed] = {"discover": score["discover"], "linear": score[best], "ratio": score["discover"] / score[best]}
        print(f"Seed {seed}: the best linear model is {best}.\n{found}", flush=True)
    print(f"\nScaled MSE (simulated)\n{pd.DataFrame(rows).T.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
