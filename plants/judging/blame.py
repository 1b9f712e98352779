"""Whose error spreads furthest through the graph."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats, padded
from ...subnets.compiling import float64
from ...subnets.graph.rollout import rollout, run
from ...subnets.graph.system import System
from ...subnets.graph.tape import LANES, Tape
from ..logs.records import Logs, frames
from ..model import Model

COLUMNS = ["others", "reaches", "most of all"]
_REACHED = 0.1  # of a signal's squared error


def _own_errors(system: System, tape: Tape, lines: Floats, places: list[int]) -> Floats:
    """What the block of these signals misses in one step, when all that it reads is right."""
    forced, parts = tape.forced(None), []
    forced[:, places] = np.nan
    for first in range(0, len(lines), LANES):
        line, *given = (padded(a[first : first + LANES], (LANES, a.shape[1])) for a in (lines, tape.exogenous, forced))
        parts.append(np.asarray(rollout(system.program, system.theta, line, *(a[:, None] for a in given)).rows)[:, 0])
    errors = np.zeros(forced.shape)
    errors[:, places] = (tape.readings - np.concatenate(parts)[: len(lines)])[:, places]
    return np.nan_to_num(errors)


def _shares(system: System, tape: Tape, blocks: list[list[int]]) -> Iterator[Floats]:
    """The free run's squared errors, and then their products with what each block's own errors add to it."""
    scored, forced = slice(tape.lead + system.graph.warmup, None), tape.forced(system.graph.warmup)
    free = tape.play(system, system.graph.warmup).rows[scored]
    errors = np.nan_to_num(tape.readings[scored] - free)
    yield (errors**2).sum(0)
    lines = tape.play(system, None).lines
    for places in blocks:
        own = _own_errors(system, tape, lines, places)
        rows = run(system.program, system.theta, tape.line, tape.exogenous, forced, own).rows
        yield (errors * (rows[scored] - free)).sum(0)


@float64
def blame(model: Model, log: Logs) -> pd.DataFrame:
    """For each block with dense readings, how much of the other signals' free-run error comes from its own.

    `others` is the share of their scaled MSE, and `reaches` counts those of whose error it gives a tenth.
    """
    system, graph, dense = model.system, model.system.graph, [n for n in model.measured if n not in model.sparse]
    blocks = {", ".join(b): [graph.row.index(n) for n in b] for b in graph.blocks if set(b) <= set(dense)}
    if len(blocks) < 2 or not graph.memory:
        return pd.DataFrame(columns=COLUMNS)
    tapes = [model._tape(frame, graph.warmup, None) for frame in frames(log).values()]
    sums = np.sum([list(_shares(system, tape, list(blocks.values()))) for tape in tapes], axis=0)
    (before, *parts), rows = sums / system.spreads(graph.row) ** 2, {}
    for (name, places), part in zip(blocks.items(), parts, strict=True):
        removed = pd.Series(part, graph.row).drop([graph.row[i] for i in places])
        whole = pd.Series(before, graph.row)[removed.index]
        reached = removed[removed > _REACHED * whole]
        rows[name] = removed.sum() / (whole.sum() or np.nan), len(reached), reached.idxmax() if len(reached) else ""
    return pd.DataFrame(list(rows.values()), list(rows), COLUMNS).sort_values("others", ascending=False)
