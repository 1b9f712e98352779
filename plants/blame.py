"""Whose error spreads furthest through the graph."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..subnets.arrays import Floats, float64, padded, squared_errors
from ..subnets.graph.rollout import rollout, run
from ..subnets.graph.system import System
from ..subnets.graph.tape import LANES, Tape
from .model import Model
from .records import Logs, frames

_REACHED = 0.1  # of a signal's squared error


def _own_errors(system: System, tape: Tape, places: list[int]) -> Floats:
    """What the block of these signals misses in one step, when all that it reads is right."""
    lines, forced, parts = tape.play(system, None).lines, tape.forced(None), []
    forced[:, places] = np.nan
    for first in range(0, len(lines), LANES):
        line, *given = (padded(a[first : first + LANES], (LANES, a.shape[1])) for a in (lines, tape.exogenous, forced))
        parts.append(np.asarray(rollout(system.program, system.theta, line, *(a[:, None] for a in given)).rows)[:, 0])
    errors = np.zeros(forced.shape)
    errors[:, places] = (tape.readings - np.concatenate(parts)[: len(lines)])[:, places]
    return np.nan_to_num(errors)


def _squares(system: System, tape: Tape, blocks: list[list[int]]) -> Iterator[Floats]:
    """Of the free run as it is, and then with each block's own errors made good."""
    scored, forced = slice(tape.lead + system.graph.warmup, None), tape.forced(system.graph.warmup)
    for offsets in (np.zeros(forced.shape), *(_own_errors(system, tape, places) for places in blocks)):
        rows = run(system.program, system.theta, tape.line, tape.exogenous, forced, offsets).rows
        yield squared_errors(rows[scored], tape.readings[scored])


@float64
def blame(model: Model, log: Logs) -> pd.DataFrame:
    """For each block with dense readings, what a perfect one in its place would remove from a free run's error.

    `others` is the share of all other signals' scaled MSE, and `reaches` counts those that lose a tenth of theirs.
    """
    system, graph, dense = model.system, model.system.graph, [n for n in model.measured if n not in model.sparse]
    blocks = {", ".join(b): [graph.row.index(n) for n in b] for b in graph.blocks if set(b) <= set(dense)}
    if len(blocks) < 2 or not graph.memory:
        return pd.DataFrame(columns=["others", "reaches", "most of all"])
    tapes = [model._tape(frame, graph.warmup, None) for frame in frames(log).values()]
    sums, counts = np.sum([list(_squares(system, tape, list(blocks.values()))) for tape in tapes], axis=0).swapaxes(
        0, 1
    )
    (before, *after), rows = sums / np.maximum(counts, 1) / system.spreads(graph.row) ** 2, {}
    for (name, places), errors in zip(blocks.items(), after, strict=True):
        removed = pd.Series(before - errors, graph.row).drop([graph.row[i] for i in places])
        whole = pd.Series(before, graph.row)[removed.index]
        reached = removed[removed > _REACHED * whole]
        rows[name] = removed.sum() / (whole.sum() or np.nan), len(reached), reached.idxmax() if len(reached) else ""
    return pd.DataFrame(list(rows.values()), list(rows), ["others", "reaches", "most of all"]).sort_values(
        "others", ascending=False
    )
