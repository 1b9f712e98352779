"""The receding-horizon controller."""

import copy
import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from ..plants import Model
from ..plants.clock import duration
from ..plants.gains.statements import gain_of
from ..subnets.errors import CalandriaError, finite, require_known, whole
from ..subnets.threads import one_blas_thread
from .estimation.estimator import Estimator
from .estimation.intake import Sample
from .lowered.dynamics import dynamics, over
from .move import Event, Move, Note
from .planning.planner import Planner
from .planning.problem import MAX_HORIZON, Situation
from .planning.remarks import Remarks
from .planning.target import COST, cost_changes, with_cost
from .planning.tuning import Tuning
from .regulator import Regulator
from .settings import Settings, ahead, require_variables
from .state import read_state, write_state
from .variables import CV, MV

_LONGEST_BUDGET = 10  # seconds, by default
_FAILURES = 2  # in a row, after which the estimate is taken to be spoilt


def _has_economics(mv: Mapping[str, MV]) -> bool:
    return any(v.rest is not None or v.price is not None for v in mv.values())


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

    `horizon` is in samples, and by default covers the slowest response. `moves` is the number of free moves, after
    which the inputs are held, or a list of how many samples each planned value lasts; by default those lengths grow.
    `cost` is an expression to minimise once limits and setpoints are met. `adaptation` is how fast the estimator
    follows errors in the model: more rejects a load sooner and passes more noise, and 0 trusts the model. `budget` is
    the time for a step, by default half a sample. The "realtime" `solver` takes one iteration in each step.
    `compiled` turns the model into machine code, which needs a C compiler.
    """

    def __init__(
        self,
        model: Model,
        *,
        mv: Mapping[str, MV],
        cv: Mapping[str, CV],
        horizon: int | None = None,
        moves: int | Sequence[int] | None = None,
        cost: str | None = None,
        adaptation: float = 1.0,
        budget: float | str | None = None,
        solver: Literal["sqp", "realtime", "ipopt"] | None = None,
        compiled: bool = False,
    ) -> None:
        if not isinstance(model, Model):
            raise CalandriaError(f"A controller needs a fitted model, not a {type(model).__name__}. Call fit first.")
        require_variables(mv, cv)
        require_known([solver or "sqp"], ["sqp", "realtime", "ipopt"], "a solver")
        require_known(mv, model.inputs, "an input of the model")
        require_known(cv, model.outputs, "an output of the model")
        _require_known_gains(model, mv, cv)
        if finite(adaptation, "adaptation") < 0:
            raise CalandriaError(f"adaptation cannot be negative, and is {adaptation}.")
        clock = model.plant.clock
        seconds = min(clock.seconds / 2, _LONGEST_BUDGET) if budget is None else duration(budget, "budget")[0]
        self.model, self.budget = model, finite(seconds, "budget", positive=True)

        self.options = {"mv": mv, "cv": cv, "horizon": horizon, "moves": moves, "cost": cost}
        """What it was built from, to build another."""
        self.options |= {"adaptation": adaptation, "budget": budget, "solver": solver, "compiled": compiled}
        self._dynamics = lowered = copy.copy(dynamics(with_cost(model, cost)))
        lowered.is_compiled = compiled
        horizon = None if horizon is None else whole(horizon, "horizon", 1, MAX_HORIZON)
        with one_blas_thread(), np.errstate(all="ignore"):
            tuning = Tuning(model, lowered, mv, cv, horizon, adaptation)
        self.horizon, self.solver = tuning.horizon, solver or ("ipopt" if tuning.is_unstable else "sqp")
        sensors = {name: tuning.sensor(name) for name in model.inputs}
        super().__init__(tuning.mv, tuning.cv, clock, sensors, tuning.measured, model.plant.signals)
        economics = cost_changes(cost, tuning, model.parameters) if cost or _has_economics(mv) else None
        self._planner = Planner(lowered, tuning, moves, self.solver, clock.seconds, self.budget, economics)
        self._estimator = Estimator(lowered, tuning, list(mv), model.sparse)
        self._remarks = Remarks(lowered.system, tuning, self._planner.problem)
        self._shown = {name: lowered.graph.row.index(name) for name in (*model.outputs, *[COST] * bool(cost))}
        shape = [lowered.graph.row, lowered.graph.line, self.inputs, list(mv), list(cv), self.horizon, clock.seconds]
        self._identity = hashlib.sha256(repr(shape).encode() + model.system.theta.tobytes()).hexdigest()
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._planner.reset()
        self._estimator.reset()
        self._failures = 0

    def _accept(self, settings: Settings) -> None:
        if settings.mv is not self.mv and not self._planner.target and _has_economics(settings.mv):
            raise CalandriaError(
                "To change a price or a resting value later, build the controller with one, such as price=0."
            )

    def _decide(self, sample: Sample, notes: list[Note]) -> Move:
        # Whatever is not finite is caught, and reported in the status.
        with one_blas_thread(), np.errstate(all="ignore"):
            situation, row = self._observe(sample, notes), self._estimator.row
            deadline = sample.began + self.budget
            decision = self._planner.decide(self._settings, situation, row, sample.elapsed, deadline, notes)
            notes += self._remarks.on(decision, self.setpoints)
        plan, problem = decision.plan, self._planner.problem
        has_failed = plan.failure in (Event.FAILED, Event.NOT_FINITE) or (
            plan.failure == Event.NOT_CONVERGED and plan.iterations == 1
        )
        self._failures = self._failures + 1 if has_failed else 0
        planned = situation._replace(inputs=decision.inputs)
        return Move(
            dict(zip(self.mv, decision.inputs[problem.memory, problem.mv].tolist(), strict=True)),
            iterations=plan.iterations,
            estimate={name: float(row[i]) for name, i in self._shown.items()},
            target={name: value for name, value in decision.target.items() if name in (*self.inputs, *self._shown)},
            _predict=lambda: self._prediction(planned),
        )

    def _observe(self, sample: Sample, notes: list[Note]) -> Situation:
        estimator, rows = self._estimator, self._planner.problem.rows
        estimator.observe(sample, self.cv, notes, is_spoilt=self._failures >= _FAILURES)
        table = np.concatenate([estimator.past, np.tile(sample.inputs, (rows - 1, 1))])
        for name, course in self._settings.forecasts.items():
            table[1 - rows :, self.inputs.index(name)] = ahead(course[1:], rows - 1) if len(course) > 1 else course
        return Situation(estimator.filter.line.copy(), estimator.filter.offsets(rows), table)

    def _prediction(self, planned: Situation) -> pd.DataFrame:
        problem, graph = self._planner.problem, self._dynamics.graph
        exogenous = planned.inputs.take(problem.exogenous)
        result = over(self._dynamics.step, problem.rows)(
            line=planned.line, exogenous=exogenous.T, offset=planned.offsets.T
        )
        values = np.hstack([planned.inputs[problem.memory :], result["row"].full().T])
        frame = pd.DataFrame(values, pd.RangeIndex(problem.rows, name="steps"), [*self.inputs, *graph.row])
        return frame.loc[:, [*self.inputs, *self._shown]]

    def save(self, path: str | os.PathLike[str], *, time: str | None = None) -> None:
        """Write all that it has learned and been told since it was built, and the `time` of the last sample."""
        self._planner.forget_shortcuts()  # so that this one and the restored one go on alike
        settings, planner = self._settings, self._planner
        state = {
            "identity": self._identity,
            "time": time,
            "settings": [
                {name: settings.setpoints.get(name) for name in settings.cv},
                settings.changes,
                settings.forecasts,
            ],
            "intake": self._intake.state(),
            "estimator": self._estimator.state(),
            "plan": [planner.planned, planner.paths, self._failures],
        }
        write_state(path, state)

    def restore(self, path: str | os.PathLike[str]) -> str | None:
        """Go on from where a controller of the same model, variables and horizon was saved. Returns its `time`."""
        state, planner = read_state(path, self._identity), self._planner
        settings = self._first.after(0, *state["settings"])
        self._accept(settings)
        self.reset()
        self._settings = settings
        self._intake.restore(state["intake"])
        self._estimator.restore(state["estimator"])
        planner.planned, planner.paths, self._failures = state["plan"]
        return state["time"]

    def __repr__(self) -> str:
        tables = [pd.DataFrame({name: vars(v) for name, v in group.items()}).T for group in (self.cv, self.mv)]
        tables[0]["setpoint"] = pd.Series(self.setpoints)
        shown = [
            table.dropna(axis=1, how="all").infer_objects().to_string(float_format="{:.4g}".format, na_rep="")
            for table in tables
        ]
        return "\n".join([f"Controller: horizon {self.horizon}, {self.solver}, {self.budget:g} s for a step", *shown])
