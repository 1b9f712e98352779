"""The pipeline that every controller runs in each sample."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ..plants.clock import Clock
from ..subnets.errors import require_known, whole
from .events import Event
from .move import Mode, Move
from .settings import Changes, Course, Settings
from .supervision.guard import guarded
from .supervision.supervisor import Permits, Supervisor
from .validation.readings import Instrument, number
from .validation.validator import Late, Readings, Sample, Validator
from .variables import CV, MV


class Regulator(ABC):
    """Anything that turns readings into moves, one sample at a time. A kind supplies the estimate and the plan."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        inputs: Mapping[str, Instrument],
        outputs: Mapping[str, Instrument],
        acts_on: Mapping[str, Collection[str]],
        signals: Mapping[str, str],
        usual: Mapping[str, float],
    ) -> None:
        self.seconds = clock.seconds
        """The sample time."""
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        """The signals that `step` reads."""
        self._first = settings
        self._validator = Validator(clock, inputs, outputs, settings.mv, signals, usual)
        self._supervisor = Supervisor(self._validator.actuators, acts_on)

    def step(
        self,
        readings: Readings,
        *,
        setpoints: Mapping[str, Course | None] | None = None,
        changes: Changes | None = None,
        forecasts: Mapping[str, Course] | None = None,
        late: Late | None = None,
        elapsed: int = 1,
        mode: str | None = None,
        strict: bool = True,
    ) -> Move:
        """One sample. Send the answer's `writes` to the plant.

        Parameters
        ----------
        readings
            The measured outputs, the measured disturbances, and the read-back of each manipulated input. Each is a
            number, or a `Reading` with its quality and time.
        setpoints, forecasts
            By signal: a value, or a list for now and the coming samples. They stay in force.
        changes
            Settings of variables, as in ``{"steam": {"high": 80, "manual": False}}``. They stay in force.
        late
            Lab results with their ages, as in ``{"solids": (0.41, "25min")}``.
        elapsed
            The samples since the last step, if some were missed.
        mode
            "on", "standby" or "off". It stays in force.
        strict
            Whether an input that the first readings do not even name is an error, and not a bad reading.
        """
        settings = self._settings.after(whole(elapsed, "elapsed", 1))
        settings = settings.with_changes(changes) if changes else settings
        settings = settings.with_setpoints(setpoints) if setpoints else settings
        settings = settings.with_forecasts(forecasts) if forecasts else settings
        settings = settings if mode is None else settings.with_mode(mode)
        self._require_possible(settings)
        actuators, events = self._validator.actuators, list(self._notices)
        released = [name for name, variable in settings.mv.items() if variable.manual or settings.mode != Mode.ON]

        sample = self._validator.take(readings, late, elapsed, released, events, strict=strict)
        self._settings, self._notices = settings, []
        if settings.mode == Mode.OFF:
            self._forget_estimate()
            return Move(self.positions, {}, Mode.OFF, tuple(events))
        untrusted = self._estimate(sample, events)
        permits = self._supervisor.permits(settings, untrusted, events)
        plan = self._plan(sample, permits, events)
        writes = guarded(plan.inputs, settings.mv, actuators, permits, events)

        for name, actuator in actuators.items():
            if name in writes:
                actuator.command(writes[name])
            else:
                actuator.release()
        return replace(plan, inputs=self.positions, writes=writes, mode=permits.mode, events=tuple(events))

    def reset(self) -> None:
        """Forget all readings, and go back to the first settings."""
        self._settings, self._notices = self._first, list[Event]()
        self._validator.reset()
        self._supervisor.anchors = {}
        self._forget_estimate()

    def change(self, changes: Changes) -> None:
        """As in `step`, between two steps. A course begins at the next step."""
        settings = self._settings.with_changes(changes, wait=True)
        self._require_possible(settings)
        self._settings = settings

    def switch(self, mode: str) -> None:
        """Ask for "on", "standby" or "off", from the next step on."""
        self._settings = self._settings.with_mode(mode)

    def accept(self, signal: str) -> None:
        """Trust the next reading of a `signal` that is in doubt or frozen, or take an input over from its read-back."""
        self._validator.accept(signal)

    def applied(self, inputs: Mapping[str, float]) -> None:
        """Say that these went to the plant in place of the last move, as when it was only advice."""
        require_known(inputs, self.mv, "a manipulated variable")
        for name, value in inputs.items():
            actuator = self._validator.actuators[name]
            if not actuator.instrument.screen(number(value)):
                actuator.accept()
                actuator.memory.position = number(value)
                actuator.command(number(value))

    @property
    def mode(self) -> Mode:
        """The one that was asked for. Each move has the actual mode."""
        return self._settings.mode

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

    @property
    def positions(self) -> dict[str, float]:
        """Each manipulated input's last command, or else where it was seen to be."""
        return {name: actuator.position for name, actuator in self._validator.actuators.items()}

    def _require_possible(self, settings: Settings) -> None:  # noqa: B027
        """Refuse settings that this kind of controller cannot follow."""

    @abstractmethod
    def _forget_estimate(self) -> None:
        """So that the next step starts from its readings."""

    @abstractmethod
    def _estimate(self, sample: Sample, events: list[Event]) -> dict[str, int]:
        """Returns the controlled outputs that have no trusted reading, with the samples since their last."""

    @abstractmethod
    def _plan(self, sample: Sample, permits: Permits, events: list[Event]) -> Move:
        """The best inputs within the `permits`. The output guard then has the last word."""
