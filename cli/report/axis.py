"""A time axis over one record or several, of any length."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...subnets.arrays import Floats

_BUCKETS = 700  # about one to a pixel


class TimeAxis:
    """Dates stay where they are. Records without dates are laid end to end."""

    def __init__(self, logs: Sequence[pd.DataFrame]) -> None:
        indices: list[Any] = [log.index for log in logs]
        self._is_dated = all(isinstance(index, pd.DatetimeIndex) for index in indices)
        if self._is_dated:
            parts = [matplotlib.dates.date2num(index.tz_localize(None).to_numpy()) for index in indices]
            self.label = f"from {min(index[0].date() for index in indices)}"
        else:
            is_timed = all(isinstance(index, pd.TimedeltaIndex) for index in indices)
            parts = [np.array(index.total_seconds() if is_timed else np.arange(len(index)), float) for index in indices]
            for before, part in pairwise(parts):
                part += max(before[-1] - part[0], 0)
            units = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)) if is_timed else (("", 1),)
            unit, size = next((unit, size) for unit, size in units if parts[-1][-1] >= 5 * size or size == 1)
            parts, self.label = [part / size for part in parts], f"time ({unit})" if is_timed else "row"
        self.spans = [(part[0], part[-1]) for part in parts]
        self._time, self._ends = np.concatenate(parts), np.cumsum([len(part) for part in parts])[:-1]

    def points(self, values: Any) -> tuple[Floats, Floats]:
        """With a break between records. A long series keeps its extremes, so that no spike is lost."""
        time, values = self._time, np.asarray(values, float)
        keep = np.arange(len(time))
        if len(time) > 3 * _BUCKETS:
            size = -(-len(time) // _BUCKETS)
            blocks = np.pad(values, (0, -len(time) % size), constant_values=np.nan).reshape(-1, size)
            ends = [np.where(np.isnan(blocks), np.inf, sign * blocks).argmin(1) for sign in (1, -1)]
            keep = np.unique(ends + size * np.arange(len(blocks)))
        breaks = np.searchsorted(keep, self._ends)
        return np.insert(time[keep], breaks, np.nan), np.insert(values[keep], breaks, np.nan)

    def format(self, axes: Axes) -> None:
        if self._is_dated:
            ticks = matplotlib.dates.AutoDateLocator(minticks=2, maxticks=7)
            axes.xaxis.set_major_locator(ticks)
            axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(ticks, show_offset=False))
