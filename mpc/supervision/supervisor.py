"""The actual mode, and which inputs may move where, given the readings that can be trusted.

The model bridges a short gap in an output's readings. Meanwhile the inputs that act on that output stay near where they
were at its last trusted reading, and after the gap they are held there.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ...subnets.errors import listed
from ..events import Event, EventKind
from ..move import Mode
from ..settings import Settings
from ..validation.actuators import Actuator
from ..variables import MV, Range

_BLIND_MOVES = 2  # move limits, or scales for an input with none: how far it may go without a trusted reading


class Permits(NamedTuple):
    mode: Mode
    writable: Collection[str]
    room: Mapping[str, Range]
    """Where each input may go over the horizon. This comes before its bounds."""
    leash: Mapping[str, Range]
    """And where it may go now, while the model bridges a gap."""
    lost: Collection[str]
    """The controlled outputs that the model can no longer stand in for."""


def clipped(value: float, interval: Range) -> float:
    return min(max(value, interval[0]), interval[1])


def _room(variable: MV, actuator: Actuator) -> Range:
    low, high = actuator.room
    if variable.wound_up in ("low", "both"):
        low = actuator.position
    if variable.wound_up in ("high", "both"):
        high = actuator.position
    return low, high


class Supervisor:
    def __init__(self, actuators: Mapping[str, Actuator], acts_on: Mapping[str, Collection[str]]) -> None:
        """`acts_on` has the controlled outputs that each manipulated input affects."""
        self._actuators, self._acts_on = actuators, acts_on
        self.anchors: dict[str, float] = {}
        """For each input that acts on an untrusted output: where it was at the last trusted reading."""

    def permits(self, settings: Settings, untrusted: Mapping[str, int], events: list[Event]) -> Permits:
        """`untrusted` has the samples since the last trusted reading, for each controlled output that has none now."""
        untrusted = {name: age for name, age in untrusted.items() if not settings.cv[name].manual}
        lost = [name for name, age in untrusted.items() if age > settings.cv[name].bridge]
        automatic = [name for name, variable in settings.mv.items() if not variable.manual]
        writable = [name for name in automatic if self._actuators[name].is_available]
        room, leash, held, is_returning = {}, {}, [], False
        for name, variable in settings.mv.items():
            actuator = self._actuators[name]
            ages = [age for output, age in untrusted.items() if output in self._acts_on[name]]
            length = _BLIND_MOVES * (variable.max_move or variable.scale or math.inf)
            was_moved = not actuator.is_commanded and abs(actuator.position - self.anchors.get(name, math.nan)) > length
            if not ages or was_moved or variable.manual or settings.mode != Mode.ON:
                self.anchors.pop(name, None)
            if name not in writable:
                room[name] = (actuator.position, actuator.position)
                continue
            room[name] = _room(variable, actuator)
            if ages:
                anchor = self.anchors.setdefault(name, actuator.position_before(max(*ages, 1) - 1))
                leash[name] = (anchor - length, anchor + length)
            if any(output in self._acts_on[name] for output in lost):
                value = clipped(clipped(actuator.position, leash[name]), room[name])
                room[name] = (value, value)
                held.append(name)
                is_returning |= value != actuator.position

        reason = self._reason_for_standby(settings, lost, is_returning) if lost else None
        if automatic and not writable and not reason:
            reason = f"there is no good and steady read-back of {listed(automatic)}"
        if settings.mode != Mode.ON:
            return Permits(settings.mode, (), room, leash, lost)
        if reason:
            events.append(Event(EventKind.STANDBY, f"nothing is written, because {reason}"))
            return Permits(Mode.STANDBY, (), room, leash, lost)
        for name in held:
            outputs = listed(output for output in lost if output in self._acts_on[name])
            events.append(Event(EventKind.HELD, f"{name!r} is held, because it acts on {outputs}", name))
        return Permits(Mode.ON, writable, room, leash, lost)

    @staticmethod
    def _reason_for_standby(settings: Settings, lost: Collection[str], is_returning: bool) -> str | None:
        if critical := [name for name in lost if settings.cv[name].critical]:
            return f"{listed(critical)} is critical and has no trusted reading"
        # Inputs that went astray on a false reading are first brought back.
        if not is_returning and all(name in lost or variable.manual for name, variable in settings.cv.items()):
            return "no controlled output has a trusted reading"
        return None
