"""A controller run against a simulated plant."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..plants import Model
from ..plants.reference import Reference
from ..subnets.arrays import Floats, float64
from ..subnets.errors import CalandriaError, finite, require_known, whole
from ..subnets.graph.rollout import rollout
from ..subnets.graph.start import line_at
from ..subnets.graph.tape import exogenous_index
from ..subnets.progress import track
from .move import Regulator
from .variables import CV, MV

MAX_STEPS = 10_000_000

Schedule = float | Mapping[int, float] | Sequence[float] | Floats
"""A constant, the new value at some steps, or a value for every step."""


@dataclass(frozen=True, repr=False)
class Loop:
    """A closed-loop run. Each frame has a row for each sample, indexed by time."""

    signals: pd.DataFrame
    """The plant's inputs and its true outputs."""
    readings: pd.DataFrame
    """What the controller saw."""
    setpoints: pd.DataFrame
    steps: pd.DataFrame
    """Each step's status, iterations and seconds."""
    mv: Mapping[str, MV]
    cv: Mapping[str, CV]
    scales: Mapping[str, float]
    """Each variable's own, or else its spread in the plant's training data."""

    @property
    def moves(self) -> pd.DataFrame:
        return self.signals.loc[:, list(self.mv)] - self.readings.loc[:, list(self.mv)]

    @property
    def summary(self) -> pd.DataFrame:
        """For each variable, in its own unit: its errors or its total movement, and its breaches of limits."""
        variables = {**self.cv, **self.mv}
        low, high = np.array([variable.limits for variable in variables.values()]).T
        values = self.signals.loc[:, list(variables)]
        excess, errors = (values - values.clip(low, high, axis=1)).abs(), values - self.setpoints
        columns = {
            "rmse": (errors**2).mean() ** 0.5,
            "mean_abs_error": errors.abs().mean(),
            "movement": self.moves.abs().sum(),
            "samples_outside": (excess > 0).sum(),
            "worst_excess": excess.max(),
        }
        return pd.DataFrame(columns, index=list(variables))

    @property
    def residuals(self) -> pd.DataFrame:
        """Errors and moves, weighted as in the controller's cost, so that their squares add up to it."""
        errors = (self.signals.loc[:, list(self.cv)] - self.setpoints).fillna(0)
        weights = {name: v.weight for name, v in self.cv.items()} | {name: v.move_weight for name, v in self.mv.items()}
        return pd.concat([errors, self.moves], axis=1) * pd.Series(weights) ** 0.5 / pd.Series(self.scales)

    @property
    def cost(self) -> float:
        return float((self.residuals**2).to_numpy().sum())

    def __repr__(self) -> str:
        table = self.summary.to_string(float_format="{:.4g}".format, na_rep="")
        statuses = ", ".join(f"{count} {status}" for status, count in self.steps["status"].value_counts().items())
        return f"Closed loop: {statuses}; median step {1000 * self.steps['seconds'].median():.2f} ms\n{table}"


def _series(schedule: Schedule, first: float, steps: int, name: str) -> Floats:
    if isinstance(schedule, Mapping):
        series = np.full(steps, first)
        for step in sorted(whole(step, f"A step in the schedule of {name!r}", 0, steps - 1) for step in schedule):
            series[step:] = finite(schedule[step], f"The schedule of {name!r}")
        return series
    series = np.asarray(schedule, float)
    if series.shape not in ((), (steps,)) or not np.isfinite(series).all():
        raise CalandriaError(f"The schedule of {name!r} needs a number, {{step: value}}, or {steps} finite values.")
    return np.broadcast_to(series, steps)


class _Simulator:
    """A model stepped row by row, through the same rollout as everything else."""

    def __init__(
        self,
        model: Model,
        point: Mapping[str, float],
        inputs: Floats,
        parameters: Mapping[str, Floats],
        gain: float,
        dead_time: int,
    ) -> None:
        self._system = system = model.system
        graph = system.graph
        line, self._first = line_at(system, point)
        self._line = self._next = line[None]
        self._table = np.vstack([np.tile([point[name] for name in graph.inputs], (graph.memory, 1)), inputs])
        self._index, self._parameters, self._theta = (
            exogenous_index(graph, 1)[None],
            parameters,
            system.theta.copy(),
        )
        self._commands, self._origin = self._table[graph.memory :].copy(), [point[name] for name in graph.inputs]
        self._gain, self._dead_time = gain, dead_time
        self._acts_at_once = any(tap.lag == 0 for tap in graph.exogenous)

    def _row(self, step: int) -> Floats:
        forced = self._first.copy() if step == 0 else np.full(len(self._first), np.nan)
        forced[[self._system.graph.row.index(name) for name in self._system.graph.static]] = np.nan
        taps = self._table[step:].take(self._index)
        rows, _, self._next = rollout(self._system.program, self._theta, self._line, taps, forced[None, None])
        return np.asarray(rows)[0, 0]

    def _command(self, step: int, moved: Mapping[int, float]) -> Floats:
        """Record the inputs as asked for, and give them to the model as it feels them."""
        self._commands[step, list(moved)] = list(moved.values())
        for i in moved:
            asked = self._commands[step - self._dead_time, i] if step >= self._dead_time else self._origin[i]
            self._table[self._system.graph.memory + step, i] = asked + (self._gain - 1) * (asked - self._origin[i])
        return self._commands[step].copy()

    def measure(self, step: int, held: Mapping[int, float]) -> tuple[Floats, Floats]:
        """The inputs and the predicted row before the move."""
        return self._command(step, held), self._row(step)

    def apply(self, step: int, moved: Mapping[int, float], row: Floats) -> Floats:
        """The inputs and the row after the move, as a log would hold them."""
        inputs = self._command(step, moved)
        if self._acts_at_once:
            row = self._row(step)
        self._line = self._next
        for name, series in self._parameters.items():
            self._theta = self._theta.copy()  # JAX may still be reading the old one
            self._theta[self._system.places[(), name]] = series[step]
        return np.concatenate([inputs, row])


@float64
def closed_loop(
    controller: Regulator,
    plant: Model | Reference,
    *,
    steps: int = 200,
    setpoints: Mapping[str, Schedule] | None = None,
    disturbances: Mapping[str, Schedule] | None = None,
    start: Mapping[str, float] | None = None,
    noise: Mapping[str, float] | None = None,
    seed: int = 0,
    gain: float = 1.0,
    dead_time: int = 0,
) -> Loop:
    """Reset `controller`, and run it against `plant` for `steps` samples.

    `disturbances` may name the plant's other inputs and its physics parameters. The plant begins at rest
    under its nominal or mean inputs, except as `start` says. `noise` gives sensors' standard deviations; by
    default a reference plant has its own, and a model has none. `gain` and `dead_time` (in samples) make the plant
    feel the manipulated inputs' changes more strongly, or later, to test the controller against model error.
    """
    if not isinstance(plant, Model | Reference):
        raise CalandriaError(f"The plant must be a fitted model or a reference plant, not a {type(plant).__name__}.")
    steps, start = whole(steps, "steps", 1, MAX_STEPS), dict({} if start is None else start)
    model, sensors, point = _ready(controller, plant, start)
    graph, setpoints, disturbances = model.system.graph, setpoints or {}, disturbances or {}
    require_known(setpoints, controller.cv, "a controlled variable")
    free = {name: point[name] for name in graph.inputs if name not in controller.mv} | dict(model.parameters)
    require_known(disturbances, free, "a disturbance input or a physics parameter of the plant")
    require_known(noise or (), sensors, "a measured output of the plant")
    if noise is not None:
        sensors = {name: finite(noise.get(name, 0), f"The noise of {name!r}") for name in sensors}

    controller.reset()
    targets = {
        name: _series(setpoints.get(name, {}), controller.setpoints.get(name, np.nan), steps, name)
        for name in controller.cv
    }
    inputs = np.column_stack([_series(disturbances.get(name, {}), point[name], steps, name) for name in graph.inputs])
    parameters = {
        name: _series(s, free[name], steps, name) for name, s in disturbances.items() if name not in graph.inputs
    }
    simulator = _Simulator(model, point, inputs, parameters, finite(gain, "gain"), whole(dead_time, "dead_time", 0))
    errors = np.random.default_rng(whole(seed, "seed", 0)).normal(size=(steps, len(sensors))) * list(sensors.values())
    names, sensed = [*graph.inputs, *sensors], [graph.row.index(name) for name in sensors]
    held = {graph.inputs.index(name): point[name] for name in controller.mv}
    signals, readings, log = (
        np.empty((steps, len(graph.inputs) + len(graph.row))),
        np.empty((steps, len(names))),
        [],
    )

    for step in track(range(steps), "Closed loop", steps):
        present, row = simulator.measure(step, held)
        if not np.isfinite(row).all():
            raise CalandriaError(f"The simulated plant stopped being finite at step {step}. Check the input bounds.")
        readings[step] = np.concatenate([present, row[sensed] + errors[step]])
        seen = dict(zip(names, readings[step].tolist(), strict=True))
        wanted = {name: series[step] for name, series in targets.items() if np.isfinite(series[step])}
        began = time.perf_counter()
        move = controller.step(seen, setpoints=wanted)
        log.append((move.status, move.iterations, time.perf_counter() - began))
        held = dict(zip(held, move.inputs.values(), strict=True))
        signals[step] = simulator.apply(step, held, row)

    index = pd.to_timedelta(np.arange(steps) * controller.seconds, unit="s").rename("time")
    true = pd.DataFrame(signals, index, [*graph.inputs, *graph.row]).loc[:, [*graph.inputs, *graph.outputs]]
    history = pd.DataFrame(log, index, ["status", "iterations", "seconds"])
    scales = {
        name: v.scale or model.system.scales[name].spread for name, v in {**controller.cv, **controller.mv}.items()
    }
    return Loop(
        true,
        pd.DataFrame(readings, index, names),
        pd.DataFrame(targets, index),
        history,
        controller.mv,
        controller.cv,
        scales,
    )


def _ready(
    controller: Regulator, plant: Model | Reference, start: Mapping[str, float]
) -> tuple[Model, Mapping[str, float], dict[str, float]]:
    """The plant's model, its sensors with their noise, and its starting point, once they suit the controller."""
    if isinstance(plant, Reference):
        model, sensors = plant.model, plant.noise
        point = {name: plant.nominal[name] for name in model.inputs}
    else:
        model, scales = plant, plant.system.scales
        sensors = dict.fromkeys(model.measured, 0.0)
        point = {name: scales[name].centre for name in model.inputs}
    if not np.isclose(model.plant.clock.seconds, controller.seconds):
        raise CalandriaError(
            f"The controller samples every {controller.seconds:g} s and the plant every {model.plant.clock.seconds:g} "
            "s. Give both the same dt."
        )
    require_known(controller.inputs, model.inputs, "an input of the plant")
    require_known(controller.cv, model.outputs, "an output of the plant")
    require_known(start, [*model.inputs, *model.outputs], "a signal of the plant")
    point |= {name: float(np.clip(point[name], *variable.limits)) for name, variable in controller.mv.items()}
    return (
        model,
        sensors,
        point | {name: finite(value, f"The start of {name!r}") for name, value in start.items()},
    )
