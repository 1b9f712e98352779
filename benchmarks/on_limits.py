"""The Shell column, priced onto its limits: does it settle with a wrong model, and what does that cost?

The plant is made later by a tenth of the horizon, or one of its twelve gains is made 30 % higher or lower. The swing is
the largest range of an output over the last 150 of 600 samples, without noise. Nominal performance is measured on the
plant as it was tested, with noise and unmeasured load steps.

    python benchmarks/on_limits.py [--against 7b9140a] [--models FOLDER]
"""

import argparse
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from calandria.mpc import CV
from fault_matrix import Fault, run
from fresh import at_commit
from true_plants import Case, Shell, shell

ZONES = {
    "TopEP": CV(low=-0.1, high=0.1),
    "SideEP": CV(low=-0.1, high=0.1),
    "BotT": CV(low=-0.5, rank=2),
    "TopT": CV(low=-0.7, high=0.7, rank=3),
}


def priced(case: Case) -> Case:
    return replace(case, cv=ZONES, mv={**case.mv, "BotDuty": replace(case.mv["BotDuty"], price=1)})


def swing(case: Case, controller: object, later: int = 0, factors: object = 1.0, steps: int = 600) -> float:
    wrong = replace(case, plant=lambda _: Shell(later, factors), noise=dict.fromkeys(case.noise, 1e-6))
    tail = run(controller, Fault(wrong, np.random.default_rng(0)), steps, {})[list(ZONES)].iloc[-steps // 4 :]
    return float((tail.max() - tail.min()).max())


def one_gain(output: int, source: int, factor: float) -> np.ndarray:
    factors = np.ones_like(Shell.gains)
    factors[output, source] = factor
    return factors


def measured(folder: Path) -> pd.Series:
    case, rng = priced(shell(folder)), np.random.default_rng(0)
    controller = case.controller()
    later = 2 * (controller.horizon // 10)
    swings = [swing(case, controller, 0, one_gain(*each)) for each in product(range(4), range(3), (0.7, 1.3))]
    loads = {step: {"UpperDuty": rng.uniform(-0.4, 0.4)} for step in range(200, 3000, 200)}
    rows = run(controller, Fault(case, rng), 3000, loads)
    excess = pd.DataFrame({name: rows[name] - rows[name].clip(*v.limits) for name, v in ZONES.items()}).abs()
    return pd.Series(
        {
            "extra dead time (min)": later,
            "swing with it": swing(case, controller, later),
            "swing with it and all gains +30 %": swing(case, controller, later, 1.3),
            "worst swing with one gain off": max(swings),
            "of those 24, swings above 0.01": sum(one > 0.01 for one in swings),
            "nominal: mean of the priced input": rows["BotDuty"].mean(),
            "nominal: mean excess of the end points": excess[["TopEP", "SideEP"]].mean(axis=None),
            "nominal: mean excess of the temperatures": excess[["BotT", "TopT"]].mean(axis=None),
            "nominal: largest excess": excess.max(axis=None),
            "nominal: travel of the inputs in a sample": rows[list(case.mv)].diff().abs().mean(axis=None),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", help="Another commit to measure.")
    parser.add_argument("--models", type=Path, help="A folder in which the fitted model is kept.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.models or Path(scratch)
        results = {arguments.against: at_commit(arguments.against, measured, folder)} if arguments.against else {}
        table = pd.DataFrame(results | {"now": measured(folder)})
    print(f"Simulated\n{table.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
