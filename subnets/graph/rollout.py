"""The one rollout. Free runs, n-step predictions and training differ only in which readings are forced."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Floats, compiled, float64, padded
from .program import Program

# Runs go through in pieces of one length, so that a new record needs no new compilation.
PIECE = 128


class Run(NamedTuple):
    rows: Array
    """``[lanes, time, signals]``: the predictions, or the readings where they were forced."""
    lines: Array
    """``[lanes, time, slots]``: the delay line before each row."""
    last: Array
    """``[lanes, slots]``: the delay line after the last row."""


@compiled
def rollout(program: Program, theta: Array, line: Array, exogenous: Array, forced: Array, offsets: Array = None) -> Run:
    """Run lanes side by side from ``line[lanes, slots]``. Where `forced` is not NaN, it replaces the prediction.

    `offsets` are added to the predictions.
    """
    parameters = program.gather(theta)

    def advance(line: Array, given: Array) -> Array:
        exogenous, forced, *added = given
        row, following = program.step(
            parameters,
            line,
            exogenous,
            lambda part, place: jnp.where(
                jnp.isnan(forced[place]), sum((one[place] for one in added), part), forced[place]
            ),
        )
        return following, (row, line)

    last, (rows, lines) = jax.vmap(lambda line, *given: jax.lax.scan(advance, line, given))(
        line, exogenous, forced, *[offsets] * (offsets is not None)
    )
    return Run(rows, lines, last)


@float64
def run(program: Program, theta: Floats, line: Floats, exogenous: Floats, forced: Floats, *offsets: Floats) -> Run:
    """One lane of any length; the arrays have no lane axis, and `last` is not meaningful."""
    length = -(-len(forced) // PIECE) * PIECE
    given = [padded(array, (length, array.shape[1]), np.nan)[None] for array in (exogenous, forced, *offsets)]
    pieces, state = [], line[None]
    for start in range(0, length, PIECE):
        pieces.append(rollout(program, theta, state, *(array[:, start : start + PIECE] for array in given)))
        state = pieces[-1].last
    rows, lines = (np.concatenate([np.asarray(piece[i])[0] for piece in pieces]) for i in range(2))
    return Run(rows[: len(forced)], lines[: len(forced)], None)
