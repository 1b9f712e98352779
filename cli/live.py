"""Rows in and answers out, one line at a time. Once it runs, no line stops it."""

import contextlib
import csv
import difflib
import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..mpc import Controller, SoftSensor
from ..mpc.advisory import answer
from ..mpc.estimation.sensors import number
from ..mpc.move import OK
from ..plants.files import as_csv
from ..plants.logs.layout import split_unit
from ..plants.logs.signals import sources
from ..plants.logs.stamps import numeric
from ..subnets.errors import CalandriaError, listed

_TITLE_LINES = 20
_CLOCKS = ("time", "timestamp", "datetime", "date")
_SWITCHES = {
    **dict.fromkeys(["true", "yes", "on", "manual"], True),
    **dict.fromkeys(["false", "no", "off", "auto"], False),
}
Row = dict[str, Any]
Running = Controller | SoftSensor


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    except csv.Error:
        return []


def _csv_rows(lines: Iterator[str], columns: "_Columns") -> Iterator[Row]:
    """A row with the wrong number of cells is empty, since its values may lie under the wrong names."""
    for header in islice(lines, _TITLE_LINES):
        names = _cells(header, separator := max(",;\t", key=header.count))
        if any(map(columns.tag, names)):
            break
    else:
        raise CalandriaError(f"The input begins with no header that names {listed(columns.tags)}.")
    for row in (_cells(line, separator) for line in lines):
        if row != names:
            row = [cell if separator == "," else cell.replace(",", ".") for cell in row]
            yield dict(zip(names, row, strict=True)) if len(row) == len(names) else {}


def _json_rows(lines: Iterator[str]) -> Iterator[Row]:
    for line in lines:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = {}
        yield row if isinstance(row, dict) else {}


class _Columns:
    """What the columns mean: a tag in any letter case, or a variable's name and one of its settings."""

    def __init__(self, controller: Running) -> None:
        signals = controller.model.plant.signals
        read = [*controller.inputs, *controller.outputs]
        self.tags = list(dict.fromkeys([*read, *sources(read, signals, ())]))
        self._folded = {tag.casefold(): tag for tag in self.tags}
        variables = {**controller.mv, **controller.cv} if isinstance(controller, Controller) else {}
        self._settings = {
            f"{name}{joint}{key}".casefold(): (name, key)
            for name, keys in [
                *((n, vars(v)) for n, v in variables.items()),
                *((n, ["age"]) for n in controller.outputs),
            ]
            for key in keys
            for joint in " ."
        }

    def tag(self, column: str) -> str | None:
        name = column if column in self.tags else split_unit(column)[0]
        return name if name in self.tags else self._folded.get(name.casefold())

    def parted(self, row: Row) -> tuple[Row, dict[str, Row], Any, str]:
        """The readings, the settings by variable, and the time with its unit."""
        readings, settings, stamp, clock = {}, {}, None, ""
        for column, cell in row.items():
            name, unit = split_unit(column)
            if tag := self.tag(column):
                readings[tag] = cell
            elif name.casefold() in self._settings:
                if cell not in ("", None):
                    variable, key = self._settings[name.casefold()]
                    settings.setdefault(variable, {})[key] = _setting(key, cell)
            elif name.casefold() in _CLOCKS:
                stamp, clock = cell, unit
            else:
                readings[name] = cell
                for meant in difflib.get_close_matches(name.casefold(), self._settings, 1, 0.85):
                    variable = self._settings[meant][0]
                    if name.casefold().startswith(f"{variable.casefold()} ") and cell not in ("", None):
                        settings.setdefault(variable, {})[name[len(variable) + 1 :]] = cell  # to be refused by name
        return readings, settings, stamp, clock


def _setting(key: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    value = number(cell)
    return _SWITCHES.get(cell.casefold(), cell) if math.isnan(value) else int(value) if value.is_integer() else value


def _gap(before: Any, stamp: Any, unit: str) -> float:
    """In seconds, or NaN. Of the two orders of day and month, the one that keeps the clock continuous counts."""
    if np.isfinite(values := np.array([number(before), number(stamp)])).all():
        with contextlib.suppress(ValueError, OverflowError), np.errstate(all="ignore"):
            first, second = numeric(values, "time", unit, [])
            return (second - first) / pd.Timedelta(seconds=1)
        return math.nan
    pairs = (
        pd.to_datetime([str(before), str(stamp)], format="mixed", dayfirst=order, errors="coerce", utc=True)
        for order in (False, True)
    )
    return min(((second - first).total_seconds() for first, second in pairs), key=abs)


def _answer(controller: Running, readings: Row, **given: Any) -> Row:
    if isinstance(controller, SoftSensor):
        return controller.step(readings, **given).as_row()
    return answer(controller, controller.step(readings, **given))


def _step(controller: Running, readings: Row, settings: Mapping[str, Row], elapsed: int) -> Row:
    """A mistake in one variable's settings does not hold back another's, which may be a switch to manual."""
    late = {name: (readings.pop(name, None), own.pop("age")) for name, own in settings.items() if "age" in own}
    mistakes = []
    for name, own in settings.items():
        try:
            if own and isinstance(controller, Controller):
                controller.change({name: own})
        except CalandriaError as error:
            mistakes.append(f"The settings of {name!r} were not taken. {error}")
    try:
        result = _answer(controller, readings, late=late, elapsed=elapsed)
    except CalandriaError as error:
        result, mistakes = _answer(controller, readings, elapsed=elapsed), [*mistakes, str(error)]
    if mistakes:
        result["status"] = "bad setting" + f", {result['status']}" * (result["status"] != OK)
        result["notes"] = " ".join([*mistakes, result["notes"]]).strip()
    return result


def serve(
    controller: Running, lines: Iterable[str], as_json: bool, constants: Mapping[str, float], state: Path | None
) -> Iterator[str]:
    """One answer for each line that is not blank, after the header. It goes on from `state`, and keeps that fresh."""
    columns, result, waiting = _Columns(controller), {}, {}
    before, saved = (controller.restore(state), state.stat().st_mtime) if state and state.exists() else (None, math.nan)
    filled = (line for line in lines if line.strip())
    for row in _json_rows(filled) if as_json else _csv_rows(filled, columns):
        readings, settings, stamp, unit = columns.parted(row)
        is_first = not result
        if is_first and not as_json and all(math.isnan(number(cell)) for cell in readings.values()):
            continue  # a row of units
        # Missed samples are waited out. A clock that jumps back, as in autumn, counts as one sample.
        gap = _gap(before, stamp, unit) if before and stamp is not None else math.nan
        samples = (time.time() - saved if is_first and not gap > 0 else gap) / controller.seconds
        settings = waiting | {name: waiting.get(name, {}) | own for name, own in settings.items()}
        if -0.5 < samples < 0.5 and not is_first:
            due = f"A row is due every {controller.seconds:g} s. The last answer stands, and settings wait."
            result |= {"status": "too early", "notes": due}
            waiting = {name: {key: v for key, v in own.items() if key != "age"} for name, own in settings.items()}
        else:
            elapsed = round(samples) if 1 < samples < math.inf else 1
            result = _step(controller, {**constants, **readings}, settings, elapsed)
            before, waiting = None if stamp is None else str(stamp), {}
            try:
                if state:
                    controller.save(state, time=before)
            except OSError as error:  # a full disk must not stop the control
                result["notes"] = f"{result['notes']} {error.strerror}.".strip()
        if as_json:
            finite = {
                key: None if value != value or value in (math.inf, -math.inf) else value
                for key, value in result.items()
            }
            yield json.dumps({"time": stamp} | finite)
        else:
            table = as_csv(pd.DataFrame([result], pd.Index([str(stamp or "")], name="time"))).removesuffix("\n")
            yield table if is_first else table.split("\n", 1)[1]
