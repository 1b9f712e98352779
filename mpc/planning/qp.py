"""The small dense quadratic programme of one SQP iteration."""

from typing import Any

import daqp
import numpy as np
from scipy.linalg import lapack

from ...subnets.arrays import Floats

_TOLERANCE = 1e-9
_OPEN = 1e30  # DAQP's infinity
_SOFT = 8  # its flag
_SOLVED = (1, 2)  # its statuses for an optimum, without and with a soft limit broken


class QuadraticProgramme:
    """Minimise (d'Hd + s's) / 2 + g'd, with ``limits[0] <= [d, rows d] - give s <= limits[1]``.

    An entry whose `give` is zero is hard. Where the free optimum breaks nothing, one Cholesky factor is all it takes.
    Otherwise DAQP goes on from the limits that bound last time, which CasADi's interface to it cannot do.
    """

    def __init__(self, give: Floats) -> None:
        self._give, self._solver = give, None
        self.multipliers = np.zeros(len(give))
        """Of the last solution: above zero at an upper limit."""

    def prepare(self, hessian: Floats, rows: Floats) -> None:
        """Take the matrices for any number of solves."""
        self._factor, self._singular = lapack.dpotrf(hessian)
        self._hessian, self._rows, self._solver = hessian, rows, None

    def _set_up(self, gradient: Floats, low: Floats, high: Floats) -> Any:
        solver, flags = daqp.Model(), (_SOFT * (self._give > 0)).astype(np.intc)  # pyright: ignore[reportAttributeAccessIssue]
        solver.settings = {"primal_tol": _TOLERANCE, "iter_limit": 20 * len(flags) + 1000, "eps_prox": 0}
        if solver.setup(self._hessian, gradient, self._rows, high, low, flags, dual_start=self.multipliers)[0] < 0:
            return None
        if self._give.any():
            solver.soft_weights(self._give**2, self._give**2)
        return solver

    def solve(self, gradient: Floats, limits: Floats) -> Floats | None:
        """None is a failure."""
        if self._singular or not np.isfinite(gradient.sum()):  # DAQP would call a NaN a success
            return None
        if not self.multipliers.any():
            free = lapack.dpotrs(self._factor, -gradient)[0]
            room = limits - np.concatenate([free, self._rows @ free])
            if room[0].max() <= _TOLERANCE and room[1].min() >= -_TOLERANCE:
                return free
        low, high = np.minimum(np.maximum(limits, -_OPEN), _OPEN)
        if self._solver is None or self._solver.update(f=gradient, bupper=high, blower=low) < 0:
            self._solver = self._set_up(gradient, low, high)
        step, _, status, details = self._solver.solve() if self._solver else (None, 0, 0, {})
        if status in _SOLVED and step is not None and np.isfinite(step.sum()):
            self.multipliers = details["lam"]
            return step
        was_warm, self.multipliers, self._solver = self.multipliers.any(), np.zeros(len(low)), None
        return self.solve(gradient, limits) if was_warm else None
