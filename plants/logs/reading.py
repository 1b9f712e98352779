"""`read_log`: a file as it was exported, to a frame of signals over time."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...subnets.errors import CalandriaError, DataError, require_known
from ..clock import SECONDS_IN
from ..keywords import keywords_of
from . import cells, stamps
from .cells import MAX_READING
from .long import is_long, joined, widened
from .table import Table, read_table

MAX_BYTES = 2 << 30
# Such as Time, t, elapsed_s, run time and time/min.
_ELAPSED = re.compile(
    r"(?i)(?P<core>(elapsed|unix|epoch|run|rel|relative)?[ _]?(date ?time|time ?stamp|time|zeit|date)"
    r"|epoch|elapsed|ts?)([ _/]+(?P<unit>\w+))?|seconds|minutes|hours"
)


def read_log(
    path: str | os.PathLike[str],
    *,
    time: str | Literal[False] | None = None,
    dayfirst: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    separator: str | None = None,
    names: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, a table divided by spaces, a workbook or Parquet. The options are for ambiguous files only.

    The index holds dates, elapsed time, or row numbers where the file has no time. Signals are floats, with NaN
    for no reading; tags of states stay text. ``attrs["units"]`` has the units and ``attrs["notes"]`` says what
    was decided. Rows stay as they were logged: `prepare` puts them on an even grid.
    """
    path = Path(path)
    try:
        require_known([decimal], [None, ".", ","], "a decimal mark")
        if separator is not None and len(separator) != 1:
            raise DataError(f"separator must be one character, not {separator!r}.")
        if not path.is_file():
            raise DataError("There is no such file.")
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"It is larger than the limit of {MAX_BYTES >> 30} GiB. Export it in parts.")
        return _log(read_table(path, separator, decimal, names, sheet, encoding), time, dayfirst, decimal)
    except CalandriaError as error:
        raise DataError(f"{path}: {error}") from None


READING = keywords_of(read_log, {"path"})
"""Its options, with their types."""


def _log(table: Table, time: str | Literal[False] | None, dayfirst: bool | None, decimal: str | None) -> pd.DataFrame:
    notes, units = table.notes, table.units
    table.body = _without_furniture(table)
    if table.body.empty:
        raise DataError("No rows of data were found.")
    table.decimal = decimal or table.decimal or _decimal_of(table)
    parts = []
    for clock, signals in _clocks(table, time):
        body = table.body.loc[:, signals]
        if clock:
            index = _index(table, clock, dayfirst)
            body, index = _timed(table, clock[0], body, index)
        else:
            index = pd.RangeIndex(len(body))
        if clock and (roles := is_long(body, index)):
            parts.append(widened(body, index, roles, lambda column, name: _values(column, name, table), units))
            notes.append(f"It is a long table, with its tags in {roles['tag']!r}.")
        else:
            parts.append(pd.DataFrame({name: _values(body[name], name, table) for name in signals}, index, copy=False))
    if len(parts) > 1:
        notes.append(f"There are {len(parts)} time columns. Each signal follows the one on its left.")
    log = joined(parts) if len(parts) > 1 else parts[0]
    if not log.shape[1]:
        raise DataError(
            "There is a time column, but no signal beside it. If the columns were not told apart, set separator=."
        )
    if not isinstance(log.index, pd.RangeIndex):
        log.index.name = "time"
        if (log.index[1:] < log.index[:-1]).sum() > (log.index[1:] > log.index[:-1]).sum():
            log = log.iloc[::-1]
            notes.append("The newest row came first, so the order is reversed.")
    log.attrs = {"units": {name: units[name] for name in log if units.get(name)}, "notes": notes}
    return log


def _without_furniture(table: Table) -> pd.DataFrame:
    """Drop empty rows, comments, repeated headers and footers."""
    body = table.body
    leading = next((name for name, kind in table.kinds.items() if kind in ("date", "clock", "number")), body.columns[0])
    first = body[leading]
    worded = np.zeros(len(body), bool)
    if not pd.api.types.is_numeric_dtype(first) and not pd.api.types.is_datetime64_any_dtype(first):
        text = first.astype("str")
        suspects = text[~cells.found(text, r"^\s*[+-]?[.,]?\d") & text.notna()]
        worded = body.index.isin(suspects.index[[cells.kind(cell.strip()) in ("text", "empty") for cell in suspects]])
    doubtful = body[worded | first.isna().to_numpy()]
    if doubtful.empty:
        return body
    kinds = doubtful.astype("str").fillna("").map(lambda cell: cells.kind(cell.strip()))
    is_blank = (kinds == "empty").all(axis=1)
    is_text = ~(kinds == "number").any(axis=1) & (kinds[leading] == "text")
    is_comment = doubtful.iloc[:, 0].astype("str").str.match(r"\s*(# |//)")
    data = body.index.difference(
        doubtful.index[(kinds == "text").any(axis=1) | is_blank | (table.kinds[leading] != "number")]
    )
    is_footer = (doubtful.index > (data.max() if len(data) else 0)) & ~(
        (kinds == "date").any(axis=1) & (kinds[leading] == "empty")
    )
    dropped = is_blank | is_text | is_comment | is_footer
    if count := (dropped & ~is_blank).sum():
        table.notes.append(f"{count} line(s) of footers, comments or repeated headers are passed over.")
    return body.drop(doubtful.index[dropped])


def _decimal_of(table: Table) -> str | None:
    """Where the first rows left the mark in doubt, all rows have their say."""
    numeric = [table.body[name] for name, kind in table.kinds.items() if kind == "number"]
    proven = {
        mark for column in numeric if not pd.api.types.is_numeric_dtype(column) for mark in cells.Column(column).marks
    }
    return proven.pop() if len(proven) == 1 else None


def _values(column: Any, name: str, table: Table) -> Any:
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        # The fast parser works in pieces, and may have read some of them as numbers already.
        is_read = (
            column.map(type).isin([float, int]).to_numpy() if column.dtype == object else np.zeros(len(column), bool)
        )
        text = cells.Column(column.mask(is_read))
        values = text.values(name, table.decimal, table.notes, numeric=bool((is_read & column.notna()).any()))
        if values.dtype == object:
            return values
        values[is_read] = column[is_read].astype(float)
        table.units[name] = table.units.get(name) or text.unit or ""
    return np.where(is_void, np.nan, values) if (is_void := np.abs(values) >= MAX_READING).any() else values


def _clocks(table: Table, time: str | Literal[False] | None) -> list[tuple[list[str], list[str]]]:
    """Each clock's columns (a date and a time of day may be two), with the signals that follow it."""
    names, kinds = list(table.kinds), list(table.kinds.values())
    if time:
        require_known([time], names, "a column of the file")
    dated = [i for i, kind in enumerate(kinds) if kind == "date"] or [
        i for i, kind in enumerate(kinds) if kind == "clock"
    ][:1]
    places = [names.index(time)] if time else [] if time is False else dated or _numeric_clock(table)

    def clock(i: int) -> list[str]:
        beside = [names[k] for k in (i + 1, i - 1) if 0 <= k < len(names) and kinds[k] == "clock"]
        return [names[i], *beside[:1]] if kinds[i] == "date" else [names[i]]

    groups = [
        (clock(i), [name for name in names[i:end] if name not in clock(i)])
        for i, end in zip(places, [*places[1:], None], strict=False)
    ]
    if (
        len(groups) > 1
        and places[0] == 0
        and all(any(table.kinds[name] == "number" for name in signals) for _, signals in groups)
    ):
        return groups
    own = groups[0][0] if groups else []
    return [(own, [name for name in names if name not in own])]


def _numeric_clock(table: Table) -> list[int]:
    """A column of numbers is the time if its name says so, or if it comes first, unnamed, and holds Unix time."""
    for i, (name, kind) in enumerate(table.kinds.items()):
        match, unit = _ELAPSED.fullmatch(name), table.units[name].lower()
        is_named = match is not None and (match["unit"] or "s").lower() in SECONDS_IN
        if kind != "number" or not (is_named or i == 0):
            continue
        values = _values(table.body[name], name, table)
        if values.dtype == object or np.isnan(values).all():
            continue
        steps = np.diff(values[np.isfinite(values)])
        one_way = len(steps) > 0 and max((steps >= 0).mean(), (steps <= 0).mean()) > 0.95 and steps.any()
        if len(name) > 2:
            is_time = is_named and (i == 0 or one_way)
        else:  # T and Ts may be temperatures
            is_even = one_way and (name.islower() or np.ptp(steps) < 0.1 * abs(steps.mean()))
            is_time = is_named and (unit in SECONDS_IN if unit else is_even)
        if is_time or (one_way and name.startswith("column") and stamps.epoch_scale(values)):
            return [i]
    return []


def _index(table: Table, clock: Sequence[str], dayfirst: bool | None) -> pd.Index:
    name, column = clock[0], table.body[clock[0]]
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.DatetimeIndex(column).as_unit("us")
    if table.kinds[name] == "number" and (values := _values(column, name, table)).dtype != object:
        return stamps.numeric(values, name, table.units[name], table.notes)
    if table.kinds[name] not in ("date", "clock"):
        raise DataError(f"The column {name!r} holds no times.")
    text: Any = column.astype("str").str.strip()
    if table.kinds[name] == "clock":
        return stamps.times_of_day(text)
    if len(clock) > 1:
        text = (
            text.str.replace(r"[ T]00:00(:00)?$", "", regex=True) + " " + table.body[clock[1]].astype("str").str.strip()
        )
    return stamps.dates(text, dayfirst, table.notes)


def _timed(table: Table, name: str, body: pd.DataFrame, index: pd.Index) -> tuple[pd.DataFrame, pd.Index]:
    """Readings without a time cannot be placed, and must not be lost without a word."""
    untimed = np.asarray(index.isna())
    if not untimed.any():
        return body, index
    if len(lost := body[untimed].dropna(how="all")):
        line = lost.index[0]
        cell = table.body.loc[line, name]
        fault = "no time" if pd.isna(cell) else f"its time {cell!r} cannot be read like the others"
        raise DataError(
            f"Line {line} has readings, but {fault}. Correct the line; or set dayfirst= if the order of the date is "
            "wrong, or time=false to number the rows."
        )
    return body.loc[~untimed], index[~untimed]
