"""Single PI loops: the baseline that a predictive controller has to beat."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..plants.clock import Clock
from ..subnets.arrays import Floats
from ..subnets.errors import finite, require_known
from .move import Move, Regulator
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

    def __post_init__(self) -> None:
        finite(self.gain, "gain")
        finite(self.integral_time, "integral_time", positive=True)
        finite(self.setpoint_weight, "setpoint_weight")


class PILoops(Regulator):
    """One loop for each manipulated input. The velocity form starts without a bump and cannot wind up."""

    def __init__(self, loops: Mapping[str, PI], *, mv: Mapping[str, MV], cv: Mapping[str, CV], dt: float | str) -> None:
        clock = Clock.of(dt, None)
        super().__init__(mv, cv, clock.seconds, tuple(mv))
        require_known(loops, mv, "a manipulated variable")
        require_known(mv, loops, "among the loops")
        require_known((loop.output for loop in loops.values()), self.setpoints, "a controlled variable with a setpoint")
        self._loops = [loops[name] for name in mv]
        self._gain, self._rate, self._weight = np.array(
            [(loop.gain, clock.step / loop.integral_time, loop.setpoint_weight) for loop in self._loops]
        ).T
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._before = np.full(len(self.mv), np.nan)

    @property
    def _outputs(self) -> list[str]:
        return [loop.output for loop in self._loops]

    def _decide(self, inputs: Floats, outputs: Floats) -> tuple[Floats, Move]:
        setpoints = np.array([self.setpoints[name] for name in self._outputs])
        proportional = self._weight * setpoints - outputs
        change = np.nan_to_num(proportional - self._before) + self._rate * np.nan_to_num(setpoints - outputs)
        self._before = np.where(np.isnan(outputs), self._before, proportional)
        return inputs + self._gain * change, Move({})
