"""Records cut into the stretches over which training runs free.

Each reading is scored twice: in a long run, and in a short one. Long runs alone let blocks use one another as
hidden states, which spoils the first steps after a start from real readings, and those are what control needs.
"""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np

from ..arrays import Array, Flags, Floats, bucket, padded
from ..graph.rollout import PIECE, piece_of
from ..graph.system import System
from ..graph.tape import Tape
from ..graph.wiring import Graph

_LANES, _PHYSICS_LANES = 16, 4  # a lane of Runge–Kutta steps costs too much to be a spare one
_SHORT_RUN, _SHORT_SHARE = 8, 0.2  # its rows, and its share of the weight
_SHORT_WINDOWS, _MOST_SKIPPED = 8, 4  # a long record has short runs in only some of its windows
Kind = Literal["long and short", "long", "one step", "whole", "pinned"]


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


def pinned(graph: Graph, tape: Tape) -> Floats:
    """Two ways to force a record, at every other assay, so that each run goes from one assay to the next."""
    forced = np.stack([tape.forced(graph.memory)] * 2)
    for i, name in enumerate(graph.row):
        if name not in graph.static:
            rows = np.flatnonzero(np.isfinite(tape.readings[:, i]) & np.isnan(forced[0, :, i]))
            rows = rows[np.diff(rows // _SHORT_RUN, prepend=-1) > 0]
            for turn in range(2):
                forced[turn, rows[turn::2], i] = tape.readings[rows[turn::2], i]
    return forced


def _cut(system: System, tape: Tape, size: int, theta: Floats, kind: Kind) -> list[Windows]:
    """Windows of one record. Each starts from measured history, with the model's predictions in its gaps."""
    total, graph, is_whole = len(tape.readings), system.graph, kind in ("whole", "pinned")
    # Hidden states at the start of a window depend on the parameters. Rows of readings make the run forget that.
    settling = 0 if is_whole else min(graph.warmup - graph.memory, size // 4)
    starts = np.linspace(0, max(total - size, 0), max(-(-(total - settling) // (size - settling)), 1)).astype(int)
    lines = tape.play(system, None, theta).lines[starts] if len(starts) > 1 else [tape.line]
    # Rows past the end repeat the last inputs, so that the run stays finite. They have no weight.
    rows, long = starts[:, None] + np.arange(size), np.arange(size) >= settling
    scored, rows = (rows >= tape.lead + graph.memory) & (rows < total) & long, np.minimum(rows, total - 1)
    cover = np.maximum(np.bincount(rows[scored], minlength=total), 1)[rows]
    weights = np.isfinite(tape.readings)[rows] * (scored / cover)[..., None]
    exogenous, targets = tape.exogenous[rows], np.nan_to_num(tape.readings)[rows]

    def windows(free: Flags, share: float | None) -> list[Windows]:
        forced: Floats = np.where(free[:, None], tape.forced(graph.memory)[rows], tape.forced(None)[rows])
        weighted = weights * (free if share is None else free * share * long.sum() / free.sum())[:, None]
        return [Windows(*parts) for parts in zip(lines, exogenous, forced, targets, weighted, strict=True)]

    if kind == "pinned":
        ways = pinned(graph, tape)[:, rows[0]]
        is_scored = np.isnan(ways)
        shares = weights * is_scored / np.maximum(is_scored.sum(0), 1)
        return [Windows(tape.line, exogenous[0], way, targets[0], own) for way, own in zip(ways, shares, strict=True)]
    if kind == "one step":  # a row that runs free is not read again until readings have filled the delay line
        turns = tape.lead + 1
        return [one for turn in range(turns) for one in windows(long & (np.arange(size) % turns == turn), None)]
    if kind != "long and short" or not tape.lead:
        return windows(long, 1)
    # Short runs share a window: between two of them, readings are forced until they fill the delay line.
    short = long & ((np.arange(size) - settling) % (_SHORT_RUN + max(tape.lead, settling // 2)) < _SHORT_RUN)
    every = min(-(-len(starts) // _SHORT_WINDOWS), _MOST_SKIPPED)
    return windows(long, 1 - _SHORT_SHARE) + windows(short, _SHORT_SHARE * len(starts) / len(starts[::every]))[::every]


def batches(
    system: System, tapes: Sequence[Tape], window: int | None, theta: Floats, kind: Kind
) -> list[tuple[Windows, int]]:
    """Batches of one shape, each with the number of its lanes that are real. Whole records have no `window`."""
    longest = bucket(max(len(tape.readings) for tape in tapes))
    size, kind = min(PIECE if window == 1 else window or longest, longest), "one step" if window == 1 else kind
    lanes = _PHYSICS_LANES if kind == "long" else _LANES if window else min(bucket(len(tapes)), _LANES)
    if size > PIECE:
        size = -(-size // piece_of(system.program, lanes)) * piece_of(system.program, lanes)
    windows = [one for tape in tapes for one in _cut(system, tape, size, theta, kind)]
    result = []
    for first in range(0, len(windows), lanes):
        real = windows[first : first + lanes]
        # Spare lanes repeat real ones, without weight.
        stacked = Windows(*map(np.stack, zip(*islice(cycle(real), lanes), strict=True)))
        weights = padded(stacked.weights[: len(real)], stacked.weights.shape)
        result.append((stacked._replace(weights=weights), len(real)))
    return result
