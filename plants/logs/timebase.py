"""A sample time and a start that a file states once, as in a header block, in place of a time in each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..clock import SECONDS_IN
from . import cells

_SECONDS_IN = SECONDS_IN | {"msec": 1e-3, "us": 1e-6, "µs": 1e-6, "minuten": 60, "minutos": 60}
_SECONDS_IN |= dict.fromkeys(["sek", "sekunden", "secondes", "segundos"], 1)
_HERTZ_IN = {"hz": 1.0, "s/s": 1.0, "khz": 1e3, "ks/s": 1e3}
# The symbols of signal processing are in seconds and hertz. A word such as "interval" has to give its unit.
_STEP = re.compile(
    r"(?i)\W*(?:(?P<step>delta[ _]?[xt]|[xt][ _]?increment|dt|ts)|(?P<rate>fs)"
    r"|(?:(?:sampl|scan|log|record|stor|meas|time)[a-z]*[ _]?)?(?:interval+[eo]?|p[eé]riod[eo]?|increment|step)"
    r"|(?:sampl|scan|log|record|cycle)[a-z]*[ _]?(?:time|rate|freq(?:uency)?)|abtast[a-z]+)"
    r"[ _]*(?:[(\[](?P<before>[^)\]]*)[)\]])?[\s:=]+"
    r"(?:(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d(?:\.\d+)?)|(?P<number>\d*[.,]?\d+(?:e[+-]?\d+)?) ?(?P<after>[a-zµ/]*))"
)
_START = re.compile(
    r"(?i)\W*(?:(?P<start>[\w ]*?(?:start|begin|trigger|début|inicio)[\w /]*|t0)|date|time|date.?time)\s*(?:[:=]\s*|$)"
)


@dataclass(frozen=True)
class Step:
    """A stated sample time."""

    seconds: float
    unit: float
    """Seconds in the unit in which it was stated."""


@dataclass(frozen=True)
class Timebase:
    steps: dict[int, Step]
    """By the place of the column in which the statement begins."""
    start: str | None = None
    """The date and time of the first row, as text."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> Timebase:
        """From the rows of a header block."""
        steps = {}
        for row in rows:
            for j, cell in enumerate(row):
                if cell and (step := _step(" ".join(row[j : j + 3]))):
                    steps[j] = step
        return cls(steps, _start(rows) if steps else None)


def _step(text: str) -> Step | None:
    if not (match := _STEP.match(text)):
        return None
    if match["h"]:
        step = Step(3600 * int(match["h"]) + 60 * int(match["m"]) + float(match["s"]), 1)
        return step if step.seconds else None
    number = float(match["number"].replace(",", "."))
    stated = [unit.lower() for unit in match.group("before", "after") if unit]
    implied = "s" if match["step"] else "hz" if match["rate"] else ""
    unit = next((unit for unit in stated if unit in _SECONDS_IN | _HERTZ_IN), implied)
    if not unit or not 0 < number < 1e12:
        return None
    if unit in _HERTZ_IN:
        return Step(1 / (number * _HERTZ_IN[unit]), 1)
    return Step(number * _SECONDS_IN[unit], _SECONDS_IN[unit])


def _start(rows: Sequence[Sequence[str]]) -> str | None:
    """What is labelled as the start; or else as Date and Time, since a date alone may be that of the export."""
    parts: dict[bool, dict[str, str]] = {True: {}, False: {}}
    for row in rows:
        if label := _START.match(row[0]):
            for cell in (row[0][label.end() :], *row[1:]):
                parts[bool(label["start"])][cells.kind(cell)] = cell
    for is_start, found in parts.items():
        date, time = found.get("date") or parts[False].get("date"), found.get("clock")
        if date and ":" in date and "date" in found:
            return date
        if date and (time or (is_start and "date" in found)):
            return f"{date} {time or ''}".strip()
    return None
