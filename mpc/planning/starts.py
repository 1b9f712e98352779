"""Other starting points for a plan that stands on flat ground.

A pump that is off, or a valve in its dead band, has no effect for a small move. A local solver then stays where it is,
however far the outputs are from where they should be.
"""

import numpy as np

from ...subnets.arrays import Floats
from ..estimation.estimator import StateEstimate
from .condensing import Condenser
from .problem import Parameters, Plan, Problem

_MISSED = 0.01  # of a scale, at the end of the horizon
_FLAT = 1e-3  # the move in scales, and the effect of one scale on the missed outputs in theirs, that count as none
_UNBOUNDED = 4  # scales, for which an input with no bound is tried


def starts_off_flat_ground(
    problem: Problem, condenser: Condenser, parameters: Parameters, estimate: StateEstimate, plan: Plan
) -> list[Floats]:
    """The plan, with the inputs that seem to have no effect sent halfway to either bound, and then all the way.

    There are none unless the plan ends away from a setpoint or beyond a limit.
    """
    if condenser.is_linear or plan.failure:
        return []
    width, count = len(problem.mv), len(problem.outputs)
    is_idle = np.abs(plan.x).reshape(-1, width).max(0) < _FLAT
    if not is_idle.any():
        return []
    errors = np.where(parameters.gains > 0, plan.outputs - parameters.targets, 0) + parameters.excess(plan.outputs)
    missed = errors[-count:] / problem.scale
    is_idle &= parameters.least[-width:] < parameters.most[-width:]
    if not is_idle.any() or not np.abs(missed).max() > _MISSED:
        return []
    if not condenser.has_predicted(estimate):  # otherwise its slopes are from the solver's way to this plan
        condenser.predict(estimate, plan.x)
    direction = np.r_[np.zeros(len(errors) - count), missed / np.linalg.norm(missed) / problem.scale]
    is_flat = is_idle & (np.abs(condenser.gradient(direction).reshape(-1, width).sum(0)) < _FLAT)
    ends = [np.nan_to_num(end, posinf=_UNBOUNDED, neginf=-_UNBOUNDED) for end in (parameters.least, parameters.most)]
    chosen = problem.by_decision(is_flat) > 0
    starts = [np.where(chosen, share * end, plan.x) for end in ends for share in (0.5, 1)]
    return [problem.feasible(parameters, x) for x in starts if np.abs(x - plan.x).max() > _FLAT]
