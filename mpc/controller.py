"""The receding-horizon controller."""

import copy
import hashlib
import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from ..plants import Model
from ..plants.clock import duration
from ..plants.gains.statements import gain_of
from ..subnets.errors import CalandriaError, finite, require_known, whole
from ..subnets.threads import one_blas_thread
from .estimation.estimator import StateEstimate
from .estimation.instruments import input_instrument, output_instrument
from .estimation.kalman import KalmanFilter, ProcessNoise
from .estimation.observer import Observer
from .estimation.operating_point import OperatingPoint
from .estimation.replay import ReplayingEstimator
from .events import Event, EventKind
from .lowered.dynamics import dynamics, over
from .migration import from_format_1
from .move import Move
from .planning.diagnostics import Diagnostics
from .planning.planner import Decision, Planner
from .planning.problem import MAX_HORIZON
from .planning.target import COST, cost_changes, with_cost
from .planning.tuning import Tuning
from .regulator import Regulator
from .resuming import resumed_settings, saved_settings
from .settings import Settings, ahead
from .state import read_state, write_state
from .supervision.response import ResponseMonitor
from .supervision.supervisor import Permits, clipped
from .validation.validator import Sample
from .variables import CV, MV, Range, require_variables, settings_table, valid_range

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

    Parameters
    ----------
    model
        A fitted model.
    mv, cv
        The manipulated inputs and the controlled outputs, by name.
    horizon
        In samples. By default it covers the slowest response.
    moves
        The number of free moves, after which the inputs are held, or a list of how many samples each planned value
        lasts. By default those lengths grow.
    cost
        An expression to minimise once limits and setpoints are met.
    push
        How hard the inputs are drawn to the economic optimum. Less gets there more slowly, and ends at the same point.
    adaptation
        How fast the estimator follows errors in the model. More rejects a load sooner and passes more noise, and 0
        trusts the model.
    valid
        The instruments' ranges, for the signals that are read and are neither in `mv` nor in `cv`.
    budget
        The time for a step. By default, half a sample.
    solver
        "realtime" takes one iteration of the SQP in each step. By default, "ipopt" for an unstable plant.
    compiled
        Turns the model into machine code, which needs a C compiler.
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
        push: float = 1.0,
        adaptation: float = 1.0,
        valid: Mapping[str, Range] | None = None,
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
        others = [name for name in (*model.inputs, *model.measured) if name not in mv and name not in cv]
        require_known(valid or (), others, "a signal that is read and has no MV or CV of its own, in valid")
        _require_known_gains(model, mv, cv)
        if finite(adaptation, "adaptation") < 0:
            raise CalandriaError(f"adaptation cannot be negative, and is {adaptation}.")
        clock = model.plant.clock
        seconds = min(clock.seconds / 2, _LONGEST_BUDGET) if budget is None else duration(budget, "budget")[0]
        self.model, self.budget = model, finite(seconds, "budget", positive=True)
        self.options = {"mv": mv, "cv": cv, "horizon": horizon, "moves": moves, "cost": cost, "push": push}
        """What it was built from, to build another."""
        self.options |= {"adaptation": adaptation, "valid": valid, "budget": budget}
        self.options |= {"solver": solver, "compiled": compiled}
        push = finite(push, "push", positive=True)
        horizon = None if horizon is None else whole(horizon, "horizon", 1, MAX_HORIZON)
        ranges = {name: valid_range(given, f"the valid range of {name!r}") for name, given in (valid or {}).items()}

        self._dynamics = lowered = copy.copy(dynamics(with_cost(model, cost)))
        lowered.is_compiled = compiled
        with one_blas_thread(), np.errstate(all="ignore"):
            self._point = point = OperatingPoint(model, lowered, model.measured, mv, cv)
            tuning = Tuning(point, mv, cv, horizon, adaptation)
            self._build_validation(tuning, {**mv, **cv}, ranges)
        self.horizon, self.solver = tuning.horizon, solver or ("ipopt" if tuning.is_unstable else "sqp")

        self._filter = KalmanFilter(lowered, point, ProcessNoise(tuning.drift))
        sensors = {name: self._validator.sensors[name] for name in self.outputs}
        self._observer = Observer(ReplayingEstimator(self._filter, point, list(mv)), sensors, model.sparse)
        economics = cost_changes(cost, point, model.parameters) if cost or _has_economics(mv) else None
        self._planner = Planner(lowered, tuning, moves, self.solver, clock.seconds, self.budget, economics, push)
        self._diagnostics = Diagnostics(lowered, tuning, self._planner.problem)
        self._responses = ResponseMonitor(point, list(mv), list(cv), tuning.settling, self._diagnostics.least_errors)
        shown = [*model.outputs, COST] if cost else model.outputs
        self._shown = {name: lowered.graph.row.index(name) for name in shown}
        shape = [lowered.graph.row, lowered.graph.line, self.inputs, list(mv), list(cv), self.horizon, clock.seconds]
        self._identity = hashlib.sha256(repr(shape).encode() + model.system.theta.tobytes()).hexdigest()
        self.reset()

    def _build_validation(self, tuning: Tuning, declared: Mapping[str, MV | CV], ranges: Mapping[str, Range]) -> None:
        model, point, mv, cv = self.model, tuning.point, tuning.mv, tuning.cv
        valid = {**ranges, **{name: v.valid for name, v in mv.items()}, **{name: declared[name].valid for name in cv}}
        inputs = {name: input_instrument(point, name, valid.get(name)) for name in model.inputs}
        outputs = {
            name: output_instrument(point, name, valid.get(name), cv.get(name), mv, tuning.settling[name])
            for name in point.measured
        }
        settings = Settings(mv, cv, declared, [name for name in inputs if name not in mv])
        super().__init__(
            settings, model.plant.clock, inputs, outputs, tuning.acts_on, model.plant.signals, point.values
        )

    def reset(self) -> None:
        super().reset()
        self._observer.reset()
        self._notices += self._point.events

    def _forget_estimate(self) -> None:
        self._observer.estimator.reset()
        self._planner.reset()
        self._responses.spells, self._failures, self._unread = {}, 0, 0

    def _require_possible(self, settings: Settings) -> None:
        if settings.mv is not self.mv and not self._planner.target and _has_economics(settings.mv):
            raise CalandriaError(
                "To change a price or a resting value later, build the controller with one, such as price=0."
            )

    def _estimate(self, sample: Sample, events: list[Event]) -> dict[str, int]:
        # An input's first read-back is no move, but the end of a guess that the estimate rested on.
        unread, self._unread = self._unread, sum(map(math.isnan, self.positions.values()))
        with one_blas_thread(), np.errstate(all="ignore"):  # whatever is not finite is caught, and reported
            self._observer.observe(
                sample, self.cv, events, restart=self._failures >= _FAILURES or self._unread < unread
            )
        return self._observer.untrusted(self.cv)

    def _plan(self, sample: Sample, permits: Permits, events: list[Event]) -> Move:
        planner, problem, row = self._planner, self._planner.problem, self._observer.estimator.row
        estimate, prior = self._state_estimate(), partial(self._state_estimate, prior=True)
        deadline = sample.began + self.budget
        with one_blas_thread(), np.errstate(all="ignore"):
            decision = planner.decide(self._settings, permits, estimate, prior, row, sample.elapsed, deadline, events)
            self._diagnose(decision, sample, permits, events)
        plan = decision.plan
        has_failed = plan.failure in (EventKind.FAILED, EventKind.NOT_FINITE) or (
            plan.failure == EventKind.NOT_CONVERGED and plan.iterations == 1
        )
        self._failures = self._failures + 1 if has_failed else 0
        return Move(
            dict(zip(self.mv, decision.inputs[problem.memory, problem.mv].tolist(), strict=True)),
            iterations=plan.iterations,
            estimate={name: float(row[i]) for name, i in self._shown.items()},
            target={name: value for name, value in decision.target.items() if name in (*self.inputs, *self._shown)},
            _predict=partial(self._prediction, estimate._replace(inputs=decision.inputs)),
        )

    def _state_estimate(self, *, prior: bool = False) -> StateEstimate:
        rows = self._planner.problem.rows
        estimate = self._observer.estimator.estimate(rows, prior=prior)
        for name, course in self._settings.forecasts.items():
            coming = ahead(course[1:], rows - 1) if len(course) > 1 else course
            estimate.inputs[1 - rows :, self.inputs.index(name)] = coming
        return estimate

    def _diagnose(self, decision: Decision, sample: Sample, permits: Permits, events: list[Event]) -> None:
        settings, problem, condenser = self._settings, self._planner.problem, self._planner.condenser
        events += self._diagnostics.of(decision, settings)
        events += self._filter.events | condenser.events
        self._filter.events.clear()
        condenser.events.clear()
        errors, values = [], self._observer.estimator.row[problem.outputs].tolist()
        for (name, variable), value in zip(settings.cv.items(), values, strict=False):
            wanted = clipped(settings.setpoints[name][0] if name in settings.setpoints else value, variable.limits)
            errors.append(
                value - wanted if permits.writable and not variable.manual and name not in permits.lost else 0
            )
        events += self._responses.watch(errors, sample.inputs[problem.mv], self._observer.estimator.innovations)

    def _prediction(self, planned: StateEstimate) -> pd.DataFrame:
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
        estimate = {
            "observer": self._observer.state(),
            "planner": self._planner.state(),
            "failures": self._failures,
            "anchors": self._supervisor.anchors,
            "responses": self._responses.spells,
        }
        parts = {"settings": saved_settings(self._settings), "instruments": self._validator.state()}
        write_state(path, {"identity": self._identity, "time": time, "estimate": estimate, **parts})

    def restore(self, path: str | os.PathLike[str]) -> str | None:
        """Go on from a saved state. Returns its `time`.

        The operator's settings stay, except those that have been edited in the project since. With another model,
        other variables or another horizon, the estimate starts again from the readings. The next move notes all that.
        """
        names = {"identity": self._identity, "inputs": self.inputs, "outputs": self.outputs, "mv": list(self.mv)}
        state = read_state(path, partial(from_format_1, **names))
        if "settings" not in state or not (
            state["identity"] == self._identity or self.mv.keys() & state["instruments"]["actuators"].keys()
        ):
            raise CalandriaError(f"{path} was not saved by a controller of these inputs. Start without it.")
        settings, notices = resumed_settings(self._first, state["settings"], self._require_possible)
        self.reset()
        self._settings, self._notices = settings, [*self._notices, *notices]
        self._validator.restore(state["instruments"])
        estimate = state["estimate"]
        self._supervisor.anchors = {name: value for name, value in estimate["anchors"].items() if name in self.mv}
        if state["identity"] == self._identity:
            self._observer.restore(estimate["observer"])
            self._planner.restore(estimate["planner"])
            self._failures, self._responses.spells = estimate["failures"], estimate["responses"]
            self._unread = sum(map(math.isnan, self.positions.values()))
        else:
            text = "the state is of another model, other variables or another horizon: the estimate starts again"
            self._notices.append(Event(EventKind.NOTICE, text))
        return state["time"]

    def __repr__(self) -> str:
        cv = {name: replace(v, valid=None, setpoint=self.setpoints.get(name)) for name, v in self.cv.items()}
        tables = [settings_table(cv), settings_table(self.mv)]
        tables[0]["valid"] = settings_table(self.cv).get("valid")
        shown = [t.dropna(axis=1, how="all").to_string(float_format="{:.4g}".format, na_rep="") for t in tables]
        title = f"Controller: {self.mode}, horizon {self.horizon}, {self.solver}, {self.budget:g} s for a step"
        return "\n".join([title, *shown])
