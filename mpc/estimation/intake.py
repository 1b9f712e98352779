"""Raw readings made into a sample: tags named, inputs screened, and lab results dated."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...plants import Model
from ...plants.clock import Clock, duration
from ...plants.logs.records import Logs, frames
from ...plants.logs.signals import with_signals
from ...subnets.arrays import Floats
from ...subnets.errors import CalandriaError, require_known, whole
from ...subnets.progress import track
from ..move import Note
from ..variables import MV
from .inputs import Inputs
from .sensors import Past, Sensor, number
from .tags import Tags

Readings = Mapping[str, Any] | pd.Series
Late = Mapping[str, tuple[float, float | str]]


class Sample(NamedTuple):
    began: float
    """By `time.perf_counter`."""
    elapsed: int
    inputs: Floats
    """All finite."""
    outputs: Floats
    """NaN where there is no number."""
    given: Mapping[str, Any]
    late: Mapping[str, tuple[float, int]]
    """Values with their ages in samples."""


def samples(model: Model, outputs: Sequence[str], log: Logs, label: str) -> Iterator[tuple[pd.Index, Iterator[Any]]]:
    """Each record's index, and its rows as readings."""
    plant, wanted = model.plant, [*model.inputs, *outputs]
    for name, frame in frames(log).items():
        plant.clock.check(frame.index, name)
        frame = with_signals(frame, plant.signals, plant.clock, wanted, optional=outputs)
        require_known(model.inputs, frame.columns, f"a column of {name}")
        yield frame.index, track(frame.loc[:, [n for n in wanted if n in frame]].to_dict("records"), label, len(frame))


class Intake:
    def __init__(
        self, clock: Clock, inputs: Mapping[str, Sensor], outputs: Sequence[str], signals: Mapping[str, str]
    ) -> None:
        self._seconds, self._outputs = clock.seconds, outputs
        self._tags, self.held = Tags(signals, clock.step, [*inputs, *outputs]), Inputs(inputs)

    def reset(self) -> None:
        self._tags.reset()
        self.held.reset()

    def take(
        self, readings: Readings, late: Late | None, elapsed: int, mv: Mapping[str, MV], notes: list[Note]
    ) -> Sample:
        began, elapsed = time.perf_counter(), whole(elapsed, "elapsed", 1)
        results = {name: self._aged(name, result) for name, result in late.items()} if late else {}
        given = self._tags.named(dict(readings), elapsed)
        if not self.held.has_begun:  # later, a tag that goes missing is a fault like any other
            require_known(self.held.sensors, given, "among the readings, which need every input's present value")
        outputs = np.array([number(given.get(name)) for name in self._outputs])
        return Sample(began, elapsed, self.held.read(given, mv, notes), outputs, given, results)

    def _aged(self, name: str, result: Any) -> tuple[float, int]:
        require_known([name], self._outputs, "a measured output")
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise CalandriaError(f'Give the late result of {name!r} with its age, as in (0.41, "25min").')
        if (age := duration(result[1], f"The age of {name!r}")[0]) < 0:
            raise CalandriaError(f"The age of {name!r} cannot be negative, and is {result[1]}.")
        return number(result[0]), round(age / self._seconds)

    def state(self) -> list[Any]:
        pasts = [asdict(sensor.past) for sensor in self.held.sensors.values()]
        return [self._tags.time, self._tags.memory, self.held.last, pasts]

    def restore(self, state: Sequence[Any]) -> None:
        self._tags.time, self._tags.memory, self.held.last, pasts = state
        for sensor, past in zip(self.held.sensors.values(), pasts, strict=True):
            sensor.past = Past(**past)
