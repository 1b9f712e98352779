"""Time columns: dates in any usual order, times of day, epochs and elapsed time."""

import contextlib
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from ...subnets.arrays import Floats
from ...subnets.errors import DataError
from ..clock import SECONDS_IN
from .cells import CLOCK, DATE, Texts

_MONTHS = {"jan": 1, "feb": 2, "mar": 3, "apr": 4, "may": 5, "jun": 6, "jul": 7, "aug": 8, "sep": 9, "oct": 10}
_MONTHS |= {"nov": 11, "dec": 12, "mär": 3, "mai": 5, "okt": 10, "dez": 12}
_ORDERS = {"day first": "cba", "month first": "cab", "year first": "abc"}  # where year, month and day stand
_SMOOTHER = 2  # how many times more continuous one order must be than another
_compute: Any = pyarrow.compute


def _fields(texts: Texts, pattern: str) -> dict[str, Floats]:
    """The pattern's groups as numbers: NaN where a row does not match, and 0 for a part that it leaves out."""
    found = _compute.extract_regex(pyarrow.array(texts, pyarrow.string()), f"^(?:{pattern})$")
    found = found.combine_chunks() if isinstance(found, pyarrow.ChunkedArray) else found
    matched, fields = found.is_valid().to_numpy(zero_copy_only=False), {}
    for field, part in zip(found.type, found.flatten(), strict=True):
        coded = part.fill_null("").dictionary_encode()  # each spelling is read once
        spelt = coded.dictionary.to_pylist()
        values = np.array([_value(field.name, text) for text in spelt], float)
        fields[field.name] = np.where(matched, values[coded.indices.to_numpy()], np.nan)
        fields[f"{field.name} is a word"] = np.array(any(text[:1].isalpha() for text in spelt))
    return fields


def _value(field: str, text: str) -> float:
    if not text:
        return 0
    if field == "half":
        return 1 + (text in "Pp")
    if field == "offset":
        return int(text[0] + "60") * (60 * int(text[1:3]) + int(text[3:].lstrip(":") or 0))
    return float(text.replace(",", ".")) if text[0].isdigit() else _MONTHS.get(text[:3].lower(), np.nan)


def _seconds_of_day(fields: dict[str, Floats]) -> Floats:
    hour = np.where(fields["half"] > 0, fields["hour"] % 12 + 12 * (fields["half"] - 1), fields["hour"])
    return np.where(
        (fields["minute"] < 60) & (fields["second"] < 61),
        3600 * hour + 60 * fields["minute"] + fields["second"],
        np.nan,
    )


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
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


def _dated(seconds: Floats) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.datetime64(0, "us") + _micro(seconds))


def dates(texts: Texts, dayfirst: bool | None, notes: list[str]) -> pd.DatetimeIndex:
    """NaT where a cell is no date. Stamps with an offset come back in UTC."""
    example = str(texts.dropna().iloc[0])
    has_zone = bool(re.search(r"\d:\d.*(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$", example))
    with contextlib.suppress(pyarrow.ArrowInvalid):  # plain ISO dates need no more than this
        return pd.DatetimeIndex(pyarrow.array(texts).cast(pyarrow.timestamp("us")).to_numpy(zero_copy_only=False))
    fields = _fields(texts, DATE)
    clock = _seconds_of_day(fields) - fields["offset"]
    readings: dict[str, Floats] = {
        order: 86400 * _days(*(fields[part] for part in parts)) + clock for order, parts in _ORDERS.items()
    }
    if fields["a is a word"] or (fields["a"] > 31).any():
        order = "month first" if fields["a is a word"] else "year first"
    elif fields["b is a word"] or dayfirst is not None:
        order = "day first" if fields["b is a word"] or dayfirst else "month first"
    else:
        order = _order(readings, example, notes)
    return _dated(readings[order]).tz_localize("UTC" if has_zone else None)


def _order(readings: dict[str, Floats], example: str, notes: list[str]) -> str:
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


def times_of_day(texts: Texts) -> pd.TimedeltaIndex:
    """Since the first midnight. A fall of more than twelve hours is the next day."""
    seconds = _seconds_of_day(_fields(texts, CLOCK))
    known = np.isfinite(seconds)
    seconds[known] += 86400 * np.cumsum(np.diff(seconds[known], prepend=0) < -43200)
    return pd.TimedeltaIndex(_micro(seconds))


def epoch_scale(values: Floats) -> float | None:
    """Counts in a second, where `values` look like Unix time between 1980 and 2100."""
    middle = np.nanmedian(values)
    return next((scale for scale in (1, 1e3, 1e6, 1e9) if 3.2e8 < middle / scale < 4.1e9), None)


def numeric(values: Floats, name: str, unit: str, notes: list[str]) -> pd.DatetimeIndex | pd.TimedeltaIndex:
    """A column of numbers that is known to be the time."""
    known = values[np.isfinite(values)]
    middle, step = np.nanmedian(values), np.median(np.abs(np.diff(known))) if len(known) > 1 else 1
    word = (unit or re.split(r"[\W_]+", name)[-1]).lower()
    if 1.9e13 < middle < 2.1e13:
        text = pd.Series(values).map("{:.0f}".format)
        return pd.DatetimeIndex(pd.to_datetime(text, format="%Y%m%d%H%M%S", errors="coerce")).as_unit("us")
    if scale := epoch_scale(values):
        notes.append(f"{name!r} is read as Unix time, in UTC.")
        return _dated(values / scale)
    if word not in SECONDS_IN and 25569 < np.nanmin(values) < 73050 and (step < 0.05 or "dat" in name.lower()):
        notes.append(f"{name!r} is read as spreadsheet dates.")
        return _dated(np.round((values - 25569) * 86400, 3))
    if unit and word not in SECONDS_IN:
        raise DataError(
            f"The time column {name!r} is in {unit!r}, which is not a unit of time. Set time= to another column, or "
            "to false."
        )
    if word not in SECONDS_IN:
        notes.append(f"{name!r} has no unit, and is read as elapsed seconds.")
    return pd.TimedeltaIndex(_micro(values * SECONDS_IN.get(word, 1)))
