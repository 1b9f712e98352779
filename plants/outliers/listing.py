"""The bad readings of a fit, as users see them."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from .outliers import Outliers

_SHOWN = 3  # runs of a signal, in a note


class BadRun(NamedTuple):
    """Bad readings in a row."""

    signal: str
    log: str
    time: str
    """The index of the first, as text."""
    row: int
    """Its position in that log, from 0."""
    readings: int


def bad_runs(outliers: Outliers, logs: Mapping[str, pd.DataFrame]) -> tuple[BadRun, ...]:
    labels = list(logs)
    return tuple(
        BadRun(name, labels[i], str(logs[labels[i]].index[rows.start]), rows.start, rows.stop - rows.start)
        for name, i, rows in outliers.spans()
    )


def notes_on(runs: Sequence[BadRun]) -> list[str]:
    notes = []
    for name, group in groupby(runs, key=lambda run: run.signal):
        own = list(group)
        places = [f"{run.time} in {run.log}" for run in own[:_SHOWN]]
        more = f", and {len(own) - _SHOWN} more places that model.outliers lists" if len(own) > _SHOWN else ""
        count = sum(run.readings for run in own)
        notes.append(f"{count} bad reading(s) of {name!r} were left out of training: at {', '.join(places)}{more}.")
    return notes
