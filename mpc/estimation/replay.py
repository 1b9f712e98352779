"""The Kalman filter as an `Estimator`. It keeps its inputs and readings, to run again when the past is revised."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...subnets import CalandriaError
from ...subnets.arrays import Floats
from ...subnets.graph.start import line_at
from ...subnets.graph.tape import exogenous_index
from .estimator import MAX_AGE, Prediction, StateEstimate
from .kalman import KalmanFilter
from .operating_point import OperatingPoint

_STRIDE = 100  # samples between the kept states
_ROWS = MAX_AGE + _STRIDE


class ReplayingEstimator:
    def __init__(self, kalman: KalmanFilter, point: OperatingPoint, moved: Sequence[str]) -> None:
        """The `moved` inputs are given as they were held until now, and the others as they are from now on."""
        graph, count = point.graph, len(point.measured)
        self._filter, self._point, self._taps = kalman, point, exogenous_index(graph, 1)[0]
        self.moved = [graph.inputs.index(name) for name in moved]
        self.row: Floats = np.zeros(len(graph.row))
        self.innovations: Floats = np.zeros(count)
        self._past = np.zeros((graph.memory + 1, len(graph.inputs)))
        """The inputs, up to the present."""
        # Rings. For each sample: the inputs as it was read and as it was closed, and the trusted readings.
        self._opening, self._closing = np.zeros((2, _ROWS, len(self._taps)))
        self._readings = np.zeros((_ROWS, count))
        self._kept = np.zeros((_ROWS // _STRIDE, len(kalman.state) + 1, len(kalman.state)))
        self.reset()

    def reset(self) -> None:
        self.age, self.innovations[:] = -1, 0

    def start(self, inputs: Floats, readings: Floats) -> None:
        point, line = self._point, self._point.line
        self.age, self.innovations[:], self._past[:] = 0, 0, inputs
        values = dict(zip([*point.graph.inputs, *point.measured], [*inputs, *readings], strict=True))
        with contextlib.suppress(CalandriaError):  # a hidden state that rests only while others are read
            line = line_at(point.system, values)[0]
        self._filter.start(np.where(np.isfinite(line), line, point.line), self._past.take(self._taps), readings)
        self._begin_sample()

    def predict(self, inputs: Floats) -> Prediction | None:
        self._past[-1, self.moved] = inputs[self.moved]
        self._closing[self.age % _ROWS] = self._past.take(self._taps)
        self._close(self.age)
        self._past[:-1], self._past[-1] = self._past[1:], inputs
        self.age += 1
        self._begin_sample()
        values, deviations = self._expected
        if not (self._filter.is_finite and np.isfinite(values).all()):
            return None
        return Prediction(values, deviations, values - self.row[self._filter.rows])

    def revise(self, output: int, ages: range, reading: float) -> None:
        if samples := [self.age - age for age in ages if age <= min(self.age, MAX_AGE)]:
            self._readings[np.mod(samples, _ROWS), output] = reading
            self._revised = min(self._revised, *samples)

    def correct(self, readings: Floats) -> None:
        if self._revised < self.age:
            self._replay(self._revised - self._revised % _STRIDE)
        self._readings[self.age % _ROWS] = readings
        self.row = self._correct(readings)

    def estimate(self, rows: int, *, prior: bool = False) -> StateEstimate:
        state = self._prior if prior else self._filter.state
        inputs = np.concatenate([self._past, np.tile(self._past[-1], (rows - 1, 1))])
        return StateEstimate(self._filter.line(state).copy(), self._filter.offsets(state, rows), inputs)

    def _begin_sample(self) -> None:
        self._prior, self._revised = self._filter.state.copy(), self.age
        self._open(self.age, self._past.take(self._taps))

    def _open(self, sample: int, exogenous: Floats) -> None:
        self._opening[sample % _ROWS] = exogenous
        if not sample % _STRIDE:
            self._kept[sample % _ROWS // _STRIDE] = np.vstack([self._filter.state, self._filter.covariance])
        self._expected = self._filter.predict(exogenous)

    def _correct(self, readings: Floats) -> Floats:
        np.divide(readings - self._expected[0], self._expected[1], out=self.innovations, where=readings == readings)
        return self._filter.correct(readings)

    def _close(self, sample: int) -> None:
        self._filter.advance(self._closing[sample % _ROWS], np.isfinite(self._readings[sample % _ROWS]))

    def _replay(self, first: int) -> None:
        kept = self._kept[first % _ROWS // _STRIDE].copy()
        self._filter.state, self._filter.covariance = kept[0], kept[1:]
        for sample in range(first, self.age):
            self._open(sample, self._opening[sample % _ROWS])
            self._correct(self._readings[sample % _ROWS])
            self._close(sample)
        self._open(self.age, self._opening[self.age % _ROWS])

    @property
    def _arrays(self) -> list[Floats]:
        rings = [self._opening, self._closing, self._readings, self._kept]
        return [self._past, self.row, self.innovations, self._filter.state, self._filter.covariance, *rings]

    def state(self) -> dict[str, Any]:
        return {"age": self.age, "moved": self.moved, "arrays": self._arrays}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.age, self.moved = state["age"], state["moved"]
        for array, saved in zip(self._arrays, state["arrays"], strict=True):
            array[:] = saved
