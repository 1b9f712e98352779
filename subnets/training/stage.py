"""One run of a trainer, stopped on held-out free-run error."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ..arrays import float64
from ..graph.kernels import Key
from ..graph.start import first_row
from ..graph.system import System
from ..graph.tape import Record, Tape
from ..progress import track
from .levenberg import levenberg_marquardt
from .objective import Objective
from .options import Training

_PATIENCE = 8
_GAIN = 0.002  # the relative fall in held-out error that counts as progress


class Outcome(NamedTuple):
    system: System
    error: float
    """The scaled mean squared error of a free run over the stopping records, or else the training records."""
    iterations: int


def tapes(system: System, records: Sequence[Record]) -> list[Tape]:
    return [Tape.of(system, record, first_row(system, record, None, {}, at_rest=False)) for record in records]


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
    anchor: System | None = None

    @float64
    def run(self) -> Outcome:
        # Idle BLAS threads spin, and take the cores from JAX's own.
        with threadpool_limits(1, "blas"), np.errstate(over="ignore", invalid="ignore"):
            return self._run()

    def _run(self) -> Outcome:
        system, options = self.system, self.options
        train = tapes(system, self.train)
        objective = Objective(
            system, self.keys, train, tapes(system, self.stop) or train, options.window, self.anchor
        )
        best = objective.at(objective.x0)
        least = objective.held_out(best.x)
        if not np.isfinite(best.cost):
            return Outcome(system, np.inf, 0)
        limit = 100 if options.iterations is None else options.iterations
        points = islice(levenberg_marquardt(objective, best), limit)
        count = progressed = 0
        for count, point in enumerate(track(points, self.label, limit), start=1):
            if not self.stop:
                best = point
                continue
            error = objective.held_out(point.x)
            if error < (1 - _GAIN) * least:
                progressed = count
            if error < least or np.isinf(least):
                best, least = point, error
            if count - progressed >= _PATIENCE:
                break
        return Outcome(system.with_theta(objective.theta(best.x)), objective.held_out(best.x), count)
