"""The Gauss–Newton normal equations of a free run, without differentiating through it.

With s the delay line's sensitivity to the parameters and G the local derivatives by parameters, a row's
sensitivity is K [G; s], where K = M [I, A], A holds the local derivatives by the line, and M undoes the
same-row reads. The line moves on as s' = N [G; s]. A backward sweep gathers the cost that is still to come,

    Q[t] = K' diag(w) K + N' W[t+1] N,      W[t] = the (s, s) corner of Q[t],

and one forward sweep gives J'J = H + H', with H = sum of G' (Q_Gs s + Q_GG G / 2). Each parameter acts on
few rows, so the products with G' are small, and the Jacobian is never stored.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Ints, compiled, padded
from ..graph.program import Group, Program, take
from ..graph.rollout import PIECE, Run
from .windows import Windows

# Windows go side by side until their sensitivities would no longer fit a processor's cache.
_CACHED_VALUES = 20_000
_COLUMNS = 128


class Sparsity(NamedTuple):
    """Where the free parameters act. Indices point into a row's local derivatives, or at their leading zero."""

    dense: Ints
    """``[signals, free]``: the derivative of each signal by each free parameter."""
    packed: Ints
    """``[signals, most]``: those of them that exist."""
    columns: Ints
    """``[signals, most]``: the free parameter behind each packed entry."""
    owners: Ints
    """``[most, free]``: the signals that each free parameter acts on."""

    @classmethod
    def of(cls, program: Program, free: Ints) -> "Sparsity":
        column = {int(place): i for i, place in enumerate(free)}
        dense, row, entry = np.zeros((program.width, len(free)), int), 0, 1
        for group in program.groups:
            for places in flat(np, group.parameters, (len(group.taps),)):
                for _ in range(group.width):
                    for i, place in enumerate(places.astype(int).tolist()):
                        if place in column:
                            dense[row, column[place]] = entry + i
                    row, entry = row + 1, entry + len(places)
        most = (np.count_nonzero(dense, axis=1).max(),)
        packed = np.stack([padded(entries[entries > 0], most) for entries in dense])
        owners = np.argsort(dense == 0, axis=0, kind="stable")[: np.count_nonzero(dense, axis=0).max()]
        return cls(dense, packed, np.stack([padded(np.flatnonzero(entries), most) for entries in dense]), owners)


def flat(xp: Array, arrays: Array, lead: tuple[int, ...]) -> Array:
    """A tree of arrays as one, joined after their common leading axes."""
    parts = [leaf.reshape(*lead, leaf.size // math.prod(lead)) for leaf in jax.tree.leaves(arrays)]
    return xp.concatenate([xp.zeros((*lead, 0)), *parts], axis=-1)


def _group_derivatives(group: Group, parameters: Array, values: Array) -> tuple[Array, Array]:
    """By the group's parameters, flat, and by all values, ``[outputs, values]``."""
    sources = sum(leaf.size for leaf in jax.tree.leaves(parameters)) // len(group.taps)
    jacobian = jax.jacrev if group.width <= max(4, sources // 4) else jax.jacfwd
    by_parameters, by_taps = jax.vmap(jacobian(group.kernel, argnums=(0, 2)))(
        parameters, group.constants, take(values, group.taps)
    )
    # A square root at zero has no slope that could be used.
    by_parameters, by_taps = jax.tree.map(lambda d: jnp.where(jnp.isfinite(d), d, 0), (by_parameters, by_taps))
    by_values = by_taps @ jax.nn.one_hot(group.taps, len(values), dtype=by_taps.dtype)
    return flat(jnp, by_parameters, (len(group.taps), group.width)).ravel(), by_values.reshape(-1, len(values))


def local_derivatives(
    program: Program, parameters: Array, row: Array, line: Array, exogenous: Array, forced: Array
) -> Array:
    """One row's local derivatives by parameters, and its K."""
    n, values = len(row), jnp.concatenate([jnp.zeros(1), row, line, exogenous])
    parts = [_group_derivatives(group, own, values) for group, own in zip(program.groups, parameters, strict=True)]
    by_values = jnp.concatenate([part[1] for part in parts])
    is_free = jnp.isnan(forced)[:, None]
    direct = jnp.hstack([jnp.eye(n), by_values[:, 1 + n : 1 + n + len(line)]]) * is_free
    gain = direct
    for _ in program.stages[1:]:
        gain = direct + (by_values[:, 1 : 1 + n] * is_free) @ gain
    return jnp.concatenate([jnp.zeros(1), *(part[0] for part in parts)]), gain


def _backward(shift: Array, gains: Array, weights: Array, errors: Array) -> Array:
    """For each row of one window, what multiplies [G; s]: K, the rows of Q that meet G', and the gradient's."""
    n, slots = gains.shape[1], len(shift)

    def sweep(gramian: Array, given: Array) -> Array:
        gain, weight = given
        moves = take(jnp.vstack([gain, jnp.eye(slots, n + slots, n)]), shift)
        cost = jnp.vstack([gain, moves]).T @ jnp.vstack([weight[:, None] * gain, gramian @ moves])
        return cost[n:, n:], cost[:n]

    costs = jax.lax.scan(sweep, jnp.zeros((slots, slots)), (gains, weights), reverse=True)[1]
    halved = costs * np.r_[np.full(n, 0.5), np.ones(slots)]
    return jnp.concatenate([gains, halved, ((weights * errors)[:, :, None] * gains).sum(1, keepdims=True)], axis=1)


def _forward(shift: Array, owners: Array, slope: Array, factors: Array, entries: Array) -> Array:
    """Carry one window's sensitivity over a piece of its rows."""
    n = factors.shape[1] // 2

    def sweep(slope: Array, given: Array) -> Array:
        factor, entries = given
        product = factor[:, n:] @ slope + sum(
            factor[:, own] * entry for own, entry in zip(owners, entries, strict=True)
        )
        return take(jnp.vstack([product[:n], slope]), shift), (product[n:-1], product[-1])

    return jax.lax.scan(sweep, slope, (factors, entries))


@compiled
def normal_equations(
    program: Program, sparsity: Sparsity, theta: Array, windows: Windows, run: Run, count: Array
) -> tuple[Array, Array]:
    """J'WJ and J'We over the first `count` of `windows`, whose rollout is `run`."""
    parameters = program.gather(theta)
    (lanes, rows, n), slots, free = run.rows.shape, len(program.shift), sparsity.dense.shape[1]
    together = max(
        k
        for k in range(1, lanes + 1)
        if k == 1 or (not lanes % k and k * (n + slots) * min(free, _COLUMNS) < _CACHED_VALUES)
    )
    piece = min(rows, PIECE)

    derivatives = jax.vmap(jax.vmap(lambda *row: local_derivatives(program, parameters, *row)))

    def add_windows(first: Array, sums: Array) -> Array:
        part, (predicted, lines) = jax.tree.map(
            lambda array: jax.lax.dynamic_slice_in_dim(array, first * together, together), (windows, run[:2])
        )
        given = predicted, lines, part.exogenous, part.forced
        local, gains = derivatives(*given)
        factors = jax.vmap(_backward, (None, 0, 0, 0))(program.shift, gains, part.weights, part.errors(predicted))

        pieces = [a.reshape(together, -1, piece, *a.shape[2:]).swapaxes(0, 1) for a in (factors, local)]
        return jax.lax.map(lambda share: add_columns(pieces, *share), (sums, owners, entries))

    def add_columns(pieces: Array, sums: Array, owners: Array, entries: Array) -> Array:
        def add_piece(carry: Array, given: Array) -> Array:
            (slope, (half, gradient)), (factors, local) = carry, given
            slope, (costs, gradients) = jax.vmap(_forward, (None, None, 0, 0, 0))(
                program.shift, owners, slope, factors, local[:, :, entries]
            )
            half += jnp.einsum("ipwt,wtiq->ipq", take(jnp.moveaxis(local, 2, 0), sparsity.packed), costs)
            return (slope, (half, gradient + gradients.sum((0, 1)))), None

        return jax.lax.scan(add_piece, (jnp.zeros((together, slots, owners.shape[1])), sums), pieces)[0][1]

    # Columns are independent, and a share of them at a time fits the cache.
    shares = -(-free // _COLUMNS)
    width = -(-free // shares)
    owners, entries = (
        jnp.pad(a, ((0, 0), (0, shares * width - free))).reshape(-1, shares, width).swapaxes(0, 1)
        for a in (sparsity.owners, jnp.take_along_axis(sparsity.dense, sparsity.owners, axis=0))
    )
    zeros = jnp.zeros((shares, *sparsity.packed.shape, width)), jnp.zeros((shares, width))
    packed, gradient = (
        jnp.concatenate(list(parts), axis=-1)[..., :free]
        for parts in jax.lax.fori_loop(0, -(-count // together), add_windows, zeros)
    )
    half = jnp.zeros((free, free)).at[sparsity.columns].add(packed)
    return half + half.T, gradient
