"""A record laid out for the rollout, and the ways of playing it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats, Ints
from ..blocks.block import Tap
from ..compiling import float64
from .rollout import Run, rollout, run
from .system import System
from .wiring import Graph

Record = Mapping[str, Floats]
"""Series of equal length by signal name. NaN is not measured; a signal that is absent never was."""

LANES, _STRIDE = 256, 4  # the shape in which n-step predictions go through the rollout


def length(record: Record) -> int:
    return len(next(iter(record.values())))


def lagged(record: Record, taps: Sequence[Tap], lead: int = 0) -> Floats:
    """``[lead + rows, taps]``. History from before the first row repeats that row."""
    time = np.arange(-lead, length(record))
    table = np.full((len(time), len(taps)), np.nan)
    for i, (name, lag) in enumerate(taps):
        if name in record:
            table[:, i] = record[name][np.maximum(time - lag, 0)]
    return table


def now(signals: Sequence[str]) -> list[Tap]:
    return [Tap(name, 0) for name in signals]


@dataclass(frozen=True)
class Tape:
    """A record after `lead` copies of its first row, which fill the delay line."""

    exogenous: Floats
    readings: Floats
    """``[time, graph.row]``."""
    start: Floats
    """The first row, with a value for every signal that is not static."""
    unknown: Flags
    """Which of those are guesses. They stand for the row before the first."""
    line: Floats
    lead: int

    @classmethod
    def of(cls, system: System, record: Record, start: Mapping[str, float], unknown: Collection[str]) -> Tape:
        graph = system.graph
        lead = max((tap.lag for tap in graph.line), default=0)
        readings = lagged({k: v for k, v in record.items() if k not in graph.derived}, now(graph.row), lead)
        first = np.array([start.get(name, np.nan) for name in graph.row])
        line = system.centres(tap.signal for tap in graph.line)
        return cls(
            lagged(record, graph.exogenous, lead), readings, first, np.isin(graph.row, list(unknown)), line, lead
        )

    def forced(self, warmup: int | None) -> Floats:
        """The readings of the first `warmup` rows of the record, or of all of them."""
        forced = self.readings.copy()
        if warmup is not None:
            forced[self.lead + warmup :] = np.nan
        forced[: self.lead + 1] = self.start
        forced[self.lead, self.unknown] = np.nan
        return forced

    def play(self, system: System, warmup: int | None, theta: Floats | None = None) -> Run:
        """Run free after `warmup` rows. With None, every reading is used, and predictions fill the gaps."""
        theta = system.theta if theta is None else theta
        return run(system.program, theta, self.line, self.exogenous, self.forced(warmup))

    def ahead(self, system: System, steps: int, first: int = 0, every: int = 1) -> Iterator[tuple[int, Ints, Floats]]:
        """Predictions from row `first` on, in pieces: ``(n, time, rows)`` were made n rows before the rows `time`."""
        lines = self.play(system, None).lines[self.lead + 1 :]
        exogenous = self.exogenous[self.lead + 1 :]
        free = np.full((LANES, _STRIDE, len(self.start)), np.nan)
        for origin in range(first, len(lines), every * LANES):
            origins = origin + every * np.arange(LANES)
            line = lines.take(origins, axis=0, mode="clip")
            reach = min(steps, len(lines) - origin)
            for done in range(0, reach, _STRIDE):
                given = exogenous.take(origins[:, None] + done + np.arange(_STRIDE), axis=0, mode="clip")
                rows, _, line = float64(rollout)(system.program, system.theta, line, given, free)
                for n in range(done + 1, min(done + _STRIDE, reach) + 1):
                    time = origins[origins + n <= len(lines)] + n
                    yield n, time, np.asarray(rows)[: len(time), n - done - 1]


def exogenous_index(graph: Graph, rows: int) -> Ints:
    """``[rows, taps]``: where the exogenous taps lie in a flat table ``[memory + rows, graph.inputs]``."""
    taps = np.array([graph.inputs.index(name) - lag * len(graph.inputs) for name, lag in graph.exogenous], int)
    return (graph.memory + np.arange(rows))[:, None] * len(graph.inputs) + taps
