"""A controller run against a simulated plant."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...plants import Model
from ...plants.reference import Reference
from ...subnets.arrays import Floats
from ...subnets.compiling import float64
from ...subnets.errors import CalandriaError, finite, require_known, whole
from ...subnets.progress import track
from ..planning.problem import MAX_HORIZON
from ..regulator import Regulator
from ..settings import SCHEDULED, Changes
from ..variables import MV
from .result import Loop
from .scenario import Actuators, Faults, Instruments, Schedule, orders_of, ramp, series
from .simulators import PlantFunction, simulator

STEPS, MAX_STEPS = 200, 10_000_000


@float64
def closed_loop(
    controller: Regulator,
    plant: Model | Reference | PlantFunction,
    *,
    steps: int = STEPS,
    setpoints: Mapping[str, Schedule] | None = None,
    disturbances: Mapping[str, Schedule] | None = None,
    loads: Mapping[str, Schedule] | None = None,
    ramps: Mapping[str, Mapping[int, float]] | None = None,
    changes: Mapping[str, Mapping[str, Mapping[int, Any]]] | None = None,
    faults: Faults | None = None,
    lab: Mapping[str, tuple[int, int]] | None = None,
    preview: bool = False,
    start: Mapping[str, float] | None = None,
    noise: Mapping[str, float] | None = None,
    seed: int = 0,
    gain: float = 1.0,
    dead_time: int = 0,
) -> Loop:
    """Reset `controller`, and run it against `plant` for `steps` samples.

    `disturbances` may name the plant's other inputs and its physics parameters; `ramps` moves them along straight
    lines. `loads` are added to the manipulated inputs, unmeasured.

    `changes` has the operator's, as in ``{"steam": {"manual": {50: True, 80: False}}}``. `lab` gives an output
    a result every so many samples, so many late. With `preview`, the controller is told the coming setpoints,
    limits, prices and measured disturbances. The plant begins at rest under its nominal or mean inputs, except as
    `start` says. `noise` gives sensors' standard deviations; by default a reference plant has its own, and others have
    none. `gain` and `dead_time` (in samples) make the plant feel the manipulated inputs' changes more strongly, or
    later.
    """
    steps, given = whole(steps, "steps", 1, MAX_STEPS), dict({} if start is None else start)
    setpoints, disturbances, ramps = setpoints or {}, disturbances or {}, ramps or {}
    start = {name: finite(value, f"The start of {name!r}") for name, value in given.items()}
    controller.reset()
    process = simulator(plant, controller, start, [*disturbances, *ramps])
    free = {
        name: value for name, value in {**process.inputs, **process.parameters}.items() if name not in controller.mv
    }
    require_known([*disturbances, *ramps], free, "a disturbance input or a physics parameter of the plant")
    require_known(ramps, free.keys() - disturbances.keys(), "free for a ramp, since it is among the disturbances")
    require_known(setpoints, controller.cv, "a controlled variable")
    require_known(noise or (), process.outputs, "an output of the plant")
    sensors = dict(process.noise) if noise is None else dict.fromkeys(process.noise, 0.0)
    sensors |= {name: finite(value, f"The noise of {name!r}") for name, value in (noise or {}).items()}
    require_known(faults or (), [*process.inputs, *sensors], "a signal that the plant measures")
    instruments = Instruments(sensors, faults or {}, lab or {}, steps, seed)
    targets = {n: series(setpoints.get(n, {}), controller.setpoints.get(n, np.nan), steps, n) for n in controller.cv}
    require_known(loads or (), controller.mv, "a manipulated variable, in loads")
    pushes = {name: series(schedule, 0.0, steps, name) for name, schedule in (loads or {}).items()}
    courses = {name: series(schedule, free[name], steps, name) for name, schedule in disturbances.items()}
    courses |= {name: ramp(schedule, free[name], steps, name) for name, schedule in ramps.items()}
    orders = orders_of(changes or {}, [*controller.mv, *controller.cv], steps)
    actuators = Actuators({name: process.inputs[name] for name in controller.mv}, gain, dead_time)

    index = pd.to_timedelta(np.arange(steps) * controller.seconds, unit="s").rename("time")
    variables, first, log = [*controller.cv, *controller.mv], (controller.mv, controller.cv), []
    true, read = [*process.inputs, *process.outputs], [*process.inputs, *sensors]
    signals, readings, limits = (np.empty((steps, *shape)) for shape in ([len(true)], [len(read)], [len(variables), 2]))
    commands, ahead = dict(process.inputs), MAX_HORIZON + 1 if preview else 1
    events = []

    for step in track(range(steps), "Closed loop", steps):
        now = {name: float(values[step]) for name, values in courses.items()}
        commands |= {name: now[name] for name in now.keys() & commands.keys()}
        outputs = process.measure(commands | actuators.felt)
        if not math.isfinite(sum(outputs.values())):
            raise CalandriaError(f"The simulated plant stopped being finite at step {step}. Check the input bounds.")
        seen, late = instruments.read(step, commands, outputs)
        told = {
            "setpoints": {
                name: values[step : step + ahead] for name, values in targets.items() if np.isfinite(values[step])
            },
            "forecasts": {
                n: values[step : step + ahead] for n, values in courses.items() if preview and n in controller.inputs
            },
            "late": {
                n: (value, age * controller.seconds) for n, (value, age) in late.items() if n in controller.outputs
            },
            "changes": _previewed(orders, step, controller) if preview else orders.get(step),
        }
        began = time.perf_counter()
        move = controller.step(seen, **told)
        log.append((move.status, move.iterations, time.perf_counter() - began, "; ".join(move.notes), str(move.mode)))
        events += [(step, event.kind, event.signal, event.text) for event in move.events]
        commands |= move.writes
        felt = actuators.take({name: commands[name] for name in controller.mv}, {n: v[step] for n, v in pushes.items()})
        row = commands | process.advance(now | commands | felt)
        signals[step] = [row[name] for name in true]
        readings[step] = [late[name][0] if name in late else seen.get(name, np.nan) for name in read]
        limits[step] = _limits(controller) if not step or step in orders else limits[step - 1]

    frame = pd.DataFrame(signals, index, true)
    moved = frame.loc[:, list(controller.mv)]
    return Loop(
        frame,
        pd.DataFrame(readings, index, read),
        pd.DataFrame(targets, index),
        moved - moved.shift().fillna(process.inputs),
        pd.DataFrame(limits[..., 0], index, variables),
        pd.DataFrame(limits[..., 1], index, variables),
        pd.DataFrame(log, index, ["status", "iterations", "seconds", "notes", "mode"]),
        pd.DataFrame(events, columns=["step", "kind", "signal", "text"]),
        _with_defaults(first[0], process.spreads),
        _with_defaults(first[1], process.spreads),
        _changes(
            [*targets.values(), *pushes.values(), *(courses[name] for name in disturbances)], orders, faults or {}
        ),
        tuple(name for name, variable in controller.cv.items() if variable.manual),
    )


def _previewed(orders: Mapping[int, Changes], step: int, controller: Regulator) -> Changes | None:
    """The operator's changes of this step. At the first, each limit and price that is to change gets its course."""
    now = orders.get(step, {})
    changes = {name: {key: v for key, v in own.items() if key not in SCHEDULED} for name, own in now.items()}
    for due in sorted(orders) if not step else ():
        for name, own in orders[due].items():
            for key in own.keys() & SCHEDULED.keys():
                value, first = own[key], getattr({**controller.mv, **controller.cv}[name], key)
                course = changes.setdefault(name, {}).setdefault(key, [SCHEDULED[key] if first is None else first])
                course[due:] = [*course[-1:] * (due - len(course)), SCHEDULED[key] if value is None else value]
    return changes


def _changes(schedules: Iterable[Floats], orders: Iterable[int], faults: Faults) -> tuple[int, ...]:
    """The steps at which the scenario does something."""
    jumps = [np.flatnonzero(np.nan_to_num(np.diff(values))) + 1 for values in schedules]
    return tuple(sorted({int(step) for steps in (*jumps, orders, *faults.values()) for step in steps}))


def _limits(controller: Regulator) -> Floats:
    variables = [*controller.cv.values(), *controller.mv.values()]
    return np.array([(-np.inf, np.inf) if v.manual else v.limits for v in variables])


def _with_defaults(variables: Mapping[str, Any], spreads: Mapping[str, float]) -> dict[str, Any]:
    """A controller with no model has none of its own."""
    filled = {name: replace(v, scale=v.scale or spreads.get(name, 1)) for name, v in variables.items()}
    unweighted = [name for name, v in filled.items() if isinstance(v, MV) and v.move_weight is None]
    return filled | {name: replace(filled[name], move_weight=1) for name in unweighted}
