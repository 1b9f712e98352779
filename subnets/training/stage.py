"""One run of a trainer, stopped on held-out free-run error."""

from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import islice
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, squared_errors
from ..compiling import float64
from ..graph.hidden import with_estimated_start
from ..graph.kernels import Key
from ..graph.rollout import in_pieces
from ..graph.start import tape_of
from ..graph.system import System
from ..graph.tape import Record, Tape
from ..progress import track
from ..threads import one_blas_thread, side_by_side
from .data import is_dense, with_bridged_inputs
from .derivatives.slopes import Rows
from .objectives.objective import Objective, Point
from .objectives.stability import Guard, sampled
from .options import Training
from .windows import batches

# Held-out error often rises before a net has caught up with its linear path. So the iterations to wait for a better
# one depend on how far the training error has fallen meanwhile: hardly, somewhat, or briskly.
_WAITS, _STALL, _BRISK = (5, 12, 30), 0.01, 0.2
_PROGRESS = 0.02  # the fall in held-out error that counts as better
# Tight priors suit most plants, but can keep a net from a shape that has no linear part. A try with priors this much
# wider must be this much better.
LOOSE, MARGIN = 10, 3


class Held(NamedTuple):
    """Values of one or more blocks' parameters, and records that did not train them."""

    system: System
    records: Sequence[Record]


class Outcome(NamedTuple):
    system: System
    error: float
    """The scaled mean squared error of a free run over the stopping records, or else the training records."""
    iterations: int
    held: Sequence[Held] = ()
    lacks_slopes: bool = False
    """Whether the trainer met derivatives that are not finite."""
    is_at_limit: bool = False
    """Whether it used every iteration that it was allowed."""


def tapes(system: System, records: Sequence[Record]) -> list[Tape]:
    return [tape_of(system, record, None, {}, at_rest=False) for record in records]


def free_run_squares(system: System, theta: Floats, judged: Sequence[Tape], warmup: int) -> Floats:
    """``[2, graph.row]``: the sums of squared errors over the signals' variances, and their counts."""
    total = np.zeros((2, len(system.graph.row)))
    for tape in judged:
        rows = with_estimated_start(system, tape, warmup, theta).play(system, warmup, theta).rows
        total += squared_errors(rows[tape.lead + warmup :], tape.readings[tape.lead + warmup :])
    total[0] /= system.spreads(system.graph.row) ** 2
    return total


def free_run_error(system: System, theta: Floats, judged: Sequence[Tape]) -> float:
    squares, count = free_run_squares(system, theta, judged, system.graph.warmup).sum(1)
    return float(squares / max(count, 1))


def windowed_error(system: System, judged: Sequence[Tape], window: int, theta: Floats) -> float:
    squares, count, variances = 0.0, 0.0, system.spreads(system.graph.row) ** 2
    for windows, _ in batches(system, judged, window, theta, "long and short"):
        rows = in_pieces(system.program, theta, windows.line, windows.exogenous, windows.forced).rows
        errors = np.where(windows.weights > 0, rows - windows.targets, 0)
        squares, count = squares + (windows.weights * errors**2 / variances).sum(), count + windows.weights.sum()
    return float(np.nan_to_num(squares, nan=np.inf) / max(count, 1))


@float64
def is_stable(system: System, records: Sequence[Record]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        plays = [(tape, tape.play(system, None)) for tape in tapes(system, with_bridged_inputs(system.graph, records))]
        sample = sampled(Rows(run.rows, run.lines, tape.exogenous, tape.readings) for tape, run in plays)
        return Guard(system, np.zeros(0, int)).passes(system.theta, sample)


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
    tries_looser: bool = False
    """Whether to start again with wider priors, if the training error hardly falls."""
    objective: type[Objective] = Objective

    @classmethod
    def of(
        cls,
        system: System,
        keys: Collection[Key],
        train: Sequence[Record],
        stop: Sequence[Record],
        options: Training,
        label: str | None = None,
    ) -> Stage:
        graph = system.graph
        train, stop = with_bridged_inputs(graph, train), with_bridged_inputs(graph, stop)
        # A window starts from measured history. Where there is little, a record must run whole.
        dense = all(is_dense(name, train) for name in graph.outputs if name not in graph.static)
        stable = options.stable and not any(block.is_rate for block in graph.blocks.values())
        options = replace(options, executor=None, window=options.window if dense else None, stable=stable)
        return cls(system, keys, train, stop, options, label)

    @float64
    def run(self) -> Outcome:
        system, train, stop = self.system, tapes(self.system, self.train), tapes(self.system, self.stop)
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
            objective = self.objective(
                system, self.keys, train, self.options.window, stable=self.options.stable, looseness=self.looseness
            )
            start = objective.first_point()
            best, count, most = start, 0, 0
            for is_last in objective.phases():
                if np.isinf(objective.error(best := objective.at(best.x))):
                    return Outcome(system, np.inf, count)
                points, most = self.options.points(objective, best)
                points = islice(points, most - count if is_last else (most - count) // 3)
                best, more = self._follow(objective, best, track(points, self.label, most), stop if is_last else ())
                count += more
            theta = objective.theta(best.x)
            error = free_run_error(system, theta, stop or train)
            outcome = Outcome(system.with_theta(theta), error, count, (), objective.lacks_slopes, count >= most)
        if self.tries_looser and objective.level(best) > (1 - _BRISK) * objective.level(start):
            other = replace(self, looseness=LOOSE, tries_looser=False).run()
            return other if MARGIN * other.error < outcome.error else outcome
        return outcome

    def _held_out(self, theta: Floats, stop: Sequence[Tape]) -> float:
        """A free run has one start, which hidden states can suit by luck. So for them, windows count as much."""
        error, window = free_run_error(self.system, theta, stop) if stop else np.inf, self.options.window
        if not (np.isfinite(error) and window and self.system.graph.states):
            return error
        started = [with_estimated_start(self.system, tape, self.system.graph.warmup, theta) for tape in stop]
        return float(np.sqrt(error * windowed_error(self.system, started, window, theta)))

    def _follow(
        self, objective: Objective, best: Point, points: Iterable[Point], stop: Sequence[Tape]
    ) -> tuple[Point, int]:
        least = self._held_out(objective.theta(best.x), stop)
        training, waited, mark = [], 0, least
        for point in points:
            training.append(objective.level(point))
            error = self._held_out(objective.theta(point.x), stop)
            waited, mark = (0, error) if error <= (1 - _PROGRESS) * mark else (waited + 1, mark)
            if error <= least:
                best, least = point, error
            fall = 1 - training[-1] / training[-min(waited + 1, len(training))]
            if waited >= (_WAITS[0] if fall < _STALL else _WAITS[1] if fall < _BRISK else _WAITS[2]):
                break
        return best, len(training)


def outcomes_of(stages: Sequence[Stage], executor: Executor | None, label: str | None) -> list[Outcome]:
    with one_blas_thread():  # here, so that it lasts until every stage is done
        return list(
            track((executor.map if executor else side_by_side)(methodcaller("run"), stages), label, len(stages))
        )
