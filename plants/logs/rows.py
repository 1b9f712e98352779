"""A log's rules for cells and times, applied to rows that arrive one at a time."""

import contextlib
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.errors import DataError
from . import cells, stamps

_SWITCHES = {"true": 1.0, "false": 0.0}


def numbers_in(cell: str, marks: Iterable[str]) -> set[float]:
    """What a cell can mean under each of the decimal `marks`, or else under the other. 1,234 has two meanings."""
    if cell.casefold() in _SWITCHES:
        return {_SWITCHES[cell.casefold()]}
    if cells.kind(cell) != "number":
        return set()
    bare = re.sub(cells.UNIT_AFTER, "", cells.plain(cell))
    meanings = {
        mark: float(re.sub(f"[{other}]|{cells.GROUP}", "", bare).replace(",", "."))
        for mark, other in (".,", ",.")
        if re.fullmatch(cells.NUMBERS[mark], bare)
    }
    return {meanings[mark] for mark in marks if mark in meanings} or set(meanings.values())


def seconds_between(before: Any, after: Any) -> float:
    """From one time to another, each a number, a date or the text of either. NaN where they cannot be read.

    Of the two orders of day and month, the one that keeps the clock continuous counts.
    """
    texts = [str(one) for one in (before, after)]
    kinds, clocks = set(map(cells.kind, texts)), []
    with contextlib.suppress(DataError, ValueError, OverflowError), np.errstate(all="ignore"):
        if kinds == {"number"}:
            clocks = [stamps.numeric(np.array(texts, float), "time", "", [])]
        elif kinds == {"clock"}:
            seconds = float(np.diff(stamps.durations(pd.Series(texts)))[0])
            return math.remainder(seconds, 86400)  # a time of day passes midnight
        elif kinds == {"date"}:
            clocks = [stamps.dates(pd.Series(texts), dayfirst, []) for dayfirst in (True, False)]
    gaps = [(clock[1] - clock[0]) / pd.Timedelta(seconds=1) for clock in clocks if not clock.hasnans]
    return min(gaps, key=abs, default=math.nan)
