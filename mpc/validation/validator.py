"""Raw readings made into a sample: tags named, every value screened, the inputs resolved, and lab results dated."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...plants.clock import Clock, duration
from ...subnets.arrays import Floats
from ...subnets.errors import CalandriaError, require_known, whole
from ..events import Event, Fault
from ..variables import BRIDGE, MV
from .actuators import Actuator, ActuatorMemory
from .readings import Instrument, Reading, number
from .sensors import Sensor, SensorMemory
from .tags import Tags

Readings = Mapping[str, Any] | pd.Series
Late = Mapping[str, tuple[float, float | str]]


class Sample(NamedTuple):
    began: float
    """By `time.perf_counter`."""
    elapsed: int
    inputs: Floats
    """All finite: the position of each manipulated input, and the last trusted value of each disturbance."""
    outputs: Floats
    """NaN where screening found a fault. The others have yet to be compared with their predictions."""
    faults: Mapping[str, Fault]
    """Of those outputs."""
    given: Collection[str]
    """The signals that the readings named."""
    late: Mapping[str, tuple[float, int]]
    """Values with their ages in samples."""


def _span(variable: MV, instrument: Instrument) -> float:
    """Of the input's bounds and its training data together."""
    ends = [end for end in (*variable.limits, *instrument.seen) if math.isfinite(end)]
    return max(ends, default=0) - min(ends, default=0) or instrument.valid[1] - instrument.valid[0]


class Validator:
    def __init__(
        self,
        clock: Clock,
        inputs: Mapping[str, Instrument],
        outputs: Mapping[str, Instrument],
        mv: Mapping[str, MV],
        signals: Mapping[str, str],
        usual: Mapping[str, float],
    ) -> None:
        """An input that has had no good reading yet is taken to be at its `usual` value, or else at zero."""
        self._seconds, self._inputs, self._outputs, self._signals = clock.seconds, inputs, outputs, signals
        self._tags, self._usual = Tags(signals, clock.step, [*inputs, *outputs]), usual
        self.actuators = {name: Actuator(name, v, inputs[name], _span(v, inputs[name])) for name, v in mv.items()}
        self.sensors = {name: Sensor(one) for name, one in {**inputs, **outputs}.items() if name not in mv}
        """Those of the outputs judge against predictions, and so are asked by the observer."""
        self.reset()

    def reset(self) -> None:
        self._tags.reset()
        self._has_begun, self._times = False, {}
        for actuator in self.actuators.values():
            actuator.memory = ActuatorMemory()
        for sensor in self.sensors.values():
            sensor.memory = SensorMemory()

    def accept(self, signal: str) -> None:
        instruments = {**self.actuators, **self.sensors}
        require_known([signal], instruments, "a signal that is read")
        instruments[signal].accept()

    def take(
        self,
        readings: Readings,
        late: Late | None,
        elapsed: int,
        released: Collection[str],
        events: list[Event],
        *,
        strict: bool,
    ) -> Sample:
        """`released` are the manipulated inputs that an operator has."""
        began, elapsed = time.perf_counter(), whole(elapsed, "elapsed", 1)
        results = {name: self._aged(name, result) for name, result in late.items()} if late else {}
        raw = dict(readings)
        marked = {tag: reading for tag, reading in raw.items() if isinstance(reading, Reading)}
        raw |= {tag: reading.value if reading.good else None for tag, reading in marked.items()}
        given = self._tags.named(raw, elapsed)
        if strict and not self._has_begun:  # later, a tag that goes missing is a fault like any other
            require_known(self._inputs, given, "among the readings, which need every input's present value")
        self._has_begun = True

        inputs, outputs, faults = [], [], {}
        for name, instrument in self._inputs.items():
            value = number(given.get(name))
            fault = self._flagged(name, marked) or instrument.screen(value)
            if actuator := self.actuators.get(name):
                if name in released:
                    actuator.hand_over()
                elif elapsed > BRIDGE:
                    actuator.lapse()
                actuator.read(value, fault, events)
                value = actuator.position
            else:
                value = self._disturbance(name, value, fault, events)
            inputs.append(self._usual.get(name, 0.0) if math.isnan(value) else value)
        for name, instrument in self._outputs.items():
            value = number(given.get(name))
            if fault := self._flagged(name, marked) or instrument.screen(value):
                faults[name], value = fault, math.nan
            outputs.append(value)
        return Sample(began, elapsed, np.array(inputs), np.array(outputs), faults, given, results)

    def _flagged(self, name: str, marked: Mapping[str, Reading]) -> Fault | None:
        """What a reading's quality and time say. An input keeps its value until it is changed, however old that is."""
        reading = marked.get(name) or marked.get(self._signals.get(name, ""))
        if not reading:
            return None
        if not reading.good:
            return Fault.BAD_QUALITY
        if reading.time is None or name in self._inputs:
            return None
        before, self._times[name] = self._times.get(name), str(reading.time)
        return Fault.STALE if before == self._times[name] else None

    def _disturbance(self, name: str, value: float, fault: Fault | None, events: list[Event]) -> float:
        sensor = self.sensors[name]
        before = sensor.memory.trusted
        if fault := sensor.judge(value, fault, before):
            remedy = "its usual value used" if math.isnan(before) else "last value used"
            events.append(Event.of_reading(name, fault, remedy))
        return sensor.memory.trusted

    def _aged(self, name: str, result: Any) -> tuple[float, int]:
        require_known([name], self._outputs, "a measured output")
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise CalandriaError(f'Give the late result of {name!r} with its age, as in (0.41, "25min").')
        if (age := duration(result[1], f"The age of {name!r}")[0]) < 0:
            raise CalandriaError(f"The age of {name!r} cannot be negative, and is {result[1]}.")
        return number(result[0]), round(age / self._seconds)

    def state(self) -> dict[str, Any]:
        return {
            "tags": [self._tags.time, self._tags.memory],
            "times": self._times,
            "actuators": {name: asdict(actuator.memory) for name, actuator in self.actuators.items()},
            "sensors": {name: asdict(sensor.memory) for name, sensor in self.sensors.items()},
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Instruments go by name, so what was learned of them outlasts a change of model."""
        (self._tags.time, self._tags.memory), self._times = state["tags"], state["times"]
        for name in self.actuators.keys() & state["actuators"].keys():
            self.actuators[name].restore(ActuatorMemory(**state["actuators"][name]))
        for name in self.sensors.keys() & state["sensors"].keys():
            self.sensors[name].memory = SensorMemory(**state["sensors"][name])
        self._has_begun = any(math.isfinite(one.position) for one in self.actuators.values()) or any(
            math.isfinite(one.memory.trusted) for one in self.sensors.values()
        )
