"""What an operator can change while a controller runs: the mode, setpoints, forecasts, limits, prices and weights."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..subnets.arrays import Floats
from ..subnets.errors import CalandriaError, require_known
from ..subnets.frozen import Frozen
from .move import Mode
from .variables import CV, MV, OPEN

Course = float | Sequence[float] | Floats
"""A value, or the values from now on, one for each sample. The last one stays."""
Changes = Mapping[str, Mapping[str, Any]]
FIXED = ("scale", "valid")
"""The settings of a variable that only the project can change."""
SCHEDULED = {"low": OPEN[0], "high": OPEN[1], "price": 0.0}
"""The settings besides the setpoint that take a course, each with the value that stands for none."""
_COURSES = {*SCHEDULED, "setpoint"}


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range | pd.Series) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _course(values: Any, what: str, none: float = 0.0) -> Floats:
    try:
        course = np.array(values, float, ndmin=1)
    except TypeError, ValueError, OverflowError:
        course = np.zeros(0)
    if course.ndim > 1 or not course.size or not (np.isfinite(course) | (course == none)).all():
        raise CalandriaError(f"{what} must be a finite number or a list of them, not {values!r}.")
    return course


def ahead(course: Floats, rows: int) -> Floats:
    """A course's first `rows` values. One that is constant stays a single value, to be broadcast."""
    return course.take(np.arange(rows), mode="clip") if len(course) > 1 else course


class Settings:
    """The settings in force. Methods that change them return a copy, so a mistake changes nothing."""

    def __init__(
        self,
        mv: Mapping[str, MV],
        cv: Mapping[str, CV],
        declared: Mapping[str, MV | CV],
        disturbances: Collection[str],
    ) -> None:
        """`mv` and `cv` have their defaults filled in, and `declared` has them as the project gave them."""
        self.mv, self.cv, self.declared, self.disturbances = Frozen(mv), Frozen(cv), declared, disturbances
        self.mode = Mode.ON
        """The one that was asked for."""
        self.setpoints = {name: np.array([v.setpoint], float) for name, v in cv.items() if v.setpoint is not None}
        self.forecasts: dict[str, Floats] = {}
        self.courses: dict[tuple[str, str], Floats] = {}
        """By variable and key, the limits and prices that are still to change."""
        self._changed: frozenset[tuple[str, str]] = frozenset()

    def variable(self, name: str) -> MV | CV:
        return self.mv[name] if name in self.mv else self.cv[name]

    def course(self, name: str, key: str) -> Floats:
        """A variable's "low", "high" or "price" from now on."""
        if (name, key) in self.courses:
            return self.courses[name, key]
        value = getattr(self.variable(name), key)
        return np.array([SCHEDULED[key] if value is None else value], float)

    @property
    def changes(self) -> dict[str, dict[str, Any]]:
        """All that the operator has set, as it stands now."""
        changes: dict[str, dict[str, Any]] = {}
        for name, key in sorted(self._changed):
            value = self.courses.get((name, key), getattr(self.variable(name), key))
            changes.setdefault(name, {})[key] = self.setpoints.get(name) if key == "setpoint" else value
        return changes

    def after(self, samples: int) -> Settings:
        """With every course moved on by so many samples."""
        new = copy.copy(self)
        new.setpoints = {name: course[min(samples, len(course) - 1) :] for name, course in self.setpoints.items()}
        new.forecasts = {name: course[samples:] for name, course in self.forecasts.items() if len(course) > samples + 1}
        new.courses, due = {}, {}
        for (name, key), course in self.courses.items():
            due.setdefault(name, {})[key] = course[min(samples, len(course) - 1) :]
        for name, courses in due.items():
            new._set(name, courses)
        return new

    def with_mode(self, mode: str) -> Settings:
        require_known([str(mode)], map(str, Mode), "a mode")
        new = copy.copy(self)
        new.mode = Mode(mode)
        return new

    def with_forecasts(self, forecasts: Mapping[str, Course]) -> Settings:
        require_known(forecasts, self.disturbances, "a measured disturbance")
        new = copy.copy(self)
        new.forecasts = self.forecasts | {n: _course(v, f"The forecast of {n!r}") for n, v in forecasts.items()}
        return new

    def with_setpoints(self, setpoints: Mapping[str, Course | None]) -> Settings:
        """These come from a program, and are held only to a valid range that the project states."""
        require_known(setpoints, self.cv, "a controlled variable")
        new = copy.copy(self)
        for name, values in setpoints.items():
            new._set_setpoint(name, values, self.declared[name])
        return new

    def with_changes(self, changes: Changes, *, wait: bool = False) -> Settings:
        """With `wait`, their courses begin one sample from now."""
        require_known(changes, self.declared, "a manipulated or controlled variable")
        new = copy.copy(self)
        for name, given in changes.items():
            if not isinstance(given, Mapping):
                raise CalandriaError(f'Give the changes to {name!r} as in {{"high": 80}}, not {given!r}.')
            variable, keys = self.variable(name), dict(given)
            require_known(keys, vars(variable).keys() - set(FIXED), f"a setting of {name!r} that can change")
            if wait:
                keys |= {
                    key: [*list(keys[key])[:1], *keys[key]] for key in _COURSES & keys.keys() if _is_list(keys[key])
                }
            if "setpoint" in keys:
                new._set_setpoint(name, keys.pop("setpoint"), variable)
            for key in ("move_weight", "softness"):
                if keys.get(key, 0) is None:
                    raise CalandriaError(f"Give the new {key} of {name!r} as a number.")
            try:
                new._set(name, keys)
            except CalandriaError as error:
                raise CalandriaError(f"For {name!r}: {error}") from None
            new._changed |= {(name, key) for key in keys}
        return new

    def with_valid_widened(self, name: str, levels: Collection[float]) -> Settings:
        """Where a variable's valid range is only a default, it is made to hold `levels`."""
        new, variable = copy.copy(self), self.variable(name)
        if variable.valid and not self.declared[name].valid:
            new._set(name, {"valid": (min(*variable.valid, *levels), max(*variable.valid, *levels))})
        return new

    def _set_setpoint(self, name: str, values: Course | None, variable: MV | CV) -> None:
        self.setpoints = {other: course for other, course in self.setpoints.items() if other != name}
        self._changed |= {(name, "setpoint")}
        if values is not None:
            self.setpoints[name] = course = _course(values, f"The setpoint of {name!r}")
            for value in (course.min(), course.max()) if variable.valid else ():
                variable.require_valid(f"For {name!r}: setpoint", value)

    def _set(self, name: str, keys: Mapping[str, Any]) -> None:
        """Change one variable. A course gives its first value now, and is kept for as long as more is to come."""
        variable, now = self.variable(name), dict(keys)
        self.courses = {(owner, key): c for (owner, key), c in self.courses.items() if owner != name or key not in keys}
        for key in SCHEDULED.keys() & keys.keys():
            if _is_list(keys[key]):
                course = _course(keys[key], key, SCHEDULED[key])
                now[key] = float(course[0])
                if (course != course[0]).any():
                    self.courses[name, key] = course
        if (changed := replace(variable, **now)) != variable:
            if isinstance(changed, MV):
                self.mv = Frozen({**self.mv, name: changed})
            else:
                self.cv = Frozen({**self.cv, name: changed})
        if (name, "low") in self.courses or (name, "high") in self.courses:
            self._require_valid_limits(name)

    def _require_valid_limits(self, name: str) -> None:
        low, high = self.course(name, "low"), self.course(name, "high")
        rows = max(len(low), len(high))
        if (crossed := ahead(low, rows) > ahead(high, rows)).any():
            raise CalandriaError(f"low is above high, {crossed.argmax()} samples from now.")
        for key, course in (("low", low), ("high", high)):
            for value in np.unique(course[np.isfinite(course)]):
                self.variable(name).require_valid(key, value)
