"""The outputs' sensors and an estimator together: each reading is judged against its prediction, and then taken in."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ...subnets.arrays import Floats
from ..events import Event, EventKind, Fault
from ..validation.sensors import Sensor
from ..validation.validator import Sample
from .estimator import MAX_AGE, Estimator, Prediction

_ABSENT = (Fault.MISSING, Fault.STALE)


def _is_level_shift(sensor: Sensor, reading: float) -> bool:
    """A reading that is trusted anew far from the last one. An estimator would take that for a violent load."""
    return sensor.starts_anew(reading) and abs(reading - sensor.memory.trusted) > sensor.instrument.gate


class Observer:
    def __init__(self, estimator: Estimator, sensors: Mapping[str, Sensor], sparse: Collection[str]) -> None:
        """`sensors` are in the estimator's order. It is normal for a `sparse` output to have no reading."""
        self.estimator, self._sensors, self._always_sparse = estimator, sensors, sparse
        self.reset()

    def reset(self) -> None:
        self._sparse = set(self._always_sparse)
        self.estimator.reset()

    def observe(self, sample: Sample, needed: Collection[str], events: list[Event], *, restart: bool = False) -> None:
        """Come up to `sample`. A missing reading is a fault where its output is `needed`, or its tag is there."""
        estimator, nothing = self.estimator, np.full(len(self._sensors), np.nan)
        restart = restart or any(map(_is_level_shift, self._sensors.values(), sample.outputs.tolist(), strict=True))
        if (restart or sample.elapsed > MAX_AGE) and estimator.age >= 0:
            estimator.reset()
            events.append(Event(EventKind.NOTICE, "the estimate starts again from the readings"))
        prediction = estimator.predict(sample.inputs) if estimator.age >= 0 else None
        for _ in range(sample.elapsed - 1):
            if prediction:
                estimator.correct(nothing)
                prediction = estimator.predict(sample.inputs)
        self._sparse.update(sample.late)
        readings = self._trusted(sample, prediction, needed, events)
        if not prediction:
            estimator.start(sample.inputs, readings)
        for name, (value, age) in sample.late.items():
            output = list(self._sensors).index(name)
            if self._is_usable(name, value, age, prediction.values[output] if prediction else math.nan, events):
                estimator.revise(output, range(age, age + 1), value)
                readings[output] = readings[output] if age else value
        estimator.correct(readings)

    def untrusted(self, outputs: Collection[str]) -> dict[str, int]:
        """Those of `outputs` that have no trusted reading now, with the samples since their last.

        A hidden output rests on all the regular readings, and a sparse one is not waited for. An output whose reading
        is unproven is among them, with no samples.
        """
        regular = {name: one.memory for name, one in self._sensors.items() if name not in self._sparse}
        ages = {name: one.untrusted for name, one in regular.items() if one.untrusted or not math.isnan(one.unproven)}
        if regular and len(ages) == len(regular):
            ages |= {name: min(ages.values()) for name in outputs if name not in self._sensors}
        return {name: ages[name] for name in outputs if name in ages}

    def _trusted(
        self, sample: Sample, prediction: Prediction | None, needed: Collection[str], events: list[Event]
    ) -> Floats:
        readings, count = sample.outputs.tolist(), len(self._sensors)
        expected = zip(*(part.tolist() for part in prediction), strict=True) if prediction else [(math.nan,)] * count
        for i, ((name, sensor), values) in enumerate(zip(self._sensors.items(), expected, strict=True)):
            before = sensor.memory.untrusted
            if not (fault := sensor.judge(readings[i], sample.faults.get(name), *values, elapsed=sample.elapsed)):
                if name in needed and name not in self._sparse and not math.isnan(sensor.memory.unproven):
                    events.append(
                        Event.of_reading(name, Fault.UNPROVEN, "the inputs that act on it move only a little")
                    )
                continue
            readings[i] = math.nan
            if prediction and sensor.memory.untrusted > before + 1:  # what those readings taught is undone
                self.estimator.revise(i, range(1, min(sensor.memory.untrusted, MAX_AGE)), math.nan)
            if fault not in _ABSENT or (name not in self._sparse and (name in needed or name in sample.given)):
                events.append(Event.of_reading(name, fault, "the model stands in"))
        return np.array(readings)

    def _is_usable(self, name: str, value: float, age: int, predicted: float, events: list[Event]) -> bool:
        """Of a lab result."""
        if age > min(self.estimator.age, MAX_AGE):
            text = f"the result for {name!r} is from before the samples that are kept: not used"
            events.append(Event(EventKind.NOTICE, text, name))
            return False
        sensor = self._sensors[name]
        fault = sensor.instrument.screen(value) or (Fault.INVALID if sensor.is_implausible(value, predicted) else None)
        if fault == Fault.INVALID:
            events.append(Event.of_reading(name, fault, "the result is not used"))
        return not fault

    def state(self) -> dict[str, Any]:
        return {"sparse": sorted(self._sparse), "estimator": self.estimator.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._sparse = set(state["sparse"])
        self.estimator.restore(state["estimator"])
