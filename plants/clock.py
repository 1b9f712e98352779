"""The sample time, and whether a frame's index agrees with it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..subnets.errors import CalandriaError, DataError, finite, require_known

_UNITS = {
    **dict.fromkeys(["ms", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
_JITTER = 0.1  # of a sample: how far one step of a clock may be off
_DRIFT = 0.005  # and how far their mean may be


def _seconds_in(unit: str) -> float:
    require_known([unit.lower()], _UNITS, "a unit of time")
    return _UNITS[unit.lower()]


@dataclass(frozen=True)
class Clock:
    seconds: float
    """One sample."""
    step: float
    """One sample, in the time unit of the rates."""

    @classmethod
    def of(cls, dt: float | str, time_unit: str | None) -> "Clock":
        count, unit = dt, "s"
        if isinstance(dt, str):
            if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([A-Za-z]*)\s*", dt)):
                raise CalandriaError(f'dt must be seconds, or a text such as "5min", not {dt!r}.')
            count, unit = float(match[1]), match[2] or "s"
        seconds = finite(count, "dt", positive=True) * _seconds_in(unit)
        return cls(seconds, seconds / _seconds_in(time_unit or unit))

    def check(self, index: pd.Index, label: str) -> None:
        """Refuse an index that is uneven, or that keeps another time."""
        if len(index) < 2:
            return
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
            steps = np.asarray((index[1:] - index[:-1]) / pd.Timedelta(seconds=1))
        elif pd.api.types.is_numeric_dtype(index):
            steps = np.diff(index.to_numpy(float))
        else:
            raise DataError(
                f"The index of {label} is neither time nor row numbers. Convert it with pandas.to_datetime, "
                "or drop it with reset_index(drop=True)."
            )
        usual = float(np.median(steps[np.isfinite(steps)])) if np.isfinite(steps).any() else np.nan
        if (uneven := ~(np.abs(steps - usual) <= _JITTER * usual) | (steps <= 0)).any():
            row = int(uneven.argmax()) + 1
            raise DataError(
                f"The rows of {label} are not evenly spaced: {index[row - 1]} is followed by {index[row]} at row "
                f"{row}. Resample it onto an even grid, or split it there into a list of frames."
            )
        counts_rows = pd.api.types.is_integer_dtype(index) and (index.name is None or usual == 1)
        if not counts_rows and abs(steps.mean() - self.seconds) > _DRIFT * self.seconds:
            raise DataError(
                f"The rows of {label} are {steps.mean():g} s apart, but dt is {self.seconds:g} s. Correct dt, or "
                "resample the frame; if its index is not time in seconds, drop it with reset_index(drop=True)."
            )
