"""The normal equations J'WJ and J'We, by the way that suits the graph's size."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import chain

import numpy as np

from ...arrays import Flags, Floats, Ints
from ...errors import FitError
from ...graph.program import Program
from ...graph.rollout import PIECE, Run
from ...threads import side_by_side
from ..windows import Windows
from .direct import sensitivities
from .implicit import Implicit, squares
from .normal import Sparsity, normal_equations
from .sketch import Sketch

Batches = Sequence[tuple[Windows, int]]

MAX_PARAMETERS = 10_000
# Of the signals times the values that a row can depend on: up to which J is formed, and from which not even J'J is.
_SMALL, _LARGE = 64, 4000
_MANY, _VERY_MANY = 40, 300  # parameters, from which a sketch pays; and pays even in a small graph
_ENOUGH = 16  # batches, for the Hessian. The gradient always has all, and so the optimum is exact


class Curvature:
    def __init__(self, program: Program, free: Ints, batches: Batches, is_scored: Flags, *, is_one_block: bool) -> None:
        self._program, self._free, self._jacobians = program, free, []
        size, rows = program.width * (program.width + len(program.shift)), batches[0][0].weights.shape[1]
        self._every, self._sketch = -(-len(batches) // _ENOUGH), None
        if is_one_block and rows <= PIECE and len(free) >= (_VERY_MANY if size <= _SMALL else _MANY):
            self._sketch = Sketch(program, free, rows, is_scored, sum(count for _, count in self.some(batches)))
        self._is_direct = not self._sketch and size <= _SMALL
        self._is_implicit = (
            not is_one_block and len(free) > _VERY_MANY and (size > _LARGE or len(free) > MAX_PARAMETERS)
        )
        self.bends = is_one_block and rows <= PIECE and len(free) >= _MANY and bool(self._sketch or self._is_direct)
        """Whether `times` can be used."""
        if len(free) > MAX_PARAMETERS and not self._is_implicit:
            raise FitError(
                f"Levenberg–Marquardt trains up to {MAX_PARAMETERS} parameters of one block, and this one has "
                f'{len(free)}. Use fewer lags or neurons, or trainer="adam".'
            )

    @cached_property
    def sparsity(self) -> Sparsity:
        return Sparsity.of(self._program, self._free)

    def _formed(self, theta: Floats, batches: Batches, runs: Sequence[Run]) -> tuple[Floats, Floats]:
        if not self._is_direct:
            return normal_equations(self._program, self.sparsity, theta, batches, runs)

        def of_batch(i: int) -> tuple[Floats, Floats, list[tuple[Flags, Floats, Floats]]]:
            (windows, count), run, kept = batches[i], runs[i], []
            hessian, gradient = np.zeros((len(self._free),) * 2), np.zeros(len(self._free))
            for place, slopes in sensitivities(self._program, self.sparsity.dense, theta, windows, run, count):
                scored = windows.weights[place] > 0
                roots, jacobian = np.sqrt(windows.weights[place][scored]), slopes[scored]
                jacobian *= roots[:, None]
                hessian += jacobian.T @ jacobian
                gradient += (roots * (run.rows[place] - windows.targets[place])[scored]) @ jacobian
                kept += [(scored, roots, jacobian)] * self.bends
            return hessian, gradient, kept

        hessians, gradients, kept = zip(*side_by_side(of_batch, range(len(batches))), strict=True)
        self._jacobians = list(chain(*kept))
        return reduce(np.add, hessians), reduce(np.add, gradients)

    def normal(self, theta: Floats, batches: Batches, runs: Sequence[Run]) -> tuple[Floats | Implicit, Floats]:
        some, their_runs = self.some(batches), self.some(runs)
        self._share = sum(count for _, count in some) / sum(count for _, count in batches)
        if self._is_implicit:
            pairs = [(windows, run) for (windows, _), run in zip(some, their_runs, strict=True)]
            implicit = Implicit.of(self._program, self.sparsity, self._free, theta, pairs)
            hessian = implicit.scaled(np.full(len(self._free), self._share**-0.5), np.zeros(len(self._free)))
        else:
            hessian, gradient = (self._sketch.normal if self._sketch else self._formed)(theta, some, their_runs)
            if self._every == 1:
                return hessian, gradient
            hessian /= self._share
        gradients = list(side_by_side(lambda b: np.asarray(squares(theta, self._program.resident, b[0])[1]), batches))
        return hessian, np.sum(gradients, axis=0)[self._free] / 2

    def some(self, batches: Sequence) -> Sequence:
        """Those from which the Hessian comes."""
        return batches[:: self._every]

    def times(self, batches: Batches, series: Sequence[Floats]) -> Floats:
        """About J'W `series`, with the J of the last `normal`. There is one for each of `some` batches."""
        if self._sketch:
            return self._sketch.times(self.some(batches), series) / self._share
        parts = zip(self._jacobians, series, strict=True)
        return np.sum([(roots * s[: len(scored)][scored]) @ j for (scored, roots, j), s in parts], axis=0) / self._share
