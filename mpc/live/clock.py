"""When a step is due, by the times of the readings. However often they come, there is one step in each sample."""

import math
from typing import Any

from ...plants.logs.rows import seconds_between

_HOUR = 3600
_NEW_CLOCK = 4  # readings in a row that go on from a jump backwards, after which the clock is taken to have been set


class SampleClock:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.time: Any = None
        """Of the newest readings that were not from the past."""
        self._waited = 0.0
        """The seconds from when the last step was due until then."""
        self._behind: list[Any] = []
        """The times of the readings since, which all lie before it and follow each other."""

    def resume(self, saved: Any, age: float, time: Any) -> None:
        """Before the first tick, at `time`. The last step was at the time `saved`, which was `age` seconds ago."""
        if saved is not None and time is not None and seconds_between(saved, time) > 0:
            self.time = saved
        else:  # the clock has begun again, or there is none
            self._waited = max(age, 0)

    def tick(self, time: Any) -> int | None:
        """The samples since the last step: 0 if no step is due yet, and None if `time` lies in the past.

        Readings that have no time count as one sample.
        """
        if self.time is None:
            samples, self.time, self._waited = max(round(self._waited / self._seconds), 1), time, 0.0
            return samples
        gap = math.nan if time is None else seconds_between(self.time, time)
        if math.isnan(gap):
            self._waited = max(self._waited - self._seconds, -self._seconds)
            self.time = self.time if time is None else time
            return 1
        if 0 < gap + _HOUR <= 1.5 * self._seconds < _HOUR / 2:  # the end of summer time
            gap += _HOUR
        if gap < 0:
            follows = self._behind and seconds_between(self._behind[-1], time) > 0
            self._behind = [*self._behind, time] if follows else [time]
            if len(self._behind) < _NEW_CLOCK:
                return None
            gap, self._waited = seconds_between(self._behind[0], time) * _NEW_CLOCK / (_NEW_CLOCK - 1), 0.0
        self.time, self._behind, self._waited = time, [], self._waited + gap
        # Readings are used if they are nearer to the due time than the next ones are likely to be.
        if self._waited + min(gap, self._seconds) / 2 < self._seconds * (1 - 1e-9):
            return 0
        samples = max(round(self._waited / self._seconds), 1)
        self._waited -= samples * self._seconds
        return samples
