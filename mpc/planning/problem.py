"""The control problem, stated once for every solver.

Row 0 is the present sample and rows 1 to `horizon` lie ahead. The decisions x[block, input] are each
manipulated input's distance from its present value, over its scale, held through a block of rows. Minimise

    sum of weight (error / scale)² + move_weight (move / scale)² + LIMIT_WEIGHT (excess / scale)²

within the inputs' bounds and move limits, where the excess is how far an output lies beyond a limit. A steady-state
target adds prices, and a pull on the inputs.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...subnets.arrays import Array, Floats, Ints
from ...subnets.errors import CalandriaError, listed
from ...subnets.graph.tape import exogenous_index
from ...subnets.graph.wiring import Graph
from ..estimation.estimator import StateEstimate
from ..events import EventKind
from ..settings import Settings
from ..variables import CV, OPEN, by_side
from .tuning import Tuning

_NEAR = 0.03  # of a scale
MAX_HORIZON = 2000
MAX_DECISIONS = 3000
LIMIT_WEIGHT = 1e5
"""Times the largest weight. A setpoint one scale beyond a limit pulls the output 1e-5 of a scale past it."""
_LEAST_MOVE_WEIGHT = 1e-6  # times the largest weight. Beside a limit, the QP is singular to rounding from 1e-8 down


class Parameters(NamedTuple):
    """All numbers of the problem. A gain is the root of a weight."""

    # Flat over [rows, outputs].
    targets: Array
    gains: Array
    prices: Array
    low: Array
    high: Array
    excess_gains: Array
    # Flat over [blocks, inputs], in the units of the decisions.
    rests: Array
    rest_gains: Array
    input_prices: Array
    move_gains: Array
    max_move: Array
    least: Array
    most: Array

    def widened(self, outputs: Floats) -> Parameters:
        """With limits that admit `outputs`."""
        return self._replace(low=np.minimum(self.low, outputs), high=np.maximum(self.high, outputs))

    def excess(self, outputs: Floats) -> Floats:
        return outputs - np.minimum(np.maximum(outputs, self.low), self.high)


class Plan(NamedTuple):
    x: Floats
    outputs: Floats
    """Flat over ``[rows, outputs]``."""
    failure: EventKind | None
    iterations: int
    multipliers: Floats | None = None
    """Of a steady state: the cost's derivative by each signal's offset."""


def _make_reachable(low: Floats, high: Floats, moves: Floats) -> None:
    """Change bounds ``[blocks, inputs]`` so that each value within them can be reached and left within `moves`."""
    least = most = np.zeros(len(moves))
    for block in range(len(low)):
        least, most = low[block], high[block] = np.clip([low[block], high[block]], least - moves, most + moves)
    for block in reversed(range(len(low) - 1)):
        low[block] = np.maximum(low[block], low[block + 1] - moves)
        high[block] = np.minimum(high[block], high[block + 1] + moves)


class Problem:
    def __init__(self, graph: Graph, tuning: Tuning, outputs: Sequence[str], horizon: int, lengths: list[int]) -> None:
        """`outputs` begins with the controlled ones. A `horizon` of 0 states the steady state."""
        self.rows, self.memory, self.is_steady = horizon + 1, graph.memory, not horizon
        self._end = tuning.horizon
        self.starts: Ints = np.cumsum([0, *lengths[:-1]])
        """The row in which each block begins."""
        self.block = np.searchsorted(self.starts, np.arange(self.rows), side="right") - 1
        self.size = len(lengths) * len(tuning.mv)
        if self.size > MAX_DECISIONS:
            raise CalandriaError(f"{self.size} free moves are more than the limit of {MAX_DECISIONS}. Lower moves=.")
        self.exogenous = exogenous_index(graph, self.rows)

        self.mv = np.array([graph.inputs.index(name) for name in tuning.mv])
        self.mv_scale = np.array([v.scale for v in tuning.mv.values()], float)
        self.difference = np.eye(self.size) - np.eye(self.size, k=-len(self.mv))
        """From the decisions to the moves."""
        self.spreads, self.controlled = tuning.point.spreads(graph.row), len(tuning.cv)
        self.outputs = np.array([graph.row.index(name) for name in outputs])
        self.scale = np.r_[[v.scale for v in tuning.cv.values()], self.spreads[self.outputs[self.controlled :]]]
        # Rows that no move can reach are left out: nothing can be done about them.
        delays = [self._dead_time(graph, name, v, tuning.mv) for name, v in tuning.cv.items()]
        if min(delays) == self.rows:
            raise CalandriaError(f"No manipulated input affects {listed(tuning.cv)} in this model. Add one that does.")
        self.reach = np.arange(self.rows)[:, None] >= self.by_output(delays, self.rows)
        self._first_reached = self.reach.argmax(0) * len(outputs) + np.arange(len(outputs))

    def _dead_time(self, graph: Graph, output: str, variable: CV, mv: Collection[str]) -> int:
        delays = [delay for name, delay in graph.delays(output).items() if name in mv]
        if not delays and variable.setpoint is None:  # limits that are shared with another controller, say
            return self.rows
        if not delays:
            raise CalandriaError(f"No manipulated input affects {output!r} in this model. Add one that does.")
        if min(delays) >= self.rows > 1:
            raise CalandriaError(
                f"A move takes {min(delays)} samples to reach {output!r}, which is beyond the horizon of "
                f"{self.rows - 1}. Make the horizon cover that dead time and the response after it."
            )
        return 0 if self.is_steady else min(delays)

    def by_output(self, values: Sequence[float] | Floats, others: float) -> Floats:
        """From the controlled outputs to all."""
        return np.r_[values, np.full(len(self.outputs) - self.controlled, others)]

    def by_decision(self, values: Sequence[float] | Floats) -> Floats:
        return np.tile(values, len(self.starts))

    def parameters(self, settings: Settings, lost: Collection[str]) -> Parameters:
        """As far as they follow from the settings. The `lost` outputs are left out, as those in manual are."""
        mv, cv = settings.mv, settings.cv
        weights = self.by_output([v.weight * (name in settings.setpoints) for name, v in cv.items()], 0)
        counts = self.reach & (self.by_output([v.manual or name in lost for name, v in cv.items()], 1) == 0)
        low, high = self._limits(settings)
        nothing, still, largest = np.zeros(counts.size), np.zeros(self.size), max(weights.max(), 1)
        move_weights = [max(v.move_weight or 0, _LEAST_MOVE_WEIGHT * largest) for v in mv.values()]
        return Parameters(
            targets=nothing,
            gains=(counts * np.sqrt(weights) / self.scale).ravel(),
            prices=nothing,
            low=np.where(counts, low, -np.inf).ravel(),
            high=np.where(counts, high, np.inf).ravel(),
            excess_gains=np.tile(np.sqrt(LIMIT_WEIGHT * largest) / self.scale, self.rows),
            rests=still,
            rest_gains=still,
            input_prices=still,
            move_gains=self.by_decision(np.sqrt(move_weights)),
            max_move=self.by_decision(
                [np.inf if self.is_steady else v.move_limit for v in mv.values()] / self.mv_scale
            ),
            least=still,
            most=still,
        )

    def courses(self, settings: Settings, names: Iterable[str], key: str) -> Floats:
        """A setting of each of `names`, in each row. The steady state has it as it is at the end of the horizon."""
        rows = [self._end] if self.is_steady else np.arange(self.rows)
        return np.column_stack([settings.course(name, key).take(rows, mode="clip") for name in names])

    def _limits(self, settings: Settings) -> tuple[Floats, Floats]:
        """``[rows, outputs]``, backed off. In a zone that is too narrow for that, they meet inside it."""
        low, high = (self.courses(settings, settings.cv, key) for key in ("low", "high"))
        backoffs = np.array([by_side(v.backoff) for v in settings.cv.values()])
        share = np.minimum((high - low) / np.maximum(backoffs.sum(1), 1e-300), 1)
        others = [(0, 0), (0, len(self.outputs) - self.controlled)]
        return np.pad(low + share * backoffs[:, 0], others), np.pad(high - share * backoffs[:, 1], others)

    def bounds(self, settings: Settings) -> Floats:
        """``[low and high, blocks, inputs]``, in the inputs' units. A block keeps the bounds of all its rows."""
        valid = np.array([v.valid or OPEN for v in settings.mv.values()]).T
        low, high = (np.clip(self.courses(settings, settings.mv, key), *valid) for key in ("low", "high"))
        tightest = np.array([np.maximum.reduceat(low, self.starts), np.minimum.reduceat(high, self.starts)])
        return np.where(tightest[0] <= tightest[1], tightest, [low[self.starts], high[self.starts]])

    def bounded(self, parameters: Parameters, bounds: Floats, room: Floats, estimate: StateEstimate) -> Parameters:
        """With the decisions' bounds. `room` is ``[low and high, inputs]``, and comes before `bounds`.

        An input that is out of bounds must come back as fast as its move limit allows, and one whose bounds are about
        to change must set out in time.
        """
        present = estimate.inputs[self.memory, self.mv]
        low, high = (np.minimum(np.maximum(bounds, room[0]), room[1]) - present) / self.mv_scale
        moves = parameters.max_move.reshape(low.shape)
        if (bounds == bounds[:, :1]).all():
            travel = moves.cumsum(0)
            low, high = np.minimum(np.maximum([low, high], -travel), travel)
        else:
            _make_reachable(low, high, moves[0])
        return parameters._replace(least=low.ravel(), most=high.ravel())

    def eased(self, parameters: Parameters, row: Floats) -> Parameters:
        """A limit that is far off now pulls no harder than a near one. It would only swamp the solver."""
        first, now = self._first_reached, row[self.outputs]
        far = np.maximum(parameters.low[first] - now, now - parameters.high[first]) / (_NEAR * self.scale)
        if not (far > 1).any():
            return parameters
        return parameters._replace(excess_gains=parameters.excess_gains / np.tile(np.sqrt(np.fmax(far, 1)), self.rows))

    def inputs(self, estimate: StateEstimate, x: Floats) -> Floats:
        """The table of inputs under the decisions `x`."""
        table = estimate.inputs.copy()
        table[0 if self.is_steady else self.memory :, self.mv] += (x.reshape(-1, len(self.mv)) * self.mv_scale)[
            self.block
        ]
        return table

    def costs(self, parameters: Parameters, x: Array, outputs: Array, excess: Array) -> tuple[Array, Array]:
        """The whole cost, and the limits' part of it. The arguments may be numbers or CasADi symbols."""
        residuals = [
            (outputs - parameters.targets) * parameters.gains,
            (x.T @ self.difference.T).T * parameters.move_gains,
            (x - parameters.rests) * parameters.rest_gains,
            excess * parameters.excess_gains,
        ]
        squares = [part.T @ part for part in residuals]
        return sum(squares) + parameters.prices.T @ (
            outputs - parameters.targets
        ) + parameters.input_prices.T @ x, squares[-1]

    def cost(self, parameters: Parameters, plan: Plan) -> float:
        return self.costs(parameters, plan.x, plan.outputs, parameters.excess(plan.outputs))[0]

    def feasible(self, parameters: Parameters, x: Floats) -> Floats:
        """`x`, brought within the bounds and the move limits block by block."""
        x, width = np.minimum(np.maximum(x, parameters.least), parameters.most), len(self.mv)
        if (np.abs(self.difference @ x) > parameters.max_move + 1e-9).any():
            blocks, most = x.reshape(-1, width), parameters.max_move[:width]
            for before, block in pairwise(blocks):
                np.clip(block, before - most, before + most, out=block)
        return x
