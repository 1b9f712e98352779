"""Whether to believe a reading."""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import Any

MISSING, IMPOSSIBLE, SPIKE, FROZEN = "has no reading", "reads an impossible value", "leapt", "is frozen"

_SIGMAS = 8  # the miss, in its usual sizes, that noise does not explain
_GAP = 3  # samples without a believed reading, after which a miss is no surprise
_PAUSES = 5  # how many are remembered
# In spreads: a leap after which stillness is a fault, one that no plant makes, and the least movement that is missed.
_RAIL, _WILD, _MOVEMENT = 3, 10, 0.25


def number(reading: Any) -> float:
    """NaN stands for a reading that is absent or is not a finite number, such as a historian's "Bad"."""
    try:
        return value if math.isfinite(value := float(reading)) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


@dataclass
class Past:
    last: float = math.nan
    repeats: int = 0
    pauses: list[int] = field(default_factory=list)
    """For how many samples the latest readings were repeated. An analyser or a historian holds its values."""
    quantum: float = 0.0
    """The smallest change seen."""
    expected: float = 0.0
    """How far the model expected it to move since it last did."""
    usual: float = 0.0
    """A running mean of the misses."""
    leap: float = 0.0
    """The last miss, if it was too large."""
    gap: int = _GAP
    is_frozen: bool = False


@dataclass
class Sensor:
    centre: float = 0.0
    spread: float = math.inf
    reach: float = math.inf
    """From the centre. The plant cannot leap to a value beyond it."""
    gate: float = math.inf
    """A smaller miss is never a spike."""
    patience: int | None = None
    """The fewest repeats that can be frozen. None for a signal that nothing predicts."""
    past: Past = field(default_factory=Past)

    def is_impossible(self, reading: float, predicted: float) -> bool:
        return abs(reading - self.centre) > self.reach and not abs(reading - predicted) <= _WILD * self.spread

    def fault(self, reading: float, predicted: float, doubt: float = 0, movement: float = 0) -> str:
        """Empty where the reading is to be believed.

        `doubt` is the standard deviation of the miss, and `movement` the change predicted since the last sample.
        """
        past = self.past
        if math.isnan(reading):
            fault = MISSING
        elif self.is_impossible(reading, predicted):
            fault = IMPOSSIBLE
        elif self.patience and self._is_frozen(reading, doubt, movement, self.patience):
            fault = FROZEN
        else:
            fault = SPIKE * self._is_spike(reading - predicted, doubt)
        past.gap = past.gap + 1 if fault else 0
        return fault

    def _is_frozen(self, reading: float, doubt: float, movement: float, patience: int) -> bool:
        past = self.past
        if reading != past.last:
            if change := abs(reading - past.last) if math.isfinite(past.last) else 0:
                past.quantum, past.pauses = (
                    min(past.quantum or change, change),
                    [*past.pauses[1 - _PAUSES :], past.repeats],
                )
            past.last, past.repeats, past.expected, past.is_frozen = reading, 0, 0.0, False
            return False
        past.repeats += 1
        past.expected += movement * (past.repeats >= _GAP)  # before that, the model may still be learning its bias
        pause = median(past.pauses) if past.pauses else 0
        is_far = min(abs(past.leap), abs(reading - self.centre)) > _RAIL * self.spread
        is_railed = past.gap > 0 and is_far and len(past.pauses) >= _GAP and not pause
        least = max(_SIGMAS * doubt, 3 * past.quantum, _MOVEMENT * self.spread)
        past.is_frozen |= is_railed or (past.repeats >= max(patience, 2 * pause) and abs(past.expected) > least)
        return past.is_frozen

    def _is_spike(self, miss: float, doubt: float) -> bool:
        """A leap is believed once the next reading bears it out."""
        past, before = self.past, self.past.leap
        past.leap = miss if abs(miss) > max(self.gate, _SIGMAS * doubt, _SIGMAS * past.usual) else 0.0
        if past.leap and past.gap < _GAP and not (before and 0.4 < miss / before < 3):
            return True
        if math.isfinite(miss):
            past.usual += (min(abs(miss), _WILD * self.spread) - past.usual) / 20
        return False
