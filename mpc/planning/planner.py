"""From an estimate, the settings and the permits to the best plan that can be had in time."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ...plants.clock import duration
from ...subnets.arrays import Floats
from ..estimation.estimator import StateEstimate
from ..events import Event, EventKind
from ..lowered.dynamics import Dynamics
from ..settings import Settings, ahead
from ..supervision.supervisor import Permits
from .condensing import Condenser
from .ipopt import Ipopt
from .problem import Parameters, Plan, Problem
from .ranks import by_rank
from .relaxation import Relaxation
from .sqp import SQP
from .starts import starts_off_flat_ground
from .target import Target
from .tuning import Tuning, block_lengths

_SMALL = 0.2  # of an input's scale
_BROKEN = (EventKind.FAILED, EventKind.NOT_FINITE)


def _lagged(course: list[float], pole: float) -> list[float]:
    return list(accumulate(course, lambda path, setpoint: setpoint + pole * (path - setpoint)))


class Decision(NamedTuple):
    plan: Plan
    parameters: Parameters
    """With the limits as they were set, and not as they were relaxed."""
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
        push: float,
    ) -> None:
        """`solver` is "sqp", "realtime" or "ipopt". With `economics`, the cost's changes, there is a target."""
        graph, self._seconds = dynamics.graph, seconds
        outputs = list(tuning.cv if economics is None else dict.fromkeys([*tuning.cv, *graph.row]))
        self.problem = problem = Problem(graph, tuning, outputs, tuning.horizon, block_lengths(tuning.horizon, moves))
        self.condenser = Condenser(dynamics, problem)
        if solver == "ipopt":
            self._solver = self._gentle_solver = Ipopt(dynamics, problem, budget)
        else:  # each keeps its own Hessian
            self._solver = SQP(self.condenser, problem, realtime=solver == "realtime")
            self._gentle_solver = SQP(self.condenser, problem, realtime=solver == "realtime")
        self.target = None if economics is None else Target(dynamics, tuning, problem, economics, push, budget)
        self._relaxation, self._key = Relaxation(problem, self.condenser), None
        self.reset()

    def forget_shortcuts(self) -> None:
        """All that only saves time."""
        self._solver.reset()
        self._gentle_solver.reset()
        self._was_limited = False
        self._tail = np.zeros(self.problem.size)
        """A plan's end does not move up with the rest. So it differs from the shifted plan much as it did last time."""

    def reset(self) -> None:
        self.forget_shortcuts()
        self._planned = np.full((self.problem.rows, len(self.problem.mv)), np.nan)
        """The last plan for the manipulated inputs."""
        self._paths = np.full(self.problem.controlled, np.nan)
        """Where each output's approach to its setpoint has come to."""
        self._relaxation.allowance = np.zeros_like(self._relaxation.allowance)

    def decide(
        self,
        settings: Settings,
        permits: Permits,
        estimate: StateEstimate,
        prior: Callable[[], StateEstimate],
        row: Floats,
        elapsed: int,
        deadline: float,
        events: list[Event],
    ) -> Decision:
        """`row` is the estimate of the present signals, and `prior` gives the state before their readings came."""
        self._take(settings, permits.lost)
        problem, target = self.problem, {}
        present = estimate.inputs[problem.memory, problem.mv]
        room = np.array([permits.room[name] for name in settings.mv]).T
        room = np.where(np.isnan(room), present, room)  # of an input that has never been read
        parameters = self._parameters._replace(targets=self._targets(settings, permits, row))
        parameters = problem.bounded(parameters, self._bounds, room, estimate)
        if self.target:
            ranks = self._ranks[: len(problem.outputs)]
            parameters, steady, target = self.target.parameters(
                parameters, settings, permits.lost, room, estimate, row, ranks, deadline
            )
            if steady.failure:
                events.append(Event(steady.failure, "no steady-state target was found: economics is left out"))

        left = self._planned.take(problem.starts + min(elapsed, problem.rows), axis=0, mode="clip")
        shifted, still = ((left - present) / problem.mv_scale).ravel(), np.zeros(problem.size)
        start = problem.feasible(parameters, shifted + self._tail if np.isfinite(shifted).all() else still)
        optimum = partial(self._optimum, partial(self._solver.solve, estimate, deadline), row)

        # Most plans keep clear of the limits, and need no relaxation.
        plan, relaxed = None if self._was_limited else optimum(parameters, start), parameters
        if plan is None or (self._has_limits and self._relaxation.touches_a_limit(parameters, plan)):
            most = self._relaxation.carried(estimate, prior(), start, elapsed)
            if most is not None:
                solve = partial(self._gentle_solver.solve, estimate, deadline)
                relaxed = self._relaxation.relaxed(solve, parameters, settings, row, start, self._ranks, most)
            if plan is None or relaxed is not parameters:
                plan = optimum(relaxed, start)
        self._was_limited = self._has_limits and self._relaxation.touches_a_limit(parameters, plan)
        if relaxed is parameters or not self._was_limited:
            self._relaxation.allowance[:] = 0
        for other in starts_off_flat_ground(problem, self.condenser, relaxed, estimate, plan):
            trial = optimum(relaxed, other)
            if trial.failure not in _BROKEN and problem.cost(relaxed, trial) < problem.cost(relaxed, plan):
                plan = trial

        if plan.failure:
            events.append(Event(plan.failure))
        tail = np.where(np.arange(problem.size) >= max(problem.size / 3, len(problem.mv)), plan.x - shifted, 0)
        self._tail = tail if not plan.failure and np.abs(tail).max() < _SMALL else still
        table = problem.inputs(estimate, plan.x)
        self._planned = table[problem.memory :, problem.mv]
        return Decision(plan, parameters, table, target)

    def _optimum(
        self, solve: Callable[[Parameters, Floats], Plan], row: Floats, parameters: Parameters, start: Floats
    ) -> Plan:
        """The last plan may lead where the model is not defined, so a failure is tried again from the inputs held."""
        firm, eased = parameters.excess_gains, self.problem.eased(parameters, row)
        plan = by_rank(solve, eased, start, self._ranks, firm)
        if plan.failure not in _BROKEN:
            return plan
        again = by_rank(solve, eased, self.problem.feasible(eased, np.zeros(len(start))), self._ranks, firm)
        return plan if plan.failure == again.failure == EventKind.FAILED else again

    def _take(self, settings: Settings, lost: Collection[str]) -> None:
        """Work out again what follows from the settings, if they have changed."""
        key = id(settings.mv), id(settings.cv), set(settings.setpoints), lost
        if self._key and self._key[0] == key and not (settings.courses or self._key[1].courses):
            return
        self._key = key, settings  # which keeps those ids in use
        self._parameters, self._bounds = self.problem.parameters(settings, lost), self.problem.bounds(settings)
        self._has_limits = bool(np.isfinite([self._parameters.low, self._parameters.high]).any())
        ranks = [v.rank for v in settings.cv.values()]
        self._ranks = np.tile(self.problem.by_output(ranks, ranks[0]), self.problem.rows)
        times = [duration(v.approach, "approach")[0] for v in settings.cv.values()]
        self._poles = [np.exp(-self._seconds / time) if time else 0 for time in times]

    def _targets(self, settings: Settings, permits: Permits, row: Floats) -> Floats:
        problem, before = self.problem, self._paths
        targets, self._paths = np.zeros((problem.rows, len(problem.outputs))), np.full(len(before), np.nan)
        for i, ((name, variable), pole) in enumerate(zip(settings.cv.items(), self._poles, strict=True)):
            if name in settings.setpoints:
                targets[:, i] = ahead(settings.setpoints[name], problem.rows)
                if pole:
                    targets[0, i] = before[i] if np.isfinite(before[i]) else row[problem.outputs[i]]
                    targets[:, i] = _lagged(targets[:, i].tolist(), pole)
                    # While the output is not controlled its approach waits, to set out from where it then is.
                    if permits.writable and not variable.manual and name not in permits.lost:
                        self._paths[i] = targets[1, i]
        return targets.ravel()

    def state(self) -> dict[str, Any]:
        self.forget_shortcuts()  # so that this one and the restored one go on alike
        return {"planned": self._planned, "paths": self._paths, "allowance": self._relaxation.allowance}

    def restore(self, state: dict[str, Any]) -> None:
        self.reset()
        self._planned, self._paths = state["planned"], state["paths"]
        if np.shape(state["allowance"]) == self._relaxation.allowance.shape:  # prices add signals to the problem
            self._relaxation.allowance = state["allowance"]
