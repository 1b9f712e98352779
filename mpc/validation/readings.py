"""A reading with its quality and time, and what is known of the instrument that gives it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ..events import Fault
from ..variables import OPEN, Range

_OVERRANGE = 0.005  # of the valid range: a transmitter at the end of its range reads a little past it, with noise


class Reading(NamedTuple):
    """A value as a control system gives it. A plain number stands for a good reading that was made just now."""

    value: Any
    good: bool = True
    """Its quality flag."""
    time: Any = None
    """When it was measured, as a number or a date. An output whose time has not moved on has no new reading."""


def number(value: Any) -> float:
    """NaN stands for a value that is absent or is not a finite number, such as a historian's "Bad"."""
    try:
        return result if math.isfinite(result := float(value)) else math.nan
    except TypeError, ValueError, OverflowError:
        return math.nan


@dataclass(frozen=True)
class Instrument:
    """With the defaults nothing is known, and every number is believed. Sizes are in the signal's own unit."""

    valid: Range = OPEN
    """Its range, where that is stated. A reading outside it is bad."""
    plausible: Range = OPEN
    """The default for that range, from the training data. The signal can drift out of it, but not leap."""
    seen: Range = OPEN
    """The range of the training data."""
    spread: float = math.inf
    """The standard deviation of the training data."""
    noise: float = 0.0
    gate: float = math.inf
    """A reading that misses its prediction by more waits for the next one to confirm it."""
    reach: float = math.inf
    """How far the largest load can move the signal in the end."""
    leap: float = math.inf
    """How far that load can move it in two samples."""
    patience: int | None = None
    """The fewest repeats that show a frozen reading where the model expects movement. None never finds one."""
    is_input: bool = False
    """No model predicts an input. It may go at once to any value of its training data, as a pump that stops does."""

    def screen(self, value: float) -> Fault | None:
        """The faults that need no history."""
        if math.isnan(value):
            return Fault.MISSING
        return None if self._accepted[0] <= value <= self._accepted[1] else Fault.INVALID

    @cached_property
    def _accepted(self) -> Range:
        low, high = self.valid
        margin = _OVERRANGE * (high - low) if math.isfinite(high - low) else 0
        return low - margin, high + margin

    def is_at_rail(self, value: float, margin: float) -> bool:
        """Whether it is within `margin` of where a transmitter goes when it fails.

        That is either end of its range, or zero for a signal that has always kept to one side of it.
        """
        low, high = self.valid
        if self.seen[0] >= -margin:
            low = max(low, 0)
        elif self.seen[1] <= margin:
            high = min(high, 0)
        return value <= low + margin or value >= high - margin


def distance(value: float, interval: Range) -> float:
    """Zero inside it."""
    return max(interval[0] - value, value - interval[1], 0)
