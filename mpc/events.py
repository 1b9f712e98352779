"""What can happen in a step, as values that a program can test."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

OK = "ok"


class EventKind(StrEnum):
    """A status lists the kinds that occurred, in this order."""

    BAD_ROW = "bad row"
    BAD_SETTING = "bad setting"
    TOO_EARLY = "too early"
    STANDBY = "standby"
    FAILED = "solver failed"
    NOT_FINITE = "prediction not finite"
    SLOPE_NOT_FINITE = "slope not finite"
    OUT_OF_TIME = "out of time"
    NOT_CONVERGED = "not converged"
    BAD_SENSOR = "bad sensor"
    NOT_FOLLOWING = "input not following"
    HELD = "input held"
    NO_RESPONSE = "no response"
    LIMIT = "limit given up"
    ABNORMAL = "abnormal run"
    OUTSIDE = "outside training data"
    NOTICE = "notice"
    """Needs no action, and so appears in the notes and not in the status."""


UNSOLVED = (EventKind.FAILED, EventKind.NOT_FINITE, EventKind.OUT_OF_TIME, EventKind.NOT_CONVERGED)


class Fault(StrEnum):
    """Why a reading was not used. Each value completes a sentence about the signal."""

    MISSING = "has no reading"
    BAD_QUALITY = "is flagged as bad"
    STALE = "has not been updated"
    INVALID = "reads outside its valid range"
    FROZEN = "is frozen"
    IN_DOUBT = "reads as a failed transmitter would, and is in doubt until it returns or is accepted"
    UNPROVEN = "began far outside the training data, and has neither moved since nor been accepted"
    UNCONFIRMED = "leapt, and waits for the next reading to confirm it"


@dataclass(frozen=True)
class Event:
    kind: EventKind
    text: str = ""
    """For people: which signal, and by how much."""
    signal: str | None = None
    fault: Fault | None = None
    """For an event about a reading."""

    @classmethod
    def of_reading(cls, signal: str, fault: Fault, remedy: str) -> Event:
        """`remedy` says what is used in the reading's place."""
        kind = EventKind.NOTICE if fault == Fault.UNCONFIRMED else EventKind.BAD_SENSOR
        return cls(kind, f"{signal!r} {fault}: {remedy}", signal, fault)

    @classmethod
    def of_slope(cls, signal: str) -> Event:
        text = f"the model of {signal!r} has no finite slope here, and is taken to be flat"
        return cls(EventKind.SLOPE_NOT_FINITE, text, signal)


def status_of(events: Iterable[Event]) -> str:
    kinds = {event.kind for event in events} - {EventKind.NOTICE}
    return ", ".join(kind for kind in EventKind if kind in kinds) if kinds else OK


def notes_of(events: Iterable[Event]) -> tuple[str, ...]:
    return tuple(event.text for event in events if event.text)
