"""A manipulated input: its command and its read-back are two signals.

While the input is being written, it is taken to be at its command, and the read-back only shows whether it follows. A
small difference is then a load like any other. While it is not written, its position follows the read-back, but
not to a rail (where a failed transmitter goes) unless an operator has the input.
"""

import math
from dataclasses import dataclass, field

from ..events import Event, EventKind, Fault
from ..variables import BRIDGE, MV, OPEN, Range
from .readings import Instrument

# The largest difference between read-back and command that counts as small: three move limits, as a valve that lags
# shows in a ramp, but no less than 5 % and no more than 25 % of the input's span.
_MOVES, _LEAST_SHARE, _MOST_SHARE = 3, 0.05, 0.25
_WHOLE_NUMBERS = 1.5  # and at least this, where the read-back may be shown in whole units
_PAUSES = (2, 8, 32, 128)  # the samples of a steady creep at which the position waits
_SIGMAS = 8
_HISTORY = 200  # commands that are remembered


@dataclass
class ActuatorMemory:
    position: float = math.nan
    """The last command, or else where the input was seen to be."""
    commands: list[float] = field(default_factory=list)
    """Its position on being taken over, and what has been written since. Empty while it is not written."""
    read_back: float = math.nan
    """The last good one."""
    gap: int = 0
    """The samples since then."""
    is_steady: bool = False
    """Whether the present read-back is one to take over from."""
    bias: float = 0.0
    """The read-back less the position."""
    change: float = 0.0
    jitter: float = 0.0
    """The read-back's last change that no command explains, and the usual size of those that reverse, as noise does."""
    creep: int = 0
    """For how many samples in a row the read-back has changed while the input was not written."""
    stop: float = math.nan
    """While it is not following: the command at which that was found."""
    is_in_doubt: bool = False
    """Whether the read-back lies at a rail to which neither a command nor an operator is known to have sent it."""
    is_vouched_for: bool = False
    """Whether an operator answers for the next read-back."""


class Actuator:
    def __init__(self, name: str, variable: MV, instrument: Instrument, span: float) -> None:
        """`span` is the size of the input's working range, or infinite where none is known."""
        self.name, self.instrument, self.memory = name, instrument, ActuatorMemory()
        self._most = _MOST_SHARE * span
        moves = _MOVES * variable.max_move if variable.max_move else 0
        self._tolerance = min(max(moves, _LEAST_SHARE * span), self._most) if math.isfinite(span) else moves or math.inf
        self._was_silent = False

    @property
    def position(self) -> float:
        return self.memory.position

    @property
    def is_commanded(self) -> bool:
        return bool(self.memory.commands)

    @property
    def is_available(self) -> bool:
        """Whether its read-back allows it to be written."""
        return self.memory.gap <= BRIDGE if self.is_commanded else self.memory.is_steady

    @property
    def room(self) -> Range:
        """Where it may be sent. One that is not following goes no further from its read-back."""
        memory = self.memory
        if math.isnan(memory.stop):
            return OPEN
        return (-math.inf, memory.stop) if memory.bias < 0 else (memory.stop, math.inf)

    def position_before(self, samples: int) -> float:
        """Where it was so many commands ago, or on being taken over if that is later."""
        commands = self.memory.commands
        return commands[max(len(commands) - 1 - samples, 0)] if commands else self.position

    def command(self, value: float) -> None:
        memory = self.memory
        memory.commands = [*(memory.commands[1 - _HISTORY :] or [memory.position]), value]
        memory.position = value

    def release(self) -> None:
        """It is not written in this sample."""
        self.memory.commands = []

    def lapse(self) -> None:
        """The controller has been silent, so the control system has taken the input back."""
        self.release()
        self._was_silent = True

    def hand_over(self) -> None:
        """An operator has the input in this sample, and may move it anywhere. An earlier doubt stays."""
        self.release()
        self.memory.is_vouched_for = True
        if not math.isnan(self.memory.stop):
            self.memory.bias, self.memory.stop = 0.0, math.nan

    def accept(self) -> None:
        """An operator vouches for the read-back: whatever that shows is where the input is."""
        self.hand_over()
        self.memory.is_in_doubt = False

    def restore(self, memory: ActuatorMemory) -> None:
        self.memory, self._was_silent = memory, True

    def read(self, value: float, fault: Fault | None, events: list[Event]) -> None:
        memory = self.memory
        if fault:
            memory.gap, memory.is_steady, memory.is_vouched_for = memory.gap + 1, False, False
            remedy = "last command used" if self.is_available else "it is not written"
            events.append(Event.of_reading(self.name, fault, remedy))
            return
        tolerance = self._tolerance
        if value.is_integer():
            tolerance = max(tolerance, min(_WHOLE_NUMBERS, self._most))
        if self._was_silent and abs(value - memory.position - memory.bias) > tolerance:
            self.release()  # someone has moved it since the state was saved
        is_far = abs(value - memory.position) > tolerance
        is_at_rail = is_far and self.instrument.is_at_rail(value, tolerance / 10)
        may_have_moved = (memory.is_vouched_for or self._was_silent) and not is_at_rail
        memory.is_in_doubt = is_at_rail and (memory.is_in_doubt or not memory.is_vouched_for)
        if self.is_commanded:
            self._compare(value, tolerance)
        elif memory.is_in_doubt:
            memory.is_steady = False
            events.append(Event.of_reading(self.name, Fault.IN_DOUBT, "it is not written"))
        elif is_far and abs(value - memory.read_back) > tolerance and not may_have_moved:
            memory.is_steady = False
            events.append(Event.of_reading(self.name, Fault.UNCONFIRMED, "it is taken to be where it was"))
        else:
            self._track(value, tolerance)
        memory.read_back, memory.gap, memory.is_vouched_for, self._was_silent = value, 0, False, False
        if not math.isnan(memory.stop):
            text = f"{self.name!r} reads {value:.4g} and was sent to {memory.position:.4g}: it is pushed no further"
            events.append(Event(EventKind.NOT_FOLLOWING, text, self.name))

    def _compare(self, value: float, tolerance: float) -> None:
        memory = self.memory
        difference, before = value - memory.position, memory.bias
        self._learn_jitter(difference - before, tolerance)
        memory.bias, memory.creep = difference, 0
        if abs(difference) <= tolerance:
            memory.stop = math.nan
        elif math.isnan(memory.stop) or difference * before < 0:
            # A valve with a lag is behind after a large move, and has not failed while it catches up.
            progress = (memory.read_back - value) * math.copysign(1, difference)
            is_catching_up = progress > tolerance / 10 and not tolerance < abs(before) <= abs(difference)
            memory.stop = math.nan if is_catching_up else memory.position

    def _track(self, value: float, tolerance: float) -> None:
        """Follow the read-back, in such a way that a bridge which writes the position back moves nothing.

        Through such a bridge, a biased or noisy read-back would feed on itself. So the position ignores noise, and
        pauses now and then during a creep: an operator's ramp goes on, and an echo ends.
        """
        memory = self.memory
        if math.isnan(memory.position):
            memory.position, memory.is_steady = value, True
            return
        shift = value - memory.position - memory.bias
        self._learn_jitter(value - memory.read_back, tolerance)
        memory.is_steady = abs(value - memory.read_back) <= tolerance
        is_stuck = not math.isnan(memory.stop)
        if abs(shift) <= (tolerance if is_stuck else min(max(_SIGMAS * memory.jitter, 1e-9 * abs(value)), tolerance)):
            memory.creep = 0
            return
        memory.creep += 1
        if memory.creep in _PAUSES and abs(shift) <= tolerance:
            memory.bias += shift
        else:
            memory.position, memory.bias, memory.stop = value, 0.0, math.nan

    def _learn_jitter(self, change: float, tolerance: float) -> None:
        memory = self.memory
        if change * memory.change < 0 and max(abs(change), abs(memory.change)) <= tolerance:
            memory.jitter += (min(abs(change), abs(memory.change)) - memory.jitter) / 4
        elif not change:
            memory.jitter /= 2
        memory.change = change
