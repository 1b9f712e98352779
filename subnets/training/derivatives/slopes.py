"""A graph's derivatives within one row, for many rows at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array, Ints
from ...graph.program import Program, take
from .normal import flat, local_derivatives


class Rows(NamedTuple):
    """All that the graph's kernels read and give: ``[rows, ...]``."""

    predicted: Array
    lines: Array
    exogenous: Array
    forced: Array


@jax.jit
def gains(program: Program, theta: Array, rows: Rows) -> Array:
    """``[rows, signals, signals + slots]``: a row's derivatives by the kernels' results, and by the delay line."""
    parameters = program.gather(theta)
    return jax.vmap(lambda *row: local_derivatives(program, parameters, *row)[1])(*rows)


@jax.jit
def pull_back(program: Program, theta: Array, columns: Array, rows: Rows, weights: Array) -> Array:
    """``[sums, columns]``: the derivatives of the kernels' results, summed with ``weights[rows, sums, signals]``."""
    values = jnp.hstack([jnp.zeros((len(weights), 1)), rows.predicted, rows.lines, rows.exogenous])

    def results(parameters: Array, values: Array) -> Array:
        pairs = zip(program.groups, parameters, strict=True)
        return jnp.concatenate([jax.vmap(g.kernel)(p, g.constants, take(values, g.taps)).ravel() for g, p in pairs])

    back = jax.vjp(lambda parameters: jax.vmap(results, (None, 0))(parameters, values), program.gather(theta))[1]
    return take(flat(jnp, jax.vmap(back, 1)(weights), weights.shape[1:2]).T, columns).T


def columns_of(program: Program, free: Ints) -> Ints:
    """For `pull_back`, from places in `theta` that each belong to one node."""
    places = flat(np, [group.parameters for group in program.groups], ())
    order = np.argsort(places)
    return order[np.searchsorted(places[order], free)]
