"""Single PI loops: the baseline that a predictive controller has to beat."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..plants.clock import Clock
from ..subnets.errors import finite, require_known
from .events import Event
from .move import Move
from .regulator import Regulator
from .settings import Settings
from .supervision.supervisor import Permits
from .validation.readings import Instrument
from .validation.validator import Sample
from .variables import CV, MV, OPEN, require_variables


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
        require_variables(mv, cv)
        require_known(loops, mv, "a manipulated variable")
        require_known(mv, loops, "among the loops")
        self._loops = [loops[name] for name in mv]
        tracked = [name for name, variable in cv.items() if variable.setpoint is not None]
        require_known((loop.output for loop in self._loops), tracked, "a controlled variable with a setpoint")
        inputs = {name: Instrument(variable.valid or OPEN) for name, variable in mv.items()}
        inputs |= {name: Instrument() for loop in self._loops for name in loop.feedforward if name not in mv}
        outputs = {loop.output: Instrument(cv[loop.output].valid or OPEN) for loop in self._loops}
        settings = Settings(mv, cv, {**mv, **cv}, [name for name in inputs if name not in mv])
        super().__init__(settings, clock, inputs, outputs, {name: [loops[name].output] for name in mv}, {}, {})
        self._gain, self._rate, self._weight = np.array(
            [(loop.gain, clock.step / loop.integral_time, loop.setpoint_weight) for loop in self._loops]
        ).T
        self._forward = np.array([[loop.feedforward.get(name, 0) for name in inputs] for loop in self._loops])
        self.reset()

    def _forget_estimate(self) -> None:
        self._before, self._fed = np.full((2, len(self.mv)), np.nan)

    def _estimate(self, sample: Sample, events: list[Event]) -> dict[str, int]:
        """With no model to stand in, a loop that has no reading holds its input by itself."""
        self._readings = dict(zip(self.outputs, sample.outputs, strict=True))
        self._readings |= {name: value for name, (value, _) in sample.late.items()}
        for name, fault in sample.faults.items():
            if name not in sample.late:
                events.append(Event.of_reading(name, fault, "its loop holds"))
        return {}

    def _plan(self, sample: Sample, permits: Permits, events: list[Event]) -> Move:
        names, current = [loop.output for loop in self._loops], self.setpoints
        outputs = np.array([self._readings[name] for name in names])
        setpoints = np.array([np.nan if self.cv[name].manual else current.get(name, np.nan) for name in names])
        proportional = self._weight * setpoints - outputs
        change = np.nan_to_num(proportional - self._before) + self._rate * np.nan_to_num(setpoints - outputs)
        self._before = np.where(np.isnan(outputs), self._before, proportional)
        fed, self._fed = self._fed, self._forward @ sample.inputs
        moves = self._gain * change + np.nan_to_num(self._fed - fed)
        return Move(dict(zip(self.mv, sample.inputs[: len(moves)] + moves, strict=True)))
