"""What a log holds, and what in it would trouble a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ...subnets.errors import listed
from ..clock import MAX_INPUT_GAP, spelt
from . import holding
from .batches import batch_column, batches
from .grid import rounded

_COLLINEAR = 0.995
_STUCK = 0.2  # of the readings in one unbroken run of a value, in a signal that otherwise keeps moving
_ROWS_FOR_CORRELATION = 20_000


@dataclass(frozen=True, repr=False)
class Inspection:
    sampling: str
    signals: pd.DataFrame
    """A row for each signal."""
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.sampling, self.signals.to_string(float_format="{:.5g}".format, na_rep=""), *self.notes])


def _remark(readings: pd.Series, rows: int) -> str:
    if readings.empty:
        return "no readings"
    if not pd.api.types.is_numeric_dtype(readings):
        return f"states {listed(readings.value_counts().index, 4)}"
    values = readings.to_numpy(float)
    changes = np.flatnonzero(np.diff(values))
    if not len(changes):
        return "constant"
    if holding.is_held(values) and holding.drifts(values):
        return f"holds each value for about {np.median(np.diff(changes)):.0f} readings"
    longest = np.diff(changes, prepend=-1, append=len(readings) - 1).max()
    if longest > max(_STUCK * len(readings), 10) and len(changes) > 0.5 * (len(readings) - longest) > 5:
        return f"stuck for {longest:,} readings"
    return "sparse" if len(readings) < 0.5 * rows else ""


def _sampling(log: pd.DataFrame) -> tuple[str, list[str]]:
    """A line on the clock, and notes on its faults. In a table of batches, each batch has a clock of its own."""
    column = batch_column([log], None, ())
    runs = [frame.index for [frame] in batches([log], column, []).values()] if column else [log.index]
    index: Any = log.index
    rows = f"{len(index):,} rows" + (f" of {len(runs)} batches, by {column!r}" if column else "")
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return f"{rows}, with no time column", []
    steps = np.concatenate([(run[1:] - run[:-1]) / pd.Timedelta(seconds=1) for run in runs])
    before = runs[0][:-1].append([run[:-1] for run in runs[1:]])
    span = f"from {index.min()} to {index.max()}".replace("0 days ", "")
    if not (steps > 0).any():
        return f"{len(index):,} row(s) {span}", []
    step = rounded(float(np.median(steps[steps > 0])))
    gaps = steps > (MAX_INPUT_GAP + 1) * step
    counts = {
        f"gap(s), the longest of {pd.Timedelta(seconds=round(steps.max()))} after {before[int(steps.argmax())]}": gaps,
        "step(s) are off that by more than a tenth": (steps > 0) & ~gaps & (np.abs(steps - step) > 0.1 * step),
        "stamp(s) are repeated": np.concatenate([run.duplicated() for run in runs]),
        "stamp(s) are earlier than the one before": steps < 0,
    }
    notes = [
        f"{found.sum():,} {text}.".replace("0 days ", "").replace("off that", f"off {spelt(step)}")
        for text, found in counts.items()
        if found.any()
    ]
    return f"{rows}, every {spelt(step)}, {span}", notes


def inspect_log(log: pd.DataFrame) -> Inspection:
    """The sampling and its gaps, each signal's range, and signals that are stuck or move together."""
    numbers, units = log.select_dtypes("number"), log.attrs.get("units", {})
    columns = {
        "unit": [units.get(name, "") for name in log],
        "readings": log.count(),
        "min": numbers.min(),
        "mean": numbers.mean(),
        "max": numbers.max(),
        "std": numbers.std(),
        "remark": [_remark(column.dropna(), len(log)) for _, column in log.items()],
    }
    table = pd.DataFrame(columns, index=log.columns)
    if discarded := log.attrs.get("discarded"):
        table.insert(2, "discarded", [discarded.get(name, 0) for name in log])
    moving = numbers.loc[:, (numbers.max() > numbers.min()).to_numpy()].iloc[:: len(log) // _ROWS_FOR_CORRELATION + 1]
    together = np.abs(moving.corr(min_periods=10).to_numpy()) > _COLLINEAR
    groups = scipy.sparse.csgraph.connected_components(together, directed=False)[1] if len(together) else np.zeros(0)
    sampling, notes = _sampling(log)
    for group in np.unique(groups):
        if (groups == group).sum() > 1:
            notes.append(
                f"{listed(moving.columns[groups == group])} move together, so a fit cannot tell their effects apart."
            )
    return Inspection(sampling, table, (*log.attrs.get("notes", ()), *notes))
