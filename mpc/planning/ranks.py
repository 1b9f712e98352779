"""Limits that conflict give way in the order of their ranks."""

from collections.abc import Callable

import numpy as np

from ...subnets.arrays import Flags, Floats
from ..move import Event
from .problem import Aims, Plan

_BREACH = 0.3  # in the root of the cost: a thousandth of a scale
_FIRMER = (3, 100)  # the gain of the limits that come first, over that of the rank in question: tried in turn


def _breached(aims: Aims, plan: Plan, firm: Floats) -> Flags:
    return np.abs(aims.excess(plan.outputs)) * firm > _BREACH


def widened(aims: Aims, outputs: Floats) -> Aims:
    return aims._replace(low=np.minimum(aims.low, outputs), high=np.maximum(aims.high, outputs))


def by_rank(solve: Callable[[Aims, Floats], Plan], aims: Aims, x: Floats, ranks: Floats, firm: Floats) -> Plan:
    """All limits are tried at once. If two ranks then suffer, each in turn gets what those before it leave.

    `firm` has the gains of the limits as they were before any were eased.
    """
    plan = solve(aims, x)
    if plan.failure in (Event.FAILED, Event.NOT_FINITE) or ranks.min() == ranks.max():
        return plan
    if len(np.unique(ranks[_breached(aims, plan, firm)])) < 2:
        return plan
    for rank in np.unique(ranks[np.isfinite(aims.low) | np.isfinite(aims.high)]):
        earlier, later = ranks < rank, ranks > rank
        stage = aims._replace(low=np.where(later, -np.inf, aims.low), high=np.where(later, np.inf, aims.high))
        for factor in _FIRMER:
            trial = solve(stage._replace(excess_gains=np.where(earlier, factor * firm, aims.excess_gains)), plan.x)
            if trial.failure in (Event.FAILED, Event.NOT_FINITE):
                return plan._replace(failure=Event.NOT_CONVERGED)
            plan = trial._replace(iterations=plan.iterations + trial.iterations)
            if not _breached(aims, plan, firm)[earlier].any():
                break
        aims = widened(aims, np.where(later, np.clip(plan.outputs, aims.low, aims.high), plan.outputs))
    return plan
