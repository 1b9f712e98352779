"""The robustness criterion of the default tuning.

The loop, linearised at the operating point, must be stable against each of these plants:

- the model with all gains 30 % higher, and a tenth of the horizon as extra dead time;
- the model with any one gain, from one input to one measured output, 30 % higher or lower.

That must hold for the setpoints, for the limits when they are active, and for a steady-state target that lies on them.
Each plant is tested by the Nyquist theorem, with the controller in its internal-model form. If Q is the response of the
inputs to a disturbance of the readings under a perfect model P, the loop is stable against P + dP where det(I - Q dP)
does not circle the origin.

Signals are in units of their spreads. The estimator's state s is the delay line, the moved inputs' past, and each
reading's drifting and passing offsets:

    row = R [s; u]        s' = F [s; u]        readings = H s
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import scipy.linalg

from ...subnets.arrays import Array, Floats
from ..estimation.kalman import PASSING
from ..estimation.operating_point import OperatingPoint

GAIN_ERROR = 0.3
_DECAY = 1e-4  # the growth in a row that counts as none. Offsets and spare inputs do not decay
_FREQUENCIES = 400
_DOUBLINGS = 10
MOST_STATES = 400
"""Beyond these the check would take seconds."""


def extra_dead_time(horizon: int) -> int:
    """The dead time that a controller should bear, in samples."""
    return max(horizon // 10, 1)


def _circles_origin(values: Array) -> Array:
    """For responses from frequency zero to the Nyquist frequency, along the first axis.

    One that starts on the negative axis belongs to a plant whose steady gains have a determinant of the other sign. No
    controller with integral action can hold that plant, so it is not held against the tuning.
    """
    turned = np.angle(values[1:] / values[:-1]).sum(0)
    return (np.abs(turned) > np.pi / 2) & (values[0].real > 0)


class LinearLoop:
    def __init__(self, point: OperatingPoint, moves: Mapping[str, float], lengths: Sequence[int], delay: int) -> None:
        """`moves` has the scale of each manipulated input, `lengths` the blocks, and `delay` the extra dead time."""
        graph, (by_line, by_taps, by_offset), width = point.graph, point.jacobians, len(moves)
        slots, past, count = len(graph.line), width * max(graph.memory, 1), len(point.measured)
        self._own, n = slots + past, slots + past + 2 * count
        self._names, self._spreads, self.lengths = graph.row, point.spreads(graph.row), lengths
        read = [graph.row.index(name) for name in point.measured]

        by_inputs = np.zeros((len(graph.row), past + width))
        for slopes, (name, lag) in zip(by_taps.T, graph.exogenous, strict=True):
            if name in moves:
                by_inputs[:, lag * width + list(moves).index(name)] = slopes * moves[name]
        by_line, by_offset = by_line * point.spreads(tap.signal for tap in graph.line), by_offset * self._spreads
        parts = [by_line, by_inputs[:, width:], by_offset[:, read], by_offset[:, read], by_inputs[:, :width]]
        self._rows, unit = np.hstack(parts) / self._spreads[:, None], np.eye(n + width)
        line = np.vstack([self._rows, unit[:slots]])[point.system.program.shift]
        history = np.vstack([unit[n:], unit[slots : self._own - width]])
        self._next = np.vstack([line, history, unit[self._own : n - count], np.zeros((count, n + width))])
        self._held = unit[slots : slots + width, :n]
        self._readings = self._rows[read] @ np.vstack([unit[:n, :n], self._held])
        self._noise = point.noise / self._spreads[read]
        # The contour passes just outside the poles of the offsets, and of any integrator or slowly growing mode.
        radius = 1 + _DECAY + 2 / point.growth
        self._contour = radius * np.exp(1j * np.r_[0, np.geomspace(_DECAY / 3, np.pi, _FREQUENCIES)])
        self._mismatch = (1 + GAIN_ERROR) * self._contour[:, None, None] ** -delay - 1
        self._predictions: dict[str, Floats] = {}

    @staticmethod
    def states(point: OperatingPoint, inputs: int) -> int:
        return len(point.graph.line) + inputs * max(point.graph.memory, 1) + 2 * len(point.measured)

    def set_filter(self, drifts: Floats) -> None:
        """Take the estimator's steady gain, for `drifts` over the noise."""
        n, count = len(self._next), len(self._noise)
        self._gain = self._kalman_gain(drifts)
        states = self._resolvent(np.hstack([self._next[:, :n] @ self._gain, self._next[:, n:]]))
        self._by_innovations, self._by_inputs = states[..., :count] + self._gain, states[..., count:]
        self._plant = self._readings @ self._by_inputs
        self._innovations = np.linalg.inv(np.eye(count) + self._readings @ states[..., :count])

    def errors(self, gains: Mapping[str, float]) -> list[Floats]:
        """The residuals of outputs that are held, whose errors count by their `gains`."""
        return [gain * self._predicted(name) for name, gain in gains.items()]

    def distances(self, active: Mapping[str, float], ends: Mapping[str, float], pulls: Floats) -> list[Floats]:
        """The residuals that draw a plan to its target, which is the nearest steady state that holds some outputs.

        Those `active` outputs, and the `ends` that are drawn to it in the last row, come with their gains. `pulls` has
        the gain on the inputs in each block.
        """
        width, n = self._held.shape

        def last_rows(gains: Mapping[str, float]) -> list[Floats]:
            return np.hsplit(np.array([residuals[-1] for residuals in self.errors(gains)]), [n])

        everywhere = np.tile(np.eye(width), (len(self.lengths), 1))
        free, forced = last_rows(active)
        distance = np.hstack([everywhere @ np.linalg.pinv(forced @ everywhere) @ free, np.eye(len(everywhere))])
        return [np.repeat(pulls, width)[:, None] * distance, last_rows(ends)[1] @ distance]

    def is_robust(self, residuals: Sequence[Floats], move_weights: Floats) -> bool:
        """For a controller that minimises its moves and the `residuals`, which are by the state and the decisions."""
        law, width = self._control_law(residuals, move_weights), len(self._held)
        feedback = (
            np.linalg.solve(np.eye(width) - law @ self._by_inputs, law @ self._by_innovations) @ self._innovations
        )
        together = np.linalg.det(np.eye(width) - feedback @ self._plant * self._mismatch)
        singly = GAIN_ERROR * feedback.transpose(0, 2, 1) * self._plant
        return not any(_circles_origin(values).any() for values in (together, 1 - singly, 1 + singly))

    def _kalman_gain(self, drifts: Floats) -> Floats:
        """By the doubling algorithm for the Riccati equation."""
        n, white = len(self._next), self._readings / self._noise[:, None]
        a, g = self._next[:, :n].T, white.T @ white
        p = np.diag(np.r_[np.zeros(self._own), drifts * self._noise, PASSING * self._noise] ** 2)
        for _ in range(_DOUBLINGS):
            first, second = np.hsplit(np.linalg.solve(np.eye(n) + g @ p, np.hstack([a, g])), 2)
            a, g, p = a @ first, g + a @ second @ a.T, p + a.T @ p @ first
        return np.linalg.solve(white @ p @ white.T + np.eye(len(white)), white @ p).T / self._noise

    @cached_property
    def _schur(self) -> tuple[Array, Array]:
        return scipy.linalg.schur(self._next[:, : len(self._next)], output="complex")  # pyright: ignore[reportReturnType]

    def _resolvent(self, columns: Floats) -> Array:
        """``(z I - F)^-1 columns`` for every z of the contour, by back substitution in the Schur form."""
        (triangle, basis), contour = self._schur, self._contour[:, None]
        right, solved = basis.conj().T @ columns, np.zeros((len(columns), len(contour), columns.shape[1]), complex)
        for i in reversed(range(len(columns))):
            solved[i] = (right[i] + np.tensordot(triangle[i, i + 1 :], solved[i + 1 :], 1)) / (contour - triangle[i, i])
        return np.tensordot(basis, solved, 1).transpose(1, 0, 2)

    def _predicted(self, name: str) -> Floats:
        """An output over the horizon in its own unit, by the state and then by the decisions."""
        if name not in self._predictions:
            (width, n), blocks, i = self._held.shape, len(self.lengths), self._names.index(name)
            steps = [self._spreads[i] * self._rows[i]]  # a row, by the state and the inputs of ever earlier rows
            for _ in range(sum(self.lengths)):
                steps.append(steps[-1][:n] @ self._next)
            by_state, impulses = np.hsplit(np.array(steps), [n])
            block = np.r_[np.repeat(np.arange(blocks), self.lengths), blocks - 1]
            forced = np.zeros((len(steps), blocks, width))
            for row, own in enumerate(block):
                forced[row:, own] += impulses[: len(steps) - row]
            free = by_state + forced.sum(1) @ self._held
            self._predictions[name] = np.hstack([free, forced.reshape(len(steps), -1)])
        return self._predictions[name]

    def _control_law(self, residuals: Sequence[Floats], move_weights: Floats) -> Floats:
        """The present inputs, from the estimated state."""
        width, n = self._held.shape
        free, forced = np.hsplit(np.vstack(residuals), [n])
        moves = np.eye(forced.shape[1]) - np.eye(forced.shape[1], k=-width)
        hessian = forced.T @ forced + moves.T @ (np.resize(move_weights + 1e-9, len(moves))[:, None] * moves)
        return self._held - np.linalg.solve(hessian, forced.T)[:width] @ free
