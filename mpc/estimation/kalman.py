"""An extended Kalman filter on the lowered model.

Its state is the delay line, and for each measured signal two offsets that are added to its block's
prediction: one that drifts, and one that lasts a single row. The drifting offset takes up whatever the model
gets wrong for long, which removes steady error, also on signals that integrate. A soft sensor adds the
changes of some parameters.
"""

from typing import NamedTuple

import casadi
import numpy as np
from scipy.linalg import lapack

from ...subnets.arrays import Flags, Floats, Ints
from ..events import Event
from ..lowered.buffered import Buffered
from ..lowered.dynamics import Dynamics
from .operating_point import OperatingPoint

PASSING = 0.5
"""The standard deviation of an error that lasts one row, over that of the noise."""
_FORGETTING = 0.005  # of an adapted parameter's first variance, added with each result
_FIRST_DRIFT = 4.0  # over that of one row's drift
_HIDDEN = 0.1  # of its spread: the first standard deviation of a state that is never measured
_NEWTON_STEPS = 8


class ProcessNoise(NamedTuple):
    """Standard deviations."""

    drift: Floats
    """Of one row's drift, for each measured output."""
    passing: Floats | float = PASSING
    """Of an error that lasts one row, over the noise."""
    parameters: Floats = np.zeros(0)
    """Of each parameter that is adapted, at the start."""


class KalmanFilter:
    def __init__(self, dynamics: Dynamics, point: OperatingPoint, process: ProcessNoise) -> None:
        graph, measured = dynamics.graph, point.measured
        self._graph = graph
        self.rows = np.array([graph.row.index(name) for name in measured], int)
        self._owners = np.array([graph.row.index(tap.signal) for tap in graph.line], int)
        slots, count, self._width = len(graph.line), len(measured), len(graph.row)
        lasting = slots + np.arange(count + len(process.parameters))
        self._drifting, self._adapted, self._passing = (
            *np.split(lasting, [count]),
            slots + len(lasting) + np.arange(count),
        )

        offset = dynamics.symbols["offset"][
            [*self.rows.tolist(), *range(self._width, self._width + len(process.parameters))], 0
        ]
        jacobian = casadi.jacobian(dynamics.row, casadi.vertcat(dynamics.symbols["line"], offset))
        self._step = Buffered(
            dynamics.fast(jacobian=casadi.densify(casadi.horzcat(jacobian, jacobian[:, slots : slots + count]).T))
        )
        # The next state, as indices into [row, state]. The passing offsets, which come last, begin anew.
        self._kept = np.r_[dynamics.system.program.shift, self._width + lasting]
        self._noise, self._drift, self._spreads = point.noise, process.drift, point.spreads(graph.row)
        self._may_rest = (process.drift > 0) & (not point.is_batch)
        self._parameter_deviations, self._fresh = (
            process.parameters,
            np.r_[np.zeros(len(self._kept)), (process.passing * self._noise) ** 2],
        )
        self.state, self.covariance = np.zeros(len(self._fresh)), np.diag(self._fresh)
        self.events: set[Event] = set()
        """Slopes that were not finite, for the caller to report and clear."""

    def line(self, state: Floats) -> Floats:
        return state[: len(self._owners)]

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.state.sum() + self.covariance.trace()))

    def offsets(self, state: Floats, rows: int) -> Floats:
        """``[rows, graph.row]``, from the present row on."""
        offsets = np.zeros((rows, self._width))
        offsets[:, self.rows] = state[self._drifting]
        offsets[0, self.rows] += state[self._passing]
        return offsets

    def _linearised(self, exogenous: Floats) -> tuple[dict[str, Floats], Floats]:
        offset = np.concatenate([self.offsets(self.state, 1)[0], self.state[self._adapted]])
        result = self._step(line=self.line(self.state), exogenous=exogenous, offset=offset)
        jacobian = result["jacobian"].reshape(self._width, len(self.state))
        if (is_finite := np.isfinite(jacobian)).all():
            return result, jacobian.copy()
        if np.isfinite(result["row"]).all():  # otherwise the prediction itself has failed, which is reported
            self.events.add(Event.of_slope(self._graph.row[is_finite.all(1).argmin()]))
        return result, np.where(is_finite, jacobian, 0)

    def start(self, line: Floats, exogenous: Floats, readings: Floats) -> None:
        """So that the first row is the readings.

        One row cannot tell a transient from a bias. Physics is believed about it. A learned block is taken to be at
        rest, so that its bias causes no bump. Either way the next rows decide. A batch never starts at rest.
        """
        graph, seen = self._graph, np.isfinite(readings)
        blocks = [graph.blocks[graph.owner[name]] for name in graph.row]
        is_biased = np.array([block.scaled for block in blocks])[self.rows] & self._may_rest
        is_free = np.array([not block.is_rate for block in blocks])[self._owners] & self._may_rest.any()
        self.state = np.r_[line, np.zeros(len(self.state) - len(line))]
        self._match(exogenous, readings, np.flatnonzero(is_free), np.where(is_biased, self._drifting, self._passing))

        # At first a signal's whole history is one reading, so its errors are one error.
        deviations = _HIDDEN * self._spreads
        deviations[self.rows] = np.where(seen, self._noise, self._spreads[self.rows])
        shares = np.zeros((self._width + len(readings), len(self.state)))
        shares[self._owners, np.arange(len(line))] = deviations[self._owners]
        either = np.abs(self.state[self._drifting] + self.state[self._passing]) * self._may_rest
        shares[self._width :, self._drifting], shares[self._width :, self._passing] = np.diag(either), -np.diag(either)
        self.covariance = shares.T @ shares + np.diag(self._fresh)
        # The first readings have been used, and must not seem to confirm the rest of the state.
        self.covariance[self._passing, self._passing] += self._spreads[self.rows] ** 2
        self.covariance[self._drifting, self._drifting] += (_FIRST_DRIFT * self._drift) ** 2
        self.covariance[self._adapted, self._adapted] = self._parameter_deviations**2

    def _match(self, exogenous: Floats, readings: Floats, resting: Ints, offsets: Ints) -> None:
        """Newton's method, for the `resting` slots of the line to stay as they are and the row to be the readings."""
        seen, best, least = np.isfinite(readings), self.state.copy(), np.inf
        free, sizes = np.r_[resting, offsets[seen]], self._spreads[np.r_[self._owners[resting], self.rows[seen]]]
        for _ in range(_NEWTON_STEPS):
            result, jacobian = self._linearised(exogenous)
            gaps = (
                np.r_[(result["next"] - self.line(self.state))[resting], (result["row"][self.rows] - readings)[seen]]
                / sizes
            )
            if not gaps @ gaps < least:
                break
            best, least, unit = self.state.copy(), gaps @ gaps, np.eye(len(self.state))
            if least < 1e-24:
                break
            slopes = np.vstack(
                [np.vstack([jacobian, unit])[self._kept[resting]] - unit[resting], jacobian[self.rows[seen]]]
            )
            self.state[free] -= sizes * np.linalg.lstsq(slopes[:, free] * sizes / sizes[:, None], gaps, 1e-7)[0]
        self.state = best

    def predict(self, exogenous: Floats) -> tuple[Floats, Floats]:
        """The present row's readings, and their standard deviations. `correct` comes next."""
        result, self._jacobian = self._linearised(exogenous)
        self._row, slopes = result["row"].copy(), self._jacobian[self.rows]
        self._cross = slopes @ self.covariance
        self._innovation_covariance = self._cross @ slopes.T + np.diag(self._noise**2)
        return self._row[self.rows], np.sqrt(self._innovation_covariance.diagonal())

    def correct(self, readings: Floats) -> Floats:
        """Take in the readings that are not NaN. Returns the estimate of the whole row."""
        if not (seen := np.isfinite(readings)).any():
            return self._row
        _, gain, failed = lapack.dposv(self._innovation_covariance[seen][:, seen], self._cross[seen])
        change = (np.nan if failed else 1) * (readings - self._row[self.rows])[seen] @ gain
        self.state += change
        self.covariance -= self._cross[seen].T @ gain
        return self._row + self._jacobian @ change

    def advance(self, exogenous: Floats, seen: Flags) -> None:
        """Close the present row, under the inputs that were really applied in it."""
        result, jacobian = self._linearised(exogenous)
        self.state[: len(self._owners)], self.state[self._passing] = result["next"], 0
        half = np.concatenate([jacobian @ self.covariance, self.covariance])[self._kept].T
        moved = np.concatenate([jacobian @ half, half])[self._kept]
        self.covariance = np.diag(self._fresh)
        self.covariance[: len(moved), : len(moved)] = (moved + moved.T) / 2
        # An offset drifts only while its signal is being read; otherwise it would soak up the errors of others.
        self.covariance[self._drifting, self._drifting] += self._drift**2 * seen
        if len(self._parameter_deviations) and seen.any():
            self.covariance[self._adapted, self._adapted] += _FORGETTING * self._parameter_deviations**2
