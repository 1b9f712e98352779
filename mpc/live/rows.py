"""Lines of CSV or JSON, as what a runtime takes: readings with their quality, a time, and the operator's settings."""

import difflib
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ...plants.clock import SECONDS_IN
from ...plants.logs import cells, quality
from ...plants.logs.layout import TIME_NAME, split, split_unit
from ...plants.logs.rows import numbers_in, seconds_between
from ...plants.logs.signals import sources
from ...subnets.errors import CalandriaError, DataError, listed
from ..controller import Controller
from ..events import Event, EventKind
from ..soft_sensor import SoftSensor
from ..validation.readings import Reading, number
from ..variables import CV, MV

Cells = Sequence[tuple[str, Any]]
"""A row: each column's name and its cell. A name may come twice."""

_TITLE_LINES = 20
_JOINTS = " ._"  # between a signal's name and one of its settings
_CLOCKS = ("time", "timestamp", "datetime", "date")
_MODE = re.compile(rf"(?i)controller[{_JOINTS}]mode")
_SWITCHES = {
    **dict.fromkeys(["true", "yes", "on", "manual"], True),
    **dict.fromkeys(["false", "no", "off", "auto"], False),
    "none": None,
}


@dataclass
class Row:
    """The arguments of `Runtime.step`."""

    readings: dict[str, Any] = field(default_factory=dict)
    time: Any = None
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    mode: str | None = None
    accept: list[str] = field(default_factory=list)
    late: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)


def _unreadable(reason: str) -> tuple[Any, Row]:
    return None, Row(events=[Event(EventKind.BAD_ROW, f"{reason}, and counts as a sample with no readings.")])


def _cells(line: str, separator: str) -> list[str]:
    try:
        return split([line], separator)[0]
    except DataError:
        return []


class RowReader:
    """Gives one `Row` for each line of data, with its time as it was written."""

    def __init__(self, controller: Controller | SoftSensor, decimal: str | None = None) -> None:
        model, read = controller.model, [*controller.inputs, *controller.outputs]
        self._tags = list(dict.fromkeys([*read, *sources(read, model.plant.signals, ())]))
        self._folded = {tag.casefold(): tag for tag in self._tags}
        variables = [*controller.mv, *controller.cv] if isinstance(controller, Controller) else []
        self._owners = sorted({*read, *variables}, key=len, reverse=True)
        self._variables, scales = variables, model.system.scales
        self._scales = {model.plant.signals.get(name, name): scales[name] for name in self._owners}
        self._scales |= {name: scales[name] for name in self._owners}
        self._marks, self._is_mark_stated = {decimal} if decimal else set[str](), bool(decimal)
        self._unused: set[str] = set()

    def csv(self, lines: Iterable[str]) -> Iterator[tuple[Any, Row]]:
        """A title, a row of units and a repeated header are no data."""
        filled = (line.rstrip("\r\n") for line in lines if line.strip())
        for header in islice(filled, _TITLE_LINES):
            names = _cells(header, separator := max(",;\t|", key=header.count))
            if any(map(self._tag, names)):
                break
        else:
            raise CalandriaError(f"The input begins with no header that names {listed(self._tags)}.")
        if separator == "," and not self._is_mark_stated:
            self._marks = {"."}
        for count, line in enumerate(filled):
            row = _cells(line, separator)
            kinds = set(map(cells.kind, row))
            is_units = not count and "text" in kinds and not kinds & set(cells.VALUES)
            if row == names or is_units:
                continue
            if len(row) < len(names) or any(row[len(names) :]):  # its values may lie under the wrong names
                yield _unreadable(f"The line has {len(row)} cells under {len(names)} names")
            else:
                yield self.row(list(zip(names, row, strict=False)))

    def json(self, lines: Iterable[str]) -> Iterator[tuple[Any, Row]]:
        for line in (line for line in lines if line.strip()):
            try:
                pairs = json.loads(line, object_pairs_hook=tuple, parse_int=_whole)
            except ValueError, RecursionError:
                pairs = None
            yield self.row(pairs) if isinstance(pairs, tuple) else _unreadable("The line is not a JSON object")

    def row(self, given: Cells) -> tuple[Any, Row]:
        names, row, times, flags, settings = [name for name, _ in given], Row(), [], {}, []
        if not self._is_mark_stated:
            self._marks |= cells.marks(cell for _, cell in given if isinstance(cell, str) and len(cell) < 100)
        for column, cell in given:
            name, unit = split_unit(column)
            if tag := self._tag(column):
                self._add_reading(row, tag, cell)
            elif tag := self._tag(quality.flagged_tag(column, names) or ""):
                flags[tag] = flags.get(tag, True) and quality.is_good(cell)
            elif _MODE.fullmatch(name):
                row.mode = str(cell).casefold() if cell not in ("", None) else row.mode
            elif setting := self._setting(name):
                settings += [] if cell in ("", None) else [(*setting, cell)]
            elif name.casefold() in _CLOCKS or (TIME_NAME.search(name) and cells.kind(str(cell)) in ("date", "clock")):
                times.append((cell, unit))
            elif column and column not in self._unused:
                self._unused.add(column)
                row.events.append(Event(EventKind.NOTICE, f"The column {column!r} is not used."))
        row.readings |= {tag: Reading(row.readings.get(tag), good=False) for tag, good in flags.items() if not good}
        for owner, key, cell in settings:
            self._add_setting(row, owner, key, cell)
        return self._timed(row, times), row

    def _tag(self, column: str) -> str | None:
        name = column if column in self._tags else split_unit(column)[0]
        return name if name in self._tags else self._folded.get(name.casefold())

    def _setting(self, column: str) -> tuple[str, str] | None:
        """The signal whose name begins the column's, and the rest. A variable's misspelt setting is then refused."""
        for owner in self._owners:
            if match := re.fullmatch(rf"(?i){re.escape(owner)}[{_JOINTS}]+(.+)", column):
                key = re.sub("[ .]", "_", match[1].casefold())
                if key in ("age", "accept") or (owner in self._variables and _is_like_a_setting(key)):
                    return owner, key
        return None

    def _value(self, signal: str, cell: Any, row: Row) -> Any:
        """A number, or else the cell as it is: a state, or a word for no reading."""
        if not isinstance(cell, str):
            return cell
        meanings = numbers_in(cell.strip(), self._marks or ".,")
        if len(meanings) > 1 and signal in self._scales:  # they differ a thousandfold, so the training data can tell
            return min(meanings, key=lambda value: abs(value - self._scales[signal].centre))
        if len(meanings) > 1:
            text = f"{cell!r} in {signal!r} may have a decimal mark or a thousands separator. Set decimal in [data]."
            row.events.append(Event(EventKind.BAD_ROW, text, signal))
            return None
        return meanings.pop() if meanings else cell

    def _add_reading(self, row: Row, tag: str, cell: Any) -> None:
        value, scale = self._value(tag, cell, row), self._scales.get(tag)
        if math.isfinite(reading := number(value)) and quality.is_sentinel(reading, *(scale[2:4] if scale else ())):
            value = None
        if row.readings.setdefault(tag, value) != value:
            row.readings[tag] = None
            row.events.append(Event(EventKind.BAD_ROW, f"Two columns of {tag!r} disagree. Neither is used.", tag))

    def _add_setting(self, row: Row, owner: str, key: str, cell: Any) -> None:
        word = cell.strip().casefold() if isinstance(cell, str) else None
        value = _SWITCHES[word] if word in _SWITCHES else self._value(owner, word or cell, row)
        value = int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value
        if key == "accept" and value in (True, False):
            row.accept += [owner] if value else []
        elif key == "age":
            tag = next((tag for tag in row.readings if self._scales.get(tag) is self._scales[owner]), owner)
            reading = row.readings.pop(tag, None)
            row.late[owner] = (None if isinstance(reading, Reading) else reading, cell if word else value)
        elif row.changes.setdefault(owner, {}).setdefault(key, value) != value:
            text = f"Two columns give the {key} of {owner!r}, and disagree. The first is used."
            row.events.append(Event(EventKind.BAD_SETTING, text, owner))

    def _timed(self, row: Row, times: list[tuple[Any, str]]) -> Any:
        """Sets the row's time, and returns it as it was written. A date and a time of day may have a column each."""
        if not times:
            return None
        (written, unit), kinds = times[0], [cells.kind(str(cell)) for cell, _ in times[:2]]
        if sorted(kinds) == ["clock", "date"] and ":" not in str(times[kinds.index("date")][0]):
            written = " ".join(str(times[kinds.index(kind)][0]) for kind in ("date", "clock"))
        meanings = numbers_in(str(written), self._marks or ".")
        row.time = min(meanings, key=abs) * SECONDS_IN.get(unit.lower(), 1) if meanings else written
        if math.isnan(seconds_between(row.time, row.time)):
            row.time = None
            row.events.append(Event(EventKind.BAD_ROW, f"{written!r} is not a time. The row counts as one sample."))
        return written


def _whole(digits: str) -> int | float:
    """JSON allows whole numbers that no float can hold."""
    return int(digits) if len(digits) < 19 else float(digits)


def _is_like_a_setting(key: str) -> bool:
    """Other tags may begin with a variable's name too, as TIC1.OP does with TIC1."""
    return bool(difflib.get_close_matches(key, {*vars(MV()), *vars(CV()), "sp"}, 1, 0.7))
