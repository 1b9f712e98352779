"""What all controllers share: taking in readings and settings, and keeping the hard limits whatever happens."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..plants.clock import Clock
from ..subnets.errors import require_known, whole
from .estimation.intake import Intake, Late, Readings, Sample
from .estimation.sensors import Sensor, number
from .move import Event, Move, Note, status_of
from .settings import Changes, Course, Settings, require_variables
from .variables import CV, MV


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
        self._intake = Intake(clock, inputs, outputs, signals)
        Regulator.reset(self)

    def reset(self) -> None:
        """Forget all readings, and go back to the first settings."""
        self._settings = self._first
        self._intake.reset()

    @property
    def mv(self) -> Mapping[str, MV]:
        """As they are now, with the defaults filled in."""
        return self._settings.mv

    @property
    def cv(self) -> Mapping[str, CV]:
        return self._settings.cv

    @property
    def first_variables(self) -> dict[str, Any]:
        """`mv` and `cv` as they were before any change."""
        return {"mv": self._first.mv, "cv": self._first.cv}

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
        late: Late | None = None,
        elapsed: int = 1,
    ) -> Move:
        """One sample. `readings` has the measured outputs and the inputs' present values.

        `setpoints` and `changes`, such as ``{"steam": {"high": 80, "manual": False}}``, stay in force. A setpoint or a
        forecast may be a list, for now and the coming samples. `late` has lab results with their ages, as in
        ``{"solids": (0.41, "25min")}``. `elapsed` is the number of samples since the last step, if some were missed.
        """
        settings = self._settings.after(whole(elapsed, "elapsed", 1), setpoints or {}, changes or {}, forecasts or {})
        self._accept(settings)
        notes: list[Note] = []
        sample, self._settings = self._intake.take(readings, late, elapsed, settings.mv, notes), settings
        move = self._decide(sample, notes)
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
        self._intake.held.last |= {
            name: number(value) for name, value in inputs.items() if not math.isnan(number(value))
        }

    def _limited(self, name: str, wanted: float, notes: list[Note]) -> float:
        variable, present = self.mv[name], self._intake.held.last[name]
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
