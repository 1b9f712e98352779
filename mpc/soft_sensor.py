"""Estimates of what is rarely measured, one sample at a time."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..plants import Model
from ..plants.logs.records import Logs
from ..plants.logs.signals import sources
from ..plants.uncertainty.margins import HORIZONS
from ..subnets.errors import CalandriaError, finite
from ..subnets.graph.system import declared
from ..subnets.threads import one_blas_thread
from .estimation.instruments import input_instrument, output_instrument
from .estimation.kalman import PASSING, KalmanFilter, ProcessNoise
from .estimation.observer import Observer
from .estimation.operating_point import OperatingPoint
from .estimation.replay import ReplayingEstimator
from .events import Event, EventKind, notes_of, status_of
from .logged import rows_of
from .lowered.dynamics import Dynamics
from .migration import from_format_1
from .state import read_state, write_state
from .validation.validator import Late, Readings, Sample, Validator

_PHYSICS, _NETS = 0.05, 0.2  # how far a run may differ: of a parameter's value, and of a net's spread
_DRIFT, _ROWS = 0.3, 16  # of the noise: how far a learned block's error moves with each result, within so many rows
_SIGMAS = 4  # standard deviations
_PERSISTENCE = 3  # samples


@dataclass(frozen=True)
class Estimate:
    values: dict[str, float]
    """Every output now, hidden ones too."""
    events: tuple[Event, ...] = ()

    @property
    def status(self) -> str:
        """Either "ok", or the kinds of the events, as in "bad sensor, abnormal run"."""
        return status_of(self.events)

    @property
    def notes(self) -> tuple[str, ...]:
        """The events in words."""
        return notes_of(self.events)

    def as_row(self) -> dict[str, Any]:
        return {**self.values, "status": self.status, "notes": "; ".join(self.notes)}


def _adapted(model: Model) -> dict[int, float]:
    """The places in `theta` that lab results may correct, with their standard deviations.

    They are those of equations and of hidden rates. A block that has readings of its own gets an offset instead.
    """
    system, graph, found = model.system, model.system.graph, {}
    blocks = [b for b, block in graph.blocks.items() if not (block.scaled and set(b) & set(model.measured))]
    for key, parameter in declared(graph, blocks if model.sparse else ()).items():
        if parameter.adapts:
            places = system.places[key][parameter.mask].tolist()
            deviation = _NETS / np.sqrt(max(len(places), 1)) if key[0] else _PHYSICS * abs(float(system.values[key]))
            found |= dict.fromkeys(places, deviation)
    return found


class SoftSensor:
    """A model run beside the plant. Lab results correct its states, and adapt it for the rest of the run.

    `adaptation` is how far it lets the model change: more follows a different batch sooner and passes more of the
    assays' noise, and with 0 a result corrects the states only.
    """

    def __init__(self, model: Model, *, adaptation: float = 1.0) -> None:
        if not isinstance(model, Model):
            raise CalandriaError(f"A soft sensor needs a fitted model, not a {type(model).__name__}. Call fit first.")
        if finite(adaptation, "adaptation") < 0:
            raise CalandriaError(f"adaptation cannot be negative, and is {adaptation}.")
        system, graph, clock = model.system, model.system.graph, model.plant.clock
        rates = [name for name in model.outputs if graph.blocks[graph.owner[name]].is_rate]
        self.model, self.seconds, self.inputs = model, clock.seconds, model.inputs
        self.outputs = tuple(dict.fromkeys([*model.measured, *rates]))
        """The signals that `step` takes readings of."""
        adapted = _adapted(model) if adaptation else {}
        lowered = Dynamics(system, list(adapted))
        with one_blas_thread(), np.errstate(all="ignore"):
            point = OperatingPoint(model, lowered, self.outputs, {}, {})
            inputs = {name: input_instrument(point, name, None) for name in self.inputs}
            outputs = {name: output_instrument(point, name, None, None, {}, 0) for name in self.outputs}
        rows, is_read = [graph.row.index(name) for name in self.outputs], np.isin(self.outputs, model.measured)
        effects = np.abs(point.offset_responses[:_ROWS, rows]) / point.noise[:, None]
        is_adapted = np.isin(self.outputs, rates) & bool(adapted)
        process = ProcessNoise(
            drift=adaptation * _DRIFT / effects[:, is_read].max((0, 1), initial=1e-300) * (is_read & ~is_adapted),
            # The error of an assay's prediction has built up over many rows.
            passing=PASSING * is_read / np.where(np.isin(self.outputs, model.sparse), _ROWS**0.5, 1),
            parameters=adaptation * np.array(list(adapted.values())),
        )
        self._validator = Validator(clock, inputs, outputs, {}, model.plant.signals, point.values)
        self._filter = KalmanFilter(lowered, point, process)
        self._estimator = ReplayingEstimator(self._filter, point, ())
        sensors = {name: self._validator.sensors[name] for name in self.outputs}
        self._observer = Observer(self._estimator, sensors, self.outputs)

        stated = {name: value for b, block in graph.blocks.items() for name, value in block.initial_values(b).items()}
        usual = {name: system.scales[name].first for name in self.outputs if name not in graph.static}
        self._start = np.array([(usual | stated).get(name, np.nan) for name in self.outputs])
        self._shown = {name: graph.row.index(name) for name in model.outputs}
        self._shape = model.envelope.shape
        self._margins = {}
        with contextlib.suppress(CalandriaError):  # too few readings for intervals
            self._margins = {name: widths.to_numpy()[:-1] for name, widths in model.margins().items()}
        self._identity = hashlib.sha256(
            repr([graph.row, graph.line, self.inputs, len(adapted)]).encode() + system.theta.tobytes()
        ).hexdigest()
        self.reset()

    def reset(self) -> None:
        """For a new run: forget all readings, and what was adapted."""
        self._validator.reset()
        self._observer.reset()
        self._streaks = np.zeros(len(self.outputs) + 1, int)
        """For how many samples each output, and last the whole row, has been abnormal."""
        self._gaps = np.zeros((2, len(self.outputs)), int)
        """The samples since each output was last read, and those between its last two readings."""

    def step(self, readings: Readings, *, late: Late | None = None, elapsed: int = 1, strict: bool = True) -> Estimate:
        """One sample. `readings` has the inputs, and any outputs that were measured just now.

        `late` has lab results with their ages, as in ``{"biomass": (12.4, "45min")}``. `elapsed` is the number of
        samples since the last step, if some were missed. `strict` is as for a controller.
        """
        events: list[Event] = []
        sample, estimator = self._validator.take(readings, late, elapsed, (), events, strict=strict), self._estimator
        if estimator.age < 0:
            sample = self._with_starting_values(sample)
            estimator.moved = self._past_rates(readings)
            events = [event for event in events if event.signal not in {self.inputs[i] for i in estimator.moved}]
        with one_blas_thread(), np.errstate(all="ignore"):
            self._observer.observe(sample, (), events)
            values = {name: float(estimator.row[i]) for name, i in self._shown.items()}
            events += self._alarms(sample, values)
        if not np.isfinite(estimator.row).all():
            events.append(Event(EventKind.NOT_FINITE, "the model is not defined at these readings"))
        events += self._filter.events
        self._filter.events.clear()
        graph = self.model.system.graph
        values = {
            name: float(np.clip(value, *graph.blocks[graph.owner[name]].limits)) for name, value in values.items()
        }
        return Estimate(values, tuple(events))

    def accept(self, signal: str) -> None:
        """Trust the next reading of a `signal` that is in doubt or frozen."""
        self._validator.accept(signal)

    def _with_starting_values(self, sample: Sample) -> Sample:
        outputs = np.where(np.isnan(sample.outputs), self._start, sample.outputs)
        for name in np.array(self.outputs)[np.isnan(sample.outputs) & np.isfinite(outputs)]:
            self.accept(name)
        faults = {
            name: sample.faults[name] for name, value in zip(self.outputs, outputs, strict=True) if value != value
        }
        return sample._replace(outputs=outputs, faults=faults)

    def _past_rates(self, readings: Readings) -> list[int]:
        """A totaliser's rate is known only once its sample is over, and belongs to that sample."""
        signals, tags = self.model.plant.signals, list(dict(readings))
        return [
            i
            for i, name in enumerate(self.inputs)
            if any("rate(" in signals.get(s, "") for s in sources([name], signals, tags) if s not in tags)
        ]

    def _growth(self, name: str, gap: int) -> float:
        """Of the error over a gap between readings, for an output whose noise is known from a reading in every row."""
        if gap < 2 or name not in self._margins or name in self.model.sparse:
            return 1
        return max(np.interp(gap, HORIZONS, self._margins[name]) / (self._margins[name][0] or np.inf), 1)

    def _alarms(self, sample: Sample, values: Mapping[str, float]) -> Iterator[Event]:
        system, innovations, novelty, blamed = self.model.system, self._estimator.innovations, 0.0, ""
        is_read = np.isfinite(sample.outputs) | np.isin(self.outputs, list(sample.late))
        self._gaps[0] += sample.elapsed
        self._gaps[1, is_read], self._gaps[0, is_read] = self._gaps[0, is_read], 0
        innovations = innovations / [self._growth(*pair) for pair in zip(self.outputs, self._gaps[1], strict=True)]
        if self._shape:
            now, signals = dict(zip(self.inputs, sample.inputs, strict=True)) | dict(values), self._shape.signals
            novelty, blamed = self._shape.novelty(
                ([now[n] for n in signals] - system.centres(signals)) / system.spreads(signals)
            )
        self._streaks = (self._streaks + 1) * np.r_[np.abs(innovations) > _SIGMAS, novelty > 1]
        for name, innovation, streak in zip(self.outputs, innovations, self._streaks, strict=False):
            if streak >= (1 if name in self.model.sparse or name in sample.late else _PERSISTENCE):
                side = "above" if innovation > 0 else "below"
                text = f"{name!r} was last read {abs(innovation):.0f} standard deviations {side} its estimate"
                yield Event(EventKind.ABNORMAL, text, name)
        if self._streaks[-1] >= _PERSISTENCE:
            yield Event(EventKind.ABNORMAL, f"no training run came near this state, least of all in {blamed!r}", blamed)

    def run(self, log: Logs) -> pd.DataFrame:
        """Step through a log: for each row the estimates, the status and its notes. Each record is a new run."""
        tables = []
        for index, rows in rows_of(self.model, self.outputs, log, "Estimating"):
            self.reset()
            tables.append(pd.DataFrame([self.step(row).as_row() for row in rows], index))
        table = pd.concat(tables)
        table.attrs["units"] = dict(self.model.units)
        return table

    def save(self, path: str | os.PathLike[str], *, time: str | None = None) -> None:
        """Write all that it has learned in this run, and the `time` of the last sample."""
        estimate = {"observer": self._observer.state(), "alarms": [self._streaks, self._gaps]}
        parts = {"instruments": self._validator.state(), "estimate": estimate}
        write_state(path, {"identity": self._identity, "time": time, **parts})

    def restore(self, path: str | os.PathLike[str]) -> str | None:
        """Go on from where a soft sensor of the same model was saved. Returns its `time`."""
        state = read_state(path, lambda old: from_format_1(old, self._identity, self.inputs, self.outputs, ()))
        if state["identity"] != self._identity:
            raise CalandriaError(f"{path} was not saved by a soft sensor of this model. Start without it.")
        self._validator.restore(state["instruments"])
        self._observer.restore(state["estimate"]["observer"])
        self._streaks, self._gaps = state["estimate"]["alarms"]
        return state["time"]
