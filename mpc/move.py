"""What a controller answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import pandas as pd

from .events import Event, notes_of, status_of


class Mode(StrEnum):
    ON = "on"
    STANDBY = "standby"
    """It estimates and plans, and writes nothing."""
    OFF = "off"
    """It only follows the read-backs."""


@dataclass(frozen=True, repr=False)
class Move:
    inputs: dict[str, float]
    """Every manipulated input: its command, or where it stands if it has none. NaN until its first good read-back."""
    writes: dict[str, float] = field(default_factory=dict)
    """The commands to send to the plant now. Every other input is to be left alone."""
    mode: Mode = Mode.ON
    """The actual mode. It is standby, whatever was asked for, while the readings do not allow control."""
    events: tuple[Event, ...] = ()
    iterations: int = 0
    estimate: Mapping[str, float] = field(default_factory=dict)
    """Every output now, hidden ones too."""
    target: Mapping[str, float] = field(default_factory=dict)
    """With a cost, prices or resting values: the steady state at which the horizon ends."""
    _predict: Callable[[], pd.DataFrame] = field(default=pd.DataFrame, compare=False)

    @property
    def status(self) -> str:
        """Either "ok", or the kinds of the events, as in "bad sensor, limit given up"."""
        return status_of(self.events)

    @property
    def notes(self) -> tuple[str, ...]:
        """The events in words."""
        return notes_of(self.events)

    @cached_property
    def prediction(self) -> pd.DataFrame:
        """The planned inputs and predicted outputs. Row 0 is now, and row n lies n samples ahead."""
        return self._predict()

    def __repr__(self) -> str:
        shown = {"mode": str(self.mode), "writes": self.writes, "inputs": self.inputs, "status": self.status}
        return f"Move({', '.join(f'{key}={value!r}' for key, value in shown.items())}, notes={self.notes!r})"
