"""Limits that conflict give way in the order of their ranks."""

from collections.abc import Callable

import numpy as np

from ...subnets.arrays import Flags, Floats
from ..events import EventKind
from .problem import Parameters, Plan

_BREACH = 0.3  # in the root of the cost: a thousandth of a scale
_FIRMER = (3, 100)  # the gain of the limits that come first, over that of the rank in question: tried in turn


def _breached(parameters: Parameters, plan: Plan, firm: Floats) -> Flags:
    return np.abs(parameters.excess(plan.outputs)) * firm > _BREACH


def by_rank(
    solve: Callable[[Parameters, Floats], Plan], parameters: Parameters, x: Floats, ranks: Floats, firm: Floats
) -> Plan:
    """All limits are tried at once. If two ranks then suffer, each in turn gets what those before it leave.

    `firm` has the gains of the limits as they were before any were eased.
    """
    plan = solve(parameters, x)
    if plan.failure in (EventKind.FAILED, EventKind.NOT_FINITE) or ranks.min() == ranks.max():
        return plan
    if len(np.unique(ranks[_breached(parameters, plan, firm)])) < 2:
        return plan
    for rank in np.unique(ranks[np.isfinite(parameters.low) | np.isfinite(parameters.high)]):
        earlier, later = ranks < rank, ranks > rank
        stage = parameters._replace(
            low=np.where(later, -np.inf, parameters.low), high=np.where(later, np.inf, parameters.high)
        )
        for factor in _FIRMER:
            trial = solve(
                stage._replace(excess_gains=np.where(earlier, factor * firm, parameters.excess_gains)), plan.x
            )
            if trial.failure in (EventKind.FAILED, EventKind.NOT_FINITE):
                return plan._replace(failure=EventKind.NOT_CONVERGED)
            plan = trial._replace(iterations=plan.iterations + trial.iterations)
            if not _breached(parameters, plan, firm)[earlier].any():
                break
        parameters = parameters.widened(
            np.where(later, np.clip(plan.outputs, parameters.low, parameters.high), plan.outputs)
        )
    return plan
