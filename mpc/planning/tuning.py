"""Defaults from the model's own gains, settling times and ranges. None depends on the units.

A lag of gain g that settles in S rows, with a move weight of (g S)² / 350, closes about 2.5 times as fast as it
settles alone. The estimator is made about as fast as that. Where the loop would then not bear a wrong model, both
are slowed until it does.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...plants import Model
from ...plants.gains.responses import LONGEST_HORIZON, SHORTEST_HORIZON, Responses
from ...subnets.arrays import Floats
from ...subnets.errors import whole
from ...subnets.graph.system import System
from ..estimation.levels import PASSING, Levels
from ..lowered.dynamics import Dynamics
from ..variables import CV, MV
from .robustness import LinearLoop, later

_EARLY = 30  # rows, over which a signal with no range takes one from its response
_BRISKNESS, _LEAST_WEIGHT, _LEAST_STRENGTH = 350, 2, 0.1
_PACE, _FASTEST = 6, 0.5  # the estimator's bandwidth: times the settling rows, and at most
_OUTPACE = 4  # how many times quicker than an unstable mode
_SLOW_GROWTH = 40  # rows for an e-fold, above which an unstable mode counts as a ramp
_CALMER = 2 ** (np.arange(7) / 2)  # the factors by which a loop is slowed
_GROWTH = 20  # of an unstable mode over the horizon, above which the model is not rolled out freely


def block_lengths(horizon: int, moves: int | Sequence[int] | None) -> list[int]:
    """The rows for which each planned value is held. The last one is held to the end."""
    if moves is None:
        lengths: list[int] = []
        while sum(lengths) < horizon:
            lengths.append(1 + sum(lengths) // 3)
        return lengths
    if not isinstance(moves, Sequence):
        return [1] * whole(moves, "moves", 1, horizon)
    lengths = [whole(length, "Each of moves", 1) for length in moves]
    whole(sum(lengths), "The sum of moves", 1, horizon)
    return lengths


class Tuning(Levels):
    def __init__(
        self,
        model: Model,
        dynamics: Dynamics,
        mv: Mapping[str, MV],
        cv: Mapping[str, CV],
        horizon: int | None,
        adaptation: float,
    ) -> None:
        super().__init__(model, dynamics, model.measured)
        graph, curves, growth = dynamics.graph, self.curves, self.growth
        steps = curves[:, :, [graph.inputs.index(name) for name in mv]]

        self._fill_ranges(mv, cv, steps[: graph.memory + int(min(_EARLY, 2 * growth)) + 1], graph.states)
        self.cv = {name: replace(v, scale=v.scale or self._spreads[name]) for name, v in cv.items()}
        moves = np.array([v.scale or self._spreads[name] for name, v in mv.items()])
        sizes = (
            np.array([self.cv[name].scale if name in cv else self._spreads[name] for name in graph.row])[:, None]
            / moves
        )
        found, held = Responses(list(mv), graph.row, steps, sizes), np.isin(graph.row, list(cv))[:, None]
        delays = np.array([[graph.delays(name).get(source, 0) for source in mv] for name in graph.row])
        least = int((delays * held).max()) + SHORTEST_HORIZON
        if growth < _SLOW_GROWTH:
            usual = int(min(5 * growth, LONGEST_HORIZON)) + least
        else:
            usual = found.horizon(held & (found.strengths > 0.05 * found.strengths.max(1, keepdims=True)))
        self.horizon = horizon or max(usual, least)
        self.is_unstable = self.horizon > growth * np.log(_GROWTH)

        # Each response is judged over the rows that it takes, or that the controller sees of it.
        spans = np.minimum(np.minimum(found.spans, delays + np.ceil(2 * growth)), self.horizon)
        peaks = np.maximum.accumulate(np.abs(steps[: self.horizon + 1]))
        seen = np.take_along_axis(peaks, np.minimum(spans, len(peaks) - 1).astype(int)[None], 0)[0]
        # Dead time counts threefold, since an error in it is what makes a quick loop oscillate.
        times, squares = spans + 2 * np.maximum((peaks > 0.01 * seen).argmax(0) - 1, 0), (seen / sizes) ** 2
        slowness = np.maximum(times**2 / _BRISKNESS, _LEAST_WEIGHT)
        # A response that runs away has to be outpaced. Its steady gain is what it shows early, less that growth.
        outpacing = (growth / _OUTPACE / np.expm1((spans - delays + 1) / growth)) ** 2
        runs_away = held & (outpacing < slowness) & (np.abs(steps).max(0) > 5 * seen)
        weights = (held * squares * np.where(runs_away, outpacing, slowness)).sum(0)
        weights = np.maximum(weights, _LEAST_STRENGTH * _LEAST_WEIGHT * ~runs_away.any(0))
        self._times = ((squares * times).sum(1) + 1e-9 * self.horizon) / (squares.sum(1) + 1e-9)
        drifts = _OUTPACE ** runs_away.any() * self._drifts(curves[:, :, len(graph.inputs) :])
        scales, delay = dict(zip(mv, moves, strict=True)), later(min(self.horizon, max(usual, least)))
        calm = 1 if growth < _SLOW_GROWTH else self._calm(dynamics.system, scales, weights, drifts, delay)
        self.drift = adaptation * self.noise * drifts / calm
        self.mv = {
            name: replace(v, scale=float(scale), move_weight=float(weight) if v.move_weight is None else v.move_weight)
            for (name, v), scale, weight in zip(mv.items(), moves, calm * weights, strict=True)
        }

    def _calm(self, system: System, scales: Mapping[str, float], weights: Floats, drifts: Floats, delay: int) -> float:
        """The least factor on the move weights, and off the estimator's pace, with which the loop survives."""
        tracked = {name: v for name, v in self.cv.items() if v.setpoint is not None} or self.cv
        if not (loop := LinearLoop(system, self, scales)).is_small:
            return 1
        gains = {name: v.weight**0.5 / (v.scale or 1) for name, v in tracked.items()}
        predictions = loop.predictions(gains, block_lengths(min(self.horizon, LONGEST_HORIZON + delay), None))
        with contextlib.suppress(np.linalg.LinAlgError):
            return next((c for c in _CALMER if loop.survives(predictions, c * weights, drifts / c, delay)), 1)
        return 1

    def _fill_ranges(self, mv: Mapping[str, MV], cv: Mapping[str, CV], early: Floats, states: Sequence[str]) -> None:
        """Without a training range, an input takes one from its bounds, and an output from its `early` responses."""
        for name, variable in mv.items():
            if not self.has_range(name):
                self._spreads[name] = variable.scale or _quarter(variable) or self._spreads[name]
        sizes = np.linalg.norm(
            np.abs(early).max(0) * [v.scale or self._spreads[name] for name, v in mv.items()], axis=1
        )
        for name, size in zip(self._row, sizes, strict=True):
            if not self.has_range(name) and name not in states:
                self._spreads[name] = (cv[name].scale if name in cv else None) or size or self._spreads[name]

    def _drifts(self, by_offsets: Floats) -> Floats:
        """Over the noise: the drift that outweighs the other errors below the estimator's bandwidth."""
        drifts = []
        for i, row in enumerate(map(self._row.index, self.measured)):
            pace = min(_PACE / max(self._times[row], 1), _FASTEST)
            drifts.append(pace * np.hypot(1 / np.abs(by_offsets[: int(1 / pace), row, i]).max(), PASSING))
        return np.array(drifts)


def _quarter(variable: MV) -> float:
    span = variable.limits[1] - variable.limits[0]
    return span / 4 if np.isfinite(span) else 0
