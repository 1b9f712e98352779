"""What a drifting load and bad rows do to a fit with default options. All logs are simulated.

python benchmarks/disturbances.py [--parts steps nonlinear bad-rows] [--seeds 3] [--against 7b9140a]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from calandria.plants import Model, Plant, discover
from calandria.subnets import ARX, Dense, Local, Physics, StateSpace
from disturbed_logs import DRIFTS, PROCESSES, SPOILS, lag_log, process_log, spoiled, step_test
from fresh import at_commit

_LOAD = 0.5  # its standard deviation, over that of what the inputs do
_STEPS, _WARMUP = 150, 50
BLOCKS = {
    "ARX": ARX(["u", "d"]),
    "ARX, refined": ARX(["u", "d"], refine=True),
    "Local": Local(["u", "d"]),
    "Dense": Dense(["u", "d"]),
    "StateSpace": StateSpace(["u", "d"], states=2),
    "Physics": Physics("k * (c + a * (u - 50) + b * (d - 20) - y)", params={"k": 0.2, "c": 55, "a": 1, "b": 0.5}),
}


def _step_responses(model: Model, log: pd.DataFrame) -> np.ndarray:
    rest = pd.DataFrame(log.mean().to_dict(), range(4 * _STEPS))
    is_after = rest.index >= 3 * _STEPS
    runs = [
        [model.simulate(rest.assign(**{name: rest[name] + side * is_after}))["y"][is_after] for side in (0.25, -0.25)]
        for name in log.columns.drop("y")
    ]
    return np.array([2 * (up - down) for up, down in runs])


def steps(seeds: int) -> pd.DataFrame:
    """The error of the step responses that `discover` finds in a linear plant's test, over their size."""
    rows = {}
    for (i, kind), seed in product(enumerate(DRIFTS), range(seeds)):
        log, truth = step_test(100 * i + seed, kind, (1200, 800, 2400)[seed % 3], _LOAD, _STEPS)
        found = _step_responses(discover(log, inputs=list(log.columns.drop("y")), outputs=["y"]), log)
        rows.setdefault(kind, {})[seed] = np.linalg.norm(found - truth) / np.linalg.norm(truth)
    return pd.DataFrame(rows)


def nonlinear(seeds: int) -> pd.DataFrame:
    """One hand-set net learns each plant, and runs free on new inputs against that plant without load or noise.

    The score is the error's standard deviation over the output's. An offset is left to a controller's estimator.
    """
    rows = {}
    for name, (i, kind), seed in product(PROCESSES, enumerate([*DRIFTS, "none"]), range(seeds)):
        load = (kind, _LOAD) if kind in DRIFTS else ("smooth", 0)
        log, truth = process_log(name, 100 * i + seed, *load, 0.01), process_log(name, 1000 + seed, "smooth", 0, 0)
        inputs, outputs = (list(log.filter(like=letter)) for letter in "uy")
        model = Plant({tuple(outputs): Dense(inputs, lags=2, hidden=6)}).fit(log)
        errors = (model.simulate(truth, warmup=_WARMUP) - truth)[_WARMUP:]
        rows.setdefault(kind, {})[name, seed] = (errors.std() / truth.std())[outputs].mean()
    return pd.DataFrame(rows)


def bad_rows(seeds: int) -> pd.DataFrame:
    """The largest relative change of a gain, when 2 % of the rows are bad: in the output, an input, or all signals."""
    rows = {}
    for (name, block), seed in product(BLOCKS.items(), range(seeds)):
        plant, log = Plant({"y": block}), lag_log(seed)
        clean = plant.fit(log).gains["gain"]
        cases = [*product(["y"], SPOILS), *product(["u", "u d y"], ["zero", "-9999"])]
        for (signals, kind), run in product(cases, (1, 3, 10)):
            bad = log.assign(**{signal: spoiled(log[signal], kind, run, seed) for signal in signals.split()})
            try:
                change = (plant.fit(bad).gains["gain"] / clean - 1).abs()
            except ValueError:  # as every CalandriaError is
                change = clean * np.inf
            rows.setdefault(name, {})[signals, kind, run, seed] = change.fillna(np.inf).max()
    return pd.DataFrame(rows)


def geometric_mean(table: pd.DataFrame | pd.Series) -> float:
    return float(np.exp(np.log(table).mean(axis=None)))


PARTS = {"steps": steps, "nonlinear": nonlinear, "bad-rows": bad_rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--against", help="A commit to measure in place of this one.")
    arguments = parser.parse_args()
    for part in (PARTS[name] for name in arguments.parts):
        table = at_commit(arguments.against, part, arguments.seeds) if arguments.against else part(arguments.seeds)
        summary = pd.DataFrame({"geometric mean": np.exp(np.log(table).mean()), "largest": table.max()}).T
        print(
            part.__doc__, *(t.to_string(float_format="{:.3g}".format) for t in (table, summary)), sep="\n", flush=True
        )


if __name__ == "__main__":
    main()
