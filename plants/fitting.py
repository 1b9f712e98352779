"""What happens around training: logs are checked and cleaned before it, and the model is assessed after it."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..subnets import CalandriaError, Tap
from ..subnets.arrays import squared_errors
from ..subnets.blocks.block import Outputs
from ..subnets.errors import listed, require_known
from ..subnets.frozen import Frozen, Later
from ..subnets.graph.hidden import with_estimated_start
from ..subnets.graph.system import Scale, System, declared
from ..subnets.graph.tape import Record
from ..subnets.graph.wiring import Graph
from ..subnets.training.data import measured_share
from ..subnets.training.options import Training
from ..subnets.training.schedule import Fit, train
from ..subnets.training.stage import Held, tapes
from .gains.evidence import Evidence, Pair, Verdict
from .gains.statements import ranges
from .logs.records import Logs, filled, frames, record
from .model import Model
from .outliers.listing import BadRun, bad_runs, notes_on
from .outliers.outliers import Outliers
from .plant import Plant, outputs_of
from .uncertainty.envelope import Envelope
from .uncertainty.estimates import Estimates
from .uncertainty.margins import Margins

_PULSE_LAGS = 12  # after its dead time, in which an input's pulse can explain an output's
_MOST_FITS = 3


def _learned_delays(graph: Graph, output: str) -> dict[str, int]:
    """The inputs behind an output, where something on the way is fitted."""
    delays = graph.delays(output)
    blocks = {graph.owner[name] for name in delays if name in graph.owner}
    is_fitted = any(graph.blocks[b].scaled for b in blocks) or any(p.trained for p in declared(graph, blocks).values())
    return {name: delays[name] for name in graph.inputs if name in delays and is_fitted}


def _read_by_physics_alone(graph: Graph) -> set[str]:
    """Equations know the effect of such an input, even if it never moves."""
    reads = {tap.signal for outputs, block in graph.blocks.items() if block.scaled for tap in block.taps(outputs)}
    return set(graph.inputs) - {
        name for read in reads for name in (graph.delays(read) if read in graph.derived else [read])
    }


@dataclass(frozen=True)
class Material:
    """The logs of one fit."""

    plant: Plant
    logs: Mapping[str, pd.DataFrame]
    stop_logs: Mapping[str, pd.DataFrame]
    is_examined: bool = True
    is_cleaned: bool = True
    blanks: dict[str, int] = field(default_factory=dict)
    """The empty cells among a table's inputs."""
    judged: Outliers | None = None
    """The bad readings according to an earlier fit."""

    @cached_property
    def columns(self) -> set[str]:
        return {name for frame in self.logs.values() for name in frame} | set(self.plant.signals)

    @cached_property
    def graph(self) -> Graph:
        return self.plant.wired(self.columns)

    @cached_property
    def raw(self) -> list[Record]:
        """Those for training, and then those for stopping."""
        plant, graph = self.plant, self.graph
        require_known(plant.loops, graph.inputs, "an input, in loops")
        inputs = [*graph.inputs, *plant.loops.values()]
        records = [
            record(frame, inputs, graph.outputs, plant.clock, plant.signals, label, has_memory=bool(graph.memory))
            for label, frame in {**self.logs, **self.stop_logs}.items()
        ]
        if graph.memory:
            return list(records)
        self.blanks.update({name: sum(int(np.isnan(one[name]).sum()) for one in records) for name in inputs})
        means = {
            name: Scale.of(np.concatenate([one[name] for one in records[: len(self.logs)]])).centre for name in inputs
        }
        return [filled(one, means) for one in records]

    @cached_property
    def _delays(self) -> dict[str, dict[str, int]]:
        measured = [name for name in self.graph.outputs if self.is_examined and measured_share(name, self.raw)]
        return {name: _learned_delays(self.graph, name) for name in measured}

    @cached_property
    def outliers(self) -> Outliers:
        if self.judged:
            return self.judged
        taps = {
            output: [tap for tap in self.graph.exogenous if tap.signal in sources]
            + [Tap(name, first + lag) for name, first in sources.items() for lag in range(_PULSE_LAGS)]
            for output, sources in self._delays.items()
        }
        # A static regression's rows have no neighbours.
        examined = {name: list(dict.fromkeys(own)) for name, own in taps.items() if self.graph.memory}
        return Outliers.suspected(self.raw, examined)

    def revised(self, system: System) -> Material | None:
        """With the bad readings as the fitted `system` sees them. None if it was fitted without just those."""
        judged = self.outliers.judged_by(system) if self.is_cleaned else None
        return judged and replace(self, judged=judged)

    @cached_property
    def _bad_runs(self) -> tuple[BadRun, ...]:
        return bad_runs(self.outliers, {**self.logs, **self.stop_logs}) if self.is_cleaned else ()

    @property
    def _readings(self) -> list[Record]:
        """Those of the training logs that are believed."""
        return (self.outliers.cleaned if self.is_cleaned else self.raw)[: len(self.logs)]

    @cached_property
    def evidence(self) -> Evidence:
        stated = ranges(self.plant.gains) if self.is_examined else {}
        for output, source in stated:
            require_known([output], self._delays, "a measured output, in gains")
            require_known([source], self._delays[output], f"an input that a fit links to {output!r}, in gains")
        exempt = _read_by_physics_alone(self.graph)
        return Evidence(self.outliers.cleaned, self._delays, self.plant.loops, stated, exempt, bool(self.graph.memory))

    @property
    def lessons(self) -> tuple[list[Record], list[Record]]:
        """For training, and for stopping."""
        every, cut = self.evidence.lessons if self.is_cleaned else self.raw, slice(len(self.logs), len(self.raw))
        return [*every[: cut.start], *every[cut.stop :]], every[cut]

    @property
    def plain(self) -> list[Record]:
        """For least squares, which gets the readings themselves unless the user has said what is wrong with them."""
        return self.lessons[0] if self.plant.gains or self.plant.loops else self._readings

    @property
    def notes(self) -> list[str]:
        notes = notes_on(self._bad_runs)
        if blanks := {name: count for name, count in self.blanks.items() if count}:
            notes.append(f"{sum(blanks.values())} empty cell(s) in {listed(blanks, 4)} count as their column's mean.")
        if self.is_cleaned and self.evidence.replaced:
            notes.append(
                f"Under feedback the disturbances would have misled the fit. So {listed(self.evidence.replaced)} was "
                "trained on a linear estimate of its response to the inputs, and a free run lacks those disturbances."
            )
        return notes

    def _verdicts(self, plant: Plant, system: System, earlier: Model | None) -> dict[Pair, Verdict]:
        verdicts = self.evidence.verdicts(system)
        for output in plant.outputs:
            behind = {system.graph.owner[name] for name in system.graph.delays(output) if name in plant.outputs}
            if earlier and behind <= earlier._fitted:
                verdicts = {pair: verdict for pair, verdict in verdicts.items() if pair[0] != output}
                verdicts |= {pair: verdict for pair, verdict in earlier.verdicts.items() if pair[0] == output}
        return verdicts

    def model(self, plant: Plant, fit: Fit, earlier: Model | None = None, notes: Sequence[str] = ()) -> Model:
        """`earlier` is the model whose fitted blocks were kept."""
        records = self._readings
        system = self._with_logged_ranges(fit.system, records, earlier)
        verdicts = partial(self._verdicts, plant, system, earlier)
        units = {name: unit for frame in self.logs.values() for name, unit in frame.attrs.get("units", {}).items()}
        units = {
            **(earlier.units if earlier else {}),
            **{n: units[tag] for n, tag in plant.signals.items() if tag in units},
            **units,
        }
        values = b"".join(series.tobytes() for one in self.raw[: len(self.logs)] for series in one.values())
        return Model(
            plant,
            system,
            frozenset(map(outputs_of, plant.blocks)),
            tuple(fit.steps),
            Frozen(verdicts()) if self.is_cleaned else Later(verdicts),
            Margins(Held(system, records), fit.held),
            Estimates(system, self.lessons[0] if self.is_examined else ()),
            Envelope(system, records),
            noise=Later(partial(_one_step_errors, system, records)),
            sparse=tuple(name for name in plant.outputs if 0 < measured_share(name, records) < 0.5),
            units=Frozen({name: unit for name, unit in units.items() if name in system.scales}),
            notes=(*notes, *fit.notes, *self.notes),
            data_hash=hashlib.sha256(values).hexdigest(),
            _bad_runs=self._bad_runs,
        )

    def _with_logged_ranges(self, system: System, records: Sequence[Record], earlier: Model | None) -> System:
        """The lessons may reach further than the plant ever did."""
        scales = dict(system.scales)
        for name in records[0].keys() & scales.keys() - (
            earlier._system.scales.keys() if earlier and earlier._system else set()
        ):
            logged = Scale.of(np.concatenate([one[name] for one in records]))
            scales[name] = scales[name]._replace(low=logged.low, high=logged.high)
        return replace(system, scales=scales)


def _one_step_errors(system: System, records: Sequence[Record]) -> dict[str, float]:
    sums = np.zeros((2, len(system.graph.row)))
    for guess in tapes(system, records):
        tape = with_estimated_start(system, guess, None, system.theta)
        for _, time, rows in tape.ahead(system, 1):
            readings = tape.readings[tape.lead + time]
            sums += squared_errors(rows, np.where(np.isfinite(rows), readings, np.nan))
    return {
        name: float(np.sqrt(total / count)) for name, total, count in zip(system.graph.row, *sums, strict=True) if count
    }


def fitted(model: Model, log: Logs, stop: Logs | None, kept: Collection[Outputs], options: Mapping[str, Any]) -> Model:
    plant, training = model.plant, Training(**options)
    stopping = {} if stop is None else frames(stop, "the stopping log")
    if not training.clean and (plant.gains or plant.loops):
        raise CalandriaError("clean=False would ignore the plant's gains and loops. Leave it out.")
    material = Material(plant, frames(log), stopping, is_examined=training.iterations != 0, is_cleaned=training.clean)
    earlier = model._system if kept and model._system else System(material.graph, {}, {}, plant.clock.step)
    system = replace(earlier, graph=material.graph, substeps=plant.substeps or 2, adapts=plant.substeps is None)
    fit = train(system, kept, *material.lessons, training, material.columns, material.plain)
    for _ in range(_MOST_FITS - 1):
        if not (revised := material.revised(fit.system)):
            break
        material = revised
        fit = train(system, kept, *material.lessons, training, material.columns, material.plain)
    return material.model(plant, fit, model if kept else None)
