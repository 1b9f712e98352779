"""What all controllers share: taking in readings and settings, and keeping the hard limits whatever happens."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..plants.clock import Clock, duration
from ..subnets.arrays import Floats
from ..subnets.errors import CalandriaError, require_known, whole
from .estimation.inputs import Inputs
from .estimation.sensors import Sensor, number
from .estimation.tags import Tags
from .move import Event, Move, Note, status_of
from .settings import Changes, Course, Settings, require_variables
from .variables import CV, MV

Readings = Mapping[str, Any] | pd.Series


class Sample(NamedTuple):
    began: float
    """By `time.perf_counter`."""
    elapsed: int
    inputs: Floats
    """All finite."""
    outputs: Floats
    """NaN where there is no number."""
    given: Mapping[str, Any]
    late: Mapping[str, tuple[float, int]]
    """Values with their ages in samples."""


class Regulator(ABC):
    """Anything that turns readings into moves, one sample at a time."""

    def __init__(
        self,
        mv: Mapping[str, MV],
        cv: Mapping[str, CV],
        clock: Clock,
        inputs: Mapping[str, Sensor],
        outputs: Sequence[str],
        signals: Mapping[str, str],
    ) -> None:
        require_variables(mv, cv)
        self.seconds = clock.seconds
        """The sample time."""
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        """The signals that `step` reads."""
        self._first = Settings(mv, cv, [name for name in inputs if name not in mv])
        self._tags, self._held = Tags(signals, clock.step, [*inputs, *outputs]), Inputs(inputs)
        Regulator.reset(self)

    def reset(self) -> None:
        """Forget all readings, and go back to the first settings."""
        self._settings = self._first
        self._tags.reset()
        self._held.reset()

    @property
    def mv(self) -> Mapping[str, MV]:
        """As they are now, with the defaults filled in."""
        return self._settings.mv

    @property
    def cv(self) -> Mapping[str, CV]:
        return self._settings.cv

    @property
    def setpoints(self) -> dict[str, float]:
        return {name: float(course[0]) for name, course in self._settings.setpoints.items()}

    def step(
        self,
        readings: Readings,
        *,
        setpoints: Mapping[str, Course | None] | None = None,
        changes: Changes | None = None,
        forecasts: Mapping[str, Course] | None = None,
        late: Mapping[str, tuple[float, float | str]] | None = None,
        elapsed: int = 1,
    ) -> Move:
        """One sample. `readings` has the measured outputs and the inputs' present values.

        `setpoints` and `changes`, such as ``{"steam": {"high": 80, "manual": False}}``, stay in force. A setpoint or a
        forecast may be a list, for now and the coming samples. `late` has lab results with their ages, as in
        ``{"solids": (0.41, "25min")}``. `elapsed` is the number of samples since the last step, if some were missed.
        """
        began, elapsed = time.perf_counter(), whole(elapsed, "elapsed", 1)
        settings = self._settings.after(elapsed, setpoints or {}, changes or {}, forecasts or {})
        results = {name: self._aged(name, result) for name, result in (late or {}).items()}
        self._accept(settings)
        given = self._tags.named(dict(readings), elapsed)
        if not self._held.has_begun:  # later, a tag that goes missing is a fault like any other
            require_known(self.inputs, given, "among the readings, which need every input's present value")
        self._settings, notes = settings, []
        inputs = self._held.read(given, settings.mv, notes)
        outputs = np.array([number(given.get(name)) for name in self.outputs])

        move = self._decide(Sample(began, elapsed, inputs, outputs, given, results), notes)
        chosen = {name: self._limited(name, move.inputs[name], notes) for name in settings.mv}
        self.applied(chosen)
        return replace(move, inputs=chosen, status=status_of(notes), notes=tuple(text for _, text in notes if text))

    def change(self, changes: Changes) -> None:
        """As in `step`, between two steps."""
        settings = self._settings.after(0, {}, changes, {})
        self._accept(settings)
        self._settings = settings

    def applied(self, inputs: Mapping[str, float]) -> None:
        """Say that these went to the plant in place of the last move, as when it was only advice."""
        require_known(inputs, self.mv, "a manipulated variable")
        self._held.last |= {name: number(value) for name, value in inputs.items() if not math.isnan(number(value))}

    def _aged(self, name: str, result: Any) -> tuple[float, int]:
        require_known([name], self.outputs, "a measured output")
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise CalandriaError(f'Give the late result of {name!r} with its age, as in (0.41, "25min").')
        if (age := duration(result[1], f"The age of {name!r}")[0]) < 0:
            raise CalandriaError(f"The age of {name!r} cannot be negative, and is {result[1]}.")
        return number(result[0]), round(age / self.seconds)

    def _limited(self, name: str, wanted: float, notes: list[Note]) -> float:
        variable, present = self.mv[name], self._held.last[name]
        if variable.manual:
            return present
        (low, high), most = variable.limits, variable.max_move or math.inf
        within = min(max(wanted if math.isfinite(wanted) else present, low), high)
        chosen = min(max(within, present - most), present + most)
        if not low <= chosen <= high:
            notes.append((Event.LIMIT, f"{name!r} is out of bounds: returning at its move limit"))
        return float(chosen)

    def _accept(self, settings: Settings) -> None:  # noqa: B027
        """Refuse settings that this kind of controller cannot follow."""

    @abstractmethod
    def _decide(self, sample: Sample, notes: list[Note]) -> Move:
        """Its inputs are then brought within the limits, and its status is made from `notes`."""
