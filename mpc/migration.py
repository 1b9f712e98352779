"""Saved states of format 1, in the present format."""

import math
from collections.abc import Sequence
from typing import Any

from .state import State
from .validation.sensors import SensorMemory


def _sensor(past: dict[str, Any]) -> dict[str, Any]:
    kept = {key: past[key] for key in ("last", "repeats", "pauses", "quantum", "expected", "is_frozen")}
    trusted = math.nan if past["gap"] else past["last"]
    return vars(SensorMemory(trusted=trusted, untrusted=past["gap"], usual_miss=past["usual"], **kept))


def from_format_1(
    state: State, identity: str, inputs: Sequence[str], outputs: Sequence[str], mv: Sequence[str]
) -> State:
    """Format 1 lists its sensors without their names, so they are taken only by the same `identity`.

    It does not say what the project declared, so every setpoint in it counts as the operator's.
    """
    (elapsed, tags, values, _), estimator = state["intake"], state["estimator"]
    sensors = {name: vars(SensorMemory(trusted=value)) for name, value in values.items() if name not in mv}
    if state["identity"] == identity:
        sensors |= dict(zip(outputs, map(_sensor, estimator["sensors"]), strict=True))
    actuators = {
        name: {"position": values[name], "commands": [values[name]], "read_back": values[name]}
        for name in mv
        if name in values
    }
    moved = state["sensor"][2] if "sensor" in state else [inputs.index(name) for name in mv]
    observer = {
        "sparse": estimator["sparse"],
        "estimator": {"age": estimator["now"], "moved": moved, "arrays": estimator["arrays"]},
    }
    new = {
        "identity": state["identity"],
        "time": state["time"],
        "instruments": {"tags": [elapsed, tags], "times": {}, "actuators": actuators, "sensors": sensors},
    }
    if "sensor" in state:
        return new | {"estimate": {"observer": observer, "alarms": state["sensor"][:2]}}
    (setpoints, changes, forecasts), (planned, paths, failures) = state["settings"], state["plan"]
    operator = {name: changes.get(name, {}) for name in (*changes, *setpoints)}
    operator |= {name: operator[name] | {"setpoint": course} for name, course in setpoints.items()}
    return new | {
        "settings": {"mode": "on", "project": None, "operator": operator, "forecasts": forecasts},
        "estimate": {
            "observer": observer,
            "planner": {"planned": planned, "paths": paths, "allowance": None},
            "failures": failures,
            "anchors": {},
            "responses": {},
        },
    }
