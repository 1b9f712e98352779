"""The control problem, stated once for every solver.

Row 0 is the present sample and rows 1 to `horizon` lie ahead. The decisions x[block, input] are each
manipulated input's distance from its present value, over its scale, held through a block of rows. Minimise

    sum of weight (error / scale)² + move_weight (move / scale)² + LIMIT_WEIGHT (excess / scale)²

within the inputs' bounds and move limits, where the excess is how far an output lies beyond a limit. A steady-state
target adds prices, and a pull on the inputs.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...subnets.arrays import Array, Floats, Ints
from ...subnets.errors import CalandriaError, listed
from ...subnets.graph.tape import exogenous_index
from ...subnets.graph.wiring import Graph
from ..move import Event
from ..variables import CV, MV
from .tuning import Tuning

_NEAR = 0.03  # of a scale
MAX_HORIZON = 2000
MAX_DECISIONS = 3000
LIMIT_WEIGHT = 1e5
"""Times the largest weight. A setpoint one scale beyond a limit pulls the output 1e-5 of a scale past it."""


class Situation(NamedTuple):
    """The plant as it is estimated."""

    line: Floats
    offsets: Floats
    """``[rows, graph.row]``."""
    inputs: Floats
    """``[memory + rows, graph.inputs]``: the past, and then the present values held, or their forecasts."""


class Aims(NamedTuple):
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

    def excess(self, outputs: Floats) -> Floats:
        return outputs - np.minimum(np.maximum(outputs, self.low), self.high)


class Plan(NamedTuple):
    x: Floats
    outputs: Floats
    """Flat over ``[rows, outputs]``."""
    failure: Event | None
    iterations: int
    multipliers: Floats | None = None
    """Of a steady state: the cost's derivative by each signal's offset."""


class Problem:
    def __init__(self, graph: Graph, tuning: Tuning, outputs: Sequence[str], horizon: int, lengths: list[int]) -> None:
        """`outputs` begins with the controlled ones. A `horizon` of 0 states the steady state."""
        self.rows, self.memory, self.is_steady = horizon + 1, graph.memory, not horizon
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
        self.spreads, self.controlled = tuning.spreads(graph.row), len(tuning.cv)
        self.outputs = np.array([graph.row.index(name) for name in outputs])
        self.scale = np.r_[[v.scale for v in tuning.cv.values()], self.spreads[self.outputs[self.controlled :]]]
        # Rows that no move can reach are left out: nothing can be done about them.
        delays = [self._dead_time(graph, name, v, tuning.mv) for name, v in tuning.cv.items()]
        if min(delays) == self.rows:
            raise CalandriaError(f"No manipulated input affects {listed(tuning.cv)} in this model. Add one that does.")
        self.reach = np.arange(self.rows)[:, None] >= self.by_output(delays, self.rows)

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

    def aims(self, mv: Mapping[str, MV], cv: Mapping[str, CV], tracked: Collection[str]) -> Aims:
        """As far as they follow from the settings. `tracked` are the outputs that have a setpoint."""
        weights = self.by_output([v.weight * (name in tracked) for name, v in cv.items()], 0)
        counts = self.reach & (self.by_output([v.manual for v in cv.values()], 1) == 0)
        low, high = (self.by_output([v.limits[side] for v in cv.values()], 0) for side in (0, 1))
        nothing, still = np.zeros(counts.size), np.zeros(self.size)
        return Aims(
            targets=nothing,
            gains=(counts * np.sqrt(weights) / self.scale).ravel(),
            prices=nothing,
            low=np.where(counts, low, -np.inf).ravel(),
            high=np.where(counts, high, np.inf).ravel(),
            excess_gains=np.tile(np.sqrt(LIMIT_WEIGHT * max(weights.max(), 1)) / self.scale, self.rows),
            rests=still,
            rest_gains=still,
            input_prices=still,
            move_gains=self.by_decision(np.sqrt([v.move_weight or 0 for v in mv.values()])),
            max_move=self.by_decision(
                [np.inf if self.is_steady else v.max_move or np.inf for v in mv.values()] / self.mv_scale
            ),
            least=still,
            most=still,
        )

    def bounded(self, aims: Aims, mv: Mapping[str, MV], situation: Situation) -> Aims:
        """An input that is now out of bounds must come back as fast as its move limit allows."""
        present = situation.inputs[self.memory, self.mv]
        limits = np.array([(now, now) if v.manual else v.limits for now, v in zip(present, mv.values(), strict=True)])
        travel = aims.max_move.reshape(-1, len(present)).cumsum(0)
        least, most = np.minimum(np.maximum(((limits.T - present) / self.mv_scale)[:, None], -travel), travel)
        return aims._replace(least=least.ravel(), most=most.ravel())

    def eased(self, aims: Aims, row: Floats) -> Aims:
        """A limit that is far off now pulls no harder than a near one. It would only swamp the solver."""
        count = len(self.outputs)
        now = row[self.outputs]
        far = np.maximum(aims.low[-count:] - now, now - aims.high[-count:]) / (_NEAR * self.scale)
        return (
            aims._replace(excess_gains=aims.excess_gains / np.tile(np.sqrt(np.fmax(far, 1)), self.rows))
            if (far > 1).any()
            else aims
        )

    def inputs(self, situation: Situation, x: Floats) -> Floats:
        """The table of inputs under the decisions `x`."""
        table = situation.inputs.copy()
        table[0 if self.is_steady else self.memory :, self.mv] += (x.reshape(-1, len(self.mv)) * self.mv_scale)[
            self.block
        ]
        return table

    def costs(self, aims: Aims, x: Array, outputs: Array, excess: Array) -> tuple[Array, Array]:
        """The whole cost, and the limits' part of it. The arguments may be numbers or CasADi symbols."""
        residuals = [
            (outputs - aims.targets) * aims.gains,
            (x.T @ self.difference.T).T * aims.move_gains,
            (x - aims.rests) * aims.rest_gains,
            excess * aims.excess_gains,
        ]
        squares = [part.T @ part for part in residuals]
        return sum(squares) + aims.prices.T @ (outputs - aims.targets) + aims.input_prices.T @ x, squares[-1]

    def feasible(self, aims: Aims, x: Floats) -> Floats:
        """`x`, brought within the bounds and the move limits block by block."""
        x, width = np.minimum(np.maximum(x, aims.least), aims.most), len(self.mv)
        if (np.abs(self.difference @ x) > aims.max_move + 1e-9).any():
            blocks, most = x.reshape(-1, width), aims.max_move[:width]
            for before, block in pairwise(blocks):
                np.clip(block, before - most, before + most, out=block)
        return x
