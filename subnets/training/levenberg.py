"""Levenberg–Marquardt through time."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from .objective import Objective, Point

_ATTEMPTS = 12
_CONVERGED = 1e-7  # relative fall in cost


def levenberg_marquardt(objective: Objective, point: Point) -> Iterator[Point]:
    """Yield each accepted step until the cost stops falling. The damping follows Nielsen's rule."""
    damping = None
    while True:
        point = objective.reweighted(point)
        hessian, gradient = objective.normal(point)
        if not np.isfinite(hessian).all():
            return
        damping = damping or DAMP * float(hessian.diagonal().mean()) or 1.0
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
            if (fall := point.cost - trial.cost) > 0:
                agreement = fall / (step @ (damping * step - gradient))
                damping *= max(1 / SHRINK, 1 - (2 * min(agreement, 1) - 1) ** 3)
                break
            damping *= 2 ** (attempt + 1)
        else:
            return
        yield trial
        if fall < _CONVERGED * point.cost:
            return
        point = trial


DAMP = 1e-4
SHRINK = 5
