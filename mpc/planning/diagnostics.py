"""What a plan gives up, and where it goes beyond what the model has seen."""

from collections.abc import Iterator

import casadi
import numpy as np

from ..events import Event, EventKind
from ..lowered.dynamics import Dynamics
from ..settings import Settings
from ..variables import OPEN, by_side
from .planner import Decision
from .problem import Problem
from .tuning import Tuning

_EXCESS, _SIGMAS = 0.01, 3  # a breach counts above this share of the scale, and above so much noise
_BEYOND, _INPUTS_BEYOND = 0.25, 1  # of the training range. To cancel a load, an input must often leave that of a test


class Diagnostics:
    def __init__(self, dynamics: Dynamics, tuning: Tuning, problem: Problem) -> None:
        graph, point = dynamics.graph, tuning.point
        self._problem, self._names = problem, [*tuning.cv, *graph.inputs]
        noise = dict(zip(point.measured, point.noise, strict=True))
        self.least_errors = np.array(
            [max(_EXCESS * (v.scale or 0), _SIGMAS * noise.get(name, 0)) for name, v in tuning.cv.items()]
        )
        """For each controlled output, the error that is too small to mention."""
        self._seen = [point.seen(name) for name in self._names]
        learned = [i for i, name in enumerate(graph.row) if graph.blocks[graph.owner[name]].scaled]
        if not learned:  # equations hold outside the data too
            trusted = [OPEN] * len(self._names)
        elif casadi.is_linear(dynamics.row[learned, 0], casadi.vertcat(*dynamics.symbols.values())):
            variables = {**tuning.mv, **tuning.cv}
            trusted = [variables[name].valid or OPEN if name in variables else OPEN for name in self._names]
        else:
            shares = [_BEYOND if name in tuning.cv else _INPUTS_BEYOND for name in self._names]
            trusted = [(a - s * (b - a), b + s * (b - a)) for (a, b), s in zip(self._seen, shares, strict=True)]
        self._low, self._high = np.array(trusted).T

    def of(self, decision: Decision, settings: Settings) -> Iterator[Event]:
        if decision.plan.failure in (EventKind.FAILED, EventKind.NOT_FINITE):
            return
        problem, count = self._problem, self._problem.controlled
        excess = decision.parameters.excess(decision.plan.outputs).reshape(problem.rows, -1)[:, :count]
        for i in np.flatnonzero(np.abs(excess).max(0) > self.least_errors):
            name = self._names[i]
            below, above = by_side(settings.cv[name].backoff)
            if (worst := max(-excess[:, i].min() - below, excess[:, i].max() - above)) > self.least_errors[i]:
                yield Event(EventKind.LIMIT, f"{name!r} is predicted to pass a limit by {worst:.3g}", name)
        # An input may overshoot on the way, so it is judged by where it ends.
        outputs, last = decision.plan.outputs.reshape(problem.rows, -1)[:, :count], decision.inputs[-1]
        wanted = [settings.setpoints[name][0] if name in settings.setpoints else np.nan for name in settings.cv]
        lowest = np.concatenate([np.fmin(outputs.min(0), wanted), last])
        highest = np.concatenate([np.fmax(outputs.max(0), wanted), last])
        for i in np.flatnonzero((lowest < self._low) | (highest > self._high)):
            name, (low, high) = self._names[i], self._seen[i]
            value = lowest[i] if lowest[i] < self._low[i] else highest[i]
            text = f"{name!r} heads for {value:.4g}, and the model saw {low:.4g} to {high:.4g}"
            yield Event(EventKind.OUTSIDE, text, name)
