"""Levenberg–Marquardt through time."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from ..errors import FitError
from .objective import Objective, Point

MAX_PARAMETERS = 10_000
_ATTEMPTS = 12
_FIRST_DAMPING = 1e-5  # of the Hessian's mean diagonal
_CONVERGED = 1e-7  # relative fall in cost


def levenberg_marquardt(objective: Objective, point: Point) -> Iterator[Point]:
    """Yield each accepted step until the cost stops falling. The damping follows Nielsen's rule."""
    if len(objective.free) > MAX_PARAMETERS:
        raise FitError(
            f"Levenberg–Marquardt trains up to {MAX_PARAMETERS} parameters at once, and this stage has "
            f'{len(objective.free)}. Use fewer lags or neurons, joint=False, or trainer="adam".'
        )
    damping = None
    while True:
        objective.reweight(point)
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
            step = -scipy.linalg.cho_solve(factor, gradient, check_finite=False)
            trial = objective.at(point.x + step)
            if (fall := cost - objective.cost(trial)) > 0 and objective.is_stable(trial.x):
                agreement = fall / (step @ (damping * step - gradient))
                damping *= max(1 / 5, 1 - (2 * min(agreement, 1) - 1) ** 3)
                break
            damping *= 2 ** (attempt + 1)
        else:
            return
        yield trial
        if fall < _CONVERGED * cost:
            return
        point = trial
