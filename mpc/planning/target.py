"""The best steady state, and the horizon that ends at it.

The steady state keeps the limits first, then the setpoints, and spends what freedom is left on the cost, the prices and
the resting values. Its multipliers become prices along the horizon and at its end. With them, staying at the target
is the best plan however short the horizon, and economics leaves no offset in a setpoint.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import casadi
import numpy as np

from ...plants import Model
from ...plants.plant import outputs_of
from ...subnets import Physics
from ...subnets.arrays import Floats
from ...subnets.compiling import float64
from ...subnets.errors import CalandriaError, require_known
from ...subnets.expression import Expression
from ...subnets.graph.system import Scale, System
from ...subnets.graph.wiring import Graph
from ..estimation.estimator import StateEstimate
from ..estimation.operating_point import OperatingPoint
from ..events import EventKind
from ..lowered.dynamics import Dynamics
from ..settings import Settings
from .ipopt import Ipopt
from .problem import Parameters, Plan, Problem
from .ranks import by_rank
from .tuning import Tuning, target_weights

COST = "economic cost"
_FIRST = 100  # at steady state, the gain of setpoints and limits over that of economics
_TIE = 1e-3  # and that of staying where it is
_MISSED = 0.01  # of a scale


def with_cost(model: Model, cost: str | None) -> System:
    """The model's system, with the cost as one more signal."""
    if cost is None:
        return model.system
    if not isinstance(cost, str):
        raise CalandriaError(f'Give the cost as text, such as "30 * steam + 0.6 * water", not {cost!r}.')
    require_known(Expression(cost).names, [*model.inputs, *model.outputs, *model.parameters], "a signal, in the cost")
    blocks = {outputs_of(key): block for key, block in model.plant.blocks.items()}
    graph = Graph(blocks | {(COST,): Physics(cost, algebraic=True)}, model.inputs)
    return replace(model.system, graph=graph, scales={**model.system.scales, COST: Scale()})


@float64
def cost_changes(cost: str | None, operating: OperatingPoint, parameters: Mapping[str, float]) -> list[float]:
    """What one spread of each signal is worth."""
    expression, point = Expression(cost or "0"), {**parameters, **operating.values}

    def change(name: str) -> float:
        sides = point[name] + np.array([0, -1, 1]) * operating.spread(name)
        values = np.asarray(expression(point | {name: sides}))
        return float(np.nan_to_num(np.abs(values - values[0]), posinf=0).max())

    return [change(name) for name in expression.names if name in operating.values]


class Target:
    def __init__(
        self, dynamics: Dynamics, tuning: Tuning, ahead: Problem, changes: list[float], push: float, budget: float
    ) -> None:
        """`changes` are those of the cost for one spread of each of its signals."""
        self._along, self._at_end, pulls = target_weights(push * tuning.robust_push(), np.bincount(ahead.block))
        self._rest_gains = np.repeat(np.sqrt(pulls), len(ahead.mv))
        graph, self._ahead, self._changes, self._graph = dynamics.graph, ahead, changes, dynamics.graph
        self._names = [graph.row[i] for i in ahead.outputs]
        self._problem = Problem(graph, tuning, self._names, 0, [1])
        self._solver = Ipopt(dynamics, self._problem, budget)
        self._is_cost = np.array([name == COST for name in self._names])
        self._ends = np.isin(
            self._names, [name for name in (*tuning.cv, *tuning.point.measured) if name not in graph.static]
        )
        symbols, weights = dynamics.symbols, casadi.SX.sym("weights", len(graph.row))
        taps = casadi.vertcat(symbols["line"], symbols["exogenous"])
        self._slopes = casadi.Function(
            "slopes", [*symbols.values(), weights], [casadi.gradient(casadi.dot(weights, dynamics.row), taps)]
        )

    def parameters(
        self,
        parameters: Parameters,
        settings: Settings,
        lost: Collection[str],
        room: Floats,
        estimate: StateEstimate,
        row: Floats,
        ranks: Floats,
        deadline: float,
    ) -> tuple[Parameters, Plan, dict[str, float]]:
        """The horizon's `parameters` with economics added, the steady plan, and its signals."""
        problem, ahead = self._problem, self._ahead
        held = StateEstimate(
            estimate.line, estimate.offsets[-1:], np.tile(estimate.inputs[-1], (problem.memory + 1, 1))
        )
        # The inputs' prices in each row, per scale, and what makes economics count as one.
        tariff = ahead.courses(settings, settings.mv, "price") * problem.mv_scale
        worth = float(np.linalg.norm([*self._changes, *np.abs(tariff).max(0)])) or 1
        steady = problem.bounded(problem.parameters(settings, lost), problem.bounds(settings), room, held)
        steady = self._with_economics(steady, parameters, settings, held, row)
        steady = steady._replace(prices=self._is_cost / worth, input_prices=tariff[-1] / worth)
        solve = partial(self._solver.solve, held, deadline)
        plan = by_rank(solve, steady, problem.feasible(steady, np.zeros(problem.size)), ranks, steady.excess_gains)
        is_tracked = parameters.gains[-len(ranks) :] > 0
        missed = np.maximum(np.abs(plan.outputs - steady.targets) * is_tracked, np.abs(steady.excess(plan.outputs)))
        if not plan.failure and (missed > _MISSED * problem.scale).any():
            # What cannot be met has huge multipliers. Ask for what can.
            steady = steady.widened(plan.outputs)._replace(targets=plan.outputs)
            plan = solve(steady, plan.x)
        if plan.failure:
            return parameters, plan, {}

        inputs = problem.inputs(held, plan.x)
        prices = np.tile(steady.prices + 2 * steady.gains**2 * (plan.outputs - steady.targets), (ahead.rows, 1))
        input_prices = tariff / worth + 2 * steady.rest_gains**2 * (plan.x - steady.rests)
        self._add_what_follows(prices, input_prices, plan, held._replace(inputs=inputs))
        if not np.isfinite(prices.sum() + input_prices.sum()):
            return parameters, plan._replace(failure=EventKind.SLOPE_NOT_FINITE), {}
        gains = parameters.gains.reshape(ahead.rows, -1).copy()
        targets = np.where(gains > 0, parameters.targets.reshape(gains.shape), plan.outputs)
        gains[-1], targets[-1] = np.hypot(gains[-1], self._ends * np.sqrt(self._at_end) / ahead.scale), plan.outputs
        # A steady optimum can wait. A coming change of price must be acted on in time, and so counts as the end does.
        weight = self._along + self._at_end * float(np.linalg.norm(np.ptp(tariff, axis=0))) / worth
        economic = parameters._replace(
            targets=targets.ravel(),
            gains=gains.ravel(),
            prices=weight * prices.ravel(),
            rests=ahead.by_decision(plan.x),
            rest_gains=self._rest_gains,
            input_prices=weight * np.add.reduceat(input_prices, ahead.starts).ravel(),
        )
        signals = dict(
            zip([*self._graph.inputs, *self._names], [*inputs[0].tolist(), *plan.outputs.tolist()], strict=True)
        )
        return economic, plan, signals

    def _with_economics(
        self, steady: Parameters, parameters: Parameters, settings: Settings, held: StateEstimate, row: Floats
    ) -> Parameters:
        problem, mv = self._problem, settings.mv.values()
        rests = np.array([np.nan if v.rest is None else v.rest for v in mv]) - held.inputs[0, problem.mv]
        is_tracked = steady.gains > 0
        return steady._replace(
            targets=np.where(is_tracked, parameters.targets[-len(is_tracked) :], row[problem.outputs]),
            gains=np.where(is_tracked, _FIRST * steady.gains, _TIE * self._ends / problem.scale),
            excess_gains=_FIRST * steady.excess_gains,
            rests=np.nan_to_num(rests) / problem.mv_scale,
            rest_gains=np.where(np.isnan(rests), _TIE, 1),
            move_gains=np.zeros(problem.size),
        )

    def _add_what_follows(self, prices: Floats, input_prices: Floats, plan: Plan, steady: StateEstimate) -> None:
        """The last rows act on rows past the horizon. That is worth what the steady state's multipliers say."""
        graph, problem = self._graph, self._problem
        assert plan.multipliers is not None
        line = plan.outputs[[self._names.index(tap.signal) for tap in graph.line]]
        slopes = self._slopes(line, steady.inputs.take(problem.exogenous[0]), steady.offsets[0], plan.multipliers)
        moved = [graph.inputs[i] for i in problem.mv]
        for (name, lag), slope in zip([*graph.line, *graph.exogenous], slopes.full().ravel(), strict=True):
            if lag and name in moved:
                input_prices[-lag:, moved.index(name)] += slope * problem.mv_scale[moved.index(name)]
            elif lag and name in self._names:
                prices[-lag:, self._names.index(name)] += slope
