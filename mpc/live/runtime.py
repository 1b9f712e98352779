"""What stands between a controller and a live plant. Once it runs, nothing that it is given stops it."""

import os
import time as wall_clock
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...subnets.errors import CalandriaError
from ..controller import Controller
from ..events import Event, EventKind
from ..move import Mode, Move
from ..settings import Changes
from ..soft_sensor import Estimate, SoftSensor
from ..validation.validator import Late, Readings
from .clock import SampleClock


class Runtime:
    """Runs a controller or a soft sensor by the clock, takes the operator's settings, and outlasts a restart.

    Parameters
    ----------
    controller
        What is to run.
    state
        A file that is resumed from if it exists, and is written after every step and every change.
    """

    def __init__(self, controller: Controller | SoftSensor, *, state: str | os.PathLike[str] | None = None) -> None:
        self.controller, self._path = controller, None if state is None else Path(state)
        self._clock, self._events = SampleClock(controller.seconds), list[Event]()
        self._last: Move | Estimate | None = None
        self._time: str | None = None
        """Of the last step."""
        self._late: dict[str, Any] = {}
        """Lab results that came between two steps."""
        self._saved_at = None
        if self._path and self._path.exists():
            self._time, self._saved_at = controller.restore(self._path), self._path.stat().st_mtime

    def change(self, changes: Changes) -> None:
        """The operator's settings, as for `Controller.step`.

        A variable whose settings have a mistake keeps its old ones, and the next answer says so. That does not hold
        back another variable's, or a switch to manual.
        """
        for name, settings in changes.items():
            what = f"The settings of {name!r} were"
            was_taken = self._try(what, lambda controller: controller.change({name: settings}), name)  # noqa: B023
            if not was_taken and isinstance(settings, Mapping) and settings.get("manual") is True and len(settings) > 1:
                self.change({name: {"manual": True}})
        self._save()

    def switch(self, mode: str) -> None:
        """Ask for "on", "standby" or "off"."""
        self._try("The mode was", lambda controller: controller.switch(mode))
        self._save()

    def accept(self, signal: str) -> None:
        """Trust the next reading of a `signal` that is in doubt, or take an input over from its read-back."""
        try:
            self.controller.accept(signal)
        except CalandriaError as error:
            self._events.append(Event(EventKind.BAD_SETTING, f"Nothing was accepted. {error}", signal))

    def step(
        self,
        readings: Readings,
        *,
        time: Any = None,
        changes: Changes | None = None,
        mode: str | None = None,
        accept: Collection[str] = (),
        late: Late | None = None,
        events: Sequence[Event] = (),
    ) -> Any:
        """Answer one set of readings with a `Move`, or for a soft sensor with an `Estimate`.

        `time` is seconds, a date, or the text of either. Missed samples are waited out. Readings that come too early,
        or from the past, get the last answer with nothing to write. Without a time, each call is a sample.

        `changes`, `mode` and `accept` are as the methods, and `events` are added to those of the answer.
        """
        self._events += events
        if self._saved_at is not None:
            self._clock.resume(self._time, wall_clock.time() - self._saved_at, time)
            self._saved_at = None
        samples = self._clock.tick(time)
        if samples is None:
            text = f"Its time lies before {self._clock.time}. Its readings and settings are not used."
            return self._standing(Event(EventKind.BAD_ROW, text))
        if changes:
            self.change(changes)
        if mode is not None:
            self.switch(mode)
        for signal in accept:
            self.accept(signal)
        self._late |= late or {}
        if not samples:
            text = f"A row is due every {self.controller.seconds:g} s. The last answer stands."
            return self._standing(Event(EventKind.TOO_EARLY, text))

        # An input that is absent is a bad reading here, even in the first step.
        step = partial(self.controller.step, readings, elapsed=samples, strict=False)
        try:
            answer = step(late=self._late)
        except CalandriaError as error:
            self._events.append(Event(EventKind.BAD_SETTING, f"The lab results were not taken. {error}"))
            answer = step()
        self._late, self._time = {}, None if time is None else str(time)
        self._save()
        self._last = self._with_events(answer, answer.events)
        return self._last

    def _try(self, what: str, action: Callable[[Controller], None], signal: str | None = None) -> bool:
        try:
            if not isinstance(self.controller, Controller):
                raise CalandriaError("A soft sensor has none.")
            action(self.controller)
        except CalandriaError as error:
            self._events.append(Event(EventKind.BAD_SETTING, f"{what} not taken. {error}", signal))
            return False
        return True

    def _standing(self, event: Event) -> Move | Estimate:
        """The last answer, with nothing to write."""
        controller, last = self.controller, self._last
        if isinstance(controller, SoftSensor):
            answer = last or Estimate(dict.fromkeys(controller.model.outputs, float("nan")))
        else:
            answer = replace(last, writes={}) if last else Move(controller.positions, mode=Mode.STANDBY)
        return self._with_events(answer, [event])

    def _with_events(self, answer: Move | Estimate, events: Sequence[Event]) -> Move | Estimate:
        every, self._events = tuple(dict.fromkeys([*self._events, *events])), []
        return replace(answer, events=every)

    def _save(self) -> None:
        try:
            if self._path:
                self.controller.save(self._path, time=self._time)
        except OSError as error:  # a full disk must not stop the control
            self._events.append(Event(EventKind.NOTICE, f"{error.strerror}."))
