"""The Gauss–Newton normal equations of a free run, without differentiating through it.

With s the delay line's sensitivity to the parameters and G the local derivatives by parameters, a row's
sensitivity is K [G; s], where K = M [I, A], A holds the local derivatives by the line, and M undoes the
same-row reads. The line moves on as s' = N [G; s]. A backward sweep gathers the cost that is still to come,

    Q[t] = K' diag(w) K + N' W[t+1] N,      W[t] = the (s, s) corner of Q[t],

and one forward sweep gives J'J = H + H', with H = sum of G' (Q_Gs s + Q_GG G / 2). Each parameter acts on
few rows, so the products with G' are small, and the Jacobian is never stored.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array, Floats, Ints, padded
from ...graph.program import Group, Program, take
from ...graph.rollout import PIECE, Run
from ...threads import CORES, side_by_side
from ..windows import Windows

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
    entries: Ints
    """``[most, free]``: its place among the packed entries of each of them. The last place is always a zero."""

    @classmethod
    def of(cls, program: Program, free: Ints) -> Sparsity:
        column = {int(place): i for i, place in enumerate(free)}
        dense, row, entry = np.zeros((program.width, len(free)), int), 0, 1
        for group in program.groups:
            for places in flat(np, group.parameters, (len(group.taps),)):
                for _ in range(group.width):
                    for i, place in enumerate(places.astype(int).tolist()):
                        if place in column:
                            dense[row, column[place]] = entry + i
                    row, entry = row + 1, entry + len(places)
        most = (np.count_nonzero(dense, axis=1).max() + 1,)
        packed = np.stack([padded(entries[entries > 0], most) for entries in dense])
        owners = np.argsort(dense == 0, axis=0, kind="stable")[: np.count_nonzero(dense, axis=0).max()]
        columns = np.stack([padded(np.flatnonzero(entries), most) for entries in dense])
        places = np.where(dense > 0, np.cumsum(dense > 0, axis=1), most[0]) - 1
        return cls(dense, packed, columns, owners, np.take_along_axis(places, owners, axis=0))


def flat(xp: Array, arrays: Array, lead: tuple[int, ...]) -> Array:
    """A tree of arrays as one, joined after their common leading axes."""
    parts = [leaf.reshape(*lead, leaf.size // math.prod(lead)) for leaf in jax.tree.leaves(arrays)]
    return xp.concatenate([xp.zeros((*lead, 0)), *parts], axis=-1)


@partial(jax.jit, inline=True)  # traced once, for all that use it
def _group_derivatives(group: Group, parameters: Array, values: Array, is_free: Array) -> tuple[Array, Array]:
    """By the group's parameters, flat, and by all values, ``[outputs, values]``. Outputs that are forced have none."""
    sources = sum(leaf.size for leaf in jax.tree.leaves(parameters)) // len(group.taps)
    jacobian = jax.jacrev if group.width <= max(4, sources // 4) else jax.jacfwd

    def kernel(*arguments: Array) -> tuple[Array, Array]:
        results = group.kernel(*arguments)
        return results, jnp.isfinite(results)[:, None]

    (by_parameters, by_taps), is_defined = jax.vmap(jacobian(kernel, argnums=(0, 2), has_aux=True))(
        parameters, group.constants, take(values, group.taps)
    )
    # A forced result is not used, and its slopes can be NaN: before the first row, the delay line holds placeholders.
    # One that is not finite either makes the cost infinite, or is not used either.
    is_used = is_defined & is_free.reshape(is_defined.shape)
    by_parameters = jnp.where(is_used, flat(jnp, by_parameters, (len(group.taps), group.width)), 0)
    by_values = jnp.where(is_used, by_taps, 0) @ jax.nn.one_hot(group.taps, len(values), dtype=by_taps.dtype)
    return by_parameters.ravel(), by_values.reshape(-1, len(values))


def local_derivatives(
    program: Program, parameters: Array, row: Array, line: Array, exogenous: Array, forced: Array
) -> Array:
    """One row's local derivatives by parameters, and its K."""
    n, values = len(row), jnp.concatenate([jnp.zeros(1), row, line, exogenous])
    is_free = jnp.isnan(forced)[:, None]
    by_group = jnp.split(is_free, np.cumsum([len(group.taps) * group.width for group in program.groups])[:-1])
    parts = [
        _group_derivatives(group, own, values, free)
        for group, own, free in zip(program.groups, parameters, by_group, strict=True)
    ]
    by_values = jnp.concatenate([part[1] for part in parts])
    direct = jnp.hstack([jnp.eye(n), by_values[:, 1 + n : 1 + n + len(line)]]) * is_free
    gain = direct
    for _ in program.stages[1:]:
        gain = direct + by_values[:, 1 : 1 + n] @ gain
    return jnp.concatenate([jnp.zeros(1), *(part[0] for part in parts)]), gain


def _backward(shift: Array, gains: Array, weights: Array, errors: Array) -> Array:
    """For each row of one window, what multiplies [G; s]: K, the rows of Q that meet G', and the gradient's."""
    n, slots = gains.shape[1], len(shift)
    slot = jnp.full(n + slots, slots).at[shift].set(jnp.arange(slots))  # to which each source moves, if to any

    def times_moves(matrix: Array, gain: Array) -> Array:
        """``matrix @ [K; 0 I]``"""
        return matrix[:, :n] @ gain + jnp.pad(matrix[:, n:], ((0, 0), (n, 0)))

    def sweep(gramian: Array, given: Array) -> Array:
        gain, weight = given
        by_sources = take(take(jnp.pad(gramian, (0, 1)), slot).T, slot) + jnp.diag(jnp.pad(weight, (0, slots)))
        cost = times_moves(times_moves(by_sources, gain).T, gain)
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


@jax.jit
def _prepared(program: Program, packed: Array, theta: Array, windows: Windows, run: Run) -> Array:
    """Factors ``[pieces, lanes, time, ...]``, and local derivatives ``[pieces, signals, most, lanes, time]``."""
    parameters, (lanes, rows, _) = program.gather(theta), run.rows.shape
    derivatives = jax.vmap(jax.vmap(lambda *row: local_derivatives(program, parameters, *row)))
    local, gains = derivatives(run.rows, run.lines, windows.exogenous, windows.forced)
    factors = jax.vmap(_backward, (None, 0, 0, 0))(program.shift, gains, windows.weights, windows.errors(run.rows))
    local = local.at[..., packed].get(mode="promise_in_bounds", wrap_negative_indices=False)
    factors, local = (a.reshape(lanes, -1, min(rows, PIECE), *a.shape[2:]) for a in (factors, local))
    return factors.swapaxes(0, 1), local.transpose(1, 3, 4, 0, 2)


@jax.jit
def _share(shift: Array, owners: Array, entries: Array, prepared: Array) -> Array:
    """Some columns of H, packed by signal, and of the gradient."""
    (_, n, most, lanes, _), width = prepared[1].shape, owners.shape[1]

    def add_piece(carry: Array, given: Array) -> Array:
        (slope, half, gradient), (factors, local) = carry, given
        forward = jax.vmap(_forward, (None, None, 0, 0, 0))
        slope, (costs, gradients) = forward(
            shift, owners, slope, factors, jnp.moveaxis(local[owners, entries], (0, 1), (2, 3))
        )
        return (slope, half + jnp.einsum("ipwt,wtiq->ipq", local, costs), gradient + gradients.sum((0, 1))), None

    zeros = jnp.zeros((lanes, len(shift), width)), jnp.zeros((n, most, width)), jnp.zeros(width)
    return jax.lax.scan(add_piece, zeros, prepared)[0][1:]


def normal_equations(
    program: Program, sparsity: Sparsity, theta: Floats, batches: Sequence[tuple[Windows, int]], runs: Sequence[Run]
) -> tuple[Floats, Floats]:
    """J'WJ and J'We over the batches' windows, whose rollouts are `runs`."""
    (lanes, _, n), free = runs[0].rows.shape, sparsity.dense.shape[1]
    # Columns are independent, and a share of them at a time fits the cache.
    shares = -(-free // _COLUMNS)
    shares += shares % 2 * (shares > 1)
    width, program = -(-free // shares), program.resident
    room = _CACHED_VALUES / ((n + len(program.shift)) * width)
    together = max(k for k in range(1, lanes + 1) if k == 1 or (not lanes % k and k < room))
    owners, entries = (
        np.split(padded(index, (len(index), shares * width)), shares, axis=1)
        for index in (sparsity.owners, sparsity.entries)
    )

    def prepare(part: tuple[Windows, Run]) -> Array:
        return jax.block_until_ready(_prepared(program, sparsity.packed, theta, *part))

    def swept(job: tuple[Array, int]) -> tuple[int, Floats, Floats]:
        prepared, i = job
        half, gradient = _share(program.shift, owners[i], entries[i], prepared)
        return i, np.asarray(half), np.asarray(gradient)

    parts = [
        jax.tree.map(itemgetter(slice(first, first + together)), (windows, run))
        for (windows, count), run in zip(batches, runs, strict=True)
        for first in range(0, count, together)
    ]
    packed, gradient = np.zeros((shares, *sparsity.packed.shape, width)), np.zeros((shares, width))
    for first in range(0, len(parts), CORES):
        for i, *sums in side_by_side(
            swept, product(side_by_side(prepare, parts[first : first + CORES]), range(shares))
        ):
            packed[i] += sums[0]
            gradient[i] += sums[1]
    half = np.zeros((free, free))
    for rows, exists, own in zip(sparsity.columns, sparsity.packed > 0, packed.transpose(1, 2, 0, 3), strict=True):
        half[rows[exists]] += own[exists].reshape(-1, shares * width)[:, :free]
    return half + half.T, gradient.ravel()[:free]
