"""Whether to trust a reading of an output or of a measured disturbance.

A load reaches an output through the plant's dynamics, and a transmitter that fails does not. So a reading is in doubt
when it moves faster than the largest load could move it, or falls quickly to where failed transmitters go. It is frozen
when its noise stops, or when it stands still while the model expects it to move. A slow drift or a small bias cannot be
told from a load, and is trusted. A first reading far from the training data is used, but is unproven until it moves.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from ..events import Fault
from .readings import Instrument, distance

_SIGMAS = 8  # a miss of so many standard deviations is not noise
_GAP = 3  # samples without a trusted reading, after which the plant may have gone anywhere
_FAST, _TO_RAIL = 5, 10  # samples, within which a long fall is taken for a failure, and any that ends on a rail
_WHOLE = 0.9  # of the longest recent travel: where a fall is taken to have begun
_FAR = 3  # spreads outside the training data, beyond which a first reading is unproven
_RAIL = 0.02  # of the distance travelled: how near to a rail counts as on it
_RETURNED = 1 / 3  # of the largest miss: a reading in doubt that is back within this is trusted again
_CHANGES = 20  # how many of a reading's last changes describe its noise
_FALSE_FREEZE = 1e-7  # the chance that noise repeats a value for as long as a frozen reading must
_COARSE_REPEAT = 0.75  # the largest chance of a repeat, where noise spans two quanta: a deviation of 0.43 of one
_LEAST_NOISE = 1e-4  # of a spread. Smaller changes are the rounding of a signal that has come to rest
_MOVEMENT = 0.25  # of a spread: the least expected movement that a frozen reading fails to show


@dataclass
class SensorMemory:
    trusted: float = math.nan
    """The last reading that was trusted."""
    untrusted: int = 0
    """The samples since then."""
    usual_miss: float = 0.0
    """A running mean of the distance between reading and prediction."""
    recent: list[tuple[float, float, float]] = field(default_factory=list)
    """The last readings, each with how far it lay above its prediction, and the miss that noise explained."""
    doubted: float = math.nan
    """While it is in doubt: the reading that missed by most."""
    unproven: float = math.nan
    """A first reading that may be a failed transmitter's, for as long as it has not moved."""
    is_accepted: bool = False
    """Whether an operator vouches for the next reading."""
    last: float = math.nan
    repeats: int = 0
    changes: list[float] = field(default_factory=list)
    pauses: list[int] = field(default_factory=list)
    """The repeats before each of those changes. An analyser or a historian holds its values."""
    quantum: float = 0.0
    """The smallest change seen."""
    expected: float = 0.0
    """How far the model expected it to move since it last did."""
    is_frozen: bool = False


class Sensor:
    def __init__(self, instrument: Instrument) -> None:
        self.instrument, self.memory = instrument, SensorMemory()

    def accept(self) -> None:
        self.memory.is_accepted = True

    def judge(
        self,
        reading: float,
        fault: Fault | None,
        predicted: float,
        deviation: float = 0,
        movement: float = 0,
        *,
        elapsed: int = 1,
    ) -> Fault | None:
        """None trusts the reading. `fault` is what screening found.

        `predicted` is NaN where the estimator has only just started. `deviation` is the standard deviation of the miss,
        and `movement` the change predicted since the last sample. Where earlier readings now prove false too,
        `memory.untrusted` grows by more than one.
        """
        memory = self.memory
        if not fault and self.starts_anew(reading):
            memory = self.memory = SensorMemory(last=reading)
        elif not fault:
            is_frozen = self._is_frozen(reading, deviation, movement)
            fault = self._suspicion(reading, predicted, deviation, memory.untrusted + elapsed - 1)
            if is_frozen and fault != Fault.IN_DOUBT:
                fault, memory.untrusted = Fault.FROZEN, max(memory.untrusted, memory.repeats)
        if fault:
            memory.untrusted += 1
        else:
            memory.trusted, memory.untrusted = reading, 0
        return fault

    def starts_anew(self, reading: float) -> bool:
        """Whether `reading` is trusted whatever came before it: it is vouched for, or has at last moved."""
        memory = self.memory
        return memory.is_accepted or abs(reading - memory.unproven) > _SIGMAS * self.instrument.noise

    def is_implausible(self, reading: float, predicted: float) -> bool:
        """Far from the training data, and from where the model expects it."""
        instrument = self.instrument
        return distance(reading, instrument.plausible) > 0 and not abs(reading - predicted) <= instrument.reach

    def _suspicion(self, reading: float, predicted: float, deviation: float, gap: int) -> Fault | None:
        """`gap` counts the samples without a trusted reading, missed ones too."""
        memory, instrument = self.memory, self.instrument
        has_prediction = math.isfinite(predicted)
        predicted = predicted if has_prediction else memory.trusted
        miss, noise = abs(reading - predicted), _SIGMAS * max(deviation, memory.usual_miss)
        if not math.isnan(memory.doubted):
            if not self._has_returned(reading, predicted, noise):
                memory.doubted = memory.doubted if abs(memory.doubted - predicted) > miss else reading
                return Fault.IN_DOUBT
            memory.doubted = math.nan
            return None

        # A reading that stays where it was trusted has not leapt, even if the estimator has yet to catch up.
        jump, false_readings = min(miss, abs(reading - memory.trusted)), 0
        if math.isnan(memory.trusted):
            false_readings = int(self._starts_failed(reading))
            is_far = instrument.noise and distance(reading, instrument.seen) > _FAR * instrument.spread
            memory.unproven = reading if is_far and not false_readings else math.nan
        elif not has_prediction or gap >= _GAP:
            memory.recent = []
            is_absurd = self._is_at_rail(reading, predicted) or self.is_implausible(reading, predicted)
            false_readings = int(is_absurd and jump > max(noise, instrument.spread))
        else:
            false_readings = self._length_of_fall(reading, predicted) or int(self._has_leapt(reading, jump, noise))
        if false_readings:
            memory.doubted, memory.recent = reading, []
            memory.untrusted = max(memory.untrusted, false_readings - 1)
            return Fault.IN_DOUBT
        memory.recent = [*memory.recent[1 - _TO_RAIL :], (reading, reading - predicted if miss > 0 else 0.0, noise)]
        if has_prediction and not gap and jump > max(noise, instrument.gate):
            return Fault.UNCONFIRMED
        if math.isfinite(miss):
            memory.usual_miss += (min(miss, instrument.spread) - memory.usual_miss) / _CHANGES
        return None

    def _is_at_rail(self, reading: float, origin: float) -> bool:
        instrument = self.instrument
        if instrument.is_input and distance(reading, instrument.seen) <= _MOVEMENT * instrument.spread:
            return False
        travel = abs(reading - origin) if math.isfinite(origin) else 0
        return instrument.is_at_rail(reading, max(_SIGMAS / 2 * instrument.noise, _RAIL * travel))

    def _starts_failed(self, reading: float) -> bool:
        """With nothing before it, a reading can only be compared with the training data."""
        beyond = distance(reading, self.instrument.seen)
        is_railed = beyond > _SIGMAS * self.instrument.noise and self._is_at_rail(reading, math.nan)
        return is_railed or beyond > self.instrument.reach or distance(reading, self.instrument.plausible) > 0

    def _has_leapt(self, reading: float, jump: float, noise: float) -> bool:
        instrument = self.instrument
        most = instrument.gate if distance(reading, instrument.plausible) > 0 else math.inf
        return jump > max(noise, min(most, instrument.leap))

    def _length_of_fall(self, reading: float, predicted: float) -> int:
        """The samples of a fall or rise that the model did not foresee, and that outran any load or ends on a rail.

        Zero if there is none. It is measured on the readings, since the estimator soon follows a false one.
        """
        instrument, recent = self.instrument, self.memory.recent
        longest = max([abs(reading - earlier[0]) for earlier in recent], default=0)
        if longest <= instrument.spread:
            return 0
        unforeseen = reading - predicted
        for samples, (origin, miss, noise) in enumerate(reversed(recent), 1):
            travel = abs(reading - origin)
            is_unforeseen = math.copysign(1, reading - origin) * unforeseen > max(noise * samples**0.5, travel / 4)
            is_too_fast = samples <= _FAST and travel > instrument.leap * max(samples / 2, 1)
            is_whole = travel > max(_WHOLE * longest, instrument.spread)
            if is_unforeseen and is_whole and (is_too_fast or self._is_at_rail(reading, origin)):
                return samples
            unforeseen += miss
        return 0

    def _has_returned(self, reading: float, predicted: float, noise: float) -> bool:
        """To near its prediction, or from outside the training data into it."""
        memory, instrument = self.memory, self.instrument
        miss, spread, own_noise = abs(reading - predicted), instrument.spread, _SIGMAS * instrument.noise
        # The reading itself must move, since a prediction that runs free may drift to a false one.
        has_moved = abs(reading - memory.doubted) > min(own_noise, spread) + _MOVEMENT * spread
        if math.isnan(predicted):
            return has_moved and not self._starts_failed(reading)
        if self._is_at_rail(reading, predicted) and miss > noise:
            return False
        if distance(reading, instrument.seen) < spread:
            # The last reading that was trusted may have been the false one. But a zero proves nothing.
            was_outside = distance(memory.trusted, instrument.seen) > spread and abs(reading) > own_noise
            if was_outside or (has_moved and distance(memory.doubted, instrument.seen) > spread):
                return True
        by_load = min(instrument.reach, instrument.leap * (memory.untrusted + 1) / 2)
        return has_moved and miss <= max(noise, spread, min(_RETURNED * abs(memory.doubted - predicted), by_load))

    def _is_frozen(self, reading: float, deviation: float, movement: float) -> bool:
        memory, instrument = self.memory, self.instrument
        if instrument.patience is None:
            return False
        if not math.isclose(reading, memory.last, rel_tol=1e-13):
            if math.isfinite(change := reading - memory.last):
                memory.quantum = min(memory.quantum or abs(change), abs(change))
                memory.changes = [*memory.changes[1 - _CHANGES :], change]
                memory.pauses = [*memory.pauses[1 - _CHANGES :], memory.repeats]
            memory.last, memory.repeats, memory.expected, memory.is_frozen = reading, 0, 0.0, False
            return False
        memory.repeats += 1
        if memory.repeats < _GAP or memory.is_frozen:  # at first the estimator may still be learning the model's bias
            return memory.is_frozen
        memory.expected += movement
        pause = median(memory.pauses) if memory.pauses else 0
        least = max(_SIGMAS * deviation, 3 * memory.quantum, _MOVEMENT * instrument.spread)
        should_have_moved = memory.repeats >= max(instrument.patience, 2 * pause) and abs(memory.expected) > least
        memory.is_frozen = should_have_moved or memory.repeats >= (1 + pause) * self._unlikely_repeats()
        return memory.is_frozen

    def _unlikely_repeats(self) -> float:
        """How often the reading's own noise would not repeat it. Infinite where it has shown no noise."""
        changes, quantum = self.memory.changes, self.memory.quantum
        reversals = _reversals(changes)
        # Along a transient every change has one sign, and the noise shows in their differences.
        noisy = reversals or _reversals([later - earlier for earlier, later in pairwise(changes)])
        size = median(sum(pair) / 2 for pair in noisy) if noisy else 0
        if size < _LEAST_NOISE * self.instrument.spread:
            return math.inf
        if size >= 3 * quantum:
            chance = quantum / size / 2
        elif sum(1.5 * quantum < smaller < 4.5 * quantum for smaller, _ in reversals) >= 2:
            chance = _COARSE_REPEAT
        else:  # it flickers between two values, or not, as the signal's level has it
            return math.inf
        return max(math.log(_FALSE_FREEZE) / math.log(chance), _GAP)


def _reversals(changes: list[float]) -> list[list[float]]:
    """The sizes of neighbouring changes with opposite signs, the smaller first. None where they are too few for noise.

    White noise reverses two changes in three. The others may belong to a transient, and say nothing of its size.
    """
    found = [sorted(map(abs, pair)) for pair in pairwise(changes) if pair[0] * pair[1] < 0]
    return found if len(found) >= _CHANGES / 4 else []
