"""What happens to a closed loop, and when."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ...subnets.arrays import Floats
from ...subnets.blocks.lagged import MAX_LAG
from ...subnets.errors import CalandriaError, finite, require_known, whole

Schedule = float | Mapping[int, float] | Sequence[float] | Floats
"""A constant, the new value at some steps, or a value for every step."""
Faults = Mapping[str, Mapping[int, str | float]]
"""By signal, and from each of some steps on: "missing", "infinite", "frozen", "zero", a bias, or "ok"."""
_FAULTS = ("ok", "missing", "infinite", "frozen", "zero")


def by_step(schedule: object, steps: int, name: str) -> dict[int, Any]:
    if not isinstance(schedule, Mapping):
        raise CalandriaError(f"The schedule of {name!r} needs {{step: value}}, not {schedule!r}.")
    return {
        k: schedule[k] for k in sorted(whole(k, f"A step in the schedule of {name!r}", 0, steps - 1) for k in schedule)
    }


def series(schedule: Schedule, first: float, steps: int, name: str) -> Floats:
    if isinstance(schedule, Mapping):
        values = np.full(steps, first, float)
        for step, value in by_step(schedule, steps, name).items():
            values[step:] = finite(value, f"The schedule of {name!r}")
        return values
    values = np.asarray(schedule, float)
    if values.shape not in ((), (steps,)) or not np.isfinite(values).all():
        raise CalandriaError(f"The schedule of {name!r} needs a number, {{step: value}}, or {steps} finite values.")
    return np.broadcast_to(values, steps)


def ramp(schedule: Mapping[int, float], first: float, steps: int, name: str) -> Floats:
    """Straight lines from the first value through those of the schedule."""
    points = {0: first} | by_step(schedule, steps + 1, name)
    return np.interp(np.arange(steps), list(points), [finite(v, f"The ramp of {name!r}") for v in points.values()])


def orders_of(changes: Mapping[str, Any], variables: Sequence[str], steps: int) -> dict[int, dict[str, dict[str, Any]]]:
    """An operator's changes, by step."""
    require_known(changes, variables, "a manipulated or controlled variable")
    orders = {}
    for name, settings in changes.items():
        if not isinstance(settings, Mapping) or "setpoint" in settings:
            raise CalandriaError(
                f'Give the changes to {name!r} as in {{"high": {{50: 80}}}}, and its setpoint in setpoints.'
            )
        for key, schedule in settings.items():
            for step, value in by_step(schedule, steps, name).items():
                orders.setdefault(step, {}).setdefault(name, {})[key] = value
    return orders


class Actuators:
    """From the commands to what the plant feels of them."""

    def __init__(self, start: Mapping[str, float], gain: float, dead_time: int) -> None:
        self._start, self._gain, self.felt = start, finite(gain, "gain"), dict(start)
        self._waiting = deque([start], maxlen=whole(dead_time, "dead_time", 0, MAX_LAG) + 1)

    def take(self, commands: Mapping[str, float], loads: Mapping[str, float]) -> dict[str, float]:
        self._waiting.append(commands)
        self.felt = {name: v + (self._gain - 1) * (v - self._start[name]) for name, v in self._waiting[0].items()}
        self.felt |= {name: self.felt[name] + load for name, load in loads.items()}
        return self.felt


class Instruments:
    """From true values to what the controller is given."""

    def __init__(
        self, noise: Mapping[str, float], faults: Faults, lab: Mapping[str, tuple[int, int]], steps: int, seed: int
    ) -> None:
        self._noise, self._rng = noise, np.random.default_rng(whole(seed, "seed", 0))
        self._faults = {name: by_step(schedule, steps, name) for name, schedule in faults.items()}
        for name, schedule in self._faults.items():
            require_known([v for v in schedule.values() if not isinstance(v, Real)], _FAULTS, f"a fault of {name!r}")
        require_known(lab, noise, "a measured output of the plant")
        if not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in lab.values()):
            raise CalandriaError('Give lab as in {"solids": (30, 10)}: the samples between results, and their delay.')
        self._lab = {n: (whole(a, "A lab's interval", 1), whole(b, "A lab's delay", 0)) for n, (a, b) in lab.items()}
        self._state: dict[str, str | float] = {}
        self._shown: dict[str, float] = {}
        self._waiting: dict[tuple[str, int], float] = {}

    def read(
        self, step: int, inputs: Mapping[str, float], outputs: Mapping[str, float]
    ) -> tuple[dict[str, float], dict[str, tuple[float, int]]]:
        """The readings, and the lab results that arrive, with their ages in samples."""
        errors = self._rng.normal(size=len(self._noise)).tolist()
        readings = dict(inputs) | {
            n: outputs[n] + e * size for (n, size), e in zip(self._noise.items(), errors, strict=True)
        }
        for name, schedule in self._faults.items():
            fault = self._state[name] = schedule.get(step, self._state.get(name, "ok"))
            value = readings[name]
            shown = {"ok": value, "missing": math.nan, "infinite": math.inf, "zero": 0.0}
            shown["frozen"] = self._shown.get(name, value)
            readings[name] = self._shown[name] = shown[fault] if isinstance(fault, str) else value + fault
        late = {}
        for name, (every, delay) in self._lab.items():
            value = readings.pop(name)
            if not step % every:
                self._waiting[name, step + delay] = value
            if (name, step) in self._waiting:
                late[name] = self._waiting.pop((name, step)), delay
        return readings, late
