"""Users' frames, checked and turned into records."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats
from ...subnets.errors import DataError, suggestion
from ...subnets.graph.tape import Record
from ..clock import MAX_INPUT_GAP, Clock
from .cells import MAX_READING
from .signals import sources, spans_time, with_signals

Logs = pd.DataFrame | Sequence[pd.DataFrame]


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
    if (bad := ~(np.abs(values) < MAX_READING) & column.notna().to_numpy()).any():
        row = int(bad.argmax())
        raise DataError(
            f"{name!r} holds {str(column.iloc[row])!r} at row {row} of {label}. Use a number, or NaN for no reading."
        )
    if 0 < np.abs(np.nan_to_num(values)).max(initial=0) < MAX_READING**-3:
        raise DataError(f"The values of {name!r} in {label} are too small to square. Give it in another unit.")
    return values


def _require_input(frame: pd.DataFrame, name: str, label: str) -> None:
    if name not in frame:
        raise DataError(
            f"The input {name!r} is not a column of {label}, and no block predicts it. "
            f"{suggestion(name, frame.columns)}"
        )


def _held(frame: pd.DataFrame, name: str, label: str) -> Floats:
    _require_input(frame, name, label)
    series = pd.Series(_column(frame, name, label))
    return series.ffill(limit=MAX_INPUT_GAP).bfill(limit_area="outside", limit=MAX_INPUT_GAP).to_numpy()


def _input(frame: pd.DataFrame, name: str, label: str) -> Floats:
    if (missing := np.isnan(held := _held(frame, name, label))).any():
        raise DataError(
            f"The input {name!r} has no value for more than {MAX_INPUT_GAP} rows around row {missing.argmax()} of "
            f"{label}. prepare(log, inputs=[...]) holds tags that are logged slowly or on change, and splits the log "
            "at real gaps."
        )
    return held


def is_timed(frame: pd.DataFrame, clock: Clock) -> bool:
    """Whether the rows are samples at `clock`'s pace, and not batches."""
    try:
        clock.check(frame.index, "")
    except DataError:
        return False
    return not pd.api.types.is_integer_dtype(frame.index)


def _cell_by_cell(frame: pd.DataFrame, name: str, label: str, clock: Clock) -> Floats:
    _require_input(frame, name, label)
    if not frame[name].notna().to_numpy().any() and len(frame) > MAX_INPUT_GAP:
        raise DataError(f"The input {name!r} has no value in {label}. Fill it in, or leave it out of the plant.")
    return (_held if is_timed(frame, clock) else _column)(frame, name, label)


def record(
    frame: pd.DataFrame,
    inputs: Sequence[str],
    outputs: Sequence[str],
    clock: Clock,
    signals: Mapping[str, str],
    label: str = "the log",
    *,
    has_memory: bool,
) -> dict[str, Floats]:
    """The inputs, and the outputs with NaN where they are not measured.

    For a plant with no memory any index will do, and inputs may be NaN.
    """
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"Give {label} as one pandas DataFrame, not {type(frame).__name__}.")
    if not len(frame):
        raise DataError(f"There are no rows in {label}.")
    derived = (name for name in sources(inputs, signals, frame.columns) if name in signals and name not in frame)
    if has_memory or any(spans_time(signals[name]) for name in derived):
        clock.check(frame.index, label)
    frame = with_signals(frame, signals, clock, [*inputs, *outputs], optional=outputs)
    read = _input if has_memory else partial(_cell_by_cell, clock=clock)
    return {name: read(frame, name, label) for name in inputs} | {
        name: _column(frame, name, label) if name in frame else np.full(len(frame), np.nan) for name in outputs
    }


def filled(rows: Record, means: Mapping[str, float]) -> dict[str, Floats]:
    return {**rows, **{name: np.where(np.isnan(rows[name]), mean, rows[name]) for name, mean in means.items()}}
