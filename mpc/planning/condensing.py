"""The prediction over the horizon, and its derivatives by the decisions.

CasADi rolls the model out with its sparse local Jacobians. Laid out as a table [depth + rows, signals], every
prediction depends only on entries shortly before it, and on a few decisions. So the derivatives follow from a banded
triangular system: backwards for a gradient, forwards for all responses.
"""

from typing import Any

import casadi
import numpy as np
from scipy.linalg import lapack

from ...subnets.arrays import Floats
from ..estimation.estimator import StateEstimate
from ..events import Event
from ..lowered.buffered import Buffered
from ..lowered.dynamics import Dynamics, over
from .problem import Problem


class Condenser:
    def __init__(self, dynamics: Dynamics, problem: Problem) -> None:
        graph, rows, moved = dynamics.graph, problem.rows, len(problem.mv)
        # Signals on which no controlled output depends are left out.
        needed = {source for i in problem.outputs for source in graph.delays(graph.row[i])}
        chosen = [i for i, name in enumerate(graph.row) if name in needed]
        self._cv, kept = np.searchsorted(chosen, problem.outputs), len(chosen)
        signals, inputs = [graph.row[i] for i in chosen], [graph.inputs[i] for i in problem.mv]
        taps = [*graph.line, *graph.exogenous]
        live = [i for i, (name, lag) in enumerate(taps) if name in (*signals, *inputs) and lag < rows]
        symbols = casadi.vertcat(dynamics.symbols["line"], dynamics.symbols["exogenous"])
        jacobian = casadi.jacobian(dynamics.row[chosen, 0], symbols[live])
        following = dynamics.next * casadi.DM([float(tap.signal in needed) for tap in graph.line])
        # The slopes of linear blocks are constants, and need no evaluating.
        slopes: list[Any] = jacobian.nonzeros()
        self._varying = np.flatnonzero([not slope.is_constant() for slope in slopes])
        self._jacobian = np.tile([float(slope) if slope.is_constant() else 0.0 for slope in slopes], (rows, 1))
        self.is_linear = not len(self._varying)
        varying = casadi.vertcat(casadi.SX(0, 1), *(slopes[i] for i in self._varying))
        step = dynamics.fast(next=following, row=dynamics.row[problem.outputs.tolist(), 0], jacobian=varying)
        self._rollout = Buffered(over(step, rows))
        self._problem = problem

        outputs, entries = (np.array(part, int) for part in jacobian.sparsity().get_triplet())
        self._owners = [signals[i] for i in outputs[self._varying]]
        self.events: set[Event] = set()
        """Slopes that were not finite, for the caller to report and clear."""
        sources, lags = np.array([([*signals, *inputs].index(taps[i].signal), taps[i].lag) for i in live])[entries].T
        time, places = np.arange(rows)[:, None], np.arange(rows * len(entries)).reshape(rows, -1)

        # The entries by the inputs, each with the prediction that it moves and the decision that it follows.
        acts = (sources >= kept) & (time >= lags)
        self._by_input, self._moves = places[acts], (time * kept + outputs)[acts]
        self._decisions = (problem.block[np.maximum(time - lags, 0)] * moved + sources - kept)[acts]
        self._sizes = problem.mv_scale[self._decisions % moved]

        own = sources < kept
        depth = lags[own].max(initial=0)
        span = (depth + 1) * kept  # a row's predictions, and the entries before them on which they can depend
        columns, outputs = (depth - lags[own]) * kept + sources[own], outputs[own]
        # LAPACK's band storage: each entry of the table with what it depends on, the nearest last.
        self._band = np.zeros((rows * kept, span))
        self._in_band = ((time * kept + outputs + 1) * span - 1 - (depth * kept + outputs - columns)).ravel()
        self._seeds = np.zeros((rows, kept))

        # For the responses, one matrix product a row is several times faster than the banded solver. A row begins as
        # the direct effect of the decisions, which the identity at the end of its matrix passes on.
        table = np.zeros((depth + rows, kept, problem.size))
        self._responses, flat = table[depth:], table.reshape(-1, problem.size)
        self._local = np.zeros((rows, kept, span))
        self._local[:, :, -kept:] = np.eye(kept)
        self._in_local = ((time * kept + outputs) * span + columns).ravel()
        self._by_signal = places[:, own].ravel()
        self._band.ravel()[self._in_band] = -self._jacobian.ravel()[self._by_signal]
        self._local.ravel()[self._in_local] = self._jacobian.ravel()[self._by_signal]
        varies = np.isin(self._by_signal % len(entries), self._varying)
        self._by_signal, self._in_band, self._in_local = (
            a[varies] for a in (self._by_signal, self._in_band, self._in_local)
        )
        self._products = [(self._local[t], flat[t * kept :][:span], self._responses[t]) for t in range(rows)]
        self._last: tuple[StateEstimate, Floats, Floats] | None = None
        """The newest prediction, with its arguments. On the limits, several solvers begin at one point."""

    def predict(self, estimate: StateEstimate, x: Floats) -> Floats:
        """The controlled outputs under the decisions `x`, flat. The derivatives are then about this prediction."""
        if self._last and self._last[0] is estimate and np.array_equal(self._last[1], x):
            return self._last[2].copy()
        exogenous = self._problem.inputs(estimate, x).take(self._problem.exogenous)
        result = self._rollout(line=estimate.line, exogenous=exogenous, offset=estimate.offsets)
        if not (is_finite := np.isfinite(result["jacobian"])).all():
            if np.isfinite(result["row"]).all():  # otherwise the prediction itself has failed, which is reported
                self.events.add(Event.of_slope(self._owners[is_finite.argmin() % len(self._varying)]))
            result["jacobian"][~is_finite] = 0
        self._jacobian[:, self._varying] = result["jacobian"].reshape(len(self._jacobian), -1)
        self._last = estimate, x.copy(), result["row"].copy()
        return result["row"].copy()

    def has_predicted(self, estimate: StateEstimate) -> bool:
        return self._last is not None and self._last[0] is estimate

    def gradient(self, by_outputs: Floats) -> Floats:
        """By the decisions, from a gradient by the controlled outputs."""
        jacobian = self._jacobian.ravel()
        self._band.ravel()[self._in_band] = -jacobian[self._by_signal]
        self._seeds[:, self._cv] = by_outputs.reshape(len(self._seeds), -1)
        adjoint = lapack.dtbtrs(self._band.T, self._seeds.reshape(-1, 1), diag="U")[0].ravel()
        effects = adjoint[self._moves] * jacobian[self._by_input] * self._sizes
        return np.bincount(self._decisions, effects, self._problem.size).astype(float)

    def responses(self) -> Floats:
        """Of the controlled outputs: ``[rows * outputs, decisions]``."""
        jacobian, size = self._jacobian.ravel(), self._problem.size
        self._local.ravel()[self._in_local] = jacobian[self._by_signal]
        direct = jacobian[self._by_input] * self._sizes
        self._responses.ravel()[:] = np.bincount(self._moves * size + self._decisions, direct, self._responses.size)
        for local, earlier, response in self._products:
            response[:] = local.dot(earlier)
        return self._responses[:, self._cv].reshape(-1, size)
