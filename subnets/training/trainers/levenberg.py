"""Levenberg–Marquardt through time."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import lapack

from ...arrays import Floats
from ..derivatives.implicit import Implicit
from ..objectives.objective import Objective, Point

_ATTEMPTS = 12
_MOST_TURN = 0.75  # of a step's length
_BENDS, _BENDABLE, _OVERSHOOT = 5, 0.05, 1.05
_FIRST_DAMPING = 1e-5  # of the Hessian's mean diagonal


def _solver(hessian: Floats | Implicit, damping: float) -> Callable[[Floats], Floats] | None:
    if isinstance(hessian, Implicit):
        return hessian.solver(damping)
    damped = hessian.copy()
    damped.flat[:: len(damped) + 1] += damping
    factor, has_failed = lapack.dpotrf(damped.T, lower=True, overwrite_a=True, clean=False)
    return None if has_failed else lambda right: lapack.dpotrs(factor, right, lower=True)[0]


def _steadied(objective: Objective, x: Floats, step: Floats, solve: Callable[[Floats], Floats]) -> Floats | None:
    """`step`, bent at the least cost so that no mode grows. A signal that integrates lies just on that edge."""
    for _ in range(_BENDS):
        if objective.is_stable(x + step):
            return step
        excess, slopes = objective.growing(x + step)
        if not len(excess) or not np.isfinite(slopes).all() or excess.max() > _BENDABLE:
            break
        directions = solve(slopes.T)
        step = step - directions @ np.linalg.lstsq(slopes @ directions, excess * _OVERSHOOT)[0]
    return None


def levenberg_marquardt(objective: Objective, point: Point) -> Iterator[Point]:
    """Yield each accepted step until the cost stops falling. The damping follows Nielsen's rule."""
    damping = 0.0
    while True:
        point = objective.renew(point)
        cost = objective.cost(point)
        hessian, gradient = objective.normal(point)
        if not np.isfinite(hessian.diagonal().sum() + gradient.sum()):
            objective.lacks_slopes = True
            return
        damping = damping or _FIRST_DAMPING * float(hessian.diagonal().mean()) or 1.0
        for attempt in range(_ATTEMPTS):
            if not (solve := _solver(hessian, damping)):
                damping *= 10
                continue
            step = straight = -solve(gradient)
            # Geodesic acceleration (Transtrum and Sethna, 2012) follows the bend of a narrow valley.
            if (bending := objective.bending(point, straight)) is not None:
                turn = -solve(bending) / 2
                step = straight + turn if np.linalg.norm(turn) < _MOST_TURN * np.linalg.norm(straight) else straight
            step = _steadied(objective, point.x, step, solve)
            if step is not None and (fall := cost - objective.cost(trial := objective.at(point.x + step))) > 0:
                agreement = fall / max(float(-straight @ (2 * gradient + hessian @ straight)), fall)
                damping *= max(1 / 5, 1 - (2 * agreement - 1) ** 3)
                break
            damping *= 2 ** (attempt + 1)
        else:
            return
        yield trial
        if objective.is_converged(fall, cost):
            return
        point = trial
