"""An extended Kalman filter on the lowered model.

Its state is the delay line, and for each measured signal two offsets that are added to its block's
prediction: one that drifts, and one that lasts a single row. The drifting offset takes up whatever the model
gets wrong for long, which removes steady error, also on signals that integrate.
"""

import casadi
import numpy as np

from ..plants import Model
from ..subnets.arrays import Floats
from .buffered import Buffered, lapack
from .dynamics import dynamics as lowered

# Standard deviations, in units of a signal's one-step error.
_PASSING = 0.5
_FIRST_DRIFT = 1.0
# And in units of its spread: the least one-step error, and the doubt about a state that is not measured.
_LEAST_NOISE, _HIDDEN = 0.01, 0.1


class Estimator:
    def __init__(self, model: Model, adaptation: float) -> None:
        dynamics, noise = lowered(model.system), model.noise
        graph, system = dynamics.graph, dynamics.system
        self.measured = model.measured
        self._rows = np.array([graph.row.index(name) for name in self.measured], int)
        sigma = np.maximum([noise.get(name, 0) for name in self.measured], _LEAST_NOISE * system.spreads(self.measured))
        slots, count = len(graph.line), len(self.measured)
        self._drifting, self._passing = slice(slots, slots + count), slice(slots + count, None)

        offset = dynamics.symbols["offset"][self._rows.tolist(), 0]
        jacobian = casadi.jacobian(dynamics.row, casadi.vertcat(dynamics.symbols["line"], offset))
        self._step = Buffered(
            dynamics.function(jacobian=casadi.densify(casadi.horzcat(jacobian, jacobian[:, slots:]).T))
        )
        # The next state, as indices into [row, state]. The passing offsets, which come last, begin anew.
        self._width = len(graph.row)
        self._kept = np.r_[system.program.shift, self._width + slots + np.arange(count)]

        self._reading_noise = np.diag(sigma**2)
        self._drift, self._fresh = (
            (adaptation * sigma) ** 2,
            np.r_[np.zeros(slots + count), (_PASSING * sigma) ** 2],
        )
        # At first a signal's whole history is one reading, so its errors are one error.
        doubt = {name: _HIDDEN * system.scales[name].spread for name in (*graph.outputs, *graph.states)}
        doubt |= zip(self.measured, sigma, strict=True)
        same = np.array([[doubt[name] * (tap.signal == name) for tap in graph.line] for name in doubt])
        self._first = np.diag(self._fresh + np.r_[np.zeros(slots), (_FIRST_DRIFT * sigma) ** 2, np.zeros(count)])
        self._first[:slots, :slots] = same.T @ same
        self.start(np.zeros(slots))

    def start(self, line: Floats) -> None:
        self._state, self._covariance = np.r_[line, np.zeros(2 * len(self.measured))], self._first.copy()
        self._seen = np.zeros(len(self.measured), bool)

    @property
    def line(self) -> Floats:
        return self._state[: self._drifting.start]

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self._state).all() and np.isfinite(self._covariance).all())

    def offsets(self, rows: int) -> Floats:
        """``[rows, graph.row]``, from the present row on."""
        offsets = np.zeros((rows, self._width))
        offsets[:, self._rows] = self._state[self._drifting]
        offsets[0, self._rows] += self._state[self._passing]
        return offsets

    def _linearised(self, exogenous: Floats) -> tuple[dict[str, Floats], Floats]:
        result = self._step(line=self.line, exogenous=exogenous, offset=self.offsets(1))
        jacobian = result["jacobian"].reshape(self._width, len(self._state))
        return result, np.where(np.isfinite(jacobian), jacobian, 0)

    def correct(self, exogenous: Floats, readings: Floats) -> None:
        """Take in the present row's readings of `measured`. Those that are not finite are passed over."""
        self._seen = seen = np.isfinite(readings)
        if not seen.any():
            return
        result, jacobian = self._linearised(exogenous)
        slopes = jacobian[self._rows[seen]]
        cross = slopes @ self._covariance
        _, gain, failed = lapack.dposv(cross @ slopes.T + self._reading_noise[seen][:, seen], cross)
        self._state += np.nan if failed else (readings - result["row"][self._rows])[seen] @ gain
        self._covariance -= cross.T @ gain

    def advance(self, exogenous: Floats) -> None:
        """Close the present row, under the inputs that were really applied in it."""
        result, jacobian = self._linearised(exogenous)
        self._state[: len(self.line)], self._state[self._passing] = result["next"], 0
        half = np.concatenate([jacobian @ self._covariance, self._covariance])[self._kept].T
        moved = np.concatenate([jacobian @ half, half])[self._kept]
        self._covariance = np.diag(self._fresh)
        self._covariance[: len(moved), : len(moved)] = (moved + moved.T) / 2
        # An offset drifts only while its signal is being read; otherwise it would soak up the errors of others.
        self._covariance[self._drifting, self._drifting] += np.diag(self._drift * self._seen)
