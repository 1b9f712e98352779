"""Condensed Gauss–Newton SQP.

A delay line makes the state large while the inputs are few, so the states are eliminated: CasADi rolls the
model out with its sparse local Jacobians, forward substitution gives the response to the decisions, and a
small dense QP gives the step.
"""

import casadi
import numpy as np

from ...subnets.arrays import Floats
from ..buffered import Buffered
from ..dynamics import Dynamics
from ..problem import Plan, Problem, Situation
from .qp import QuadraticProgramme

_ITERATIONS = 50
_HALVINGS = 20
_TOLERANCE = 1e-4  # on a step, in the inputs' scales
_DAMPING = 1e-9  # keeps the QP strictly convex where moves cost nothing; it does not shift the optimum


class _Linearisation:
    """The prediction under some inputs, and its response to the decisions."""

    def __init__(self, dynamics: Dynamics, problem: Problem) -> None:
        graph, rows, moved = dynamics.graph, problem.rows, len(problem.mv)
        signals = [*(graph.inputs[i] for i in problem.mv), *graph.row]
        taps = [*graph.line, *graph.exogenous]
        live = [i for i, (name, lag) in enumerate(taps) if name in signals and lag < rows]
        symbols = casadi.vertcat(dynamics.symbols["line"], dynamics.symbols["exogenous"])
        jacobian = casadi.jacobian(dynamics.row, symbols[live])
        step = dynamics.function(jacobian=jacobian)
        self._rollout = Buffered(step.mapaccum(rows) if graph.line else step.map(rows))
        self._exogenous = problem.exogenous

        # The responses form a table [depth + rows, signals, decisions]. What a row depends on lies just
        # before it in memory, so forward substitution is one matrix product a row.
        depth, width = max(taps[i].lag for i in live), len(signals)
        span = depth * width + moved
        table = np.zeros((depth + rows, width, problem.size))
        table[depth:, :moved] = np.eye(problem.size).reshape(-1, moved, problem.size)[problem.block]
        table[depth:, :moved] *= problem.mv_scale[:, None]
        self._responses, flat = table[depth:, moved:], table.reshape(-1, problem.size)
        self._local = np.zeros((rows, len(graph.row), span))
        self._products = [(self._local[t], flat[t * width :][:span], self._responses[t]) for t in range(rows)]
        columns = np.array([(depth - taps[i].lag) * width + signals.index(taps[i].signal) for i in live])
        outputs, entries = (np.array(part, int) for part in jacobian.sparsity().get_triplet())
        self._places = (
            np.arange(rows)[:, None] * self._local[0].size + outputs * span + columns[entries]
        ).ravel()

    def predict(self, situation: Situation, inputs: Floats) -> Floats:
        rows = self._rollout(
            line=situation.line, exogenous=inputs.take(self._exogenous), offset=situation.offsets
        )["row"]
        return rows.reshape(len(self._local), -1).copy()

    def responses(self) -> Floats:
        """``[rows, graph.row, decisions]``, about the last prediction."""
        slopes = self._rollout.outputs["jacobian"]
        # A square root at zero has no slope that could be used.
        self._local.ravel()[self._places] = np.where(np.isfinite(slopes), slopes, 0)
        for local, earlier, response in self._products:
            np.dot(local, earlier, out=response)
        return self._responses


class SQP:
    def __init__(self, dynamics: Dynamics, problem: Problem) -> None:
        self._problem, self._model = problem, _Linearisation(dynamics, problem)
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

    def solve(self, situation: Situation, x: Floats) -> Plan:
        """From the feasible guess `x`. Every iterate is feasible, and costs less than the one before."""
        problem = self._problem
        (targets, gains), bounds = problem.tracking(situation), np.array(problem.bounds(situation))
        self._qp.working[:] = False

        def cost_of(x: Floats, rows: Floats) -> float:
            outputs = rows[:, problem.cv].ravel()
            return sum(
                part @ part for part in problem.residuals(x, outputs, problem.excess(outputs), targets, gains)
            )

        rows = self._model.predict(situation, problem.inputs(situation, x))
        cost = cost_of(x, rows)
        if not np.isfinite(cost):
            return Plan(x, rows, "prediction not finite", 0)
        for iteration in range(1, _ITERATIONS + 1):
            responses = self._model.responses()
            step = self._step(x, rows, responses, targets, gains, bounds)
            if step is None:
                return Plan(x, rows, "solver failed", iteration)
            expected = rows + responses @ step
            promised = cost - cost_of(x + step, expected)
            if np.abs(step).max() < _TOLERANCE or abs(promised) < 1e-10 * cost:
                return Plan(x + step, expected, "ok", iteration)
            for _ in range(_HALVINGS):
                trial = self._model.predict(situation, problem.inputs(situation, x + step))
                if (lower := cost_of(x + step, trial)) < cost - 0.1 * promised:
                    break
                step, promised = step / 2, promised / 2
            else:
                return Plan(x, rows, "not converged", iteration)
            x, rows, cost = x + step, trial, lower
        return Plan(x, rows, "not converged", _ITERATIONS)

    def _step(
        self, x: Floats, rows: Floats, responses: Floats, targets: Floats, gains: Floats, bounds: Floats
    ) -> Floats | None:
        outputs, slopes = (
            rows[:, self._problem.cv].ravel(),
            responses[:, self._problem.cv].reshape(-1, len(x)),
        )
        weighted = gains[:, None] * slopes
        hessian = weighted.T @ weighted + self._fixed_hessian
        gradient = (gains * (outputs - targets)) @ weighted + self._move_hessian @ x
        self._rows[self._hard :] = self._soft_gains[:, None] * slopes[self._soft]
        hard = np.hstack([bounds, self._move_limits]) - self._rows[: self._hard] @ x
        soft = self._soft_gains * (self._soft_limits - outputs[self._soft])
        return self._qp.solve(hessian, gradient, self._rows, np.hstack([hard, soft]))
