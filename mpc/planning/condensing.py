"""The prediction over the horizon, and its derivatives by the decisions.

CasADi rolls the model out with its sparse local Jacobians. Laid out as a table [depth + rows, signals], with
the manipulated inputs first in each row, every prediction depends only on entries shortly before it. So the
derivatives follow from a banded triangular system: backwards for a gradient, forwards for all responses.
"""

import casadi
import numpy as np

from ...subnets.arrays import Floats
from ..lowered.buffered import Buffered, lapack
from ..lowered.dynamics import Dynamics, over
from .problem import Problem, Situation


class Condenser:
    def __init__(self, dynamics: Dynamics, problem: Problem) -> None:
        graph, rows, moved = dynamics.graph, problem.rows, len(problem.mv)
        # Signals on which no controlled output depends are left out.
        needed = {source for i in problem.outputs for source in graph.delays(graph.row[i])}
        chosen = [i for i, name in enumerate(graph.row) if name in needed]
        self._cv, kept = np.searchsorted(chosen, problem.outputs), len(chosen)
        signals = [*(graph.inputs[i] for i in problem.mv), *(graph.row[i] for i in chosen)]
        taps = [*graph.line, *graph.exogenous]
        live = [i for i, (name, lag) in enumerate(taps) if name in signals and lag < rows]
        symbols = casadi.vertcat(dynamics.symbols["line"], dynamics.symbols["exogenous"])
        jacobian = casadi.jacobian(dynamics.row[chosen, 0], symbols[live])
        following = dynamics.next * casadi.DM([float(tap.signal in needed) for tap in graph.line])
        step = dynamics.function(next=following, row=dynamics.row[problem.outputs.tolist(), 0], jacobian=jacobian)
        self._rollout = Buffered(over(step, rows))
        self._problem = problem

        depth, width = max(taps[i].lag for i in live), len(signals)
        span = depth * width + moved  # the entries before a row's predictions on which they can depend
        outputs, entries = (np.array(part, int) for part in jacobian.sparsity().get_triplet())
        columns = np.array([(depth - taps[i].lag) * width + signals.index(taps[i].signal) for i in live])[entries]
        time = np.arange(rows)[:, None]

        # LAPACK's band storage: each entry of the table with what it depends on, the nearest last.
        band = span + kept
        self._band = np.zeros(((depth + rows) * width, band))
        self._in_band = (((depth + time) * width + moved + outputs + 1) * band - 1 - (span + outputs - columns)).ravel()
        self._depth, self._seeds = depth, np.zeros((depth + rows, width))

        # For the responses, one matrix product a row is several times faster than the banded solver.
        table = np.zeros((depth + rows, width, problem.size))
        table[depth:, :moved] = np.eye(problem.size).reshape(-1, moved, problem.size)[problem.block]
        table[depth:, :moved] *= problem.mv_scale[:, None]
        self._responses, flat = table[depth:, moved:], table.reshape(-1, problem.size)
        self._local = np.zeros((rows, kept, span))
        self._in_local = ((time * kept + outputs) * span + columns).ravel()
        self._products = [(self._local[t], flat[t * width :][:span], self._responses[t]) for t in range(rows)]

    def predict(self, situation: Situation, x: Floats) -> Floats:
        """The controlled outputs under the decisions `x`, flat. The derivatives are then about this prediction."""
        exogenous = self._problem.inputs(situation, x).take(self._problem.exogenous)
        result = self._rollout(line=situation.line, exogenous=exogenous, offset=situation.offsets)
        # A square root at zero has no slope that could be used.
        result["jacobian"][~np.isfinite(result["jacobian"])] = 0
        return result["row"].copy()

    def gradient(self, by_outputs: Floats) -> Floats:
        """By the decisions, from a gradient by the controlled outputs."""
        problem, moved = self._problem, len(self._problem.mv)
        self._band.ravel()[self._in_band] = -self._rollout.outputs["jacobian"]
        self._seeds[self._depth :, moved + self._cv] = by_outputs.reshape(problem.rows, -1)
        adjoint = lapack.dtbtrs(self._band.T, self._seeds.reshape(-1, 1), diag="U")[0].reshape(self._seeds.shape)
        return (np.add.reduceat(adjoint[self._depth :, :moved], problem.starts) * problem.mv_scale).ravel()

    def responses(self) -> Floats:
        """Of the controlled outputs: ``[rows * outputs, decisions]``."""
        self._local.ravel()[self._in_local] = self._rollout.outputs["jacobian"]
        for local, earlier, response in self._products:
            np.dot(local, earlier, out=response)
        return self._responses[:, self._cv].reshape(-1, self._problem.size)
