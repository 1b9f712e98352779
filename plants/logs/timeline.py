"""One time axis for the frames of a run, whatever their stamps did."""

import datetime
import zoneinfo
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Flags, Floats
from ...subnets.errors import DataError, suggestion
from ..clock import duration
from .grid import Readings

Moment = datetime.datetime | datetime.date | float | str
"""A date with the year first; or for a log without dates, an elapsed time or a row number."""

_SECOND = pd.Timedelta(seconds=1)


def _kind(index: pd.Index) -> str:
    if isinstance(index, pd.DatetimeIndex):
        return "dates with a time zone" if index.tz else "dates"
    if isinstance(index, pd.TimedeltaIndex) or pd.api.types.is_float_dtype(index):
        return "elapsed time"
    if pd.api.types.is_integer_dtype(index):
        return "row numbers" if index.name is None or (np.diff(index) == 1).all() else "elapsed time"
    raise DataError("The index of the log is neither time nor row numbers. Convert it with pandas.to_datetime.")


def _localised(index: Any, zone: str) -> pd.Index:
    try:
        zoneinfo.ZoneInfo(zone)
    except ValueError, KeyError, OSError:
        raise DataError(
            f"{zone!r} is not a time zone. {suggestion(zone, sorted(zoneinfo.available_timezones()))}"
        ) from None
    if _kind(index) != "dates":
        return index.tz_convert(zone) if isinstance(index, pd.DatetimeIndex) else index
    try:
        return index.tz_localize(zone, ambiguous="infer", nonexistent="NaT")
    except ValueError:  # the order of the rows does not tell which pass of the repeated hour is which
        return index.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")


class Timeline:
    def __init__(self, frames: Sequence[pd.DataFrame], zone: str | None, notes: list[str], row_seconds: float) -> None:
        indices = [_localised(frame.index, zone) if zone else frame.index for frame in frames]
        self._kind, *others = dict.fromkeys(map(_kind, indices))
        if others:
            are_dates = all(kind.startswith("dates") for kind in (self._kind, *others))
            remedy = "Set timezone= to that of the one without." if are_dates else "Give both the same kind of clock."
            raise DataError(f"One log has {self._kind} and another has {others[0]}, so they cannot be joined. {remedy}")
        if any(frame.empty or frame.columns.has_duplicates for frame in frames):
            raise DataError("A log has no rows, or has two columns of one name.")
        self._origin: Any = indices[0].min() if isinstance(indices[0], pd.DatetimeIndex) else pd.Timedelta(0)
        self._row_seconds, self._frames, self._notes = row_seconds, frames, notes
        self._times = [self._seconds(index) for index in indices]
        self._doubtful: list[tuple[float, float]] = []
        for time in self._times:
            if lost := np.isnan(time).sum():
                notes.append(f"{lost:,} row(s) have no time that can be placed, and are left out.")
            if self._kind == "dates":
                self._find_repeated_hours(time)
            time = time[np.isfinite(time) & ~self.is_doubtful(time)]
            if back := (np.diff(time) < 0).sum():
                notes.append(f"The clock steps back {back:,} time(s), so the rows are sorted.")
            if repeats := len(time) - len(np.unique(time)):
                notes.append(f"{repeats:,} row(s) repeat a stamp. Where their values differ, the last one is used.")
        self._require_one_run()

    def _seconds(self, index: Any) -> Floats:
        if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
            return np.array((index - self._origin) / _SECOND, float)
        return index.to_numpy(float) * (self._row_seconds if self._kind == "row numbers" else 1)

    def _find_repeated_hours(self, time: Floats) -> None:
        """When summer time ends, an hour of a weekend night is logged twice, in order or sorted together."""
        hours = pd.DatetimeIndex(self.index(time)).floor("h")
        night = (hours.hour < 4) & (hours.day_of_week == 6) & np.isin(hours.month, (3, 4, 10, 11))
        step = np.median(np.abs(np.diff(np.unique(time)))) if night.any() and len(time) > 2 else np.inf
        for hour in hours[night].unique():
            inside = time[hours == hour]
            if len(inside) > max(1.5 * 3600 / step, 1) and len(time) < 1.5 * len(np.unique(time)) + len(inside):
                start = (hour - self._origin) / _SECOND
                self._doubtful.append((start, start + 3600))
                self._notes.append(
                    f"The hour from {hour} is logged twice, as when summer time ends, and is cut out. Set timezone= "
                    "to keep it."
                )

    def _require_one_run(self) -> None:
        """Without dates, two logs of the same signals over the same times are two runs, and must not be merged."""
        if self._kind.startswith("dates"):
            return
        for i, (frame, time) in enumerate(zip(self._frames, self._times, strict=True)):
            for other, then in zip(self._frames[:i], self._times, strict=False):
                if (
                    len(frame.columns.intersection(other.columns))
                    and time.min() < then.max()
                    and then.min() < time.max()
                ):
                    raise DataError(
                        f"Two logs hold the same signals over the same {self._kind}. Give them as separate runs."
                    )
            restarts = (np.diff(time) < 0) & (time[1:] <= time[0]) & (time[:-1] - time[0] > 0.1 * np.ptp(time))
            if restarts.any() and (np.diff(time) < 0).mean() < 0.1 and not frame.duplicated().iloc[1:][restarts].all():
                raise DataError(
                    f"The {self._kind} starts again at row {restarts.argmax() + 1}. Split the log there into separate "
                    "runs, or add a column that names each row's batch."
                )

    def is_doubtful(self, time: Floats) -> Flags:
        return np.any(
            [(time >= start) & (time < end) for start, end in self._doubtful] + [np.zeros(len(time), bool)], axis=0
        )

    def readings(self, name: str) -> Readings:
        parts = [(time, frame[name]) for time, frame in zip(self._times, self._frames, strict=True) if name in frame]
        if not parts:  # as for a batch that has no assays
            return Readings(np.zeros(0), np.zeros(0))
        time, column = np.concatenate([time for time, _ in parts]), pd.concat([column for _, column in parts])
        values = (
            column.to_numpy(float, na_value=np.nan)
            if pd.api.types.is_numeric_dtype(column)
            else column.to_numpy(object)
        )
        known = np.flatnonzero(pd.notna(values) & np.isfinite(time) & ~self.is_doubtful(time))
        order = known[np.argsort(time[known], kind="stable")]
        last = order[np.diff(time[order], append=np.inf) > 0]
        return Readings(time[last], values[last])

    def index(self, time: Floats) -> pd.Index:
        if self._kind == "row numbers":
            return pd.Index(np.round(time / self._row_seconds).astype(int))
        return pd.Index(self._origin + pd.to_timedelta(np.round(time * 1e6), unit="us")).rename("time")

    def ranges(self, ranges: Sequence[tuple[Moment, Moment]]) -> Iterator[tuple[float, float]]:
        for pair in ranges:
            if isinstance(pair, str) or len(pair) != 2:
                raise DataError(f"exclude takes a list of [start, end] pairs, not {pair!r}.")
            start, end = self._moment(pair[0], is_end=False), self._moment(pair[1], is_end=True)
            if start > end:
                raise DataError(f"The excluded range from {pair[0]} to {pair[1]} ends before it starts.")
            yield start, end

    def _moment(self, moment: Any, *, is_end: bool) -> float:
        if not self._kind.startswith("dates"):
            return duration(moment, "Each end of a range")[0] * (
                self._row_seconds if self._kind == "row numbers" else 1
            )
        try:
            stamp = pd.Timestamp(datetime.datetime.fromisoformat(str(moment)))
            stamp = stamp.tz_localize(self._origin.tz) if stamp.tz is None else stamp
            # A date alone means the whole of that day.
            return (stamp - self._origin) / _SECOND + (86400 - 1e-3) * (is_end and len(str(moment)) <= 10)
        except ValueError, TypeError:
            raise DataError(
                f"Write the time {moment!r} like the log's, with the year first: 2026-03-01 14:00."
            ) from None
