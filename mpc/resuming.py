"""The operator's settings across a restart. They stay, except where the project has been edited since."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..subnets.errors import CalandriaError
from .events import Event, EventKind
from .settings import Settings
from .variables import OPEN

_LEVELS = ("low", "high", "setpoint", "rest")


def saved_settings(settings: Settings) -> dict[str, Any]:
    return {
        "mode": settings.mode,
        "project": {name: vars(variable) for name, variable in settings.declared.items()},
        "operator": settings.changes,
        "forecasts": settings.forecasts,
    }


def _shown(value: Any) -> str:
    """A course is shown by its present value."""
    if isinstance(value, np.ndarray):
        return f"{value[0]:g}"
    return "none" if value is None else str(value)


def resumed_settings(
    first: Settings, saved: Mapping[str, Any], require_possible: Callable[[Settings], None]
) -> tuple[Settings, list[Event]]:
    """`first` are the settings that the project gives now. Every difference from the saved ones is reported."""
    settings, events = first.with_mode(saved["mode"]), []
    for name in dict.fromkeys([*(saved["project"] or ()), *saved["operator"]]):
        changes = dict(saved["operator"].get(name, {}))
        if name not in first.declared:
            events.append(Event(EventKind.NOTICE, f"{name!r} has left the project, and its settings with it", name))
            continue
        declared = vars(first.declared[name])
        for key, before in (saved["project"] or {}).get(name, {}).items():
            if not np.array_equal(now := declared.get(key, before), before):
                in_force = changes.pop(key, before)
                text = f"the project has been edited: {key} of {name!r} is {_shown(now)}, and was {_shown(in_force)}"
                events.append(Event(EventKind.NOTICE, text, name))
        if "setpoint" in changes and not saved["project"]:
            kept, own = _shown(changes["setpoint"]), _shown(declared.get("setpoint"))
            if np.ravel(changes["setpoint"]).tolist() != [declared.get("setpoint")]:
                text = f"the saved setpoint of {name!r}, {kept}, stands in place of the project's {own}"
                events.append(Event(EventKind.NOTICE, text, name))
        settings = _with_operators(settings, name, changes, require_possible, events)
    forecasts = {name: course for name, course in saved["forecasts"].items() if name in first.disturbances}
    return settings.with_forecasts(forecasts), events


def _with_operators(
    settings: Settings,
    name: str,
    changes: Mapping[str, Any],
    require_possible: Callable[[Settings], None],
    events: list[Event],
) -> Settings:
    """One variable's changes together, or else each that the edited project still allows."""
    levels = [v for key in _LEVELS if changes.get(key) is not None for v in np.ravel(changes[key]) if v not in OPEN]
    try:  # the default range of a new model is no reason to drop a limit
        changed = settings.with_valid_widened(name, levels).with_changes({name: changes})
        require_possible(changed)
    except CalandriaError as error:
        if len(changes) == 1:
            text = f"the operator's {next(iter(changes))} of {name!r} is dropped. {error}"
            events.append(Event(EventKind.BAD_SETTING, text, name))
            return settings
        for key, value in changes.items():
            settings = _with_operators(settings, name, {key: value}, require_possible, events)
        return settings
    return changed
