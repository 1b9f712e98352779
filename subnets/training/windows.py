"""Records cut into the stretches over which training runs free.

Each reading is scored twice: in a long run, and in a short one. Long runs alone let blocks use one another as
hidden states, which spoils the first steps after a start from real readings, and those are what control needs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Flags, Floats, bucket, padded
from ..graph.rollout import PIECE
from ..graph.system import System
from ..graph.tape import Tape

_LANES = 32
_SHORT_RUN, _SHORT_SHARE = 8, 0.2  # its rows, and its share of the weight


class Windows(NamedTuple):
    """A batch of windows: ``[lanes, ...]``, then time."""

    line: Array
    exogenous: Array
    forced: Array
    targets: Array
    weights: Array
    """Of each squared error. Over all windows they average one for each reading."""

    def errors(self, predicted: Array) -> Array:
        return jnp.where(self.weights > 0, predicted - self.targets, 0)


def _cut(system: System, tape: Tape, size: int, *, is_whole: bool) -> list[Windows]:
    """Windows of one record. Each starts from measured history, with the model's predictions in its gaps."""
    total, memory = len(tape.readings), system.graph.memory
    starts = np.linspace(0, max(total - size, 0), -(-total // size)).astype(int)
    lines = tape.play(system, None).lines[starts] if len(starts) > 1 else [tape.line]
    # Rows past the end repeat the last inputs, so that the run stays finite. They have no weight.
    rows = starts[:, None] + np.arange(size)
    scored, rows = (rows >= tape.lead + memory) & (rows < total), np.minimum(rows, total - 1)
    cover = np.maximum(np.bincount(rows[scored], minlength=total), 1)[rows]
    weights = np.isfinite(tape.readings)[rows] * (scored / cover)[..., None]
    exogenous, targets = tape.exogenous[rows], np.nan_to_num(tape.readings)[rows]

    def windows(free: Flags, share: float) -> list[Windows]:
        forced: Floats = np.where(free[:, None], tape.forced(memory)[rows], tape.forced(None)[rows])
        weighted = weights * (free * share / free.mean())[:, None]
        return [Windows(*parts) for parts in zip(lines, exogenous, forced, targets, weighted, strict=True)]

    if is_whole or not tape.lead:
        return windows(np.ones(size, bool), 1)
    # Short runs share a window: between two of them, readings are forced until they fill the delay line.
    short = np.arange(size) % (_SHORT_RUN + tape.lead) < _SHORT_RUN
    return windows(np.ones(size, bool), 1 - _SHORT_SHARE) + windows(short, _SHORT_SHARE)


def batches(system: System, tapes: Sequence[Tape], window: int | None) -> list[tuple[Windows, int]]:
    """Batches of one shape, each with the number of its lanes that are real. No `window`: whole records."""
    longest = bucket(max(len(tape.readings) for tape in tapes))
    size = min(window or longest, longest)
    if size > PIECE:
        size = -(-size // PIECE) * PIECE
    windows = [one for tape in tapes for one in _cut(system, tape, size, is_whole=window is None)]
    lanes = bucket(-(-len(windows) // -(-len(windows) // _LANES)))
    result = []
    for first in range(0, len(windows), lanes):
        real = windows[first : first + lanes]
        # Spare lanes repeat a real one, without weight.
        stacked = Windows(*map(np.stack, zip(*real, *[real[0]] * (lanes - len(real)), strict=True)))
        weights = padded(stacked.weights[: len(real)], stacked.weights.shape)
        result.append((stacked._replace(weights=weights), len(real)))
    return result
