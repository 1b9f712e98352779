"""The filter, fed with the readings that can be believed. It keeps them, to run again when the past changes."""

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...subnets import CalandriaError
from ...subnets.arrays import Floats
from ...subnets.graph.start import line_at
from ...subnets.graph.tape import exogenous_index
from ..lowered.dynamics import Dynamics
from ..move import Event, Note
from .intake import Sample
from .kalman import Kalman
from .levels import Levels
from .sensors import FROZEN, IMPOSSIBLE, MISSING, Past

MAX_AGE = 2000
"""In samples, of a late result."""
_STRIDE = 100  # samples between the kept states
_ROWS = MAX_AGE + _STRIDE
TOO_OLD = "is from before the samples that are kept"


class Estimator:
    def __init__(self, dynamics: Dynamics, levels: Levels, moved: Sequence[str], sparse: Collection[str]) -> None:
        """The `moved` inputs are read as they were held until now. It is normal for a `sparse` output to be unread."""
        graph, self._system, self._nominal = dynamics.graph, dynamics.system, levels.line
        self._sensors, self._always_sparse = {name: levels.sensor(name) for name in levels.measured}, sparse
        self.filter = Kalman(dynamics, levels)
        self.moved, self._taps = [graph.inputs.index(name) for name in moved], exogenous_index(graph, 1)[0]
        self.past = np.zeros((graph.memory + 1, len(graph.inputs)))
        """The inputs, up to the present."""
        self.row = np.zeros(len(graph.row))
        # Rings. For each sample: the inputs as it was read and as it was closed, and the believed readings.
        self._opening, self._closing = np.zeros((2, _ROWS, len(self._taps)))
        self._readings = np.zeros((_ROWS, len(self._sensors)))
        self.surprises = np.zeros(len(self._sensors))
        """By how many standard deviations each output's newest reading missed its prediction."""
        self._kept = np.zeros((_ROWS // _STRIDE, len(self.filter.state) + 1, len(self.filter.state)))
        self.reset()

    def reset(self) -> None:
        self._sparse = set(self._always_sparse)
        self._restart()

    def _restart(self) -> None:
        """From the next readings."""
        self._now, self.surprises[:] = -1, 0
        for sensor in self._sensors.values():
            sensor.past = Past()

    @property
    def has_begun(self) -> bool:
        return self._now >= 0

    def observe(self, sample: Sample, needed: Collection[str], notes: list[Note], *, is_spoilt: bool = False) -> None:
        """Come up to `sample`. A missing reading is a fault where its output is `needed`, or its tag is there."""
        if is_spoilt or sample.elapsed > MAX_AGE:
            self._restart()
            notes.append((None, "the estimate starts again from the readings"))
        for _ in range(sample.elapsed - 1 if self.has_begun else 0):
            self.update(sample.inputs, np.full(len(sample.outputs), np.nan), {})
        self._sparse.update(sample.late)
        for name, fault in self.update(sample.inputs, sample.outputs, sample.late).items():
            if fault == TOO_OLD:
                notes.append((None, f"the result for {name!r} {fault}: not used"))
            elif fault != MISSING or (name not in self._sparse and (name in needed or name in sample.given)):
                notes.append((Event.BAD_SENSOR, f"{name!r} {fault}: the model stands in"))

    def update(self, inputs: Floats, readings: Floats, late: Mapping[str, tuple[float, int]]) -> dict[str, str]:
        """Come up to the next sample. Returns the faults of the readings that were not believed."""
        if self.has_begun:
            self.past[-1, self.moved] = inputs[self.moved]  # what was really held since the last sample
            self._closing[self._now % _ROWS] = self.past.take(self._taps)
            self._close(self._now)
            self.past[:-1], self.past[-1] = self.past[1:], inputs
            self._now += 1
            predicted, doubts = self._open(self._now, self.past.take(self._taps))
            if self.filter.is_finite and np.isfinite(predicted).all():
                return self._take(readings, late, predicted, doubts, predicted - self.row[self.filter.rows])
            self._restart()
        self._start(inputs, readings)
        predicted, doubts = self._open(0, self.past.take(self._taps))
        return self._take(readings, late, np.full(len(readings), np.nan), doubts, np.zeros(len(readings)))

    def _start(self, inputs: Floats, readings: Floats) -> None:
        self._now, self.past[:], line = 0, inputs, self._nominal
        is_wild = [s.is_impossible(value, math.nan) for s, value in zip(self._sensors.values(), readings, strict=True)]
        readings = np.where(is_wild, np.nan, readings)
        point = dict(zip([*self._system.graph.inputs, *self._sensors], [*inputs, *readings], strict=True))
        with contextlib.suppress(CalandriaError):  # a hidden state that rests only while others are read
            line = line_at(self._system, point)[0]
        self.filter.start(np.where(np.isfinite(line), line, self._nominal), self.past.take(self._taps), readings)

    def _take(self, readings: Floats, late: Mapping[str, tuple[float, int]], *expected: Floats) -> dict[str, str]:
        faults, changed, believed = {}, self._now, self._readings[self._now % _ROWS]
        believed[:], oldest = readings, max(self._now - MAX_AGE, 0)
        for i, ((name, sensor), *values) in enumerate(
            zip(self._sensors.items(), *map(list, (readings, *expected)), strict=True)
        ):
            was_frozen = sensor.past.is_frozen
            if fault := sensor.fault(*map(float, values)):
                faults[name], believed[i] = fault, np.nan
            if fault == FROZEN and not was_frozen:  # what it taught meanwhile was false
                first = max(self._now - sensor.past.repeats, oldest)
                self._readings[np.arange(first + 1, self._now) % _ROWS, i], changed = np.nan, min(changed, first)
            if name in late:
                value, age = late[name]
                if math.isnan(value) or sensor.is_impossible(value, values[1]) or self._now - age < oldest:
                    faults[name] = TOO_OLD if self._now - age < oldest else MISSING if math.isnan(value) else IMPOSSIBLE
                else:
                    self._readings[(self._now - age) % _ROWS, i], changed = value, min(changed, self._now - age)
        if changed < self._now:
            self._replay(changed - changed % _STRIDE)
        self.row = self._correct(believed)
        return faults

    def _correct(self, readings: Floats) -> Floats:
        np.divide(readings - self._expected[0], self._expected[1], out=self.surprises, where=readings == readings)
        return self.filter.correct(readings)

    def _open(self, sample: int, exogenous: Floats) -> tuple[Floats, Floats]:
        self._opening[sample % _ROWS] = exogenous
        if not sample % _STRIDE:
            self._kept[sample % _ROWS // _STRIDE] = np.vstack([self.filter.state, self.filter.covariance])
        self._expected = self.filter.predict(exogenous)
        return self._expected

    def _close(self, sample: int) -> None:
        self.filter.advance(self._closing[sample % _ROWS], np.isfinite(self._readings[sample % _ROWS]))

    def _replay(self, first: int) -> None:
        kept = self._kept[first % _ROWS // _STRIDE].copy()
        self.filter.state, self.filter.covariance = kept[0], kept[1:]
        for sample in range(first, self._now):
            self._open(sample, self._opening[sample % _ROWS])
            self._correct(self._readings[sample % _ROWS])
            self._close(sample)
        self._open(self._now, self._opening[self._now % _ROWS])

    @property
    def _arrays(self) -> list[Floats]:
        rings = [self._opening, self._closing, self._readings, self._kept]
        return [self.past, self.row, self.surprises, self.filter.state, self.filter.covariance, *rings]

    def state(self) -> dict[str, Any]:
        pasts = [asdict(sensor.past) for sensor in self._sensors.values()]
        return {"now": self._now, "sparse": sorted(self._sparse), "arrays": self._arrays, "sensors": pasts}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._now, self._sparse = state["now"], set(state["sparse"])
        for array, saved in zip(self._arrays, state["arrays"], strict=True):
            array[:] = saved
        for sensor, past in zip(self._sensors.values(), state["sensors"], strict=True):
            sensor.past = Past(**past)
