"""What a controller answers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import pandas as pd

OK = "ok"


class Event(StrEnum):
    """What a status can name, the gravest first."""

    FAILED = "solver failed"
    NOT_FINITE = "prediction not finite"
    OUT_OF_TIME = "out of time"
    NOT_CONVERGED = "not converged"
    BAD_SENSOR = "bad sensor"
    LIMIT = "limit given up"
    ABNORMAL = "abnormal run"
    OUTSIDE = "outside training data"


UNSOLVED = (Event.FAILED, Event.NOT_FINITE, Event.OUT_OF_TIME, Event.NOT_CONVERGED)
Note = tuple[Event | None, str]


def status_of(notes: Iterable[Note]) -> str:
    events = {event for event, _ in notes}
    return ", ".join(event for event in Event if event in events) or OK


@dataclass(frozen=True)
class Move:
    inputs: dict[str, float]
    """The manipulated inputs to apply from now until the next sample."""
    status: str = OK
    """Either "ok", or all that happened, as in "bad sensor, limit given up"."""
    notes: tuple[str, ...] = ()
    """Which signals, and by how much."""
    iterations: int = 0
    estimate: Mapping[str, float] = field(default_factory=dict, repr=False)
    """Every output now, hidden ones too."""
    target: Mapping[str, float] = field(default_factory=dict, repr=False)
    """With a cost, prices or resting values: the steady state at which the horizon ends."""
    _predict: Callable[[], pd.DataFrame] = field(default=pd.DataFrame, repr=False, compare=False)

    @cached_property
    def prediction(self) -> pd.DataFrame:
        """The planned inputs and predicted outputs. Row 0 is now, and row n lies n samples ahead."""
        return self._predict()
