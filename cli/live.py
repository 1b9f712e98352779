"""Rows in and answers out, one line at a time. Once it runs, no line stops it."""

import csv
import difflib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from ..mpc import Controller
from ..mpc.advisory import answer
from ..mpc.estimation.sensors import number
from ..mpc.move import OK
from ..plants.clock import SECONDS_IN
from ..plants.files import as_csv
from ..plants.logs.layout import split_unit
from ..plants.logs.signals import sources
from ..subnets import CalandriaError

_CLOCKS = ("time", "timestamp", "datetime", "date")
_SWITCHES = {
    **dict.fromkeys(["true", "yes", "on", "manual"], True),
    **dict.fromkeys(["false", "no", "off", "auto"], False),
}
Row = dict[str, Any]


def _csv_rows(lines: Iterator[str]) -> Iterator[Row]:
    """A row with the wrong number of cells is empty, since its values may lie under the wrong names."""
    header = next(lines, "")
    separator = max(",;\t", key=header.count)

    def cells(line: str) -> list[str]:
        try:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        except csv.Error:
            return []

    names = cells(header)
    for row in map(cells, lines):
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

    def __init__(self, controller: Controller) -> None:
        signals = controller.model.plant.signals
        read = [*controller.inputs, *controller.outputs]
        self._tags = [*read, *sources(read, signals, signals.values()), *signals.values()]
        self._settings = {
            f"{name}{joint}{key}".casefold(): (name, key)
            for name, keys in [
                *((n, vars(v)) for n, v in {**controller.mv, **controller.cv}.items()),
                *((n, ["age"]) for n in controller.outputs),
            ]
            for key in keys
            for joint in " ."
        }

    def parted(self, row: Row) -> tuple[Row, dict[str, Row], Any, float]:
        """The readings, the settings by variable, and the time as given and in seconds."""
        readings, settings, stamp, seconds = {}, {}, None, math.nan
        folded = {tag.casefold(): tag for tag in self._tags}
        for column, cell in row.items():
            name, unit = (column, "") if column in self._tags else split_unit(column)
            if name in self._tags or name.casefold() in folded:
                readings[name if name in self._tags else folded[name.casefold()]] = cell
            elif name.casefold() in self._settings:
                if cell not in ("", None):
                    variable, key = self._settings[name.casefold()]
                    settings.setdefault(variable, {})[key] = _setting(key, cell)
            elif name.casefold() in _CLOCKS:
                stamp, seconds = cell, _seconds(cell, unit)
            else:
                readings[name] = cell
                for meant in difflib.get_close_matches(name.casefold(), self._settings, 1, 0.85):
                    variable = self._settings[meant][0]
                    if name.casefold().startswith(f"{variable.casefold()} ") and cell not in ("", None):
                        settings.setdefault(variable, {})[name[len(variable) + 1 :]] = cell  # to be refused by name
        return readings, settings, stamp, seconds


def _setting(key: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    value = number(cell)
    return _SWITCHES.get(cell.casefold(), cell) if math.isnan(value) else int(value) if value.is_integer() else value


def _seconds(cell: Any, unit: str) -> float:
    if not math.isnan(value := number(cell)):
        return value * SECONDS_IN.get(unit.casefold(), 1)
    moment = pd.to_datetime(str(cell), format="ISO8601", errors="coerce", utc=True)
    return math.nan if pd.isna(moment) else moment.timestamp()


def _step(controller: Controller, readings: Row, settings: Mapping[str, Row], elapsed: int) -> Row:
    """A mistake in one variable's settings does not hold back another's, which may be a switch to manual."""
    late = {name: (readings.pop(name, None), own.pop("age")) for name, own in settings.items() if "age" in own}
    mistakes = []
    for name, own in settings.items():
        try:
            controller.change({name: own} if own else {})
        except CalandriaError as error:
            mistakes.append(f"The settings of {name!r} were not taken. {error}")
    try:
        result = answer(controller, controller.step(readings, late=late, elapsed=elapsed))
    except CalandriaError as error:
        result, mistakes = answer(controller, controller.step(readings, elapsed=elapsed)), [*mistakes, str(error)]
    if mistakes:
        result["status"] = "bad setting" + f", {result['status']}" * (result["status"] != OK)
        result["notes"] = " ".join([*mistakes, result["notes"]]).strip()
    return result


def serve(controller: Controller, lines: Iterable[str], as_json: bool) -> Iterator[str]:
    """One answer for each line that is not blank, after the header."""
    columns, before, result, waiting = _Columns(controller), math.nan, {}, {}
    for row in (_json_rows if as_json else _csv_rows)(line for line in lines if line.strip()):
        readings, settings, stamp, seconds = columns.parted(row)
        # Missed samples are waited out. A clock that jumps back, as in autumn, counts as one sample.
        samples, is_first = (seconds - before) / controller.seconds, not result
        settings = waiting | {name: waiting.get(name, {}) | own for name, own in settings.items()}
        if -0.5 < samples < 0.5:
            due = f"A row is due every {controller.seconds:g} s. The last answer stands, and settings wait."
            result |= {"status": "too early", "notes": due}
            waiting = {name: {key: v for key, v in own.items() if key != "age"} for name, own in settings.items()}
        else:
            result, waiting = _step(controller, readings, settings, round(samples) if 1 < samples < math.inf else 1), {}
            before = before + controller.seconds if math.isnan(seconds) else seconds
        if as_json:
            finite = {
                key: None if value != value or value in (math.inf, -math.inf) else value
                for key, value in result.items()
            }
            yield json.dumps({"time": stamp} | finite)
        else:
            table = as_csv(pd.DataFrame([result], pd.Index([str(stamp or "")], name="time"))).removesuffix("\n")
            yield table if is_first else table.split("\n", 1)[1]
