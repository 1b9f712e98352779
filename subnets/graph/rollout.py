"""The one rollout. Free runs, n-step predictions and training differ only in which readings are forced."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Floats, padded
from ..compiling import float64, with_small_loops
from .kernels import Integrator
from .program import Program

# Runs go through in pieces of one length, so that a new record needs no new compilation.
PIECE = 128
_FEW_LANES, _FEW_WEIGHTS = 16, 2048


class Run(NamedTuple):
    rows: Array
    """``[lanes, time, signals]``: the predictions, or the readings where they were forced."""
    lines: Array
    """``[lanes, time, slots]``: the delay line before each row."""
    last: Array
    """``[lanes, slots]``: the delay line after the last row."""


def traced(program: Program, theta: Array, line: Array, exogenous: Array, forced: Array, offsets: Array = None) -> Run:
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


_rollout = with_small_loops(lambda wrap, *arguments: wrap(traced)(*arguments))


def rollout(program: Program, theta: Array, line: Array, *given: Array) -> Run:
    """`traced`, compiled."""
    return _rollout(is_small(program, len(line)), program.resident, theta, line, *given)


def is_small(program: Program, lanes: int) -> bool:
    return program.is_plain and lanes < _FEW_LANES and lanes * program.largest < _FEW_WEIGHTS


def piece_of(program: Program, lanes: int) -> int:
    """One lane of one net runs for less time than the call takes, so its pieces are longer."""
    is_light = lanes == 1 and program.width <= 2 and not any(isinstance(g.kernel, Integrator) for g in program.groups)
    return 8 * PIECE if is_light else PIECE


def in_pieces(program: Program, theta: Floats, line: Floats, *given: Floats) -> Run:
    """`rollout`, with NumPy's arrays for a result. Lanes that are longer than a piece are a whole number of them."""
    pieces, piece = [], piece_of(program, len(line))
    for start in range(0, given[0].shape[1], piece):
        pieces.append(rollout(program, theta, line, *(array[:, start : start + piece] for array in given)))
        line = pieces[-1].last
    rows, lines = ([np.asarray(piece[i]) for piece in pieces] for i in range(2))
    rows, lines = (np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0] for parts in (rows, lines))
    return Run(rows, lines, None)


@float64
def run(program: Program, theta: Floats, line: Floats, exogenous: Floats, forced: Floats, *offsets: Floats) -> Run:
    """One lane of any length; the arrays have no lane axis, and `last` is not meaningful."""
    length = -(-len(forced) // piece_of(program, 1)) * piece_of(program, 1)
    given = [padded(array, (length, array.shape[1]), np.nan)[None] for array in (exogenous, forced, *offsets)]
    rows, lines, _ = in_pieces(program, theta, line[None], *given)
    return Run(rows[0, : len(forced)].copy(), lines[0, : len(forced)], None)
