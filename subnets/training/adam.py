"""Adam through time: first-order steps on the gradient of the same objective."""

from collections.abc import Iterator

import jax
import numpy as np
import optax

from ..arrays import Array, compiled
from ..graph.program import Program
from ..graph.rollout import rollout
from .objective import Objective, Point
from .windows import Windows

STEPS_PER_POINT = 20
_RATE = 3e-3


@compiled
@jax.grad
def _gradient(theta: Array, program: Program, windows: Windows) -> Array:
    rows = rollout.__wrapped__(program, theta, windows.line, windows.exogenous, windows.forced).rows
    return (windows.weights * windows.errors(rows) ** 2).sum()


_DIRECTION = optax.chain(optax.zero_nans(), optax.scale_by_adam())
_direction = compiled(_DIRECTION.update)


def adam(objective: Objective, point: Point, steps: int) -> Iterator[Point]:
    """Yield a point every few steps. The learning rate falls along a cosine to the last step."""
    x, state = point.x, _DIRECTION.init(point.x)
    rates = np.asarray(optax.cosine_decay_schedule(_RATE, max(steps, 1))(np.arange(steps)))
    for first in range(0, steps, STEPS_PER_POINT):
        objective.renew(point)
        batches = [windows for windows, _ in objective.weighted()]
        for rate in rates[first : first + STEPS_PER_POINT]:
            theta = objective.theta(x)
            by_theta = np.sum([_gradient(theta, objective.program, windows) for windows in batches], axis=0)
            direction, state = _direction(by_theta[objective.free] * objective.sizes + 2 * objective.ridge * x, state)
            x = x - rate * np.asarray(direction)
        point = objective.at(x)
        if not np.isfinite(objective.error(point)):
            return
        if objective.is_stable(x):
            yield point
