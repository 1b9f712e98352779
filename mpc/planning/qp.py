"""The small dense quadratic programme of one SQP iteration."""

import functools

import casadi
import numpy as np

from ...subnets.arrays import Flags, Floats, bucket
from ..lowered.buffered import Buffered, lapack

_TOLERANCE = 1e-9


class QuadraticProgramme:
    """Minimise (d'Hd + s's) / 2 + g'd, with ``limits[0] <= rows d - give s <= limits[1]``.

    A row whose `give` is zero is hard. Few rows bind at a time, so the work follows them and not the size of d:
    one Cholesky factor gives the free optimum, and DAQP finds the least correction that mends the rows which
    have been broken, in the space that those rows span.
    """

    def __init__(self) -> None:
        self._daqp = functools.cache(self._solver)
        self.reset(np.zeros(0))

    def reset(self, give: Floats) -> None:
        self._give = give
        self.working: Flags = np.zeros(len(give), bool)
        """The rows that DAQP is given."""

    @staticmethod
    def _solver(size: int) -> Buffered:
        shapes = {"h": casadi.Sparsity.diag(size), "a": casadi.Sparsity.dense(size, size)}
        options = {"error_on_fail": False, "daqp": {"primal_tol": _TOLERANCE, "iter_limit": 20 * size + 1000}}
        solver = Buffered(casadi.conic("step", "daqp", shapes, options))
        solver.inputs["h"][:], solver.inputs["lbx"][:], solver.inputs["ubx"][:] = 1, -np.inf, np.inf
        return solver

    def prepare(self, hessian: Floats, rows: Floats) -> None:
        """Take the matrices for any number of solves."""
        self._factor, self._singular = lapack.dpotrf(hessian)
        self._rows, self._span = rows, None

    def solve(self, gradient: Floats, limits: Floats, *, afresh: bool) -> Floats | None:
        """None is a failure. `afresh` lets go of rows that were broken in earlier solves."""
        free = lapack.dpotrs(self._factor, -gradient)[0]
        if self._singular or not np.isfinite(free).all():  # DAQP would call a NaN a success
            return None
        room, correction = limits - self._rows @ free, 0
        broken = (room[0] > _TOLERANCE) | (room[1] < -_TOLERANCE)
        if afresh and (not broken.any() or (broken > self.working).any()):
            self.working, self._span = broken, None
        while broken.any():
            if (broken > self.working).any():
                self.working, self._span = self.working | broken, None
            if (correction := self._correction(room[:, self.working])) is None:
                return None
            reached = self._rows @ correction
            broken = ((reached < room[0] - _TOLERANCE) | (reached > room[1] + _TOLERANCE)) > self.working
        return free + correction

    def _correction(self, room: Floats) -> Floats | None:
        """With H = U'U, and [rows / U, give]' = QR, minimise |w| subject to R'w lying within `room`."""
        used = room.shape[1]
        size = bucket(max(used, 4))
        solver = self._daqp(size)
        given = solver.inputs
        if self._span is None:
            whitened = lapack.dtrtrs(self._factor, self._rows[self.working].T, trans=1)[0]
            self._span = lapack.dgeqrf(np.vstack([whitened, np.diag(self._give[self.working])]))[:2]
            given["a"][:], given["lba"][used:], given["uba"][used:] = 0, -np.inf, np.inf
            given["a"].reshape(size, size)[:used, :used] = np.triu(self._span[0][:used])  # CasADi stores by columns
        given["lba"][:used], given["uba"][:used] = room
        least = np.zeros((len(self._factor) + used, 1))
        least[:used, 0] = solver()["x"][:used]
        if not (solver.succeeded() and np.isfinite(least).all()):
            return None
        spanned = lapack.dormqr("L", "N", *self._span, least, 1)[0]
        return lapack.dtrtrs(self._factor, spanned[: len(self._factor), 0])[0]
