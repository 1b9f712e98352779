"""What both trainers minimise: the weighted free-run error over windows, plus a ridge towards the start."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..graph.kernels import Key
from ..graph.rollout import Run, rollout
from ..graph.system import System
from ..graph.tape import Tape
from .normal import Sparsity, normal_equations
from .stability import growth
from .windows import Windows, batches

# No signal is taken to be known better than this share of its spread, or a perfect fit would weigh infinitely.
_NOISE_FLOOR = 1e-5
_SHRINKAGES = (0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1)


class Point(NamedTuple):
    x: Floats
    """The free parameters' distance from their start, in units of their sizes."""
    squares: Floats
    """Each signal's sum of squared errors."""
    runs: list[Run]


class Objective:
    def __init__(
        self,
        system: System,
        keys: Collection[Key],
        tapes: Sequence[Tape],
        window: int | None,
        *,
        stable: bool = False,
        looseness: float = 1,
    ) -> None:
        self.program, self._start = system.program, system.theta
        self.free, self._arrays, priors, self.sizes = system.free(keys)
        self._priors = looseness * priors / self.sizes
        self.ridge = self._priors**-2
        # A mode may grow e-fold over the longest record, so that a signal which integrates has room to be fitted.
        self._most_growth = 1 + min(1e-3, 1 / max(len(tape.readings) for tape in tapes)) if stable else np.inf
        self._saturating = [system.places[key] for key, parameter in system.parameters.items() if parameter.saturates]
        self._batches = batches(system, tapes, window)
        self._counts = sum(windows.weights.sum((0, 1)) for windows, _ in self._batches)
        self._variances = system.spreads(system.graph.row) ** 2
        self._weights = 1 / self._variances

    def theta(self, x: Floats) -> Floats:
        theta = self._start.copy()
        theta[self.free] += x * self.sizes
        return theta

    def at(self, x: Floats) -> Point:
        theta, runs, squares = self.theta(x), [], np.zeros(len(self._weights))
        for windows, _ in self._batches:
            runs.append(rollout(self.program, theta, windows.line, windows.exogenous, windows.forced))
            errors = np.where(windows.weights > 0, np.asarray(runs[-1].rows) - windows.targets, 0)
            squares += (windows.weights * errors**2).sum((0, 1))
        return Point(x, np.where(np.isnan(squares), np.inf, squares), runs)

    def is_stable(self, x: Floats) -> bool:
        """Both near the data, and far from it, where only the linear paths act. Or it is allowed not to be."""
        if np.isinf(self._most_growth):
            return True
        near, far = self.theta(x), self.theta(x)
        for place in self._saturating:
            far[place] = 0
        return all(growth(self.program, theta, self._batches[0][0]) <= self._most_growth for theta in (near, far))

    def first_point(self) -> Point:
        """The start. If it is unstable or runs away from the data, the regularised blocks are shrunk towards zero."""
        point = self.at(np.zeros(len(self.free)))
        if self.ridge.any() and (self.error(point) > 1 or not self.is_stable(point.x)):
            inward = -self._start[self.free] * (self.ridge > 0) / self.sizes
            shrunk = (self.at(share * inward) for share in _SHRINKAGES)
            point = min(shrunk, key=lambda point: (not self.is_stable(point.x), self.error(point)))
            self._start = self.theta(point.x)
        point = point._replace(x=np.zeros(len(self.free)))
        if not self.is_stable(point.x):  # through blocks that are not being trained
            self._most_growth = np.inf
        return point

    def error(self, point: Point) -> float:
        """The mean squared error over the windows, with signals scaled by their spread."""
        return float((point.squares / self._variances).sum() / max(np.sum(self._counts), 1))

    def cost(self, point: Point) -> float:
        return float(self._weights @ point.squares + self.ridge @ point.x**2)

    def reweight(self, point: Point) -> None:
        """Estimate the noise levels and the priors' widths at `point`.

        Each signal is weighed by its own error, as in maximum likelihood. An array's prior widens once the data
        has moved its entries, so that a tight one does not hold back a strong nonlinearity.
        """
        moved = np.bincount(self._arrays, point.x**2) / np.maximum(np.bincount(self._arrays), 1)
        self.ridge = 1 / (self._priors**2 + moved[self._arrays])
        self._weights = 1 / np.maximum(point.squares / np.maximum(self._counts, 1), _NOISE_FLOOR**2 * self._variances)

    def weighted(self) -> list[Windows]:
        return [windows._replace(weights=windows.weights * self._weights) for windows, _ in self._batches]

    @cached_property
    def _sparsity(self) -> Sparsity:
        return Sparsity.of(self.program, self.free)

    def normal(self, point: Point) -> tuple[Floats, Floats]:
        """Half the cost's Gauss–Newton Hessian, and half its gradient."""
        theta, hessian, gradient = (
            self.theta(point.x),
            np.zeros((len(self.free),) * 2),
            np.zeros(len(self.free)),
        )
        for windows, (_, count), run in zip(self.weighted(), self._batches, point.runs, strict=True):
            parts = normal_equations(self.program, self._sparsity, theta, windows, run, count)
            hessian += np.asarray(parts[0])
            gradient += np.asarray(parts[1])
        hessian *= np.outer(self.sizes, self.sizes)
        hessian[np.diag_indices_from(hessian)] += self.ridge
        return hessian, gradient * self.sizes + self.ridge * point.x
