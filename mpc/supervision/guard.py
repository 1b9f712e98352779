"""The output guard: whatever was planned, what is written keeps the hard limits."""

import math
from collections.abc import Mapping

from ..events import Event, EventKind
from ..validation.actuators import Actuator
from ..variables import MV, OPEN
from .supervisor import Permits, clipped


def guarded(
    planned: Mapping[str, float],
    mv: Mapping[str, MV],
    actuators: Mapping[str, Actuator],
    permits: Permits,
    events: list[Event],
) -> dict[str, float]:
    """The values to write. Each restriction overrules those before it, and the move limit comes last."""
    writes = {}
    for name in permits.writable:
        variable, actuator = mv[name], actuators[name]
        position, most = actuator.position, variable.move_limit
        value = planned[name] if math.isfinite(planned[name]) else position
        restrictions = [variable.limits, variable.valid or OPEN, permits.leash.get(name, OPEN), permits.room[name]]
        if not actuator.is_commanded and abs(actuator.memory.bias) <= 2 * most:  # it is being taken over
            restrictions.append((actuator.memory.read_back - most, actuator.memory.read_back + most))
        for interval in (*restrictions, (position - most, position + most)):
            value = clipped(value, interval)
        if (excess := abs(value - clipped(value, variable.limits))) > 0:
            is_returning = excess < abs(position - clipped(position, variable.limits))
            text = f"{name!r} is out of bounds: {'returning at its move limit' if is_returning else 'it is held'}"
            events.append(Event(EventKind.LIMIT, text, name))
        writes[name] = float(value)
    return writes
