"""The inputs' present values, with the last good ones in place of bad readings."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...subnets.arrays import Floats
from ..move import Event, Note
from ..variables import MV
from .sensors import MISSING, Past, Sensor, number


class Inputs:
    def __init__(self, sensors: Mapping[str, Sensor]) -> None:
        self.sensors = sensors
        self.reset()

    def reset(self) -> None:
        self.last: dict[str, float] = {}
        """The last command, or the last believed reading."""
        for sensor in self.sensors.values():
            sensor.past = Past()

    @property
    def has_begun(self) -> bool:
        return bool(self.last)

    def read(self, readings: Mapping[str, Any], mv: Mapping[str, MV], notes: list[Note]) -> Floats:
        for name, sensor in self.sensors.items():
            value, last = number(readings.get(name)), self.last.get(name, math.nan)
            if fault := _fault(mv[name], sensor, value, last) if name in mv else sensor.fault(value, last):
                low, high = mv[name].limits if name in mv else (-math.inf, math.inf)
                value = min(max(sensor.centre, low), high) if math.isnan(last) else last
                used = "its usual value" if math.isnan(last) else "last command" if name in mv else "last value"
                notes.append((Event.BAD_SENSOR, f"{name!r} {fault}: {used} used"))
            self.last[name] = value
        return np.array([self.last[name] for name in self.sensors])


def _fault(variable: MV, sensor: Sensor, reading: float, command: float) -> str:
    """Far outside is further than one move could mend. Where an operator may have put it, it is a whole span."""
    if math.isnan(reading):
        return MISSING
    (low, high), most = variable.limits, variable.max_move or math.inf
    span = high - low if math.isfinite(high - low) else sensor.reach
    margin = span if variable.manual or math.isnan(command) else min(most, span)
    is_far = not low - margin <= reading <= high + margin or (
        not math.isfinite(high - low) and sensor.is_impossible(reading, command)
    )
    return "reads far outside its bounds" * (is_far and not abs(reading - command) <= margin)
