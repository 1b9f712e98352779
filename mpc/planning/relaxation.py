"""Limits are firm against what the model foresees, and soft against what it does not.

A firm limit that is met by surprise calls for moves that undo the breach at once. That is a feedback of very high gain,
and a plant that differs a little from its model then cycles about the limit. So a breach that comes from the
estimator's corrections is taken back only as fast as a gentle controller would, whose one aim is the limits and which
weighs an excess by its `softness`. For this step the limits are widened by what that controller leaves, and the firm
problem is solved within them. Since the gentle controller has no setpoints and no prices to trade against, no offset
remains.
"""

from collections.abc import Callable

import numpy as np

from ...subnets.arrays import Floats
from ..estimation.estimator import StateEstimate
from ..events import EventKind
from ..settings import Settings
from ..variables import by_side
from .condensing import Condenser
from .problem import Parameters, Plan, Problem
from .ranks import by_rank

_NEGLIGIBLE = 1e-6  # of a scale


class Relaxation:
    def __init__(self, problem: Problem, condenser: Condenser) -> None:
        self._problem, self._condenser = problem, condenser
        self._negligible = _NEGLIGIBLE * np.tile(problem.scale, problem.rows)
        self._zeros = np.zeros(len(self._negligible)), np.zeros(problem.size)
        self._softness, self._gains = np.zeros(0), np.zeros(0)
        self.allowance = np.zeros((problem.rows, len(problem.outputs)))
        """By how much each limit was widened in the last step."""

    def touches_a_limit(self, parameters: Parameters, plan: Plan) -> bool:
        room = np.minimum(plan.outputs - parameters.low, parameters.high - plan.outputs)
        return bool((room < self._negligible).any())

    def carried(self, estimate: StateEstimate, prior: StateEstimate, x: Floats, elapsed: int) -> Floats | None:
        """The most that can be put down to surprises: the last allowance, and what the newest readings have added.

        None says that this is nothing.
        """
        rows = np.arange(self._problem.rows) + elapsed
        most = self.allowance.take(rows, axis=0, mode="clip").ravel()
        most = most + np.abs(self._condenser.predict(prior, x) - self._condenser.predict(estimate, x))
        return np.nan_to_num(most) if (most > self._negligible).any() else None

    def relaxed(
        self,
        solve: Callable[[Parameters, Floats], Plan],
        parameters: Parameters,
        settings: Settings,
        row: Floats,
        x: Floats,
        ranks: Floats,
        most: Floats,
    ) -> Parameters:
        """`parameters` with the limits widened, by no more than `most`. `row` is the present estimate."""
        (by_output, by_decision), firm = self._zeros, parameters.excess_gains
        gentle = parameters._replace(
            gains=by_output,
            prices=by_output,
            excess_gains=self._gentle_gains(settings, row, firm),
            rest_gains=by_decision,
            input_prices=by_decision,
        )
        plan = by_rank(solve, gentle, x, ranks, firm)
        if plan.failure in (EventKind.FAILED, EventKind.NOT_FINITE):
            return parameters
        admitted = np.clip(plan.outputs, parameters.low - most, parameters.high + most)
        self.allowance = np.abs(parameters.excess(admitted)).reshape(self.allowance.shape)
        return parameters.widened(admitted)

    def _gentle_gains(self, settings: Settings, row: Floats, firm: Floats) -> Floats:
        """Each output takes the softness of its nearer limit. The array is kept while it can be, and so is the QP."""
        problem, softness = self._problem, []
        for variable, value in zip(settings.cv.values(), row[problem.outputs], strict=False):
            (low, high), sides = variable.limits, by_side(variable.softness or 0)
            softness.append(sides[0] if value - low < high - value else sides[1])
        softness = np.maximum(problem.by_output(softness, 0), 1 / firm[: len(problem.outputs)])
        if not np.array_equal(softness, self._softness):
            self._softness, self._gains = softness, np.tile(1 / softness, problem.rows)
        return self._gains
