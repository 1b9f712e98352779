"""The sample time, and whether a frame's index agrees with it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..subnets.errors import CalandriaError, DataError, finite, require_known

SECONDS_IN = {
    **dict.fromkeys(["ms", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
MAX_INPUT_GAP = 5
"""Rows for which a missing input is taken to have kept its last value."""

_JITTER = 0.1  # of a sample: how far one step of a clock may be off
_DRIFT = 0.005  # and how far their mean may be


def _seconds_in(unit: str) -> float:
    require_known([unit.lower()], SECONDS_IN, "a unit of time")
    return SECONDS_IN[unit.lower()]


def duration(value: float | str, name: str) -> tuple[float, str]:
    """Seconds, or a text such as "5min", as seconds and the unit in which it was given."""
    count, unit = value, "s"
    if isinstance(value, str):
        if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([A-Za-z]*)\s*", value)):
            raise CalandriaError(f'{name} must be seconds, or a text such as "5min", not {value!r}.')
        count, unit = float(match[1]), match[2] or "s"
    return finite(count, name) * _seconds_in(unit), unit


def spelt(seconds: float) -> str:
    """A duration in the largest unit that keeps it simple."""
    unit = next(
        (u for u in ("d", "h", "min") if seconds >= SECONDS_IN[u] and round(seconds / SECONDS_IN[u], 6) % 0.5 == 0), "s"
    )
    return f"{seconds / SECONDS_IN[unit]:.6g}{unit}"


def _steps(index: pd.Index, label: str) -> np.ndarray:
    """In seconds, or in rows."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return np.asarray((index[1:] - index[:-1]) / pd.Timedelta(seconds=1))
    if pd.api.types.is_numeric_dtype(index):
        return np.diff(index.to_numpy(float))
    raise DataError(
        f"The index of {label} is neither time nor row numbers. Convert it with pandas.to_datetime, "
        "or drop it with reset_index(drop=True)."
    )


def _counts_rows(index: pd.Index, step: float) -> bool:
    return pd.api.types.is_integer_dtype(index) and (index.name is None or step == 1)


def sample_time(index: pd.Index) -> float:
    """In seconds, or 1 where the index only counts rows. `Clock.check` finds out whether it is even."""
    steps = _steps(index, "the log")
    steps = steps[steps > 0]
    return float(f"{steps.mean():.4g}") if len(steps) and not _counts_rows(index, float(np.median(steps))) else 1


@dataclass(frozen=True)
class Clock:
    seconds: float
    """One sample."""
    step: float
    """One sample, in the time unit of the rates."""

    @classmethod
    def of(cls, dt: float | str, time_unit: str | None) -> Clock:
        seconds, unit = duration(dt, "dt")
        finite(seconds, "dt", positive=True)
        return cls(seconds, seconds / _seconds_in(time_unit or unit))

    def check(self, index: pd.Index, label: str) -> None:
        """Refuse an index that is uneven, or that keeps another time."""
        if len(index) < 2:
            return
        steps = _steps(index, label)
        usual = float(np.median(steps[np.isfinite(steps)])) if np.isfinite(steps).any() else np.nan
        if (uneven := ~(np.abs(steps - usual) <= _JITTER * usual) | (steps <= 0)).any():
            row = int(uneven.argmax()) + 1
            raise DataError(
                f"The rows of {label} are not evenly spaced: {index[row - 1]} is followed by {index[row]} at row "
                f"{row}. prepare(log, inputs=[...]) puts it on an even grid, and splits it at long gaps."
            )
        if not _counts_rows(index, usual) and abs(steps.mean() - self.seconds) > _DRIFT * self.seconds:
            raise DataError(
                f"The rows of {label} are {steps.mean():g} s apart, but dt is {self.seconds:g} s. Correct dt, or "
                "use prepare(log, dt=...); if its index is not time in seconds, drop it with reset_index(drop=True)."
            )
