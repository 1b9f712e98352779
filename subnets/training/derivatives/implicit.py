"""The normal equations of a graph so large that they are never formed.

Conjugate gradients solve them from products J'WJ v, each a forward and a reverse pass through the rollout. Every
block's own one-step Gram matrix is the preconditioner, since its weights are what is most alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from ...arrays import Array, Floats, Ints
from ...graph.program import Program
from ...graph.rollout import Run, traced
from ..windows import Windows
from .normal import Sparsity, local_derivatives

_STEPS, _TOLERANCE = 15, 0.1
_BUILD_UP = 4  # of a squared one-step error, in a free run


def _rows(theta: Array, program: Program, windows: Windows) -> Array:
    return traced(program, theta, windows.line, windows.exogenous, windows.forced).rows


@jax.jit
@jax.value_and_grad
def squares(theta: Array, program: Program, windows: Windows) -> Array:
    """Their weighted sum, and its gradient."""
    return (windows.weights * windows.errors(_rows(theta, program, windows)) ** 2).sum()


@jax.jit
def _product(theta: Array, program: Program, windows: Windows, direction: Array) -> Array:
    forward = jax.linearize(lambda theta: _rows(theta, program, windows), theta)[1]
    return jax.linear_transpose(forward, theta)(windows.weights * forward(direction))[0]


@jax.jit
def _own_grams(theta: Array, program: Program, packed: Array, windows: Windows, run: Run) -> Array:
    parameters = program.gather(theta)

    def gram(lane: Array) -> Array:
        *rows, weights = lane
        local = jax.vmap(lambda *row: local_derivatives(program, parameters, *row)[0])(*rows)[:, packed]
        return jnp.einsum("tn,tni,tnj->nij", weights, local, local)

    return jax.lax.map(gram, (run.rows, run.lines, windows.exogenous, windows.forced, windows.weights)).sum(0)


@dataclass(frozen=True)
class Implicit:
    """Stands in for a Hessian."""

    product: Callable[[Floats], Floats]
    near: Any
    """A sparse matrix that resembles it."""

    @classmethod
    def of(
        cls, program: Program, sparsity: Sparsity, free: Ints, theta: Floats, pairs: Sequence[tuple[Windows, Run]]
    ) -> Implicit:
        program, batches = program.resident, jax.device_put([windows for windows, _ in pairs])

        def product(x: Floats) -> Floats:
            direction = np.zeros(len(theta))
            direction[free] = x
            return np.sum([_product(theta, program, windows, direction) for windows in batches], axis=0)[free]

        grams = _BUILD_UP * np.sum([_own_grams(theta, program, sparsity.packed, *pair) for pair in pairs], axis=0)
        places = (a.ravel() for a in np.broadcast_arrays(sparsity.columns[:, :, None], sparsity.columns[:, None]))
        return cls(product, scipy.sparse.csc_array((grams.ravel(), tuple(places)), (len(free),) * 2))

    def scaled(self, sizes: Floats, diagonal: Floats) -> Implicit:
        """diag(sizes) H diag(sizes) + diag(diagonal)"""
        outer, added = map(scipy.sparse.diags_array, (sizes, diagonal))
        return Implicit(lambda x: sizes * self.product(sizes * x) + diagonal * x, outer @ self.near @ outer + added)

    def diagonal(self) -> Floats:
        return self.near.diagonal()

    def __matmul__(self, x: Floats) -> Floats:
        return self.product(x)

    def solver(self, damping: float) -> Callable[[Floats], Floats]:
        damped = self.scaled(np.ones(self.near.shape[0]), np.full(self.near.shape[0], damping, float))
        matrix, inverse = (
            scipy.sparse.linalg.LinearOperator(self.near.shape, function, dtype=float)
            for function in (damped.product, scipy.sparse.linalg.factorized(damped.near.tocsc()))
        )

        def solve(b: Floats) -> Floats:
            return scipy.sparse.linalg.cg(matrix, b, rtol=_TOLERANCE, maxiter=_STEPS, M=inverse)[0]

        return lambda right: np.apply_along_axis(solve, 0, right)
