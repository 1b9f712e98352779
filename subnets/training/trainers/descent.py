"""The first-order trainers, from libraries, on the gradient of the same objective."""

from collections.abc import Iterator

import jax
import numpy as np
import optax
import scipy

from ...arrays import Floats
from ..derivatives.implicit import squares
from ..objectives.objective import Objective, Point
from ..windows import Windows

STEPS_PER_POINT = 20
_RATE = 3e-3


def _cost_and_gradient(x: Floats, objective: Objective, batches: list[Windows]) -> tuple[float, Floats]:
    parts = [squares(objective.theta(x), objective.program.resident, windows) for windows in batches]
    total, by_theta = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
    if np.isfinite(total) and not np.isfinite(by_theta[objective.free]).all():
        objective.lacks_slopes = True
    return total + objective.ridge @ x**2, by_theta[objective.free] * objective.sizes + 2 * objective.ridge * x


def _renewed(objective: Objective, point: Point) -> list[Windows]:
    objective.renew(point)
    return jax.device_put([windows for windows, _ in objective.weighted()])


_DIRECTION = optax.scale_by_adam()
_direction = jax.jit(_DIRECTION.update)


def adam(objective: Objective, point: Point, steps: int) -> Iterator[Point]:
    """Yield a point every few steps. The learning rate falls along a cosine to the last step."""
    state = _DIRECTION.init(point.x)
    rates = np.asarray(optax.cosine_decay_schedule(_RATE, max(steps, 1))(np.arange(steps)))
    for first in range(0, steps, STEPS_PER_POINT):
        x, batches = point.x, _renewed(objective, point)
        for rate in rates[first : first + STEPS_PER_POINT]:
            gradient = _cost_and_gradient(x, objective, batches)[1]
            if not np.isfinite(gradient).all():
                return
            direction, state = _direction(gradient, state)
            x = x - rate * np.asarray(direction)
        point = objective.at(x)
        if not np.isfinite(objective.error(point)):
            return
        if objective.is_stable(point.x):
            yield point


def conjugate(objective: Objective, point: Point, steps: int) -> Iterator[Point]:
    """SciPy's Polak–Ribière conjugate gradients, started afresh at each point."""
    for first in range(0, steps, STEPS_PER_POINT):
        given, options = (objective, _renewed(objective, point)), {"maxiter": min(STEPS_PER_POINT, steps - first)}
        result = scipy.optimize.minimize(_cost_and_gradient, point.x, given, "CG", jac=True, options=options)
        point = objective.at(result.x)
        if not result.nit or not np.isfinite(objective.error(point)):
            return
        if objective.is_stable(point.x):
            yield point
