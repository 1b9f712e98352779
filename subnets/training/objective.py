"""What both trainers minimise: the weighted free-run error over windows, plus a ridge towards the start."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..graph.kernels import Key
from ..graph.rollout import Run, rollout
from ..graph.system import System
from ..graph.tape import Tape
from .normal import Sparsity, normal_equations
from .windows import batches

# No signal is taken to be known better than this share of its spread, or a perfect fit would weigh infinitely.
_NOISE_FLOOR = 1e-4


class Point(NamedTuple):
    """A trial: `x` is the free parameters' distance from their start, in units of their sizes."""

    x: Floats
    cost: float
    squares: Floats
    """Each signal's sum of squared errors."""
    runs: list[Run]


class Objective:
    def __init__(
        self,
        system: System,
        keys: Collection[Key],
        train: Sequence[Tape],
        stop: Sequence[Tape],
        window: int | None,
        anchor=None,
    ) -> None:
        self.system, self.stop = system, stop
        self.program = system.program
        self.free, priors, self.sizes = system.free(keys)
        self.ridge = (self.sizes / priors) ** 2
        self.anchor = (anchor or system).theta
        self.x0 = (system.theta - self.anchor)[self.free] / self.sizes
        self.sparsity = Sparsity.of(self.program, self.free)
        self.batches = batches(system, train, np.ones(len(system.graph.row)), window, OVERLAP)
        self.counts = sum(windows.weights.sum((0, 1)) for windows, _ in self.batches)
        self.spreads = system.spreads(system.graph.row)
        self.weights = self.spreads**-2
        """Of each signal: the reciprocal of its error's variance."""

    def theta(self, x: Floats) -> Floats:
        theta = self.anchor.copy()
        theta[self.free] += x * self.sizes
        return theta

    def at(self, x: Floats) -> Point:
        theta, runs, squares = self.theta(x), [], np.zeros(len(self.weights))
        for windows, _ in self.batches:
            runs.append(rollout(self.program, theta, windows.line, windows.exogenous, windows.forced))
            errors = np.where(windows.weights > 0, np.asarray(runs[-1].rows) - windows.targets, 0)
            squares += (windows.weights * errors**2).sum((0, 1))
        return Point(x, self._cost(x, squares), squares, runs)

    def _cost(self, x: Floats, squares: Floats) -> float:
        cost = float(self.weights @ squares + self.ridge @ x**2)
        return cost if np.isfinite(cost) else np.inf

    def reweighted(self, point: Point) -> Point:
        """Weigh each signal by its present error, as maximum likelihood does when noise levels are unknown."""
        variances = point.squares / np.maximum(self.counts, 1)
        self.weights = 1 / np.maximum(variances, (_NOISE_FLOOR * self.spreads) ** 2)
        return point._replace(cost=self._cost(point.x, point.squares))

    def normal(self, point: Point) -> tuple[Floats, Floats]:
        """Half the cost's Gauss–Newton Hessian, and half its gradient."""
        theta, hessian, gradient = (
            self.theta(point.x),
            np.zeros((len(self.free),) * 2),
            np.zeros(len(self.free)),
        )
        for (windows, count), run in zip(self.batches, point.runs, strict=True):
            weighted = windows._replace(weights=windows.weights * self.weights)
            parts = normal_equations(self.program, self.sparsity, theta, weighted, run, count)
            hessian += np.asarray(parts[0])
            gradient += np.asarray(parts[1])
        hessian *= np.outer(self.sizes, self.sizes)
        hessian[np.diag_indices_from(hessian)] += self.ridge
        return hessian, gradient * self.sizes + self.ridge * point.x

    def held_out(self, x: Floats) -> float:
        """The mean squared free-run error on the stopping records, with signals scaled by their spread."""
        theta, memory, squares = self.theta(x), self.system.graph.memory, []
        for tape in self.stop:
            rows = tape.play(self.system, memory, theta).rows
            errors = ((rows - tape.readings) / self.spreads)[tape.lead + memory :]
            squares.append(errors[np.isfinite(tape.readings[tape.lead + memory :])] ** 2)
        error = float(np.concatenate(squares).mean())
        return error if np.isfinite(error) else np.inf


OVERLAP = 2
