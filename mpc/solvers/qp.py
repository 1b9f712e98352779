"""The small dense quadratic programme of one SQP iteration."""

import functools
from typing import Any

import casadi
import numpy as np
import scipy.linalg

from ...subnets.arrays import Flags, Floats, bucket
from ..buffered import Buffered

_TOLERANCE = 1e-9
_lapack: Any = scipy.linalg.lapack


class QuadraticProgramme:
    """Minimise (d'Hd + s's) / 2 + g'd, with ``limits[0] <= rows d - give s <= limits[1]``.

    A row whose `give` is zero is hard. Few rows bind at a time, so the work follows them and not the size of d:
    one Cholesky factor gives the free optimum, and DAQP finds the least correction that mends the rows which
    have been broken, in the space that those rows span.
    """

    def __init__(self, give: Floats) -> None:
        self._give = give
        self._daqp = functools.cache(self._solver)
        self.working: Flags = np.zeros(len(give), bool)
        """The rows that have been broken since it was last cleared."""

    @staticmethod
    def _solver(size: int) -> Buffered:
        shapes = {"h": casadi.Sparsity.diag(size), "a": casadi.Sparsity.dense(size, size)}
        options = {"error_on_fail": False, "daqp": {"primal_tol": _TOLERANCE, "iter_limit": 20 * size + 1000}}
        solver = Buffered(casadi.conic("step", "daqp", shapes, options))
        solver.inputs["h"][:], solver.inputs["lbx"][:], solver.inputs["ubx"][:] = 1, -np.inf, np.inf
        return solver

    def solve(self, hessian: Floats, gradient: Floats, rows: Floats, limits: Floats) -> Floats | None:
        """None is a failure."""
        factor, free, failed = _lapack.dposv(hessian.T, -gradient, overwrite_a=True)
        if failed or not np.isfinite(free).all():  # DAQP would call a NaN a success
            return None
        room = limits - rows @ free
        self.working |= (room[0] > _TOLERANCE) | (room[1] < -_TOLERANCE)
        while self.working.any():
            correction = self._correction(factor, rows[self.working], room[:, self.working])
            if correction is None:
                return None
            reached = rows @ correction
            broken = ((reached < room[0] - _TOLERANCE) | (reached > room[1] + _TOLERANCE)) & ~self.working
            if not broken.any():
                return free + correction
            self.working |= broken
        return free

    def _correction(self, factor: Floats, rows: Floats, room: Floats) -> Floats | None:
        """With H = U'U, and [rows / U, give]' = QR, minimise |w| subject to R'w lying within `room`."""
        used, size = len(rows), bucket(max(len(rows), 4))
        whitened = _lapack.dtrtrs(factor, rows.T, trans=1)[0]
        packed, reflectors = _lapack.dgeqrf(np.vstack([whitened, np.diag(self._give[self.working])]))[:2]
        solver = self._daqp(size)
        given = solver.inputs
        given["a"][:], given["lba"][used:], given["uba"][used:] = 0, -np.inf, np.inf
        given["a"].reshape(size, size)[:used, :used] = np.triu(packed[:used])  # CasADi stores by columns
        given["lba"][:used], given["uba"][:used] = room
        least = np.zeros((len(packed), 1))
        least[:used, 0] = solver()["x"][:used]
        if not (solver.succeeded() and np.isfinite(least).all()):
            return None
        spanned = _lapack.dormqr("L", "N", packed, reflectors, least, 64)[0]
        return _lapack.dtrtrs(factor, spanned[: len(factor), 0])[0]
