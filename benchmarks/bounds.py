"""The accuracy and the speed of fitting, against the bounds that a change has to keep. It fails if one is exceeded.

    python benchmarks/bounds.py [--parts scoreboard published ...] [--data FOLDER]

Each part runs one of the other benchmarks, in short. The scoreboard's peers are not run again: their recorded scores
are used. Times are over those of release 0.1.0, which runs beside this one. `bioprocess.py` needs scikit-learn.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import accuracy
import bioprocess
import closed_loop_logs
import datasets
import disturbances
import growth
import pandas as pd
import published
import scoreboard
from calandria.plants import cross_validate, discover
from disturbances import geometric_mean
from fresh import at_commit, fresh

RELEASE = "7b9140a"
Figures = Iterator[tuple[str, float, float]]
"""What is measured, its value, and the most that it may be."""


def public_records(data: Path) -> Figures:
    scores = pd.Series(
        {
            name: scoreboard.scored(discover(case.train, inputs=case.inputs, outputs=case.outputs), case)
            for name, case in datasets.scoreboard(data).items()
        }
    )
    yield "over the best peer, geometric mean", geometric_mean(scores / scoreboard.RECORDED.min(axis=1)), 0.95
    for name, ratio in (scores / scoreboard.RECORDED["ARX"]).items():
        yield f"{name} over ARX", ratio, 1.05


def protocols(data: Path) -> Figures:
    """Each bound is a tenth above the worst seed of 0.1.0."""
    tanks, silverbox = datasets.tanks(data), datasets.silverbox(data)
    yield "tanks, black box (V)", published.rmse(published.found(tanks, 0), tanks), 0.5
    yield "tanks, physics (V)", published.rmse(published.TANKS.fit(tanks.train), tanks), 0.35
    model = published.found(silverbox["arrow"], 0)
    for name, bound in (("multisine", 0.23), ("arrow", 0.43)):
        yield f"Silverbox {name} (mV)", 1000 * published.rmse(model, silverbox[name]), bound


def yeast(data: Path) -> Figures:
    plants, runs = bioprocess.yeast_runs(data)
    yield "biomass (g/L)", cross_validate({"hybrid": plants["hybrid"]}, runs).rmse.loc["cX", "hybrid"], 1.4


def feedback(data: Path) -> Figures:
    """0.1.0 marks 23 of the logs with steps."""
    counts = closed_loop_logs.outcomes(10).groupby(level=1).sum()
    yield "wrong and not marked, of 180", counts["wrong"].sum(), 0
    yield "marked in spite of setpoint steps, of 90", counts.loc["steps", "marked"], 25


def evaporator(data: Path) -> Figures:
    """Each bound is a tenth above the figure of 0.1.0."""
    for product, same_row, bound in (("water", False, 0.0118), ("milk", False, 0.0074), ("water", True, 0.0011)):
        median = accuracy.scores(product, range(5), same_row=same_row)["nets"].median()
        yield f"{product}, {'same-row reads' if same_row else 'lags 1 to 3'}", median, bound


def times(data: Path) -> Figures:
    fits = [(growth.with_samples, 10**power, "samples", "seconds") for power in (4, 5, 6)]
    for fit, size, unit, key in fits + [(growth.with_blocks, count, "blocks", "fit (s)") for count in (13, 100)]:
        yield f"{size} {unit}, over 0.1.0", fresh(fit, size)[key] / at_commit(RELEASE, fit, size)[key], 1.5


def drift(data: Path) -> Figures:
    errors = disturbances.nonlinear(2)
    yield "nonlinear plants, geometric mean", geometric_mean(errors.drop(columns="none")), 0.24
    yield "the same with no load", geometric_mean(errors["none"]), 0.019  # a tenth above 0.1.0


def bad_rows(data: Path) -> Figures:
    for name, change in disturbances.bad_rows(2).max().items():
        yield f"largest change of a gain, {name}", change, 0.05


PARTS = {
    "scoreboard": public_records,
    "published": protocols,
    "yeast": yeast,
    "feedback": feedback,
    "evaporator": evaporator,
    "growth": times,
    "drift": drift,
    "bad-rows": bad_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--data", type=Path, default=datasets.FOLDER)
    arguments, exceeded = parser.parse_args(), 0
    for part in arguments.parts:
        for what, value, bound in PARTS[part](arguments.data):
            exceeded += not value <= bound
            verdict = "ok" if value <= bound else "EXCEEDED"
            print(f"{part:<12}{what:<45}{value:>10.3g}  at most {bound:<8g}{verdict}", flush=True)
    sys.exit(f"{exceeded} bound(s) exceeded." if exceeded else 0)


if __name__ == "__main__":
    main()
