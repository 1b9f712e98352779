"""Whether a tuning survives a plant that is stronger and later than its model.

Everything is linearised at the usual point, in units of the signals' spreads, with no limit in force. The estimator's
state s is the delay line, the moved inputs' past, and each reading's drifting and passing offsets:

    row = R [s; u]        s' = F [s; u]        readings = H s
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ...subnets.arrays import Floats
from ...subnets.graph.system import System
from ..estimation.levels import Levels

STRONGER = 1.3
_NEUTRAL = 5e-4  # the growth in a row that counts as none. Offsets and spare inputs do not decay
_DOUBLINGS = 10
_MOST_STATES = 400  # beyond which the eigenvalues would take seconds


def later(horizon: int) -> int:
    """The dead time that a controller should bear, in samples."""
    return max(horizon // 10, 1)


class LinearLoop:
    def __init__(self, system: System, levels: Levels, moves: Mapping[str, float]) -> None:
        """`moves` has the scale of each manipulated input."""
        graph, (by_line, by_taps, by_offset), width = system.graph, levels.slopes, len(moves)
        slots, past, count = len(graph.line), width * max(graph.memory, 1), len(levels.measured)
        self._own, n = slots + past, slots + past + 2 * count
        self._names, self._spreads = graph.row, levels.spreads(graph.row)
        read = [graph.row.index(name) for name in levels.measured]

        by_inputs = np.zeros((len(graph.row), past + width))
        for slopes, (name, lag) in zip(by_taps.T, graph.exogenous, strict=True):
            if name in moves:
                by_inputs[:, lag * width + list(moves).index(name)] = slopes * moves[name]
        by_line, by_offset = by_line * levels.spreads(tap.signal for tap in graph.line), by_offset * self._spreads
        parts = [by_line, by_inputs[:, width:], by_offset[:, read], by_offset[:, read], by_inputs[:, :width]]
        self._rows, unit = np.hstack(parts) / self._spreads[:, None], np.eye(n + width)
        line = np.vstack([self._rows, unit[:slots]])[system.program.shift]
        history = np.vstack([unit[n:], unit[slots : self._own - width]])
        self._next = np.vstack([line, history, unit[self._own : n - count], np.zeros((count, n + width))])
        self._held = unit[slots : slots + width, :n]
        self._readings = self._rows[read] @ np.vstack([unit[:n, :n], self._held])
        self._noise, self._passing = levels.noise / self._spreads[read], levels.passing

    @property
    def is_small(self) -> bool:
        return len(self._next) <= _MOST_STATES

    def _filter(self, drifts: Floats) -> Floats:
        """The steady Kalman gain, by the doubling algorithm. `drifts` are over the noise."""
        n, white = len(self._next), self._readings / self._noise[:, None]
        a, g = self._next[:, :n].T, white.T @ white
        p = np.diag(np.r_[np.zeros(self._own), drifts * self._noise, self._passing * self._noise] ** 2)
        for _ in range(_DOUBLINGS):
            first, second = np.hsplit(np.linalg.solve(np.eye(n) + g @ p, np.hstack([a, g])), 2)
            a, g, p = a @ first, g + a @ second @ a.T, p + a.T @ p @ first
        return np.linalg.solve(white @ p @ white.T + np.eye(len(white)), white @ p).T / self._noise

    def predictions(self, gains: Mapping[str, float], lengths: Sequence[int]) -> Floats:
        """The weighted errors over the horizon, by the state and then by the decisions."""
        n, width = len(self._next), len(self._held)
        chosen = [self._names.index(name) for name in gains]
        rows = self._rows[chosen] * (self._spreads[chosen] * list(gains.values()))[:, None]
        unit = np.eye(n + width * len(lengths))
        state, errors = unit[:n], []
        for block in [*np.repeat(np.arange(len(lengths)), lengths), len(lengths) - 1]:
            both = np.vstack([state, self._held @ unit[:n] + unit[n + block * width :][:width]])
            state, errors = self._next @ both, [*errors, rows @ both]
        return np.vstack(errors)

    def survives(self, predictions: Floats, weights: Floats, drifts: Floats, delay: int) -> bool:
        n, own, width = len(self._next), self._own, len(self._held)
        free, forced = np.hsplit(predictions, [n])
        moves = np.eye(forced.shape[1]) - np.eye(forced.shape[1], k=-width)
        hessian = forced.T @ forced + moves.T @ (np.resize(weights + 1e-9, len(moves))[:, None] * moves)
        law = self._held - np.linalg.solve(hessian, forced.T @ free)[:width]
        estimate, plant, waiting = np.vsplit(np.eye(n + own + delay * width), [n, n + own])
        estimate = estimate + self._filter(drifts) @ (self._readings[:, :own] @ plant - self._readings @ estimate)
        commands = np.vstack([law @ estimate, waiting])
        transition = np.vstack(
            [
                self._next @ np.vstack([estimate, commands[:width]]),
                self._next[:own, :own] @ plant + STRONGER * self._next[:own, n:] @ commands[-width:],
                commands[:-width],
            ]
        )
        return bool(np.isfinite(transition).all() and np.abs(np.linalg.eigvals(transition)).max() < 1 + _NEUTRAL)
