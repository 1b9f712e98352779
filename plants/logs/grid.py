"""Readings from several clocks, brought onto one even grid. Times are in seconds from a common origin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats, Ints
from ...subnets.errors import DataError
from ..clock import MAX_INPUT_GAP, spelt

MAX_ROWS = 20_000_000
_POINTS_PER_SAMPLE = 20  # at which a compressed input is averaged
_SPARSE = 0.05  # a tag with less than this share of the readings of the fullest is a lab value, or logged on change


@dataclass
class Readings:
    """One tag's readings, in order of time."""

    time: Floats
    values: Any
    is_compressed: bool = False
    """Whether a historian stored it only where it moved, so that no gap in it is missing data."""
    is_linear: bool = False
    """Whether it runs straight from each reading to the next."""

    @cached_property
    def step(self) -> float:
        return float(np.median(np.diff(self.time))) if len(self.time) > 1 else np.inf

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    def is_on_change(self, dt: float) -> bool:
        """Few and uneven readings: each stands until the next, however late that is."""
        if self.is_compressed:
            return True
        return self.step > 3 * dt and (
            len(self.time) < 10 or (np.abs(np.diff(self.time) / self.step - 1) < 0.25).mean() < 0.7
        )


def rounded(step: float) -> float:
    """The round figure that a jittering clock was meant to keep."""
    units = [unit for unit in (86400, 3600, 60, 1) if step > 0.98 * unit]
    candidates = [
        *(unit * round(step / unit) for unit in units),
        *(float(f"{step:.{digits}g}") for digits in (1, 2, 3)),
    ]
    return float(next(candidate for candidate in candidates if abs(candidate - step) <= 0.02 * step))


def usual_step(tags: Sequence[Readings]) -> float | None:
    """That of the slowest tag which is logged on a clock, or None if the fullest tags are all compressed."""
    most = max(len(tag.time) for tag in tags)
    fastest = min(tag.step for tag in tags if len(tag.time) > _SPARSE * most)
    steps = [tag.step for tag in tags if len(tag.time) > max(_SPARSE * most, 1) and not tag.is_on_change(fastest)]
    if not steps and any(tag.is_compressed for tag in tags):
        return None
    return rounded(max(steps, default=fastest))


class Grid:
    """Multiples of `dt`, left out over long gaps in which nothing was logged."""

    def __init__(self, tags: Sequence[Readings], dt: float) -> None:
        fullest = max(tags, key=lambda tag: len(tag.time))
        # In step with the fullest of the tags that have about one reading to a row.
        self.dt, self.origin = dt, max(tags, key=lambda tag: (0.75 * dt < tag.step < 1.5 * dt, len(tag.time))).time[0]
        self.longest_gap = max(MAX_INPUT_GAP + 1, 3 * min(fullest.step / dt, MAX_ROWS))
        if fullest.is_on_change(dt):
            self.longest_gap = np.inf
        used = np.unique(np.concatenate([self._rows_of(tag) for tag in tags]))
        breaks = np.flatnonzero(np.diff(used) > self.longest_gap)
        firsts, lasts = used[np.r_[0, breaks + 1]], used[np.r_[breaks, -1]]
        if (count := (lasts - firsts + 1).sum()) > MAX_ROWS:
            raise DataError(
                f"dt={spelt(dt)} would make {count:,} rows, and the limit is {MAX_ROWS:,}. Use a longer dt."
            )
        self.rows: Ints = np.concatenate(
            [np.arange(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]
        )
        self.time = self.origin + dt * self.rows

    def _nearest(self, time: Floats) -> Ints:
        return np.floor((time - self.origin) / self.dt + 0.5).astype(int)

    def _rows_of(self, tag: Readings) -> Ints:
        """The sample during which each reading was taken, for a fast tag; otherwise the nearest."""
        return self._nearest(tag.time - (self.dt - tag.step) / 2 if tag.step < 0.75 * self.dt else tag.time)

    def _placed(self, rows: Ints, values: Any) -> Any:
        return pd.Series(values, rows).reindex(self.rows).to_numpy(copy=True)

    def sampled(self, tag: Readings) -> Any:
        """The nearest reading within half a sample. Nothing is interpolated."""
        rows = self._nearest(tag.time)
        order = np.lexsort((np.abs(tag.time - self.origin - self.dt * rows), rows))
        best = order[np.diff(rows[order], prepend=-np.inf) > 0]
        return self._placed(rows[best], tag.values[best])

    def _expanded(self, tag: Readings) -> Floats:
        """A compressed tag's mean over each sample, as if every scan had been stored."""
        scan = min(float(np.diff(tag.time).min()), self.dt)
        count = int(np.clip(round(self.dt / scan), 1, _POINTS_PER_SAMPLE))
        total = np.zeros(len(self.time))
        for time in (self.time + self.dt * k / count for k in range(count)):
            if tag.is_linear:
                total += np.interp(time, tag.time, tag.values)
            else:
                total += tag.values[np.maximum(np.searchsorted(tag.time, time + self.dt / count / 2) - 1, 0)]
        is_started = self.time >= tag.time[0] - MAX_INPUT_GAP * self.dt
        return np.where(is_started, total / count, np.nan)

    def held(self, tag: Readings) -> Any:
        """As an input: its mean over each sample where it is logged faster, and else its last reading."""
        if not len(tag.time):
            return self.sampled(tag)
        if tag.is_compressed:
            return self._expanded(tag)
        rows, values = self._rows_of(tag), tag.values
        if tag.step < 0.75 * self.dt and not tag.is_text:
            means = pd.Series(values).groupby(rows).mean()
            rows, values = means.index.to_numpy(), means.to_numpy()
        last = np.searchsorted(rows, self.rows, side="right") - 1
        patience = np.inf if tag.is_text or tag.is_on_change(self.dt) else max(MAX_INPUT_GAP, 1.5 * tag.step / self.dt)
        # A gap that is too long is missing from its start, since the tag may have moved at any time in it.
        gaps = np.diff(rows, append=min(self.rows[-1], rows[-1] + 2 * patience) + 1) - 1
        is_known = (last >= 0) & ((gaps[last] <= patience) | (rows[last] == self.rows))
        # The instruments of one run seldom start together.
        is_known |= (last < 0) & (rows[0] - self.rows[0] <= MAX_INPUT_GAP)
        return np.where(is_known, values[np.maximum(last, 0)], np.nan)
