"""Levenberg–Marquardt through time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.linalg

from ..arrays import Floats
from ..errors import FitError
from .objective import Objective, Point

MAX_PARAMETERS = 10_000
_ATTEMPTS = 12
_MOST_TURN = 0.75  # of a step's length
_BENDS, _BENDABLE, _OVERSHOOT = 5, 0.05, 1.05
_FIRST_DAMPING = 1e-5  # of the Hessian's mean diagonal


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
    if len(objective.free) > MAX_PARAMETERS:
        raise FitError(
            f"Levenberg–Marquardt trains up to {MAX_PARAMETERS} parameters at once, and this stage has "
            f'{len(objective.free)}. Use fewer lags or neurons, joint=False, or trainer="adam".'
        )
    damping = None
    while True:
        point = objective.renew(point)
        cost = objective.cost(point)
        hessian, gradient = objective.normal(point)
        if not np.isfinite(hessian).all():
            return
        damping = damping or _FIRST_DAMPING * float(hessian.diagonal().mean()) or 1.0
        for attempt in range(_ATTEMPTS):
            damped = hessian.copy()
            damped[np.diag_indices_from(damped)] += damping
            try:
                factor = scipy.linalg.cho_factor(damped.T, lower=True, overwrite_a=True, check_finite=False)
            except np.linalg.LinAlgError:
                damping *= 10
                continue
            solve = partial(scipy.linalg.cho_solve, factor, check_finite=False)
            straight = -solve(gradient)
            # Geodesic acceleration (Transtrum and Sethna, 2012) follows the bend of a narrow valley.
            turn = -solve(objective.bending(point, straight)) / 2
            is_gentle = np.linalg.norm(turn) < _MOST_TURN * np.linalg.norm(straight)
            step = _steadied(objective, point.x, straight + turn if is_gentle else straight, solve)
            if step is not None and (fall := cost - objective.cost(trial := objective.at(point.x + step))) > 0:
                agreement = fall / max(-straight @ (2 * gradient + hessian @ straight), fall)
                damping *= max(1 / 5, 1 - (2 * agreement - 1) ** 3)
                break
            damping *= 2 ** (attempt + 1)
        else:
            return
        yield trial
        if objective.is_converged(fall, cost):
            return
        point = trial
