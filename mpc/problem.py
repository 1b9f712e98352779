"""The control problem, stated once for every solver.

Row 0 is the present sample and rows 1 to `horizon` lie ahead. The decisions x[block, input] are each
manipulated input's distance from its present value, over its scale, held through a block of rows. Minimise

    sum of weight (error / scale)² + move_weight (move / scale)² + LIMIT_WEIGHT (excess / scale)²

within the inputs' bounds and move limits, where the excess is how far an output lies beyond a limit.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..subnets.arrays import Array, Floats, Ints
from ..subnets.errors import CalandriaError, require_known, whole
from ..subnets.graph.system import System
from ..subnets.graph.tape import exogenous_index
from .variables import CV, MV

MAX_HORIZON = 2000
MAX_DECISIONS = 3000
LIMIT_WEIGHT = 1e5
"""Times the largest weight. A setpoint one scale beyond a limit pulls the output 1e-5 of a scale past it."""


def _block_lengths(horizon: int, moves: int | Sequence[int] | None) -> list[int]:
    """The rows for which each planned value is held. The last one is held to the end."""
    if moves is None:
        lengths: list[int] = []
        while sum(lengths) < horizon:
            lengths.append(1 + sum(lengths) // 3)
        return lengths
    if not isinstance(moves, Sequence):
        return [1] * whole(moves, "moves", 1, horizon)
    lengths = [whole(length, "Each of moves", 1) for length in moves]
    whole(sum(lengths), "The sum of moves", 1, horizon)
    return lengths


class Situation(NamedTuple):
    """All that changes from one step to the next."""

    line: Floats
    offsets: Floats
    """``[rows, graph.row]``."""
    inputs: Floats
    """``[memory + rows, graph.inputs]``: the past, and then the present values held."""
    setpoints: Floats
    """For each output of the cost; NaN where it has none."""


class Plan(NamedTuple):
    x: Floats
    outputs: Floats
    """The predicted controlled outputs, flat over ``[rows, outputs]``."""
    status: str
    iterations: int


class Problem:
    def __init__(
        self,
        system: System,
        mv: Mapping[str, MV],
        cv: Mapping[str, CV],
        horizon: int,
        moves: int | Sequence[int] | None,
    ) -> None:
        graph = system.graph
        require_known(cv, graph.outputs, "an output of the model")
        self.rows = whole(horizon, "horizon", 1, MAX_HORIZON) + 1
        self.memory = graph.memory
        starts = np.cumsum([0, *_block_lengths(horizon, moves)[:-1]])
        self.starts: Ints = starts
        """The row in which each block begins."""
        self.block = np.searchsorted(starts, np.arange(self.rows), side="right") - 1
        self.size = len(starts) * len(mv)
        if self.size > MAX_DECISIONS:
            raise CalandriaError(f"{self.size} free moves are more than the limit of {MAX_DECISIONS}. Lower moves=.")
        self.exogenous = exogenous_index(graph, self.rows)

        self.mv = np.array([graph.inputs.index(name) for name in mv])
        self.mv_scale = np.array([v.scale or system.scales[name].spread for name, v in mv.items()])
        self._bounds = np.array([v.limits for v in mv.values()], float).T
        self.max_move = np.tile([v.max_move or np.inf for v in mv.values()] / self.mv_scale, len(starts))
        self._owner = np.arange(self.size) % len(mv)
        self._travel = self.max_move * (1 + np.arange(self.size) // len(mv))
        self.difference = np.eye(self.size) - np.eye(self.size, k=-len(mv))
        """From the decisions to the moves."""
        self.move_gains = np.tile(np.sqrt([v.move_weight for v in mv.values()]), len(starts))

        self.cv = np.array([graph.row.index(name) for name in cv])
        self.cv_scale = scale = np.array([v.scale or system.scales[name].spread for name, v in cv.items()])
        # Rows that no move can reach are left out: nothing can be done about them.
        reach = np.arange(self.rows)[:, None] >= [self._dead_time(system, name, mv) for name in cv]
        weights = np.array([v.weight for v in cv.values()])
        self._gains = reach * np.sqrt(weights) / scale
        self.limit_weight = LIMIT_WEIGHT * max(weights.max(), 1)
        self.excess_gains = np.tile(np.sqrt(self.limit_weight) / scale, self.rows)
        low, high = np.array([v.limits for v in cv.values()], float).T
        self.low, self.high = np.where(reach, low, -np.inf).ravel(), np.where(reach, high, np.inf).ravel()

    def _dead_time(self, system: System, output: str, mv: Mapping[str, MV]) -> int:
        delays = [delay for name, delay in system.graph.delays(output).items() if name in mv]
        if not delays:
            raise CalandriaError(f"No manipulated input affects {output!r} in this model. Add one that does.")
        if min(delays) >= self.rows:
            raise CalandriaError(
                f"A move takes {min(delays)} samples to reach {output!r}, which is beyond the horizon of "
                f"{self.rows - 1}. Make the horizon cover that dead time and the response after it."
            )
        return min(delays)

    def tracking(self, situation: Situation) -> tuple[Floats, Floats]:
        """The targets, and the gains from errors to residuals, flat over ``[rows, outputs]``."""
        has_one = np.isfinite(situation.setpoints)
        return np.where(has_one, situation.setpoints, np.zeros_like(self._gains)).ravel(), (
            self._gains * has_one
        ).ravel()

    def bounds(self, situation: Situation) -> Floats:
        """``[2, size]``. An input that is now out of bounds must come back as fast as its move limit allows."""
        room = (self._bounds - situation.inputs[self.memory, self.mv]) / self.mv_scale
        return np.minimum(np.maximum(room[:, self._owner], -self._travel), self._travel)

    def inputs(self, situation: Situation, x: Floats) -> Floats:
        """The table of inputs under the decisions `x`."""
        table = situation.inputs.copy()
        table[self.memory :, self.mv] += (x.reshape(-1, len(self.mv)) * self.mv_scale)[self.block]
        return table

    def excess(self, outputs: Floats) -> Floats:
        return outputs - np.minimum(np.maximum(outputs, self.low), self.high)

    def residuals(self, x: Array, outputs: Array, excess: Array, targets: Array, gains: Array) -> list[Array]:
        """The cost is the sum of their squares. The arguments may be numbers or CasADi symbols."""
        return [
            (outputs - targets) * gains,
            (x.T @ self.difference.T).T * self.move_gains,
            excess * self.excess_gains,
        ]

    def feasible(self, x: Floats, bounds: Floats) -> Floats:
        """`x`, brought within the bounds and the move limits block by block."""
        x, width = np.minimum(np.maximum(x, bounds[0]), bounds[1]), len(self.mv)
        if (np.abs(self.difference @ x) > self.max_move + 1e-9).any():
            blocks, most = x.reshape(-1, width), self.max_move[:width]
            for before, block in pairwise(blocks):
                np.clip(block, before - most, before + most, out=block)
        return x
