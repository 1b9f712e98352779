"""Condensed Gauss–Newton SQP.

A delay line makes the state large while the inputs are few, so the states are eliminated, and a small dense QP
gives each step. The gradient is always exact. The Hessian and the limits' slopes cost far more, and only set how fast
the iterations close in. So they are kept from one iteration and sample to the next, for as long as that is fast.
"""

import operator
import time

import numpy as np

from ...subnets.arrays import Floats
from ..estimation.estimator import StateEstimate
from ..events import EventKind
from .condensing import Condenser
from .problem import Parameters, Plan, Problem
from .qp import QuadraticProgramme

_ITERATIONS = 50
_HALVINGS = 20
_LARGE_PENALTY = 100
_TOLERANCE = 1e-4  # on the distance from the optimum, in the inputs' scales
_SLOW = 0.02  # a step's length over the one before, above which the Hessian is renewed
_LEAST_RATIO, _AGEING = 0.005, 1.1  # of a remembered ratio, which is trusted less each time that it is not checked
# One iteration shows no ratio. There the Hessian lasts until the plan has moved so far, or a little for each sample.
_FAR, _WEAR = 0.1, 0.01
_DAMPING = 1e-9  # keeps the QP strictly convex where moves cost nothing; it does not shift the optimum


def _hopeless(cost: float, penalty: float) -> float:
    """A fall in the cost that is not worth another iteration. Large breaches converge slowly, and need no precision."""
    return 1e-12 * abs(cost) + 1e-3 * penalty * (penalty > _LARGE_PENALTY)


class SQP:
    def __init__(self, condenser: Condenser, problem: Problem, *, realtime: bool) -> None:
        self._problem, self._model, self._is_realtime = problem, condenser, realtime
        self.reset()

    def reset(self) -> None:
        self._shape: tuple[object, ...] = (None,)
        self._limits, self._soft = (None, None), np.zeros(0, bool)
        self._ratio = 1.0
        self._is_due = True
        """Whether the Hessian has to be formed again."""

    def _take(self, parameters: Parameters) -> None:
        """Lay out the QP anew if a weight has changed, or which limits there are."""
        if parameters.low is not self._limits[0] or parameters.high is not self._limits[1]:
            self._limits, soft = (
                (parameters.low, parameters.high),
                np.isfinite([parameters.low, parameters.high]).any(0),
            )
            self._soft = self._soft if np.array_equal(soft, self._soft) else soft
            self._soft_limits = np.array(self._limits)[:, soft]
        shape = (
            self._soft,
            parameters.gains,
            parameters.excess_gains,
            parameters.rest_gains,
            parameters.move_gains,
            parameters.max_move,
        )
        if all(map(operator.is_, shape, self._shape, strict=False)):
            return
        problem, self._shape, self._is_due = self._problem, shape, True
        moves = parameters.move_gains[:, None] * problem.difference
        self._move_hessian = moves.T @ moves
        self._fixed_hessian = self._move_hessian + np.diag(parameters.rest_gains**2 + _DAMPING)
        # The first block's move limit is among the bounds.
        limited = np.isfinite(parameters.max_move) & (np.arange(problem.size) >= len(problem.mv))
        self._move_limits = np.outer([-1, 1], parameters.max_move[limited])
        # The QP's limits: bounds, move limits, and then the soft limits, divided by their outputs' scales.
        self._differences, self._hard = problem.difference[limited], problem.size + limited.sum()
        self._soft_gains = 1 / np.tile(problem.scale, problem.rows)[self._soft]
        self._qp = QuadraticProgramme(
            np.r_[np.zeros(self._hard), self._soft_gains / parameters.excess_gains[self._soft]]
        )

    def solve(self, estimate: StateEstimate, deadline: float, parameters: Parameters, x: Floats) -> Plan:
        """From the feasible guess `x`. Every iterate is feasible, and costs less than the one before."""
        self._take(parameters)
        hard, clock = (
            np.concatenate([[parameters.least, parameters.most], self._move_limits], axis=1),
            time.perf_counter(),
        )

        def costs(x: Floats, outputs: Floats) -> tuple[float, float]:
            return self._problem.costs(parameters, x, outputs, parameters.excess(outputs))

        outputs = self._model.predict(estimate, x)
        (cost, penalty), before = costs(x, outputs), 0.0
        if not np.isfinite(cost):
            return Plan(x, outputs, EventKind.NOT_FINITE, 0)
        for iteration in range(1, _ITERATIONS + 1):
            # The next iteration may take twice as long as the last.
            began, clock = clock, time.perf_counter()
            if clock + 2 * (clock - began) > deadline:
                return Plan(x, outputs, EventKind.OUT_OF_TIME, iteration - 1)
            is_renewed, pulls = self._is_due, self._qp.multipliers[self._hard :]
            is_limited = pulls.any()
            if is_renewed:
                self._renew(parameters.gains)
            by_outputs = parameters.gains**2 * (outputs - parameters.targets) + parameters.prices / 2
            gradient = (
                self._move_hessian @ x + parameters.rest_gains**2 * (x - parameters.rests) + parameters.input_prices / 2
            )
            if is_limited and not is_renewed:  # the limits pull along their exact slopes, and not along the kept ones
                by_outputs[self._soft] += self._soft_gains * pulls
                gradient -= pulls @ self._soft_rows
            gradient += self._model.gradient(by_outputs)
            soft = self._soft_gains * (self._soft_limits - outputs[self._soft])
            step = self._qp.solve(
                gradient, np.concatenate([hard - np.concatenate([x, self._differences @ x]), soft], axis=1)
            )
            if step is None and not is_renewed:
                self._is_due = True
                continue
            if step is None:
                self.reset()
                return Plan(x, outputs, EventKind.FAILED, iteration)
            expected, length = outputs + self._responses @ step, np.abs(step).max()
            promised = -step @ (2 * gradient + self._hessian @ step)
            if penalty or self._qp.multipliers[self._hard :].any():
                promised += penalty - costs(x, expected)[1]
            # Steps shrink geometrically, so what remains after this one is about its length times their ratio.
            # At first that is the ratio which this Hessian last showed, if it has been kept.
            ratio = length / before if before else 1.0 if is_renewed or iteration > 1 else self._ratio
            self._travel += length + _WEAR
            self._is_due = self._travel > _FAR if self._is_realtime else bool(before and ratio > _SLOW)
            self._ratio = max(ratio, _LEAST_RATIO) if before else min(_AGEING * ratio, 1)
            if self._is_realtime or length * min(2 * ratio, 1) < _TOLERANCE or abs(promised) < _hopeless(cost, penalty):
                return Plan(x + step, expected, None, iteration)
            for halvings in range(_HALVINGS if is_renewed else 1):
                trial = self._model.predict(estimate, x + step)
                if (lower := costs(x + step, trial))[0] < cost - 0.1 * promised:
                    x, outputs, (cost, penalty), before = x + step, trial, lower, 0.0 if halvings else length
                    break
                step, promised, self._is_due = step / 2, promised / 2, True
            else:
                if is_renewed:
                    return Plan(x, outputs, EventKind.NOT_CONVERGED, iteration)
                self._model.predict(estimate, x)
        return Plan(x, outputs, EventKind.NOT_CONVERGED, _ITERATIONS)

    def _renew(self, gains: Floats) -> None:
        self._responses, self._travel = self._model.responses(), 0.0
        weighted = gains[:, None] * self._responses
        self._hessian = weighted.T @ weighted + self._fixed_hessian
        self._soft_rows = self._soft_gains[:, None] * self._responses[self._soft]
        self._qp.prepare(self._hessian, np.concatenate([self._differences, self._soft_rows]))
