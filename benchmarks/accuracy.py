"""The default neural graph against linear graphs with the same reads and lags, on the simulated evaporator.

Each seed draws its own trials and its own starting weights. The models get the validation record's inputs
and nothing else, and are scored against its noise-free signals.

    python benchmarks/accuracy.py [--seeds 0 1 2 3 4] [--same-row] [--noise-free] [--trainer adam]
"""

import argparse
from collections.abc import Sequence

import pandas as pd
from calandria.plants import compare
from calandria.plants.reference import evaporator, evaporator_graph
from calandria.subnets import ARX, Local
from fresh import timed


def scores(
    product: str, seeds: Sequence[int], *, same_row: bool = False, noise_free: bool = False, trainer: str = "levenberg"
) -> pd.DataFrame:
    plants = {
        "nets": evaporator_graph(Local, same_row=same_row),
        "least-squares ARX": evaporator_graph(ARX, same_row=same_row),
        "linear, trained jointly": evaporator_graph(ARX, same_row=same_row, refine=True),
    }
    reference, rows = evaporator(product), {}
    for seed in seeds:
        train, stop, validation = reference.trials(seed=seed)
        log, stopping = (trial.truth if noise_free else trial.log for trial in (train, stop))
        models, seconds = {}, {}
        for name, plant in plants.items():
            seconds[name], models[name] = timed(plant.fit, log, stop=stopping, seed=seed, trainer=trainer)
        score = compare(models, validation.log[list(reference.excitation)], truth=validation.truth).score
        rows[seed] = {
            **score[list(plants)],
            "nets / ARX": score["nets"] / score["least-squares ARX"],
            "nets / joint linear": score["nets"] / score["linear, trained jointly"],
            "nets' fit (s)": seconds["nets"],
        }
    return pd.DataFrame(rows).T.rename_axis("seed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--same-row", action="store_true", help="let all three read upstream signals at lags 0 to 2")
    parser.add_argument("--noise-free", action="store_true", help="train on the true signals: what the wiring allows")
    parser.add_argument("--trainer", default="levenberg")
    arguments = parser.parse_args()
    for product in ("water", "milk"):
        table = scores(product, **vars(arguments))
        table.loc["median"] = table.median()
        print(f"\n{product} (simulated): scaled MSE on validation\n{table.to_string(float_format='{:.4g}'.format)}")


if __name__ == "__main__":
    main()
