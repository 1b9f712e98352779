"""Users' frames, checked and turned into records."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..subnets.arrays import Floats
from ..subnets.errors import DataError, suggestion
from ..subnets.graph.tape import Record
from .clock import Clock
from .logs.signals import with_signals

Logs = pd.DataFrame | Sequence[pd.DataFrame]

MAX_INPUT_GAP = 5
"""Rows for which a missing input is taken to have kept its last value."""


def frames(logs: Logs, what: str = "the log") -> dict[str, pd.DataFrame]:
    """One frame or several, each under the name by which messages call it."""
    if isinstance(logs, pd.DataFrame):
        return {what: logs}
    if not isinstance(logs, Sequence) or not logs or not all(isinstance(log, pd.DataFrame) for log in logs):
        raise DataError(f"Give {what} as a pandas DataFrame or a list of them, not {type(logs).__name__}.")
    return {f"record {i} of {what}": log for i, log in enumerate(logs, start=1)}


def _column(frame: pd.DataFrame, name: str, label: str) -> Floats:
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(f"There are {column.shape[1]} columns named {name!r} in {label}. Keep one of them.")
    values = pd.Series(pd.to_numeric(column, errors="coerce")).to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(values) & column.notna().to_numpy()).any():
        row = int(bad.argmax())
        raise DataError(
            f"{name!r} holds {str(column.iloc[row])!r} at row {row} of {label}. Use a number, or NaN for no reading."
        )
    return values


def _input(frame: pd.DataFrame, name: str, label: str) -> Floats:
    if name not in frame:
        raise DataError(
            f"The input {name!r} is not a column of {label}, and no block predicts it. "
            f"{suggestion(name, frame.columns)}"
        )
    series = pd.Series(_column(frame, name, label))
    held = series.ffill(limit=MAX_INPUT_GAP).bfill(limit_area="outside", limit=MAX_INPUT_GAP).to_numpy()
    if (missing := np.isnan(held)).any():
        raise DataError(
            f"The input {name!r} has no value for more than {MAX_INPUT_GAP} rows around row {missing.argmax()} of "
            f"{label}. prepare(log, inputs=[...]) holds tags that are logged slowly or on change, and splits the log "
            "at real gaps."
        )
    return held


def record(
    frame: pd.DataFrame,
    inputs: Sequence[str],
    outputs: Sequence[str],
    clock: Clock,
    signals: Mapping[str, str],
    label: str = "the log",
) -> Record:
    """The inputs, and the outputs with NaN where they are not measured."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"Give {label} as one pandas DataFrame, not {type(frame).__name__}.")
    if not len(frame):
        raise DataError(f"There are no rows in {label}.")
    clock.check(frame.index, label)
    frame = with_signals(frame, signals, clock, [*inputs, *outputs], optional=outputs)
    held, unmeasured = {name: _input(frame, name, label) for name in inputs}, np.full(len(frame), np.nan)
    return held | {name: _column(frame, name, label) if name in frame else unmeasured for name in outputs}
