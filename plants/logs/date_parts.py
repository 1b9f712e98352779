"""Dates that are spread over columns of numbers: year, month, day, hour and so on."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats
from . import stamps
from .table import Table

# MM is the month, and mm the minute.
_DATE_PARTS = (r"(?i)year|yr|yy(yy)?|jahr", r"MM|(?i:month|mon?|monat)", r"(?i)day|dd?|dy|tag")
_TIME_PARTS = {
    r"(?i)hours?|hh|hr|stunde": (3600, 24),
    r"mm|(?i:minutes?|min|mn|mi)": (60, 59),
    r"(?i)seconds?|sec|ss|sekunde": (1, 60),
    r"(?i)ms|msec|millis?|milli ?(seconds?|secs?|tm)": (1e-3, 999),
}
"""The seconds in each, and its highest value."""


def _numbers(table: Table, name: str) -> Floats:
    return pd.to_numeric(table.body[name], errors="coerce").to_numpy(float)


def _named(table: Table, pattern: str, low: float, high: float) -> str | None:
    """The column of that name, if its numbers are in that range."""
    for name, kind in table.kinds.items():
        if kind == "number" and re.fullmatch(pattern, name):
            values = _numbers(table, name)
            if np.isfinite(values).any() and not ((values < low) | (values > high)).any():
                return name
    return None


def date_parts(table: Table) -> list[str]:
    """The columns of the year, the month and the day, if there are all three."""
    ranges = ((0, 2200), (1, 12), (1, 31))
    names = [_named(table, pattern, *limits) for pattern, limits in zip(_DATE_PARTS, ranges, strict=True)]
    return [name for name in names if name] if all(names) else []


def date_from_parts(table: Table, parts: Sequence[str]) -> pd.DatetimeIndex:
    return stamps.dated(86400 * stamps.days(*(_numbers(table, name) for name in parts)))


def with_time_parts(index: pd.Index, table: Table, used: Sequence[str]) -> tuple[pd.Index, list[str]]:
    """`index`, with the columns that hold what is finer than its own resolution; and their names."""
    parts = []
    for pattern, (seconds, highest) in _TIME_PARTS.items():
        name = _named(table, pattern, 0, highest)
        if not isinstance(index, pd.DatetimeIndex) or name is None or name in used:
            continue
        coarser = {3600: "D", 60: "h", 1: "min"}.get(seconds, "s")
        # Min beside dates that are all different is a minimum, and Hours is a running time.
        is_needed = index.has_duplicates or bool(parts) or len(used) > 1
        if is_needed and index.dropna().equals(index.dropna().floor(coarser)):
            index = index + stamps.elapsed(seconds * _numbers(table, name))
            parts.append(name)
    return index, parts
