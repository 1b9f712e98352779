"""What a controller answers, and what all controllers share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..subnets import CalandriaError
from ..subnets.arrays import Floats
from ..subnets.errors import finite, listed, require_known
from ..subnets.frozen import Frozen
from .variables import CV, MV

Readings = Mapping[str, Any] | pd.Series


@dataclass(frozen=True)
class Move:
    inputs: dict[str, float]
    """The manipulated inputs to apply from now until the next sample."""
    status: str = "ok"
    """Either "ok", or why this is not the optimum: "not converged", "solver failed" or "prediction not finite"."""
    notes: tuple[str, ...] = ()
    """Readings that were missing, inputs found out of bounds, and limits that cannot be met."""
    iterations: int = 0
    _predict: Callable[[], pd.DataFrame] = field(default=pd.DataFrame, repr=False, compare=False)

    @cached_property
    def prediction(self) -> pd.DataFrame:
        """The planned inputs and predicted outputs. Row 0 is now, and row n lies n samples ahead."""
        return self._predict()


class Regulator(ABC):
    """Anything that turns readings into moves, one sample at a time."""

    def __init__(self, mv: Mapping[str, MV], cv: Mapping[str, CV], seconds: float, reads: tuple[str, ...]) -> None:
        for name, variables, kind in (("mv", mv, MV), ("cv", cv, CV)):
            if not (
                isinstance(variables, Mapping) and variables and all(isinstance(v, kind) for v in variables.values())
            ):
                raise CalandriaError(
                    f'{name} must map at least one signal to its settings, as in {{"tag": {kind.__name__}(...)}}.'
                )
        self.mv, self.cv = Frozen(mv), Frozen(cv)
        self.seconds = seconds
        """The sample time."""
        self.inputs = reads
        """The plant's inputs whose present values `step` needs."""
        self._low, self._high = np.array([v.limits for v in mv.values()], float).T
        self._max_move = np.array([v.max_move or np.inf for v in mv.values()])
        self._moved = [reads.index(name) for name in mv]
        Regulator.reset(self)

    def reset(self) -> None:
        """Forget all readings, and go back to the first setpoints."""
        self.setpoints = {name: v.setpoint for name, v in self.cv.items() if v.setpoint is not None}
        self._last = np.full(len(self.inputs), np.nan)

    def step(self, readings: Readings, *, setpoints: Mapping[str, float] | None = None) -> Move:
        """One sample. `readings` has the measured outputs and the inputs' present values; `setpoints` stay in force."""
        require_known(setpoints or (), self.cv, "a controlled variable")
        changes = {name: finite(value, f"The setpoint of {name!r}") for name, value in (setpoints or {}).items()}
        require_known(self.inputs, readings.keys(), "among the readings, which need every input's present value")
        inputs, outputs = _numbers(readings, self.inputs), _numbers(readings, self._outputs)
        notes = []
        if (unread := np.isnan(inputs)).any():
            names = listed(np.array(self.inputs)[unread].tolist())
            if np.isnan(self._last[unread]).any():
                raise CalandriaError(f"The first step needs the present value of {names}, to move from.")
            inputs[unread] = self._last[unread]
            notes.append(f"no reading of {names}: last value used")
        self.setpoints |= changes
        notes += [
            f"no reading of {name!r}"
            for name, v in zip(self._outputs, outputs, strict=True)
            if v != v and name in self.cv
        ]
        present = inputs[self._moved]
        outside = np.abs(present - np.clip(present, self._low, self._high)) > self._max_move
        notes += [
            f"{name!r} is out of bounds: returning at its move limit"
            for name, is_out in zip(self.mv, outside, strict=True)
            if is_out
        ]

        wanted, move = self._decide(inputs, outputs)
        applied = np.clip(np.clip(wanted, self._low, self._high), present - self._max_move, present + self._max_move)
        self._last = inputs.copy()
        self._last[self._moved] = applied
        chosen = dict(zip(self.mv, applied.tolist(), strict=True))
        return Move(chosen, move.status, (*notes, *move.notes), move.iterations, move._predict)

    @property
    @abstractmethod
    def _outputs(self) -> list[str]:
        """The measured outputs that it uses."""

    @abstractmethod
    def _decide(self, inputs: Floats, outputs: Floats) -> tuple[Floats, Move]:
        """The manipulated inputs, finite but not yet clipped, and the rest of the answer."""


def _numbers(readings: Readings, names: tuple[str, ...] | list[str]) -> Floats:
    """NaN stands for a reading that is absent or is not a finite number, such as a historian's "Bad"."""
    return np.array([_number(readings.get(name)) for name in names])


def _number(reading: Any) -> float:
    try:
        return value if math.isfinite(value := float(reading)) else math.nan
    except (TypeError, ValueError):
        return math.nan
