"""Records cut into the stretches over which training runs free."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, bucket, padded
from ..graph.rollout import PIECE
from ..graph.system import System
from ..graph.tape import Tape

_LANES = 32
_OVERLAP = 2  # windows that cover a row


class Windows(NamedTuple):
    """A batch of windows: ``[lanes, ...]``, then time."""

    line: Array
    exogenous: Array
    forced: Array
    targets: Array
    weights: Array
    """Of each squared error. Over all windows they add up to one for each reading."""

    def errors(self, predicted: Array) -> Array:
        return jnp.where(self.weights > 0, predicted - self.targets, 0)


def _cut(system: System, tape: Tape, size: int) -> list[Windows]:
    """Windows of one record. Each starts from measured history, with the model's predictions in its gaps."""
    scored = tape.lead + system.graph.memory
    total = len(tape.readings)
    count = 1 + -(-max(total - size, 0) * _OVERLAP // size)
    starts = np.linspace(0, max(total - size, 0), count).astype(int)
    lines = tape.play(system, None).lines[starts] if count > 1 else [tape.line]
    cover = np.zeros(total)
    for start in starts:
        cover[start : start + size] += 1
    weighted = np.isfinite(tape.readings) / cover[:, None]
    weighted[:scored] = 0
    columns = tape.exogenous, tape.forced(system.graph.memory), np.nan_to_num(tape.readings), weighted
    windows = []
    for start, line in zip(starts, lines, strict=True):
        # Rows past the end repeat the last inputs, so that the run stays finite. They have no weight.
        rows = np.minimum(np.arange(start, start + size), total - 1)
        exogenous, forced, targets, weight = (column[rows] for column in columns)
        weight[total - start :] = 0
        windows.append(Windows(line, exogenous, forced, targets, weight))
    return windows


def batches(system: System, tapes: Sequence[Tape], size: int | None) -> list[tuple[Windows, int]]:
    """Batches of one shape, each with the number of its lanes that are real. No `size`: whole records."""
    longest = max(len(tape.readings) for tape in tapes)
    size = min(size or longest, bucket(longest)) if size else longest
    if size > PIECE:
        size = bucket(-(-size // PIECE)) * PIECE
    windows = [window for tape in tapes for window in _cut(system, tape, size)]
    lanes = bucket(-(-len(windows) // -(-len(windows) // _LANES)))
    result = []
    for first in range(0, len(windows), lanes):
        real = windows[first : first + lanes]
        # Spare lanes repeat a real one, without weight.
        stacked = Windows(*map(np.stack, zip(*real, *[real[0]] * (lanes - len(real)), strict=True)))
        result.append(
            (stacked._replace(weights=padded(stacked.weights[: len(real)], stacked.weights.shape)), len(real))
        )
    return result
