"""Defaults from the model's own gains, settling times and ranges. None depends on the units.

A lag of gain g that settles in S rows, with a move weight of (g S)² / 350, closes about 2.5 times as fast as it
settles alone. The estimator is made about as fast as that. Both are then slowed, each limit is softened, and the
economic push is eased, until the loop meets the criterion of `robustness.py`.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ...plants.gains.responses import LONGEST_HORIZON, SHORTEST_HORIZON, Responses
from ...subnets.arrays import Floats, Ints
from ...subnets.errors import whole
from ..estimation.kalman import PASSING
from ..estimation.operating_point import OperatingPoint
from ..variables import CV, MV, OPEN, default_valid
from .robustness import MOST_STATES, LinearLoop, extra_dead_time

_BRISKNESS, _LEAST_WEIGHT, _LEAST_STRENGTH = 350, 2, 0.1
_PACE, _FASTEST = 6, 0.5  # the estimator's bandwidth: times the settling rows, and at most
_OUTPACE = 4  # how many times quicker than an unstable mode
_SLOW_GROWTH = 40  # rows for an e-fold, above which an unstable mode counts as a ramp
_GROWTH = 20  # of an unstable mode over the horizon, above which the model is not rolled out freely
_DETUNINGS = 2 ** (np.arange(7) / 2)  # the factors by which a loop is slowed
_SOFTNESSES = 2 ** (np.arange(-2, 9) / 2)  # in scales
_PUSHES = 0.5 ** np.arange(6)  # at the last, the Shell column takes two horizons to reach its optimum
_ALONG, _AT_END = 0.05, 100  # at a push of 1, the weights of the distance from the target: in each row, and in the last
_MOST_COMBINED = 5  # limited outputs, up to which every combination of active limits is checked
_ACTS = 0.1  # of the strongest input's effect on an output: a weaker input does not count as acting on it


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


def target_weights(push: float, lengths: Sequence[int] | Ints) -> tuple[float, float, Floats]:
    """The weights of economics in each row, of the outputs' last row, and of the inputs in each block."""
    inputs = push * _ALONG * np.array(lengths, float)
    inputs[-1] += push * _AT_END * (len(inputs) > 1)
    return push * _ALONG, push * _AT_END, inputs


def _with_scale_and_range(point: OperatingPoint, variables: Mapping[str, MV | CV]) -> dict:
    ranges = {name: v.valid or default_valid(point.seen(name), v) for name, v in variables.items()}
    return {
        name: replace(v, scale=v.scale or point.spread(name), valid=None if ranges[name] == OPEN else ranges[name])
        for name, v in variables.items()
    }


class Tuning:
    def __init__(
        self, point: OperatingPoint, mv: Mapping[str, MV], cv: Mapping[str, CV], horizon: int | None, adaptation: float
    ) -> None:
        self.point, graph = point, point.graph
        self.mv: dict[str, MV] = _with_scale_and_range(point, mv)
        self.cv: dict[str, CV] = _with_scale_and_range(point, cv)
        """With every default filled in."""
        scales = [self.cv[name].scale if name in cv else point.spread(name) for name in graph.row]
        sizes = np.array(scales, float)[:, None] / np.array([v.scale for v in self.mv.values()], float)
        responses = Responses(list(mv), graph.row, point.responses_to(mv), sizes)
        self._is_controlled = np.isin(graph.row, list(cv))[:, None]
        self._delays = np.array([[graph.delays(name).get(source, 0) for source in mv] for name in graph.row])

        usual = self._usual_horizon(responses)
        self.horizon = horizon or usual
        self.is_unstable = self.horizon > point.growth * np.log(_GROWTH)
        weights, drifts = self._starting_point(responses)
        acts = responses.strengths > _ACTS * responses.strengths.max(1, keepdims=True)
        self.acts_on = {
            name: {output for output in cv if self._is_acted_on(output, name, acts[graph.row.index(output), k])}
            for k, name in enumerate(mv)
        }
        """The controlled outputs that each input affects."""

        self._loop = loop = self._linear_loop(extra_dead_time(min(self.horizon, usual)))
        detuning = self._detuning(loop, weights, drifts) if loop else 1
        self.drift = adaptation * point.noise * drifts / detuning
        """The standard deviation of one row's drift, for each measured output."""
        for (name, variable), weight in zip(self.mv.items(), detuning * weights, strict=True):
            if variable.move_weight is None:
                self.mv[name] = replace(variable, move_weight=float(weight))
        softness = self._softness(loop) if loop else dict.fromkeys(cv, 1.0)
        for name, variable in self.cv.items():
            if variable.softness is None:
                self.cv[name] = replace(variable, softness=float(softness[name] * (variable.scale or 1)))

    def _is_acted_on(self, output: str, source: str, is_strong: bool) -> bool:
        """Where no input has an effect at the operating point, as from a pump that is off, the wiring decides."""
        graph = self.point.graph
        is_flat = not self.point.responses_to(self.mv)[:, graph.row.index(output)].any()
        return source in graph.delays(output) if is_flat else bool(is_strong)

    def _usual_horizon(self, responses: Responses) -> int:
        least = int((self._delays * self._is_controlled).max()) + SHORTEST_HORIZON
        if self.point.growth < _SLOW_GROWTH:
            return int(min(5 * self.point.growth, LONGEST_HORIZON)) + least
        matters = responses.strengths > 0.05 * responses.strengths.max(1, keepdims=True)
        return max(responses.horizon(self._is_controlled & matters), least)

    def _starting_point(self, responses: Responses) -> tuple[Floats, Floats]:
        """The move weights, and the drifts over the noise, before any detuning. It also sets `settling`."""
        steps, delays, growth = responses.curves, self._delays, self.point.growth
        # Each response is judged over the rows that it takes, or that the controller sees of it.
        spans = np.minimum(np.minimum(responses.spans, delays + np.ceil(2 * growth)), self.horizon)
        peaks = np.maximum.accumulate(np.abs(steps[: self.horizon + 1]))
        seen = np.take_along_axis(peaks, np.minimum(spans, len(peaks) - 1).astype(int)[None], 0)[0]
        # Dead time counts threefold, since an error in it is what makes a quick loop oscillate.
        times, squares = spans + 2 * np.maximum((peaks > 0.01 * seen).argmax(0) - 1, 0), (seen / responses.sizes) ** 2
        slowness = np.maximum(times**2 / _BRISKNESS, _LEAST_WEIGHT)
        # A response that runs away has to be outpaced. Its steady gain is what it shows early, less that growth.
        outpacing = (growth / _OUTPACE / np.expm1((spans - delays + 1) / growth)) ** 2
        runs_away = self._is_controlled & (outpacing < slowness) & (np.abs(steps).max(0) > 5 * seen)
        weights = (self._is_controlled * squares * np.where(runs_away, outpacing, slowness)).sum(0)
        weights = np.maximum(weights, _LEAST_STRENGTH * _LEAST_WEIGHT * ~runs_away.any(0))
        settling = ((squares * times).sum(1) + 1e-9 * self.horizon) / (squares.sum(1) + 1e-9)
        self.settling = dict(zip(self.point.graph.row, settling.tolist(), strict=True))
        """The rows in which each signal answers the manipulated inputs."""
        return weights, self._drifts() * (_OUTPACE if runs_away.any() else 1)

    def _drifts(self) -> Floats:
        """Over the noise: the drift that outweighs the other errors below the estimator's bandwidth."""
        point, drifts = self.point, []
        for i, name in enumerate(point.measured):
            pace = min(_PACE / max(self.settling[name], 1), _FASTEST)
            effect = np.abs(point.offset_responses[: int(1 / pace), point.graph.row.index(name), i]).max()
            drifts.append(pace * np.hypot(1 / effect, PASSING))
        return np.array(drifts)

    def _linear_loop(self, delay: int) -> LinearLoop | None:
        """None for a plant that is too large to check, or that is unstable and so cannot be given slow control."""
        if self.point.growth < _SLOW_GROWTH or LinearLoop.states(self.point, len(self.mv)) > MOST_STATES:
            return None
        lengths = block_lengths(min(self.horizon, LONGEST_HORIZON + delay), None)
        return LinearLoop(self.point, {name: v.scale or 1 for name, v in self.mv.items()}, lengths, delay)

    def _detuning(self, loop: LinearLoop, weights: Floats, drifts: Floats) -> float:
        """The least factor on the move weights, and off the estimator's pace, that makes the setpoints' loop robust."""
        tracked = {name: v for name, v in self.cv.items() if v.setpoint is not None} or self.cv
        gains = {name: v.weight**0.5 / (v.scale or 1) for name, v in tracked.items()}
        with contextlib.suppress(np.linalg.LinAlgError):
            for factor in _DETUNINGS:
                loop.set_filter(drifts / factor)
                if loop.is_robust(loop.errors(gains), factor * weights):
                    return float(factor)
        return 1

    def _active_limits(self) -> list[tuple[str, ...]]:
        """The combinations of outputs on their limits that are checked."""
        limited = [name for name, v in self.cv.items() if v.limits != OPEN]
        sizes = range(1, len(limited) + 1) if len(limited) <= _MOST_COMBINED else (1, len(limited))
        return [group for size in sizes for group in combinations(limited, size)]

    def robust_push(self) -> float:
        """The strongest that is robust. A target on limits moves with the estimate, which makes it a feedback loop."""
        loop, weights = self._loop, np.array([v.move_weight for v in self.mv.values()], float)
        if not loop:
            return 1
        per_scale = {name: 1 / (v.scale or 1) for name, v in self.cv.items()}
        tracked = {name: v.weight**0.5 * per_scale[name] for name, v in self.cv.items() if v.setpoint is not None}

        def is_robust(push: float, group: Sequence[str]) -> bool:
            _, at_end, pulls = target_weights(push, loop.lengths)
            active = {name: per_scale[name] for name in (*tracked, *group)}
            ends = {name: at_end**0.5 * gain for name, gain in per_scale.items()}
            return loop.is_robust([*loop.errors(tracked), *loop.distances(active, ends, pulls**0.5)], weights)

        groups = [group for group in [(), *self._active_limits()] if 0 < len({*tracked, *group}) <= len(self.mv)]
        with contextlib.suppress(np.linalg.LinAlgError):
            for push in _PUSHES[:-1]:
                if not (groups := [group for group in groups if not is_robust(push, group)]):
                    return float(push)
        return float(_PUSHES[-1])

    def _softness(self, loop: LinearLoop) -> dict[str, float]:
        """In scales: the least for each output that is robust on its limit, alone and together with the others."""
        weights = np.array([v.move_weight for v in self.mv.values()], float)
        steps = dict.fromkeys(self.cv, 0)
        try:
            loop.set_filter(self.drift / self.point.noise)
            for group in dict.fromkeys([*combinations(self.cv, 1), *self._active_limits()]):
                while min(steps[name] for name in group) < len(_SOFTNESSES) - 1:
                    gains = {name: 1 / (_SOFTNESSES[steps[name]] * (self.cv[name].scale or 1)) for name in group}
                    if loop.is_robust(loop.errors(gains), weights):
                        break
                    firmest = min(steps[name] for name in group)
                    steps |= {name: firmest + 1 for name in group if steps[name] == firmest}
        except np.linalg.LinAlgError:
            return dict.fromkeys(self.cv, 1.0)
        return {name: float(_SOFTNESSES[step]) for name, step in steps.items()}
