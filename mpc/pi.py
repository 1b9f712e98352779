"""Single PI loops: the baseline that a predictive controller has to beat."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..plants.clock import Clock
from ..subnets.errors import finite, require_known
from .estimation.sensors import MISSING, Sensor
from .move import Event, Move, Note
from .regulator import Regulator, Sample
from .variables import CV, MV


@dataclass(frozen=True)
class PI:
    """move = gain (change of the error + error dt / integral_time), with error = setpoint - reading."""

    output: str
    gain: float
    """Input units for each output unit. It is negative where raising the input lowers the output."""
    integral_time: float
    """In the unit of `dt`."""
    setpoint_weight: float = 1.0
    """The share of a setpoint change on which the proportional term acts."""
    feedforward: Mapping[str, float] = field(default_factory=dict)
    """For measured disturbances: the move for each unit of their change."""

    def __post_init__(self) -> None:
        finite(self.gain, "gain")
        finite(self.integral_time, "integral_time", positive=True)
        finite(self.setpoint_weight, "setpoint_weight")
        for name, gain in self.feedforward.items():
            finite(gain, f"The feedforward from {name!r}")


class PILoops(Regulator):
    """One loop for each manipulated input. The velocity form starts without a bump and cannot wind up."""

    def __init__(self, loops: Mapping[str, PI], *, mv: Mapping[str, MV], cv: Mapping[str, CV], dt: float | str) -> None:
        clock = Clock.of(dt, None)
        require_known(loops, mv, "a manipulated variable")
        require_known(mv, loops, "among the loops")
        inputs = {name: Sensor() for name in (*mv, *(name for loop in loops.values() for name in loop.feedforward))}
        super().__init__(mv, cv, clock, inputs, [loops[name].output for name in mv], {})
        require_known((loop.output for loop in loops.values()), self.setpoints, "a controlled variable with a setpoint")
        self._loops = [loops[name] for name in mv]
        self._gain, self._rate, self._weight = np.array(
            [(loop.gain, clock.step / loop.integral_time, loop.setpoint_weight) for loop in self._loops]
        ).T
        self._forward = np.array([[loop.feedforward.get(name, 0) for name in inputs] for loop in self._loops])
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._before, self._fed = np.full((2, len(self.mv)), np.nan)

    def _decide(self, sample: Sample, notes: list[Note]) -> Move:
        outputs = np.array(
            [sample.late.get(name, (value,))[0] for name, value in zip(self.outputs, sample.outputs, strict=True)]
        )
        notes += [
            (Event.BAD_SENSOR, f"{name!r} {MISSING}") for name, v in zip(self.outputs, outputs, strict=True) if v != v
        ]
        setpoints = np.array(
            [np.nan if self.cv[name].manual else self.setpoints.get(name, np.nan) for name in self.outputs]
        )
        proportional = self._weight * setpoints - outputs
        change = np.nan_to_num(proportional - self._before) + self._rate * np.nan_to_num(setpoints - outputs)
        self._before = np.where(np.isnan(outputs), self._before, proportional)
        fed, self._fed = self._fed, self._forward @ sample.inputs
        moves = self._gain * change + np.nan_to_num(self._fed - fed)
        return Move(dict(zip(self.mv, sample.inputs[: len(moves)] + moves, strict=True)))
