"""Dates that are spread over columns of numbers: year, month, day, hour and so on."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats
from . import stamps
from .table import Table
from .values import numbers_of

# MM is the month, and mm the minute.
_DATE_PARTS = {
    r"(?i)year|yr|yy(yy)?|jahr": (0, 2200),
    r"MM|(?i:month|mon?|monat)": (1, 12),
    r"(?i)day|dd?|dy|tag": (1, 31),
    r"(?i)doy|day[ _]?of[ _]?year|j(ulian)?[ _]?day": (1, 367),
}
"""The range of each."""
_TIME_PARTS = {
    r"(?i)hours?|hh|hr|stunde": (3600, 24),
    r"mm|(?i:minutes?|min|mn|mi)": (60, 59),
    r"(?i)seconds?|sec|ss|sekunde": (1, 60),
    r"(?i)ms|msec|millis?|milli ?(seconds?|secs?|tm)": (1e-3, 999),
}
"""The seconds in each, and its highest value."""


def _named(table: Table, pattern: str, low: float, high: float) -> str | None:
    """The column of that name, if its numbers are in that range."""
    for name, kind in table.kinds.items():
        values = numbers_of(table, name) if kind == "number" and re.fullmatch(pattern, name) else None
        if values is not None and low <= np.nanmin(values) <= np.nanmax(values) <= high:
            return name
    return None


def date_from_parts(table: Table) -> tuple[pd.DatetimeIndex, list[str]] | None:
    """The dates in columns of year, month and day, or of year and day of the year; and the names of those columns."""
    year, month, day, day_of_year = (_named(table, pattern, *limits) for pattern, limits in _DATE_PARTS.items())
    if year and month and day:
        days = stamps.days(*(_numbers(table, name) for name in (year, month, day)))
        return stamps.dated(86400 * days), [year, month, day]
    if year and day_of_year:
        ones = np.ones(len(table.body))
        days = stamps.days(_numbers(table, year), ones, ones) + _numbers(table, day_of_year) - 1
        return stamps.dated(86400 * days), [year, day_of_year]
    return None


def _numbers(table: Table, name: str) -> Floats:
    return np.asarray(numbers_of(table, name), float)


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
