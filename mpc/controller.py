"""The receding-horizon controller."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from ..plants import Model
from ..plants.gains.statements import gain_of
from ..subnets.arrays import Floats, one_blas_thread
from ..subnets.errors import CalandriaError, finite, require_known
from ..subnets.graph.start import line_at
from .dynamics import dynamics, over
from .estimator import Estimator
from .move import Move, Regulator
from .problem import Plan, Problem, Situation
from .solvers.ipopt import Ipopt
from .solvers.sqp import SQP
from .variables import CV, MV

_SOLVERS = {"sqp": SQP, "ipopt": Ipopt}
_NOTED_EXCESS = 0.01  # of an output's scale


def _require_known_gains(model: Model, mv: Collection[str], cv: Collection[str]) -> None:
    doubts = [(pair, verdict) for pair, verdict in model.doubts.items() if pair[0] in cv and pair[1] in mv]
    if doubts:
        (output, source), lines = doubts[0][0], [f"{gain_of(*pair)}: {verdict.reason}" for pair, verdict in doubts]
        raise CalandriaError(
            f"A controller would be unsafe, because the log has not identified {'; nor '.join(lines)}. Test the plant "
            f"as `calandria plan` says, or state the sign or range and fit again: gains={{{output!r}: {{{source!r}: "
            "[low, high]}} in Plant or discover, or under [gains] in the project file."
        )


class Controller(Regulator):
    """Nonlinear model-predictive control. The model's inputs that are not in `mv` are measured disturbances.

    `horizon` is in samples. `moves` is the number of free moves, after which the inputs are held, or a list
    of how many samples each planned value lasts; by default those lengths grow along the horizon.
    `adaptation` is how fast the estimator follows errors in the model: more rejects a load sooner, and passes
    more noise.
    """

    def __init__(
        self,
        model: Model,
        *,
        mv: Mapping[str, MV],
        cv: Mapping[str, CV],
        horizon: int = 30,
        moves: int | Sequence[int] | None = None,
        adaptation: float = 0.1,
        solver: Literal["sqp", "ipopt"] = "sqp",
    ) -> None:
        if not isinstance(model, Model):
            raise CalandriaError(f"A controller needs a fitted model, not a {type(model).__name__}. Call fit first.")
        require_known([solver], _SOLVERS, "a solver")
        require_known(mv, model.inputs, "an input of the model")
        super().__init__(mv, cv, model.plant.clock.seconds, model.inputs)
        _require_known_gains(model, mv, cv)
        self.model, self.horizon = model, horizon
        self._problem = Problem(model.system, mv, cv, horizon, moves)
        self._estimator = Estimator(model, finite(adaptation, "adaptation", positive=True))
        self._solver = _SOLVERS[solver](dynamics(model.system), self._problem)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._solver.reset()
        self._failures = 0
        self._table: Floats | None = None
        """The inputs' past, and the last plan for them."""

    @property
    def _outputs(self) -> list[str]:
        return self._estimator.measured

    def _decide(self, inputs: Floats, outputs: Floats) -> tuple[Floats, Move]:
        problem, now = self._problem, self._problem.memory
        # Whatever is not finite is caught, and reported in the status.
        with one_blas_thread(), np.errstate(all="ignore"):
            situation, planned = self._observe(inputs, outputs)
            guess = ((planned[problem.starts] - inputs)[:, problem.mv] / problem.mv_scale).ravel()
            bounds = problem.bounds(situation)
            plan = self._solver.solve(situation, problem.feasible(guess, bounds), bounds)
            notes = self._breaches(plan)
        self._failures = (
            0 if plan.status == "ok" or (plan.status == "not converged" and plan.iterations > 1) else self._failures + 1
        )
        self._table = table = problem.inputs(situation, plan.x)
        planned = situation._replace(line=situation.line.copy(), inputs=table.copy())
        return table[now, problem.mv], Move({}, plan.status, notes, plan.iterations, lambda: self._prediction(planned))

    def _observe(self, inputs: Floats, outputs: Floats) -> tuple[Situation, Floats]:
        """Bring the estimate up to this sample. Also returns what is left of the last plan."""
        problem, estimator, table, now = self._problem, self._estimator, self._table, self._problem.memory
        if table is None:
            table = np.tile(inputs, (now + problem.rows, 1))
        else:
            table[now, problem.mv] = inputs[problem.mv]  # what was really held since the last sample
            estimator.advance(table.take(problem.exogenous[0]))
            table = np.concatenate([table[1:], table[-1:]])
        planned = table[now:].copy()
        table[now:] = inputs
        if self._table is not None:
            estimator.correct(table.take(problem.exogenous[0]), outputs)
        # Failure upon failure means that a wild reading has spoilt the estimate.
        if self._table is None or self._failures > 1 or not estimator.is_finite:
            point = dict(zip([*self.inputs, *estimator.measured], [*inputs, *outputs], strict=True))
            estimator.start(line_at(self.model.system, point)[0])
            estimator.correct(table.take(problem.exogenous[0]), outputs)
        setpoints = np.array([self.setpoints.get(name, np.nan) for name in self.cv])
        return Situation(estimator.line, estimator.offsets(problem.rows), table, setpoints), planned

    def _breaches(self, plan: Plan) -> tuple[str, ...]:
        problem = self._problem
        worst = np.abs(problem.excess(plan.outputs)).reshape(problem.rows, -1).max(0)
        return tuple(
            f"{name!r} is predicted to pass a limit by {excess:.3g}"
            for name, excess, scale in zip(self.cv, worst, problem.cv_scale, strict=True)
            if excess > _NOTED_EXCESS * scale
        )

    def _prediction(self, planned: Situation) -> pd.DataFrame:
        problem, system = self._problem, self.model.system
        exogenous = planned.inputs.take(problem.exogenous)
        result = over(dynamics(system).step, problem.rows)(
            line=planned.line, exogenous=exogenous.T, offset=planned.offsets.T
        )
        values = np.hstack([planned.inputs[problem.memory :], result["row"].full().T])
        frame = pd.DataFrame(values, pd.RangeIndex(problem.rows, name="steps"), [*self.inputs, *system.graph.row])
        return frame.loc[:, [*self.inputs, *self.model.outputs]]
