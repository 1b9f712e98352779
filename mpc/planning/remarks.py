"""What a plan gives up, and where it goes beyond what the model has seen."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...subnets.graph.system import System
from ..move import Event, Note
from .planner import Decision
from .problem import Problem
from .tuning import Tuning

_EXCESS, _SIGMAS = 0.01, 3  # a breach counts above this share of the scale, and above so much noise
_BEYOND, _INPUTS_BEYOND = 0.25, 1  # of the training range. To cancel a load, an input must often leave that of a test


class Remarks:
    def __init__(self, system: System, tuning: Tuning, problem: Problem) -> None:
        self._problem, self._names = problem, [*tuning.cv, *system.graph.inputs]
        noise = dict(zip(tuning.measured, tuning.noise, strict=True))
        self._least = [max(_EXCESS * (v.scale or 0), _SIGMAS * noise.get(name, 0)) for name, v in tuning.cv.items()]
        # Equations hold outside the data too.
        is_learned = any(block.scaled for block in system.graph.blocks.values())
        self._ranges = {n: system.scales[n][2:4] for n in self._names if is_learned and tuning.has_range(n)}
        low, high = np.array([self._ranges.get(name, (-np.inf, np.inf)) for name in self._names]).T
        room = np.array([_BEYOND if name in tuning.cv else _INPUTS_BEYOND for name in self._names]) * (high - low)
        self._low, self._high = low - room, high + room

    def on(self, decision: Decision, setpoints: Mapping[str, float]) -> Iterator[Note]:
        if decision.plan.failure in (Event.FAILED, Event.NOT_FINITE):
            return
        problem, count = self._problem, self._problem.controlled
        worst = np.abs(decision.aims.excess(decision.plan.outputs)).reshape(problem.rows, -1).max(0)[:count]
        for i in np.flatnonzero(worst > self._least):
            yield Event.LIMIT, f"{self._names[i]!r} is predicted to pass a limit by {worst[i]:.3g}"
        # An input may overshoot on the way, so it is judged by where it ends.
        outputs, last = decision.plan.outputs.reshape(problem.rows, -1)[:, :count], decision.inputs[-1]
        wanted = [setpoints.get(name, np.nan) for name in self._names[:count]]
        lowest = np.concatenate([np.fmin(outputs.min(0), wanted), last])
        highest = np.concatenate([np.fmax(outputs.max(0), wanted), last])
        for i in np.flatnonzero((lowest < self._low) | (highest > self._high)):
            value, (low, high) = lowest[i] if lowest[i] < self._low[i] else highest[i], self._ranges[self._names[i]]
            yield Event.OUTSIDE, f"{self._names[i]!r} heads for {value:.4g}, and the model saw {low:.4g} to {high:.4g}"
