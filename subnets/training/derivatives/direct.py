"""The Jacobian itself, a piece at a time. For a small graph, that is cheaper than going around it."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array, Floats, Ints
from ...compiling import with_small_loops
from ...graph.program import Program, take
from ...graph.rollout import Run, is_small, piece_of
from ..windows import Windows
from .normal import local_derivatives
from .slopes import Rows

_FUSED = 200  # entries of a row's gains, up to which sums of products beat a library call


@with_small_loops
def _piece(
    wrap: Callable[..., Array], program: Program, dense: Array, seeds: Array, theta: Array, slope: Array, rows: Rows
) -> Array:
    parameters, n = program.gather(theta), len(dense)

    def step(slope: Array, given: Array) -> Array:
        gain, direct = given
        row = direct + (sum(gain[:, i, None] * s for i, s in enumerate(slope)) if gain.size <= _FUSED else gain @ slope)
        return take(jnp.vstack([row, slope]), program.shift), row

    def lane(rows: Rows) -> Array:
        local, gains = jax.vmap(lambda *row: local_derivatives(program, parameters, *row))(*rows)
        local, mixing = take(local.T, dense).transpose(2, 0, 1), gains[:, :, :n]
        direct = (mixing[..., None] * local[:, None]).sum(2) if n**2 <= _FUSED else mixing @ local
        direct = jnp.concatenate([direct, ~jnp.isnan(rows.forced)[..., None] * seeds], axis=-1)
        return gains[:, :, n:], direct

    def sweep(slope: Array, *given: Array) -> Array:
        return jax.vmap(partial(jax.lax.scan, step))(slope, given)

    return wrap(sweep)(slope, *jax.vmap(lane)(rows))


def sensitivities(
    program: Program, dense: Ints, theta: Floats, windows: Windows, run: Run, count: int, seeds: Floats | None = None
) -> Iterator[tuple[tuple[slice, slice], Floats]]:
    """Places in the windows, and there ``[count, time, signals, free]``. `dense` is that of a `Sparsity`.

    `seeds` adds columns. It has their derivatives of the forced rows, and below those, of the first delay line.
    """
    (lanes, slots), n = windows.line.shape, len(dense)
    seeds = np.zeros((n + slots, 0)) if seeds is None else seeds
    slope = np.tile(np.hstack([np.zeros((slots, dense.shape[1])), seeds[n:]]), (lanes, 1, 1))
    length = piece_of(program, lanes)
    for first in range(0, windows.forced.shape[1], length):
        time = slice(first, first + length)
        rows = Rows(*(array[:, time] for array in (run.rows, run.lines, windows.exogenous, windows.forced)))
        slope, piece = _piece(
            is_small(program, lanes) and n * slots <= _FUSED, program.resident, dense, seeds[:n], theta, slope, rows
        )
        yield (slice(count), time), np.asarray(piece)[:count]
