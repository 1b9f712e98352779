"""A plant with its parameters: simulation, prediction, and swapping blocks."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..subnets import Block, CalandriaError
from ..subnets.arrays import Floats
from ..subnets.blocks.block import Outputs
from ..subnets.errors import finite, listed, require_known, whole
from ..subnets.frozen import Frozen
from ..subnets.graph.hidden import with_estimated_start
from ..subnets.graph.start import settle, tape_of
from ..subnets.graph.system import System
from ..subnets.graph.tape import Tape
from ..subnets.training.options import Training
from ..subnets.training.schedule import Step, train
from .plant import Name, Plant, outputs_of
from .records import Logs, frames, record


def squared_errors(predicted: Floats, measured: Floats) -> Floats:
    """``[2, signals]``: their sums and their counts. A run that has blown up scores infinity, and not "missing"."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares, known = (predicted - measured) ** 2, np.isfinite(measured)
        return np.array([np.where(np.isnan(squares), np.inf, squares).sum(0, where=known), known.sum(0)])


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `Plant.fit` returns."""

    plant: Plant
    _system: System | None = None
    _fitted: frozenset[Outputs] = frozenset()
    _steps: tuple[Step, ...] = ()
    noise: Mapping[str, float] = field(default_factory=dict)
    """Each measured output's one-step RMSE on the training data."""
    units: Mapping[str, str] = field(default_factory=dict)
    """From ``log.attrs["units"]``."""
    data_hash: str = ""
    """SHA-256 of the values on which it was last fitted."""

    @property
    def system(self) -> System:
        """The numerical core, for the controller and for studies."""
        if self._system is None or self.unfitted:
            raise CalandriaError(f"The block for {listed(self.unfitted)} is not fitted yet. Call fit(log) first.")
        return self._system

    @property
    def unfitted(self) -> list[Name]:
        return [key for key in self.plant.blocks if outputs_of(key) not in self._fitted]

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.plant.inputs if self.unfitted else self.system.graph.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.plant.outputs

    @property
    def measured(self) -> list[str]:
        """The outputs that had readings in training, beyond a starting value. A stated point counts as readings."""
        stated = [name for name in self.outputs if np.isfinite(self.system.scales[name].high)]
        return [name for name in stated if name in self.noise or not self.noise]

    @property
    def parameters(self) -> Mapping[str, float]:
        """The physics parameters, by name."""
        system = self.system
        return Frozen({name: float(system.values[owner, name]) for owner, name in system.parameters if not owner})

    @property
    def history(self) -> pd.DataFrame:
        """The stages of the last fit, each with its iterations and its held-out scaled MSE."""
        return pd.DataFrame(self._steps, columns=list(Step._fields))

    def swap(self, signal: Name, block: Block) -> "Model":
        """This model with a new block for `signal`, which `fit` then trains while it keeps the others."""
        return replace(self, plant=self.plant.swap(signal, block), _fitted=self._fitted - {outputs_of(signal)})

    def with_parameters(self, values: Mapping[str, float]) -> "Model":
        """This model with some physics parameters set by hand."""
        require_known(values, self.parameters, "a physics parameter")
        changed = {((), name): np.array(finite(value, name)) for name, value in values.items()}
        return replace(self, _system=replace(self.system, values={**self.system.values, **changed}))

    def fit(self, log: Logs, *, stop: Logs | None = None, refit: bool = False, **options: Any) -> "Model":
        """Train the blocks that are not fitted yet, inside the graph; with `refit`, all of them afresh."""
        require_known(options, [*Training.__dataclass_fields__, "stop", "refit"], "an option of fit")
        if not (self.unfitted or refit):
            raise CalandriaError("Every block is fitted already. Swap one first, or pass refit=True to start again.")
        logs, plant = frames(log), self.plant
        columns = {name for frame in logs.values() for name in frame} | set(plant.signals)
        graph = plant.wired(columns)
        records, stopping = (
            [record(frame, graph, plant.clock, plant.signals, label) for label, frame in group.items()]
            for group in (logs, {} if stop is None else frames(stop, "the stopping log"))
        )
        kept = frozenset() if refit else self._fitted
        earlier = self._system if kept and self._system else System(graph, {}, {}, plant.clock.step)
        system = replace(earlier, graph=graph, substeps=plant.substeps or 2, adapts=plant.substeps is None)
        system, steps, noise = train(system, kept, records, stopping, Training(**options), columns)
        units = {name: unit for frame in logs.values() for name, unit in frame.attrs.get("units", {}).items()}
        units = {name: units[tag] for name, tag in plant.signals.items() if tag in units} | units
        known = {name: unit for name, unit in {**self.units, **units}.items() if name in system.scales}
        digest = hashlib.sha256(b"".join(series.tobytes() for one in records for series in one.values())).hexdigest()
        fitted = frozenset(map(outputs_of, plant.blocks))
        return Model(plant, system, fitted, steps, Frozen(noise), Frozen(known), digest)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `load` reads."""
        from .storage import save  # the file format knows the model

        save(self, path)

    def steady_state(self, inputs: Mapping[str, float]) -> pd.Series:
        """Where the model comes to rest under constant `inputs`."""
        require_known(self.inputs, inputs, "among the inputs given")
        held = {name: finite(inputs[name], f"The input {name!r}") for name in self.inputs}
        rest = settle(self.system, held)
        if restless := [name for name in self.outputs if name not in rest]:
            raise CalandriaError(f"{listed(restless)} did not come to rest: it integrates, oscillates or is unstable.")
        return pd.Series(held | {name: rest[name] for name in self.outputs})

    def simulate(
        self, log: pd.DataFrame, *, warmup: int | None = None, initial: Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """A free run: `log` with the outputs predicted from its inputs.

        Measured outputs are read in the first `warmup` rows only (by default, as many as the longest lag), and
        are returned there as they are. An output with no reading starts from `initial`, or else at rest.
        """
        warmup = self.system.graph.warmup if warmup is None else whole(warmup, "warmup", 0)
        tape = self._tape(log, warmup, initial)
        return self._like(log, tape.play(self.system, warmup).rows[tape.lead :])

    def predict(self, log: pd.DataFrame, *, steps: int = 1, initial: Mapping[str, float] | None = None) -> pd.DataFrame:
        """`log` with, in each row, the outputs as predicted `steps` rows earlier, knowing the inputs since.

        The first `steps` rows have no such origin, and hold the free run from the first row.
        """
        steps, tape = whole(steps, "steps", 1), self._tape(log, 1, initial)
        rows = tape.play(self.system, 1).rows[tape.lead :]
        if steps < len(rows) - 1:
            for n, origin, ahead in tape.ahead(self.system, steps):
                if n == steps:
                    rows[origin + n : origin + n + len(ahead)] = ahead
        return self._like(log, rows)

    def horizons(self, log: Logs, *, up_to: int = 100, initial: Mapping[str, float] | None = None) -> pd.DataFrame:
        """The RMSE of n-step prediction: a row for each n, and a column for each measured output.

        Predictions start from every row that has a full history behind it.
        """
        logs, graph = frames(log).values(), self.system.graph
        first, longest = max(graph.warmup - 1, 0), max(map(len, logs))
        if whole(up_to, "up_to", 1) >= longest - first:
            raise CalandriaError(f"A log of {longest} rows allows up_to={longest - first - 1} at most, not {up_to}.")
        squares, counts = np.zeros((2, up_to, len(graph.row)))
        for tape in (self._tape(frame, 1, initial) for frame in logs):
            for n, origin, ahead in tape.ahead(self.system, up_to):
                skip = max(first - origin, 0)
                sums = squared_errors(ahead[skip:], tape.readings[tape.lead + origin + n :][skip : len(ahead)])
                squares[n - 1] += sums[0]
                counts[n - 1] += sums[1]
        with np.errstate(invalid="ignore"):
            rmse = pd.DataFrame(np.sqrt(squares / counts), pd.RangeIndex(1, up_to + 1, name="steps"), list(graph.row))
        return rmse.loc[:, [name for name in self.outputs if counts[:, graph.row.index(name)].any()]]

    def _tape(self, log: pd.DataFrame, rows: int, initial: Mapping[str, float] | None) -> Tape:
        given = {
            name: finite(value, f"The initial {name!r}")
            for name, value in dict({} if initial is None else initial).items()
        }
        require_known(given, self.outputs, "an output of the model")
        series = record(log, self.system.graph, self.plant.clock, self.plant.signals)
        tape = tape_of(self.system, series, rows, given, at_rest=True)
        return with_estimated_start(self.system, tape, rows, self.system.theta)

    def _like(self, log: pd.DataFrame, rows: Floats) -> pd.DataFrame:
        predicted = pd.DataFrame(rows, log.index, list(self.system.graph.row))[list(self.outputs)]
        result = pd.concat([log.drop(columns=list(self.outputs), errors="ignore"), predicted], axis=1)
        result = result.loc[:, list(dict.fromkeys([*log.columns, *self.outputs]))]
        result.attrs = dict(log.attrs)
        return result

    def __repr__(self) -> str:
        lines = [f"Model of {len(self.outputs)} outputs from {listed(self.inputs)}, dt={self.plant.dt!r}"]
        for key, block in self.plant.blocks.items():
            outputs = outputs_of(key)
            reads = dict.fromkeys(tap.signal for tap in block.taps(outputs))
            state = "not fitted" if key in self.unfitted else f"{block.count(*outputs)} parameters"
            lines.append(f"  {', '.join(outputs)} <- {type(block).__name__}({', '.join(reads)}), {state}")
        return "\n".join(lines)
