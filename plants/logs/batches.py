"""Tables that hold many batches, with a column that says which."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...subnets.errors import DataError, require_known

BATCH_NAME = re.compile(
    r"(?i)(batch|lot(e|to)?|run|chargen?|campaign|experiment|exp|trial)"
    r"[ _.-]?(id|no\.?|nr\.?|num(ber|mer)?|name|ref|code|#)?"
)
_SWITCH = {"0", "1", "on", "off", "yes", "no", "run", "running", "stop", "stopped"}
_IDLE = {"0", "-", "none", "idle"}
_LEAST_ROWS = 3  # in the usual batch. With fewer, the table has a row for each batch


def label_text(label: Any) -> str:
    """A cell that names something, with 7.0 as 7."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label).strip()


def _labels(column: Any) -> Any:
    """The batch of each row, or NaN between batches. A label that stands only in a batch's first row holds on."""
    if column.count() == column.nunique():
        return column.ffill()
    firsts = column[column != column.shift()].dropna()
    recurring = firsts[firsts.duplicated()].unique()
    return column.mask(column.isin([label for label in recurring if label_text(label).lower() in _IDLE]))


def _names_batches(log: pd.DataFrame, name: str) -> bool:
    labels = _labels(log[name])
    codes = pd.factorize(labels)[0]
    known = codes[codes >= 0]
    if not known.any() or np.median(np.bincount(known)) < _LEAST_ROWS:
        return False
    is_in_blocks = np.count_nonzero(np.diff(known)) == known.max()
    steps_back = np.asarray(log.index[1:] < log.index[:-1])
    if not BATCH_NAME.fullmatch(name):  # whatever its name, if elapsed time starts again just where it changes
        is_dated = isinstance(log.index, pd.DatetimeIndex)
        return is_in_blocks and not is_dated and np.array_equal(steps_back, np.diff(codes) != 0)
    if pd.api.types.is_numeric_dtype(labels) and (labels.dropna() % 1 != 0).any():  # a charge in kg
        return False
    # Run may also be a switch, whose two states come and go on one clock.
    is_switch = {label_text(label).lower() for label in labels.dropna().unique()} <= _SWITCH and not steps_back.any()
    runs_in_parallel = log.index.has_duplicates and not pd.DataFrame({"t": log.index, "b": codes}).duplicated().any()
    return (is_in_blocks and not is_switch) or runs_in_parallel


def batch_column(
    logs: Sequence[pd.DataFrame], stated: str | Literal[False] | None, used: Collection[str]
) -> str | None:
    """The column that names the batches, if there is one. Those in `used` are signals of the plant."""
    if stated is not None:
        require_known([stated] if stated else [], [name for log in logs for name in log], "a column of the log")
        return stated or None
    for log in logs:
        starts_again = not isinstance(log.index, pd.DatetimeIndex) and not log.index.is_monotonic_increasing
        names = [name for name in log if isinstance(name, str) and name not in used]
        named = [name for name in names if BATCH_NAME.fullmatch(name)]
        # A label is a better name for a batch than one of its constants.
        others = sorted(names, key=lambda name: pd.api.types.is_numeric_dtype(log[name])) if starts_again else []
        if name := next((name for name in (*named, *others) if _names_batches(log, name)), None):
            return name
    return None


def batches(logs: Sequence[pd.DataFrame], column: str, notes: list[str]) -> dict[str, list[pd.DataFrame]]:
    """The frames of each batch, by its label. A log without the `column` is divided by the batches' dates."""
    found: dict[str, list[pd.DataFrame]] = {}
    for log in (log for log in logs if column in log):
        labels = _labels(log[column])
        if outside := labels.isna().sum():
            notes.append(f"{outside:,} row(s) belong to no batch, and are left out.")
        for label, rows in log.groupby(labels.to_numpy(), sort=False):
            found.setdefault(label_text(label), []).append(rows)
    spans = {label: (min(f.index.min() for f in own), max(f.index.max() for f in own)) for label, own in found.items()}
    for log in (log for log in logs if column not in log):
        zones = {getattr(one.index, "tz", "none") is None for one in logs}
        if not all(isinstance(one.index, pd.DatetimeIndex) for one in logs) or len(zones) > 1:
            raise DataError(
                f"{log.attrs.get('source', 'One log')} has no column {column!r}, and no dates that tell which batch "
                "its rows belong to. Add the column."
            )
        is_used = np.zeros(len(log), bool)
        for label, (start, end) in spans.items():
            if (inside := np.asarray((log.index >= start) & (log.index <= end))).any():
                found[label].append(log[inside])
                is_used |= inside
        if outside := (~is_used).sum():
            notes.append(f"{outside:,} row(s) belong to no batch, and are left out.")
    return found
