"""Condensed Gauss–Newton SQP.

A delay line makes the state large while the inputs are few, so the states are eliminated, and a small dense QP
gives each step. The gradient is always exact. The Hessian, which costs far more, only sets how fast the
iterations close in, so it is kept from one iteration and sample to the next for as long as they close in fast.
"""

import numpy as np

from ...subnets.arrays import Floats
from ..dynamics import Dynamics
from ..problem import Plan, Problem, Situation
from .condensing import Condenser
from .qp import QuadraticProgramme

_ITERATIONS = 50
_HALVINGS = 20
_TOLERANCE = 1e-4  # on the distance from the optimum, in the inputs' scales
_SLOW = 0.02  # a step's length over the one before, above which the Hessian is renewed
_DAMPING = 1e-9  # keeps the QP strictly convex where moves cost nothing; it does not shift the optimum


class SQP:
    def __init__(self, dynamics: Dynamics, problem: Problem) -> None:
        self._problem, self._model = problem, Condenser(dynamics, problem)
        moves = problem.move_gains[:, None] * problem.difference
        self._move_hessian = moves.T @ moves
        self._fixed_hessian = self._move_hessian + _DAMPING * np.eye(problem.size)
        # The first block's move limit is among the bounds.
        limited = np.isfinite(problem.max_move) & (np.arange(problem.size) >= len(problem.mv))
        self._move_limits = np.outer([-1, 1], problem.max_move[limited])
        self._soft = np.isfinite(problem.low) | np.isfinite(problem.high)
        self._soft_limits = np.array([problem.low, problem.high])[:, self._soft]
        # The QP's rows: bounds, move limits, and then the soft limits, divided by their outputs' scales.
        self._rows = np.vstack(
            [np.eye(problem.size), problem.difference[limited], np.zeros((self._soft.sum(), problem.size))]
        )
        self._hard = problem.size + limited.sum()
        give = 1 / np.sqrt(problem.limit_weight)
        self._soft_gains = problem.excess_gains[self._soft] * give
        self._qp = QuadraticProgramme(give * (np.arange(len(self._rows)) >= self._hard))
        self.reset()

    def reset(self) -> None:
        self._qp.working[:] = False
        self._gains = None
        """Those with which the Hessian was formed; None when it is due."""

    def solve(self, situation: Situation, x: Floats, bounds: Floats) -> Plan:
        """From the feasible guess `x`. Every iterate is feasible, and costs less than the one before."""
        problem, (targets, gains) = self._problem, self._problem.tracking(situation)
        hard = np.concatenate([bounds, self._move_limits], axis=1)

        def costs(x: Floats, outputs: Floats) -> tuple[float, float]:
            """The whole cost, and the limits' part of it."""
            parts = [part @ part for part in problem.residuals(x, outputs, problem.excess(outputs), targets, gains)]
            return sum(parts), parts[-1]

        outputs = self._model.predict(situation, x)
        (cost, penalty), before = costs(x, outputs), 0.0
        if not np.isfinite(cost):
            return Plan(x, outputs, "prediction not finite", 0)
        for iteration in range(1, _ITERATIONS + 1):
            gradient = self._model.gradient(gains**2 * (outputs - targets)) + self._move_hessian @ x
            soft = self._soft_gains * (self._soft_limits - outputs[self._soft])
            limits = np.concatenate([hard - self._rows[: self._hard] @ x, soft], axis=1)
            step, is_renewed = self._step(gradient, limits, gains, afresh=iteration == 1)
            if step is None:
                self.reset()
                return Plan(x, outputs, "solver failed", iteration)
            expected, length = outputs + self._responses @ step, np.abs(step).max()
            promised = -step @ (2 * gradient + self._hessian @ step)
            if self._qp.working[self._hard :].any():
                promised += penalty - costs(x, expected)[1]
            # Steps shrink geometrically, so what remains after this one is about its length times their ratio.
            ratio = length / before if before else 1.0
            if before and ratio > _SLOW:
                self._gains = None
            if length * min(2 * ratio, 1) < _TOLERANCE or abs(promised) < 1e-12 * cost:
                return Plan(x + step, expected, "ok", iteration)
            for halvings in range(_HALVINGS):
                trial = self._model.predict(situation, x + step)
                if (lower := costs(x + step, trial))[0] < cost - 0.1 * promised:
                    x, outputs, (cost, penalty), before = x + step, trial, lower, 0.0 if halvings else length
                    break
                step, promised, self._gains = step / 2, promised / 2, None
            else:
                if is_renewed:
                    return Plan(x, outputs, "not converged", iteration)
                self._model.predict(situation, x)
        return Plan(x, outputs, "not converged", _ITERATIONS)

    def _step(self, gradient: Floats, limits: Floats, gains: Floats, *, afresh: bool) -> tuple[Floats | None, bool]:
        """The QP's solution, and whether the Hessian was renewed for it. Soft limits need exact responses."""
        if self._gains is not None and (gains == self._gains).all() and not self._qp.working[self._hard :].any():
            step = self._qp.solve(gradient, limits, afresh=afresh)
            if step is not None and not self._qp.working[self._hard :].any():
                return step, False
        self._responses = self._model.responses()
        weighted = gains[:, None] * self._responses
        self._hessian, self._gains = weighted.T @ weighted + self._fixed_hessian, gains
        self._rows[self._hard :] = self._soft_gains[:, None] * self._responses[self._soft]
        self._qp.prepare(self._hessian, self._rows)
        return self._qp.solve(gradient, limits, afresh=afresh), True
