"""Which columns of a table are its clock, and which signals follow each clock where there are several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats
from ...subnets.errors import DataError, listed, require_known
from ..clock import SECONDS_IN, spelt
from . import cells, stamps
from .batches import BATCH_NAME
from .date_parts import date_from_parts, with_time_parts
from .findings import Findings
from .layout import TIME_NAME
from .table import Table
from .values import numbers_of, values_of

# Such as Time, t, elapsed_s, run time and time/min.
_PLAIN_NAME = re.compile(
    r"(?i)_?(?P<core>(elapsed|unix|epoch|run|batch|process|rel|relative)?[ _]?(date ?time|time ?stamp|time|zeit|date)"
    r"|epoch|elapsed|(?P<unsure>ts?|tout|temps|tiempo|tempo|tijd|czas|время|时间|時間))"
    r"([ _/]+(?P<unit>[^\W_]+))?[\d._]*|seconds|minutes|hours"
)
_TIME_OF_DAY = re.compile(r"(?i)(time|(uhr)?zeit|heure|hora|hhmm(ss)?)_*")
_LOOKS_LIKE_A_DATE = r"\d:\d\d|^\d{1,4}[-./ ][^-./ ]{1,12}[-./ ]+\d{2,4}\b|^\d{4}-?[WQ]\d"
_FIRST_ROWS, _SAMPLE_ROWS = 200, 20_000


@dataclass(frozen=True)
class TableClock:
    columns: list[str]
    """Those that it was read from: none, if the header states it or the rows are only numbered."""
    index: pd.Index
    """With NaT for a row that has no time."""
    signals: list[str]


def clocks_of(table: Table) -> list[TableClock]:
    """One clock, or one for each group of signals that has its own."""
    names, time = list(table.body), table.options.time
    if time is False:
        return [TableClock([], pd.RangeIndex(len(table.body)), names)]
    if time:
        require_known([time], names, "a column of the file")
    candidates = [time] if time else _candidates(table)
    if not time and not any(table.kinds[name] != "clock" for name in candidates):
        _require_no_unread_dates(table)
    if not candidates:
        return _without_time_column(table)

    # The clock tells the rows apart. A batch's start or the day of the last calibration does not.
    distinct = dict.fromkeys(candidates, 1)
    if len(candidates) > 1:
        sample = table.body.iloc[:_SAMPLE_ROWS]
        distinct = {name: len(sample[_columns(table, name)].dropna().drop_duplicates()) for name in candidates}
    main = _read(table, next(name for name in candidates if 2 * distinct[name] >= max(distinct.values())))
    main = _with_time_parts(main, table)
    others = (_own_clock(table, name, main) for name in candidates if name not in main.columns)
    clocks = _with_signals([main, *filter(None, others)], table)
    if len(clocks) > 1:
        table.findings.notes.append(f"There are {len(clocks)} time columns. Each signal follows the one beside it.")
    elif dated := [name for name in clocks[0].signals if table.kinds[name] == "date" and not time]:
        table.findings.notes.append(
            f"The clock is {main.columns[0]!r}, and not {listed(dated, 3)}. Set time= for another."
        )
    return clocks


def _is_plain(name: str) -> bool:
    """Whether a name says "time" and no more, apart from a unit."""
    match = _PLAIN_NAME.fullmatch(name)
    return match is not None and (match["unit"] or "s").lower() in SECONDS_IN


def _is_even(steps: Floats) -> bool:
    """Whether most of a clock's steps are the same."""
    usual = np.median(steps) if len(steps) else 0
    return bool(usual and np.isclose(steps, usual, rtol=0.01, atol=0).mean() > 0.75)


def _candidates(table: Table) -> list[str]:
    """The columns that could be the clock, the likeliest first."""
    names = [name for name, kind in table.kinds.items() if kind in ("date", "clock") or _is_numeric_time(table, name)]
    paired = {other for name in names for other in _columns(table, name)[1:]}
    names = [name for name in names if name not in paired]
    head = replace(table, body=table.body.iloc[:_FIRST_ROWS], findings=Findings())

    def ticks_evenly(name: str) -> bool:
        try:
            index: Any = _read(head, name).index.dropna()
        except DataError:
            return False
        return _is_even(np.diff(index.unique().asi8))

    def rank(name: str) -> tuple[bool, ...]:
        is_date = table.kinds[name] == "date" or len(_columns(table, name)) > 1
        is_full, is_plain = bool(head.body[name].notna().all()), _is_plain(name)
        is_even = is_plain or ticks_evenly(name)
        return is_date, table.kinds[name] == "clock", is_plain, is_full, is_even, bool(TIME_NAME.search(name))

    return sorted(names, key=rank, reverse=True) if len(names) > 1 else names


def _is_numeric_time(table: Table, name: str) -> bool:
    """Whether a column of numbers is a clock, by its name and by the way it runs."""
    is_first, is_plain, unit = name == table.body.columns[0], _is_plain(name), table.units[name].lower()
    is_hinted = is_plain or bool(TIME_NAME.search(name) or re.match("(?i)y+m+d+", name))
    if table.kinds[name] != "number" or not (is_first or is_hinted):
        return False
    if (values := numbers_of(table, name)) is None:
        return is_plain and is_first and table.body[name].count() > 0  # so that its fault is reported
    known = values[np.isfinite(values)]
    steps = np.diff(known)
    is_one_way = steps.any() and max((steps >= 0).mean(), (steps <= 0).mean()) > 0.95
    # It rises, though it may start again for each batch or each tag.
    rises = len(steps) > 0 and (steps > 0).mean() > 0.6 and (known[1:][steps < 0] == known[0]).all()
    may_be_dates = is_one_way and not unit and not BATCH_NAME.fullmatch(name) and _is_even(steps[steps != 0])
    if (is_hinted or may_be_dates) and stamps.holds_dates(known, name):
        return True
    if name.startswith("column"):  # in a file with no header
        return bool(is_one_way and stamps.holds_dates(known, name))
    if not is_plain:  # such as Culture time (h), and unlike Residence time (min)
        return bool(is_hinted and unit in SECONDS_IN and rises and known[0] == 0)
    match: Any = _PLAIN_NAME.fullmatch(name)
    if not match["unsure"]:
        return bool(is_first or is_one_way or rises)
    # T and Ts may be temperatures.
    if unit or match["unit"]:
        return not unit or unit in SECONDS_IN
    return bool((is_one_way and np.ptp(steps) < 0.1 * abs(steps.mean())) or (name.islower() and (is_one_way or rises)))


def _holds_bare_dates(table: Table, name: str) -> bool:
    """Whether a column has dates with no time of day, or with midnight throughout."""
    if table.kinds[name] == "number":
        values = numbers_of(table, name)
        if values is None or np.nanmax(values) > 3e7 or np.nanmax(values % 1):  # with hours, as digits or as a fraction
            return False
        return stamps.holds_dates(values, name)
    text = table.body[name].iloc[:_SAMPLE_ROWS].dropna().astype("str")
    is_bare = ~cells.found(text, r"\d:\d\d") | cells.found(text, r"(^|\D)(0?0:00(:00)?|12:00(:00)? AM)$")
    return table.kinds[name] == "date" and bool(is_bare.all())


def _time_of_day(table: Table, name: str) -> Floats | None:
    """The seconds since midnight, if a column holds such times."""
    if table.kinds[name] == "clock":
        return stamps.durations(table.body[name].astype("str").str.strip())
    is_named = table.kinds[name] == "number" and _TIME_OF_DAY.fullmatch(name) and not table.units[name]
    values = numbers_of(table, name) if is_named else None
    return None if values is None else stamps.time_of_day_in_numbers(values)


def _columns(table: Table, name: str) -> list[str]:
    """A date that has no time of day takes it from another column: one that is named so, or else the nearest."""
    names = list(table.kinds)
    times = [other for other in names if table.kinds[other] == "clock" or _time_of_day(table, other) is not None]
    if not times or name in times or not _holds_bare_dates(table, name):
        return [name]

    def distance(other: str) -> tuple[bool, float]:
        return not _TIME_OF_DAY.fullmatch(other), abs(names.index(other) - names.index(name) - 0.25)

    return [name, min(times, key=distance)]


def _read(table: Table, name: str) -> TableClock:
    columns, column, notes = _columns(table, name), table.body[name], table.findings.notes
    kinds = [table.kinds[name] for name in columns]
    if kinds[0] == "number" and (values := values_of(column, name, table)).dtype != object:
        try:
            index = stamps.numeric(values, name, table.units[name], notes)
        except DataError as error:
            advice = table.options.advice(time="Set time= to another column, or to false.")
            raise DataError(f"{error}{advice}") from None
    elif kinds[0] not in ("date", "clock") or not column.count():
        raise DataError(f"The column {name!r} holds no times that can be read, in any usual way to write them.")
    elif pd.api.types.is_datetime64_any_dtype(column) and len(columns) == 1:
        index = pd.DatetimeIndex(column).as_unit("us")
    elif kinds[0] == "clock":
        index = stamps.times_of_day(column.astype("str").str.strip())
    else:
        text: Any = column.astype("str").str.strip()
        if kinds == ["date", "clock"]:  # together, since a continuous clock tells the order of day and month
            text = text.str.replace(r"[ T]\d+:00(:00)?( AM)?$", "", regex=True)
            text += " " + table.body[columns[1]].astype("str").str.strip()
        index = stamps.dates(text, table.options.dayfirst, notes)
    if len(columns) > 1 and "number" in kinds:
        index = index + stamps.elapsed(np.asarray(_time_of_day(table, columns[1])))
        notes.append(f"{columns[1]!r} is read as the time of day.")
    return TableClock(columns, index, [])


def _with_time_parts(clock: TableClock, table: Table) -> TableClock:
    index, parts = with_time_parts(clock.index, table, clock.columns)
    return TableClock([*clock.columns, *parts], index, [])


def _stem(table: Table, name: str) -> str:
    """A time column's name, without numbers and without the name of a signal beside it."""
    names = list(table.kinds)
    place = names.index(name)
    neighbours = names[max(place - 1, 0) : place + 2]
    foreign = {word for other in neighbours if other != name for word in re.findall(r"[^\W\d_]+", other.lower())}
    stem = [word for word in re.findall(r"[^\W\d_]+", name.lower()) if word not in foreign | {"column"}]
    return " ".join(stem) or "time"


def _own_clock(table: Table, name: str, main: TableClock) -> TableClock | None:
    """Another time column, if it is the clock of the signals beside it, and not a reading that is a date."""
    first = main.columns[0]
    is_named_alike = _stem(table, name) == _stem(table, first)
    if table.kinds[name] != table.kinds[first] or (table.kinds[name] != "date" and not is_named_alike):
        return None
    try:
        clock = _read(replace(table, findings=Findings()), name)
    except DataError:
        if is_named_alike:
            raise
        return None
    if is_named_alike:
        return clock
    own, other = (one.index.dropna().tz_localize(None) for one in (clock, main))  # pyright: ignore[reportAttributeAccessIssue]
    if own.empty or other.empty or own.duplicated().mean() > 0.1 or own.max() < other.min() or other.max() < own.min():
        return None
    # A date that keeps pace with the clock row by row, such as the time of each day's maximum, belongs to the row.
    spans = sorted([own.max() - own.min(), other.max() - other.min()])
    keeps_pace = np.array_equal(clock.index.isna(), main.index.isna()) and spans[0] >= 0.75 * spans[1]
    return None if keeps_pace or not (own.is_monotonic_increasing or own.is_monotonic_decreasing) else clock


def _with_signals(clocks: Sequence[TableClock], table: Table) -> list[TableClock]:
    """Each clock has the columns up to the next one. If that does not fit, the first of `clocks` has them all."""
    names, main = list(table.kinds), clocks[0]
    owners = {name: k for k, clock in enumerate(clocks) for name in clock.columns}
    if names[-1] in owners and names[0] not in owners:  # the values stand before their times
        names.reverse()
    signals: list[list[str]] = [[] for _ in clocks]
    owner = 0
    for name in names:
        owner = owners.get(name, owner)
        if name not in owners:
            signals[owner].append(name)

    def fits(clock: TableClock, own: list[str]) -> bool:
        has_readings = any(table.kinds[name] in ("number", "missing", "text") for name in own)
        return has_readings and not table.body.loc[np.asarray(clock.index.isna()), own].count().any()

    if len(clocks) > 1 and all(map(fits, clocks, signals, strict=True)):
        timed = [replace(clock, signals=own) for clock, own in zip(clocks, signals, strict=True)]
        return sorted(timed, key=lambda clock: list(table.kinds).index(clock.columns[0]))
    for k in range(1, len(clocks)):
        if not fits(clocks[k], signals[k]):
            return _with_signals([*clocks[:k], *clocks[k + 1 :]], table)
    return [replace(main, signals=[name for name in table.kinds if name not in main.columns])]


def _require_no_unread_dates(table: Table) -> None:
    """Numbering the rows of a log that has dates would hide its gaps and its sample time."""
    if sum(cells.kind(name) == "date" for name in table.kinds) > len(table.kinds) / 2:
        raise DataError("Its dates run along the header. Transpose it, or set time=false to number the rows.")
    for name, kind in table.kinds.items():
        sample = (
            table.body[name].iloc[:_FIRST_ROWS].dropna().astype("str") if kind in ("text", "number") else pd.Series()
        )
        if sample.nunique() < 2:
            continue
        if kind == "number":
            is_dated = stamps.DATE_NAME.search(name) and not date_from_parts(table)
        else:
            pattern = r"\d.*\d" if _PLAIN_NAME.fullmatch(name) or TIME_NAME.search(name) else _LOOKS_LIKE_A_DATE
            is_dated = sample.str.contains(pattern).mean() > 0.5
        if is_dated:
            raise DataError(
                f"The column {name!r} seems to hold dates or times, but {sample.iloc[0]!r} cannot be read as one. "
                "Export them like 2026-03-01 14:00:00, or set time=false to number the rows."
            )


def _without_time_column(table: Table) -> list[TableClock]:
    """The clock from columns of years, months and days; or from the header's sample time; or row numbers."""
    names, rows = list(table.body), len(table.body)
    if dated := date_from_parts(table):
        index, parts = dated
        return _with_signals([_with_time_parts(TableClock(parts, index, []), table)], table)
    if not table.steps:
        return [TableClock([], pd.RangeIndex(rows), names)]

    clocks = []
    for name, step in table.steps.items():
        # The column under the statement is a clock if it counts from zero in such steps.
        values = numbers_of(table, name) if name else None
        known = np.zeros(0) if values is None else step.unit * values[np.isfinite(values)]
        if name and values is not None and len(known) > 1 and np.isclose(np.median(np.diff(known)), step.seconds, 0.01):
            clocks.append(TableClock([name], stamps.elapsed(step.unit * values), []))
    seconds = sorted({step.seconds for step in table.steps.values()})
    if clocks:
        clocks = _with_signals(clocks, table)
    elif len(seconds) > 1:
        raise DataError(f"The header states {len(seconds)} sample times, but the rows have no times. Export them too.")
    else:
        blank = [name for name in table.steps if name and not table.body[name].count()]
        clocks = [TableClock([], stamps.elapsed(seconds[0] * np.arange(rows)), [n for n in names if n not in blank])]
    note = f"The header gives the sample time, {' and '.join(map(spelt, seconds))}"
    try:
        start = stamps.dates(pd.Series([table.start]), table.options.dayfirst, [])[0] if table.start else pd.NaT
    except DataError:
        start, note = pd.NaT, f"{note}. Its start, {table.start}, counts only if you set dayfirst=true or false"
    table.findings.notes.append(f"{note}." if pd.isna(start) else f"{note}, and the start, {start}.")
    return clocks if pd.isna(start) else [replace(clock, index=start + clock.index) for clock in clocks]
