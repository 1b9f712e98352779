"""Time columns: dates in any usual order, times of day, epochs and elapsed time."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from ...subnets.arrays import Floats
from ...subnets.errors import DataError
from ..clock import SECONDS_IN
from .cells import CLOCK, DATE, RESPELLINGS, YEARLESS, Texts, replaced, respelt
from .months import month_numbers

DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datum)($|[\W_]|time)")
_ORDERS = {"day first": "cba", "month first": "cab", "year first": "abc"}  # where year, month and day stand
_MOST_WORDS = 50  # that are looked up as months
_SMOOTHER = 2  # how many times more continuous one order must be than another
_compute: Any = pyarrow.compute
_COUNTS = {
    ".NET ticks": (1e7, -62135596800, (1997, 2100)),
    "Windows file time": (1e7, -11644473600, (1980, 2100)),
    "seconds since 1904": (1, -2082844800, (1996, 2060)),
    "Unix time": (1, 0, (1980, 2100)),
    "Unix time in milliseconds": (1e3, 0, (1980, 2100)),
    "Unix time in microseconds": (1e6, 0, (1980, 2100)),
    "Unix time in nanoseconds": (1e9, 0, (1980, 2100)),
}
"""Ways to count time: the counts in a second, the origin in Unix time, and the years in which each is recognised."""
_DAY_NUMBERS = {"spreadsheet dates": 25569, "MATLAB date numbers": 719529, "Julian dates": 2440587.5}
"""The number of 1 January 1970 in each."""
_YEAR = 365.25 * 86400


def _fields(texts: Texts, pattern: str) -> dict[str, Floats]:
    """The pattern's groups as numbers: NaN where a row does not match, and 0 for a part that it leaves out."""
    found = _compute.extract_regex(pyarrow.array(texts, pyarrow.string()), f"^(?:{pattern})$")
    found = found.combine_chunks() if isinstance(found, pyarrow.ChunkedArray) else found
    matched, fields = found.is_valid().to_numpy(zero_copy_only=False), {}
    for field, part in zip(found.type, found.flatten(), strict=True):
        coded = part.fill_null("").dictionary_encode()  # each spelling is read once
        spelt = coded.dictionary.to_pylist()
        words = [text for text in spelt if text[:1].isalpha()] if field.name in ("a", "b") else []
        months = month_numbers(words[:_MOST_WORDS]) if words else {}
        values = np.array([months.get(text) or _value(field.name, text) for text in spelt], float)
        fields[field.name] = np.where(matched, values[coded.indices.to_numpy()], np.nan)
        fields[f"{field.name} is a word"] = np.array(bool(words))
    return fields


def _value(field: str, text: str) -> float:
    if not text:
        return 0
    if field == "half":
        return 1 + (text in "Pp")
    if field == "offset":
        return int(text[0] + "60") * (60 * int(text[1:3]) + int(text[3:].lstrip(":") or 0))
    return float(text.replace(",", ".")) if text[0].isdigit() else np.nan


def _seconds_of_day(fields: dict[str, Floats]) -> Floats:
    hour = np.where(fields["half"] > 0, fields["hour"] % 12 + 12 * (fields["half"] - 1), fields["hour"])
    return np.where(
        (fields["minute"] < 60) & (fields["second"] < 61),
        3600 * hour + 60 * fields["minute"] + fields["second"],
        np.nan,
    )


def days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Since 1970, or NaN for a date that does not exist."""
    year = np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (year > 1677) & (year < 2262)
    months = np.where(exists, (year - 1970) * 12 + month - 1, 0).astype(int).astype("M8[M]")
    first, following = (m.astype("M8[D]").astype(int) for m in (months, months + np.timedelta64(1, "M")))
    return np.where(exists & (first + day <= following), first + day - 1, np.nan)


def _roughness(seconds: Floats) -> float:
    """The distance that a clock travels, in its usual steps."""
    steps = np.abs(np.diff(seconds[np.isfinite(seconds)]))
    return float(steps.sum() / np.median(steps[steps > 0])) if steps.any() else 0.0


def _micro(seconds: Floats) -> Any:
    is_time = np.abs(seconds) < 9e9  # up to the year 2255
    return np.where(
        is_time, np.round(np.where(is_time, seconds, 0) * 1e6).astype("m8[us]"), np.timedelta64("NaT", "us")
    )


def dated(seconds: Floats) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.datetime64(0, "us") + _micro(seconds))


def elapsed(seconds: Floats) -> pd.TimedeltaIndex:
    return pd.TimedeltaIndex(_micro(seconds))


def dates(texts: Texts, dayfirst: bool | None, notes: list[str]) -> pd.DatetimeIndex:
    """NaT where a cell is no date. Stamps with an offset come back in UTC."""
    with contextlib.suppress(pyarrow.ArrowInvalid):  # plain ISO dates need no more than this
        return pd.DatetimeIndex(pyarrow.array(texts).cast(pyarrow.timestamp("us")).to_numpy(zero_copy_only=False))
    written = texts.dropna()
    example = str(written.iloc[0])
    # Midnight may be a bare date, so one cell does not show the whole spelling.
    spellings = [respelt(cell) for cell in written.iloc[np.linspace(0, len(written) - 1, 20).astype(int)]]
    for pattern in (pattern for pattern in RESPELLINGS if any(pattern in used for _, used in spellings)):
        texts = replaced(texts, pattern, RESPELLINGS[pattern])
    if re.fullmatch(YEARLESS, spellings[0][0]):
        return _without_year(_fields(texts, YEARLESS), example, dayfirst, notes)
    fields = _fields(texts, DATE)
    clock = _seconds_of_day(fields) - fields["offset"]
    readings = {order: 86400 * days(*(fields[part] for part in parts)) + clock for order, parts in _ORDERS.items()}
    has_zone = any(re.search(r"\d:\d.*(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$", cell) for cell, _ in spellings)
    order = _stated_order(fields, dayfirst) or _order(readings, example, notes)
    return dated(readings[order]).tz_localize("UTC" if has_zone else None)


def _stated_order(fields: dict[str, Floats], dayfirst: bool | None) -> str | None:
    """The order that the spelling or the user gives, if either does."""
    if fields["a is a word"]:
        return "month first"
    if (fields["a"] > 31).any():
        return "year first"
    if fields["b is a word"] or dayfirst:
        return "day first"
    return None if dayfirst is None else "month first"


def _without_year(fields: dict[str, Floats], example: str, dayfirst: bool | None, notes: list[str]) -> pd.DatetimeIndex:
    """From 2001 on, or so that a 29 February falls in 2000. A fall of more than half a year is the next year."""
    readings = {}
    for order, (month, day) in {
        "day first": (fields["b"], fields["a"]),
        "month first": (fields["a"], fields["b"]),
    }.items():
        year = np.cumsum(pd.Series(month).ffill().diff().to_numpy() < -6)
        leap = year[(month == 2) & (day == 29)]
        readings[order] = 86400 * days(year + (2000 - leap[0] if len(leap) else 2001), month, day) + _seconds_of_day(
            fields
        )
    index = dated(
        readings.get(_stated_order(fields, dayfirst) or _order(readings, example, notes), readings["day first"])
    )
    notes.append(f"The dates have no year, and are placed in {index.min().year}.")
    return index


def _order(readings: Mapping[str, Floats], example: str, notes: list[str]) -> str:
    most = max(np.isfinite(seconds).sum() for seconds in readings.values())
    rough = {order: _roughness(seconds) for order, seconds in readings.items() if np.isfinite(seconds).sum() == most}
    usual = [value for order, value in rough.items() if order != "year first"]
    if usual and _SMOOTHER * rough.get("year first", 0) >= min(usual):
        rough.pop("year first", None)  # with two digits it is rare, so it has to be clearly the best
    best, *others = sorted(rough, key=rough.__getitem__)
    others = [order for order in others if not np.array_equal(readings[order], readings[best], equal_nan=True)]
    if others and rough[others[0]] <= _SMOOTHER * rough[best]:
        raise DataError(
            f"Dates such as {example!r} can be read day first or month first, and neither gives a more continuous "
            "clock. Set dayfirst=true or dayfirst=false."
        )
    notes.append(f"Dates are read {best}" + (", because only that gives a continuous clock." if others else "."))
    return best


def durations(texts: Texts) -> Floats:
    """Hours, minutes and seconds, as seconds."""
    fields = _fields(texts, CLOCK)
    return 86400 * fields["days"] + _seconds_of_day(fields)


def times_of_day(texts: Texts) -> pd.TimedeltaIndex:
    """Since the first midnight. A fall of more than twelve hours is the next day, unless the hours go on past 24."""
    seconds = durations(texts)
    known = np.isfinite(seconds)
    if not (seconds > 86400).any():
        seconds[known] += 86400 * np.cumsum(np.diff(seconds[known], prepend=0) < -43200)
    return elapsed(seconds)


def time_of_day_in_numbers(values: Floats) -> Floats | None:
    """Seconds since midnight, if the numbers are fractions of a day, or digits such as 1430 or 143000."""
    known = values[np.isfinite(values)]
    if known.min() >= 0 and 0 < known.max() < 1:
        return _rounded(86400 * values, known)
    if known.min() < 0 or known.max() < 100 or (known % 1).any():
        return None
    seconds = _seconds_in_digits(values if known.max() > 2400 else 100 * values)
    return seconds if np.isfinite(seconds).sum() == len(known) else None


def _seconds_in_digits(times: Floats) -> Floats:
    """From numbers such as 143000, or NaN for a time that does not exist."""
    hours, rest = np.divmod(times, 1e4)
    minutes, seconds = np.divmod(rest, 100)
    return np.where((hours <= 24) & (minutes < 60) & (seconds < 60), 3600 * hours + 60 * minutes + seconds, np.nan)


def _from_digits(values: Floats) -> Floats | None:
    """Seconds since 1970, if the numbers are dates such as 20260115, with or without hours, minutes and seconds."""
    for pairs in range(4):
        date, time = np.divmod(values, 100.0**pairs)
        if 19000101 <= np.nanmedian(date) <= 21001231:
            seconds = 86400 * days(date // 1e4, date // 100 % 100, date % 100)
            seconds += _seconds_in_digits(time * 100.0 ** (3 - pairs))
            seconds[(values % 1 != 0) & (pairs < 3)] = np.nan  # only seconds have decimals
            # A counter in this range runs through numbers that are no dates. One slip is reported by its line.
            if (np.isfinite(values) & np.isnan(seconds)).sum() <= 0.01 * len(values):
                return seconds
    return None


def _from_day_numbers(values: Floats, name: str) -> tuple[str, Floats] | None:
    """Elapsed seconds come in the same range, so the name or the step must speak for days."""
    known = values[np.isfinite(values)]
    steps = np.abs(np.diff(known))
    step = np.median(steps[steps > 0]) if steps.any() else 1
    is_half_hours = step < 1 and abs(48 * step - round(48 * step)) < 0.02
    if not (step < 0.05 or is_half_hours or "dat" in name.lower() or (step <= 1 and "stamp" in name.lower())):
        return None
    for kind, zero in _DAY_NUMBERS.items():
        if known.min() > zero and 86400 * (known.max() - zero) < 130 * _YEAR:
            return kind, _rounded((values - zero) * 86400, known)
    return None


def _rounded(seconds: Floats, day_numbers: Floats) -> Floats:
    """To the whole minutes or seconds that were meant, where the day numbers were written with too few decimals."""
    decimals = next((count for count in range(10) if np.array_equal(day_numbers.round(count), day_numbers)), 10)
    for grain in (60, 1):
        whole = grain * np.round(seconds / grain)
        if np.nanmax(np.abs(seconds - whole)) <= 86400 * 10.0**-decimals < grain:
            return whole
    return np.round(seconds, 3)


def _calendar(values: Floats, name: str, unit: str) -> tuple[str, Floats] | None:
    """The way in which the numbers are dates, and their seconds since 1970; or None if they are not."""
    if unit not in SECONDS_IN:
        if (seconds := _from_digits(values)) is not None:
            return "year, month and day in digits", seconds
        if DATE_NAME.search(name) and 10101 <= np.nanmedian(values) <= 991231 and not _from_day_numbers(values, name):
            seconds = _from_digits(values + 2e7)
            return None if seconds is None else ("year, month and day in digits", seconds)
    for kind, (per_second, origin, (first, last)) in _COUNTS.items():
        if first <= 1970 + (np.nanmedian(values) / per_second + origin) / _YEAR <= last:
            return f"{kind}, in UTC", values / per_second + origin
    return None if unit in SECONDS_IN else _from_day_numbers(values, name)


def _unit_of(name: str, unit: str) -> str:
    return (unit or re.split(r"[\W_]+", name.rstrip("_"))[-1]).lower()


def holds_dates(values: Floats, name: str) -> bool:
    """Whether a column of numbers reads as dates."""
    return _calendar(values, name, _unit_of(name, "")) is not None


def numeric(values: Floats, name: str, unit: str, notes: list[str]) -> pd.DatetimeIndex | pd.TimedeltaIndex:
    """A column of numbers that is known to be the time: dates in one of their spellings, or else elapsed time."""
    word = _unit_of(name, unit)
    if np.isfinite(values).any() and (calendar := _calendar(values, name, word)):
        notes.append(f"{name!r} is read as {calendar[0]}.")
        return dated(calendar[1])
    if word not in SECONDS_IN:
        if unit:
            raise DataError(f"The time column {name!r} is in {unit!r}, which is not a unit of time.")
        ends_in_year = np.all((values > 1e6) & (np.abs(values % 1e4 - 2020) < 30))  # such as 25012026
        if DATE_NAME.search(name) or ends_in_year:
            raise DataError(f"The column {name!r} holds numbers such as {values[0]:.15g}, which are no known dates.")
        notes.append(f"{name!r} has no unit, and is read as elapsed seconds.")
    return elapsed(values * SECONDS_IN.get(word, 1))
