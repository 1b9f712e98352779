"""What an operator can change while a controller runs: setpoints, forecasts, limits, weights and modes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..subnets.arrays import Floats
from ..subnets.errors import CalandriaError, require_known
from ..subnets.frozen import Frozen
from .variables import CV, MV

Course = float | Sequence[float] | Floats
"""A value, or the values from now on, one for each sample. The last one stays."""
Changes = Mapping[str, Mapping[str, Any]]


def require_variables(mv: Mapping[str, MV], cv: Mapping[str, CV]) -> None:
    for name, variables, kind in (("mv", mv, MV), ("cv", cv, CV)):
        if not (isinstance(variables, Mapping) and variables and all(isinstance(v, kind) for v in variables.values())):
            raise CalandriaError(
                f'{name} must map at least one signal to its settings, as in {{"tag": {kind.__name__}(...)}}.'
            )


def _course(values: Any, what: str) -> Floats:
    try:
        course = np.array(values, float, ndmin=1)
    except (TypeError, ValueError):
        course = np.zeros(0)
    if course.ndim > 1 or not course.size or not np.isfinite(course).all():
        raise CalandriaError(f"{what} must be a finite number or a list of them, not {values!r}.")
    return course


def ahead(course: Floats, rows: int) -> Floats:
    return course.take(np.arange(rows), mode="clip") if len(course) > 1 else course


class Settings:
    def __init__(self, mv: Mapping[str, MV], cv: Mapping[str, CV], disturbances: Collection[str]) -> None:
        self.mv, self.cv, self._disturbances = Frozen(mv), Frozen(cv), disturbances
        self.setpoints = {name: np.array([v.setpoint], float) for name, v in cv.items() if v.setpoint is not None}
        self.forecasts: dict[str, Floats] = {}
        self.changes: dict[str, dict[str, Any]] = {}
        """All that were made."""

    def advance(self, samples: int) -> None:
        self.setpoints = {name: course[min(samples, len(course) - 1) :] for name, course in self.setpoints.items()}
        self.forecasts = {
            name: course[samples:] for name, course in self.forecasts.items() if len(course) > samples + 1
        }

    def after(
        self, samples: int, setpoints: Mapping[str, Course | None], changes: Changes, forecasts: Mapping[str, Course]
    ) -> "Settings":
        """The settings `samples` later. These stay as they are, so a mistake changes nothing."""
        new = object.__new__(Settings)
        vars(new).update(vars(self))
        new.advance(samples)
        if changes:
            setpoints = new._change(changes) | dict(setpoints)
        require_known(setpoints, self.cv, "a controlled variable")
        require_known(forecasts, self._disturbances, "a measured disturbance")
        for name, values in setpoints.items():
            if values is None:
                new.setpoints.pop(name, None)
            else:
                new.setpoints[name] = _course(values, f"The setpoint of {name!r}")
        new.forecasts |= {name: _course(values, f"The forecast of {name!r}") for name, values in forecasts.items()}
        return new

    def _change(self, changes: Changes) -> dict[str, Any]:
        """Returns the setpoints among them."""
        variables, setpoints = {**self.mv, **self.cv}, {}
        require_known(changes, variables, "a manipulated or controlled variable")
        for name, given in changes.items():
            if not isinstance(given, Mapping):
                raise CalandriaError(f'Give the changes to {name!r} as in {{"high": 80}}, not {given!r}.')
            keys = dict(given)
            require_known(keys, vars(variables[name]).keys() - {"scale"}, f"a setting of {name!r} that can change")
            if "setpoint" in keys:
                setpoints[name] = keys.pop("setpoint")
            if keys.get("move_weight", 0) is None:
                raise CalandriaError(f"Give the new move_weight of {name!r} as a number.")
            try:
                variables[name] = replace(variables[name], **keys)
            except CalandriaError as error:
                raise CalandriaError(f"For {name!r}: {error}") from None
            self.changes = self.changes | {name: self.changes.get(name, {}) | keys}
        if variables != {**self.mv, **self.cv}:
            self.mv, self.cv = (Frozen[str, Any]({n: variables[n] for n in group}) for group in (self.mv, self.cv))
        return setpoints
