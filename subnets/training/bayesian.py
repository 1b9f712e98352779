"""The objective where readings are too few to hold any back: assays, and tables of batches.

The evidence sets the width of each array's prior (MacKay, 1992). With H the cost's Hessian, the data determine
γ = sum of (1 - ridge / H)_ii of an array's entries. Its variance is then their sum of squares over γ, and the noise's
is the squared error over the readings less every γ.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..arrays import Floats
from .objective import Objective, Point

_FIRST_WIDTH = 0.3  # wide enough for a silent net to wake
_HABIT = 0.5  # the first width counts as so many determined entries
_MOST_DETERMINED = 0.8  # of the readings


class Bayesian(Objective):
    _determined: Floats | None = None
    _is_stale = _is_awake = False

    @cached_property
    def _first_variances(self) -> Floats:
        return np.maximum(self._priors, _FIRST_WIDTH) ** 2

    def phases(self) -> Iterator[bool]:
        """The widths wait until the net has woken. The evidence would take a silent one for useless."""
        self.ridge = 1 / self._first_variances
        yield from self._from_assay_to_assay()
        self._is_awake = True
        yield True

    def is_converged(self, fall: float, cost: float) -> bool:
        """The cost is a chi-square, in which a fall of one is what noise gives."""
        return fall < (0.01 if self._is_awake else 1)

    @property
    def optimism(self) -> float:
        share = min(0 if self._determined is None else self._determined.sum() / self._counts.sum(), _MOST_DETERMINED)
        return (1 + share) / (1 - share)

    def renew(self, point: Point) -> Point:
        ridge, point = self.ridge, super().renew(point)
        self.ridge = ridge
        if not self._is_awake:
            return point
        self._weights /= (1 + self.optimism) / 2 * self.alike(point)
        if self._is_stale:  # a first-order trainer has not asked for the Hessian
            self.normal(point)
        if self._determined is not None:
            squares, determined = (
                np.bincount(self._arrays, part)[self._arrays] for part in (point.x**2, self._determined)
            )
            self.ridge = (determined + _HABIT) / (squares + _HABIT * self._first_variances)
        self._is_stale = True
        return point

    def normal(self, point: Point) -> tuple[Floats, Floats]:
        hessian, gradient = super().normal(point)
        if np.isfinite(hessian).all():
            sizes = np.sqrt(hessian.diagonal()) + 1e-150
            variances = np.linalg.inv(hessian / np.outer(sizes, sizes) + 1e-10 * np.eye(len(sizes))).diagonal()
            self._determined = np.clip(1 - self.ridge * variances / sizes**2, 0, 1)
        self._is_stale = False
        return hessian, gradient
