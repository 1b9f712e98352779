"""Training where readings are too few to set any aside: assays, and tables of batches.

The linear paths come first, with the nets silent and a ridge that the evidence sets (MacKay, 1992). Then the nets'
priors widen step by step. Cross-validation says where to stop, and the final fit goes that far on all the readings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from ..arrays import Flags, Floats
from ..compiling import float64
from ..graph.system import System
from ..graph.tape import Record
from ..progress import track
from ..threads import one_blas_thread
from .derivatives.implicit import Implicit
from .folds import folds_of
from .objectives.objective import Objective, Point
from .stage import Held, Outcome, Stage, free_run_squares, tapes

_WIDTHS = 0.04 * 2.5 ** np.arange(8)
_ITERATIONS = 0.25  # of the most, for each width
_CONVERGED = 1e-3  # relative fall in cost
_HABIT = 0.5  # a linear path's stated prior counts as so many determined entries
_BETTER = 0.02  # the fall in held-out error for which a wider prior is worth it
_PATIENCE = 2  # the rises in it that end the search


class Widening(Objective):
    _level: float | None = None
    """That of the linear fit. The cost keeps to it, or a net that chased the noise would loosen its own ridge."""
    _last_level = 1.0
    _variances_left: Floats | None = None

    @cached_property
    def _is_linear(self) -> Flags:
        arrays = [p for key, p in self._system.parameters.items() if key in self._keys]
        return np.array([p.adapts and not p.saturates for p in arrays])[self._arrays]

    def phases(self) -> Iterator[bool]:
        """Each says whether it is a candidate."""
        is_net = np.isfinite(self._priors) & ~self._is_linear
        self._silent, self.ridge = is_net, np.where(is_net, 1, self.ridge)
        yield from self._from_assay_to_assay()
        yield True
        self._silent, self._level = np.zeros_like(is_net), self._last_level
        for width in _WIDTHS if is_net.any() else ():
            self.ridge = np.where(is_net, width**-2, self.ridge)
            yield True

    def is_converged(self, fall: float, cost: float) -> bool:
        return fall < _CONVERGED * cost

    def bounded(self, x: Floats) -> Floats:
        return super().bounded(x) * ~self._silent

    def _held(self, point: Point, gradient: Floats) -> Flags:
        return super()._held(point, gradient) | self._silent

    def first_point(self) -> Point:
        self._silent = np.zeros(len(self.free), bool)
        return super().first_point()

    def renew(self, point: Point) -> Point:
        ridge, point = self.ridge, super().renew(point)
        self.ridge, level = ridge, self.level(point)
        if self._level is None:
            self._last_level = level
            if self._variances_left is not None:
                determined = np.clip(1 - ridge * self._variances_left, 0, 1) * ~self._silent
                self._last_level /= max(1 - determined.sum() / self._counts.sum(), 0.05)
                squares, count = (np.bincount(self._arrays, part)[self._arrays] for part in (point.x**2, determined))
                self.ridge = np.where(
                    self._is_linear,
                    (count + _HABIT) / (squares + _HABIT * self._priors**2 / np.bincount(self._arrays)[self._arrays]),
                    ridge,
                )
        self._weights *= level / (self._level or self._last_level)
        return point

    def normal(self, point: Point) -> tuple[Floats | Implicit, Floats]:
        hessian, gradient = super().normal(point)
        if self._level is None and isinstance(hessian, np.ndarray) and np.isfinite(hessian).all():
            sizes = np.sqrt(hessian.diagonal()) + 1e-150
            inverse = np.linalg.inv(hessian / np.outer(sizes, sizes) + 1e-10 * np.eye(len(sizes)))
            self._variances_left = inverse.diagonal() / sizes**2
        return hessian, gradient


@dataclass(frozen=True)
class Scarce(Stage):
    others: Sequence[System] = ()
    """Further starts. The folds take turns with them, and the final fit tries all."""

    def _path(self, start: System, records: Sequence[Record]) -> Iterator[tuple[System, float, int, bool]]:
        """The linear fit, and one for each width: with their costs, the iterations so far, and `lacks_slopes`."""
        objective = Widening(start, self.keys, tapes(start, records), self.options.window, stable=self.options.stable)
        point, count = objective.first_point(), 0
        for is_candidate in objective.phases():
            point = objective.at(point.x)
            if np.isfinite(objective.error(point)):
                points, most = self.options.points(objective, point)
                for point in islice(points, int(np.ceil(_ITERATIONS * most))):  # noqa: B007
                    count += 1
            if is_candidate:
                yield (
                    start.with_theta(objective.theta(point.x)),
                    np.nan_to_num(objective.cost(point), nan=np.inf),
                    count,
                    objective.lacks_slopes,
                )

    def _error(self, held: Sequence[Held]) -> float:
        """A fold that has failed is dropped, as long as most have not."""
        parts = [free_run_squares(s, s.theta, tapes(s, records), s.graph.warmup).sum(1) for s, records in held]
        sound = [part for part in parts if np.isfinite(part[0])]
        return float(np.divide(*np.sum(sound, axis=0))) if 2 * len(sound) > len(parts) else np.inf

    @float64
    def run(self) -> Outcome:
        starts = [self.system, *self.others]
        folds = [(self.train, self.stop)] * len(starts) if self.stop else list(folds_of(self.system.graph, self.train))
        with one_blas_thread(), np.errstate(all="ignore"):
            paths = [self._path(starts[i % len(starts)], train) for i, (train, _) in enumerate(folds)]
            best, least, held, tried, worse = 0, np.inf, [], [], 0
            for step, fits in enumerate(track(zip(*paths, strict=True), self.label, len(_WIDTHS) + 1)):
                judged = [Held(system, stop) for (system, *_), (_, stop) in zip(fits, folds, strict=True)]
                error = self._error(judged)
                worse = worse + 1 if error > (1 + _BETTER) * least else 0
                if error < (1 - _BETTER) * least:
                    best, least, held, tried = step, error, judged, fits
                if worse == _PATIENCE:
                    break
            if not self.stop:
                tried = [
                    next(islice(self._path(start, self.train), best, None))
                    for start in starts[: len(starts) if best else 1]
                ]
            system, _, count, lacks_slopes = min(tried, key=lambda fit: fit[1], default=(self.system, 0, 0, False))
            whole = self._error([Held(system, self.stop or self.train)])
        return Outcome(system, max(least, whole) if folds else whole, count, held, lacks_slopes)
