"""From an estimate and the settings to the best plan that can be had in time."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...plants.clock import duration
from ...subnets.arrays import Floats
from ..lowered.dynamics import Dynamics
from ..move import Event, Note
from ..settings import Settings, ahead
from .ipopt import Ipopt
from .problem import Aims, Plan, Problem, Situation
from .ranks import by_rank
from .sqp import SQP
from .target import Target
from .tuning import Tuning, block_lengths

_SMALL = 0.2  # of an input's scale


def _lagged(course: list[float], pole: float) -> list[float]:
    return list(accumulate(course, lambda path, setpoint: setpoint + pole * (path - setpoint)))


class Decision(NamedTuple):
    plan: Plan
    aims: Aims
    inputs: Floats
    """The whole table."""
    target: dict[str, float]


class Planner:
    def __init__(
        self,
        dynamics: Dynamics,
        tuning: Tuning,
        moves: int | Sequence[int] | None,
        solver: str,
        seconds: float,
        budget: float,
        economics: list[float] | None,
    ) -> None:
        """`solver` is "sqp", "realtime" or "ipopt". With `economics`, the cost's changes, there is a target."""
        graph, self._seconds = dynamics.graph, seconds
        outputs = list(dict.fromkeys([*tuning.cv, *graph.row * (economics is not None)]))
        self.problem = problem = Problem(graph, tuning, outputs, tuning.horizon, block_lengths(tuning.horizon, moves))
        self.solver = (
            Ipopt(dynamics, problem, budget)
            if solver == "ipopt"
            else SQP(dynamics, problem, realtime=solver == "realtime")
        )
        self.target = None if economics is None else Target(dynamics, tuning, problem, economics, budget)
        self._key = None
        self.reset()

    def forget_shortcuts(self) -> None:
        """All that only saves time."""
        self.solver.reset()
        self._tail = np.zeros(self.problem.size)
        """A plan's end does not move up with the rest. So it differs from the shifted plan much as it did last time."""

    def reset(self) -> None:
        self.forget_shortcuts()
        self.planned = np.full((self.problem.rows, len(self.problem.mv)), np.nan)
        """The last plan for the manipulated inputs."""
        self.paths = np.full(self.problem.controlled, np.nan)
        """Where each output's approach to its setpoint has come to."""

    def _take(self, settings: Settings) -> None:
        key = settings.mv, settings.cv, set(settings.setpoints)
        if not self._key or key[0] is not self._key[0] or key[1] is not self._key[1] or key[2] != self._key[2]:
            self._key, self._aims = key, self.problem.aims(*key)
            ranks = [v.rank for v in settings.cv.values()]
            self._ranks = np.tile(self.problem.by_output(ranks, ranks[0]), self.problem.rows)
            # In manual an approach waits, to set out from where the output then is.
            is_idle = all(v.manual for v in settings.mv.values())
            times = [duration(v.approach, "approach")[0] for v in settings.cv.values()]
            self._poles = [np.exp(-self._seconds / time) if time else 0 for time in times]
            self._waits = [is_idle or v.manual for v in settings.cv.values()]

    def _targets(self, settings: Settings, row: Floats) -> Floats:
        problem, before = self.problem, self.paths
        targets, self.paths = np.zeros((problem.rows, len(problem.outputs))), np.full(len(before), np.nan)
        for i, (name, pole) in enumerate(zip(settings.cv, self._poles, strict=True)):
            if name in settings.setpoints:
                targets[:, i] = ahead(settings.setpoints[name], problem.rows)
                if pole:
                    targets[0, i] = before[i] if np.isfinite(before[i]) else row[problem.outputs[i]]
                    targets[:, i] = _lagged(targets[:, i].tolist(), pole)
                    self.paths[i] = np.nan if self._waits[i] else targets[1, i]
        return targets.ravel()

    def decide(
        self, settings: Settings, situation: Situation, row: Floats, elapsed: int, deadline: float, notes: list[Note]
    ) -> Decision:
        """`row` is the present estimate."""
        self._take(settings)
        problem, target = self.problem, {}
        aims = problem.bounded(self._aims._replace(targets=self._targets(settings, row)), settings.mv, situation)
        if self.target:
            aims, steady, target = self.target.aims(
                aims, settings, situation, row, self._ranks[: len(problem.outputs)], deadline
            )
            if steady.failure:
                notes.append((steady.failure, "no steady-state target was found: economics is left out"))
        left = self.planned.take(problem.starts + min(elapsed, problem.rows), axis=0, mode="clip")
        shifted = ((left - situation.inputs[problem.memory, problem.mv]) / problem.mv_scale).ravel()
        firm, aims = aims.excess_gains, problem.eased(aims, row)
        solve, still = partial(self.solver.solve, situation, deadline), np.zeros(problem.size)
        for start in (shifted + self._tail if np.isfinite(shifted).all() else still, still):
            plan = by_rank(solve, aims, problem.feasible(aims, start), self._ranks, firm)
            if plan.failure != Event.NOT_FINITE:  # the last plan may lead where the model is not defined
                break
        if plan.failure:
            notes.append((plan.failure, ""))
        tail = np.where(np.arange(problem.size) >= max(problem.size / 3, len(problem.mv)), plan.x - shifted, 0)
        self._tail = tail if not plan.failure and np.abs(tail).max() < _SMALL else still
        table = problem.inputs(situation, plan.x)
        self.planned = table[problem.memory :, problem.mv]
        return Decision(plan, aims, table, target)
