"""One run of a trainer, stopped on held-out free-run error."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, float64, one_blas_thread
from ..graph.kernels import Key
from ..graph.hidden import with_estimated_start
from ..graph.start import tape_of
from ..graph.system import System
from ..graph.tape import Record, Tape
from ..progress import track
from .objective import Objective, Point
from .options import Training

# Held-out error often pauses while training is still getting somewhere, so wait long. When training has
# stalled too, a short wait is enough.
_LONG_WAIT, _SHORT_WAIT = 20, 5
_PROGRESS, _STALL = (
    0.002,
    0.01,
)  # relative falls: in held-out error, and in training error over the short wait


class Outcome(NamedTuple):
    system: System
    error: float
    """The scaled mean squared error of a free run over the stopping records, or else the training records."""
    iterations: int


def tapes(system: System, records: Sequence[Record]) -> list[Tape]:
    return [tape_of(system, record, None, {}, at_rest=False) for record in records]


def free_run_error(system: System, theta: Floats, judged: Sequence[Tape]) -> float:
    graph, squares = system.graph, []
    for tape in judged:
        scored = slice(tape.lead + graph.warmup, None)
        rows = with_estimated_start(system, tape, graph.warmup, theta).play(system, graph.warmup, theta).rows
        errors = (rows - tape.readings) / system.spreads(graph.row)
        squares.append(errors[scored][np.isfinite(tape.readings[scored])] ** 2)
    total = np.concatenate(squares)
    return float(np.nan_to_num(total.sum(), nan=np.inf, posinf=np.inf)) / max(len(total), 1)


@dataclass(frozen=True)
class Stage:
    """A piece of work that can be sent to another process."""

    system: System
    keys: Collection[Key]
    train: Sequence[Record]
    stop: Sequence[Record]
    """With none, the trainer runs until it converges."""
    options: Training
    label: str | None = None
    looseness: float = 1
    """A factor on the widths of the priors."""

    @float64
    def run(self) -> Outcome:
        system, train, stop = self.system, tapes(self.system, self.train), tapes(self.system, self.stop)
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
            objective = Objective(
                system, self.keys, train, self.options.window, stable=self.options.stable, looseness=self.looseness
            )
            start = objective.first_point()
            if np.isinf(objective.error(start)):
                return Outcome(system, np.inf, 0)
            points, most = self.options.points(objective, start)
            best, count = self._follow(objective, start, track(points, self.label, most), stop)
            theta = objective.theta(best.x)
            return Outcome(system.with_theta(theta), free_run_error(system, theta, stop or train), count)

    def _follow(
        self, objective: Objective, best: Point, points: Iterable[Point], stop: Sequence[Tape]
    ) -> tuple[Point, int]:
        least = free_run_error(self.system, objective.theta(best.x), stop) if stop else np.inf
        training, waited = [], 0
        for point in points:
            training.append(objective.error(point))
            error = free_run_error(self.system, objective.theta(point.x), stop) if stop else np.inf
            waited = 0 if error <= (1 - _PROGRESS) * least else waited + 1
            if error <= least:
                best, least = point, error
            stalled = waited >= _SHORT_WAIT and training[-1] > (1 - _STALL) * training[-_SHORT_WAIT]
            if stalled or waited >= _LONG_WAIT:
                break
        return best, len(training)
