"""A plant with its parameters: simulation, prediction, and swapping blocks."""

import os
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..subnets import Block, CalandriaError
from ..subnets.arrays import Array, Floats, squared_errors
from ..subnets.blocks.block import Outputs
from ..subnets.errors import finite, listed, require_known, whole
from ..subnets.frozen import Frozen
from ..subnets.graph.hidden import with_estimated_start
from ..subnets.graph.start import settle, tape_of
from ..subnets.graph.system import System
from ..subnets.graph.tape import Record, Tape
from ..subnets.training.options import Training
from ..subnets.training.schedule import Step
from .gains.evidence import IDENTIFIED, UNKNOWN, Pair, Verdict
from .gains.responses import linearised, responses
from .gains.statements import gain_of
from .logs.records import Logs, filled, frames, is_timed, record
from .outliers.listing import BadRun
from .plant import Name, Plant, outputs_of
from .uncertainty.envelope import Envelope
from .uncertainty.estimates import Estimates
from .uncertainty.margins import COVERAGES, HORIZONS, Margins
lazy from .fitting import fitted
lazy from .storage import save


class Interval(NamedTuple):
    low: pd.DataFrame
    high: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `Plant.fit` returns."""

    plant: Plant
    _system: System | None = None
    _fitted: frozenset[Outputs] = frozenset()
    _steps: tuple[Step, ...] = ()
    verdicts: Mapping[Pair, Verdict] = field(default_factory=dict)
    """By output and input, for each gain that is in question."""
    _margins: Margins = field(default_factory=Margins)
    _estimates: Estimates = field(default_factory=Estimates)
    envelope: Envelope = field(default_factory=Envelope)
    _: KW_ONLY
    noise: Mapping[str, float] = field(default_factory=dict)
    """Each measured output's one-step RMSE on the training data."""
    sparse: tuple[str, ...] = ()
    """The outputs that had readings in fewer than half of those rows, as lab results have."""
    units: Mapping[str, str] = field(default_factory=dict)
    """From ``log.attrs["units"]``."""
    notes: tuple[str, ...] = ()
    """What the fit left out of the logs, or changed in them."""
    data_hash: str = ""
    """SHA-256 of the values on which it was last fitted."""
    _bad_runs: tuple[BadRun, ...] = ()

    @property
    def system(self) -> System:
        """The numerical core, for the controller and for studies."""
        if self._system is None or self.unfitted:
            raise CalandriaError(f"The block for {listed(self.unfitted)} is not fitted yet. Call fit(log) first.")
        return self._system

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that its predictions depend on."""
        return self.plant, self.system.theta, dict(self.system.scales), self.system.substeps, self.noise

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

    def estimates(self, *, coverage: float = 0.95) -> pd.DataFrame:
        """The physics parameters with their confidence intervals, and why any of them is not identified."""
        return self._estimates.table(self.system, coverage)

    @property
    def history(self) -> pd.DataFrame:
        """The stages of the last fit, each with its iterations and its held-out scaled MSE."""
        return pd.DataFrame(self._steps, columns=list(Step._fields))

    @property
    def outliers(self) -> pd.DataFrame:
        """The readings that the fit left out: a row for each run of them, with its signal, its log and its start."""
        return pd.DataFrame(self._bad_runs, columns=list(BadRun._fields))

    @property
    def doubts(self) -> dict[Pair, Verdict]:
        """By output and input, the gains that the logs did not identify and that nobody has stated."""
        return {pair: verdict for pair, verdict in self.verdicts.items() if verdict.status == UNKNOWN}

    @property
    def gains(self) -> pd.DataFrame:
        """Each measured output's steady change per unit of each input, at the mean inputs. NaN is not identified.

        Where an output `integrates`, it is the change in each sample.
        """
        found, rows = responses(self.system, self.measured), {}
        for (i, output), (k, source) in product(enumerate(found.outputs), enumerate(found.inputs)):
            verdict = self.verdicts.get((output, source), Verdict(IDENTIFIED))
            is_known = verdict.status != UNKNOWN
            rows[output, source] = {
                "gain": found.gains[i, k] if is_known else np.nan,
                "integrates": bool(found.integrates[i, k] and is_known),
                "status": verdict.status,
                "reason": verdict.reason,
            }
        index = pd.MultiIndex.from_tuples(rows, names=["output", "input"])
        return pd.DataFrame(list(rows.values()), index, ["gain", "integrates", "status", "reason"])

    def coefficients(self, signal: str) -> pd.Series:
        """Of the block for `signal`, by what it reads and the lag, in engineering units.

        They are exact for ARX. Any other block is linearised at the training means.
        """
        require_known([signal], self.outputs, "an output of the model")
        outputs = self.system.graph.owner[signal]
        slopes, intercepts = (part[outputs.index(signal)] for part in linearised(self.system, outputs))
        taps = [*self.system.graph.blocks[outputs].taps(outputs), ("intercept", 0)]
        series = pd.Series([*slopes, intercepts], pd.MultiIndex.from_tuples(taps, names=["reads", "lag"]), name=signal)
        return series.groupby(level=[0, 1], sort=False).sum()

    def swap(self, signal: Name, block: Block) -> Model:
        """This model with a new block for `signal`, which `fit` then trains while it keeps the others."""
        return replace(self, plant=self.plant.swap(signal, block), _fitted=self._fitted - {outputs_of(signal)})

    def with_parameters(self, values: Mapping[str, float]) -> Model:
        """This model with some physics parameters set by hand."""
        require_known(values, self.parameters, "a physics parameter")
        changed = {((), name): np.array(finite(value, name)) for name, value in values.items()}
        system = replace(self.system, values={**self.system.values, **changed})
        return replace(self, _system=system, _estimates=Estimates())

    def fit(self, log: Logs, *, stop: Logs | None = None, refit: bool = False, **options: Any) -> Model:
        """Train the blocks that are not fitted yet, inside the graph; with `refit`, all of them afresh."""
        require_known(options, [*Training.__dataclass_fields__, "stop", "refit"], "an option of fit")
        if not (self.unfitted or refit):
            raise CalandriaError("Every block is fitted already. Swap one first, or pass refit=True to start again.")
        return fitted(self, log, stop, frozenset() if refit else self._fitted, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `load` reads."""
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

        Measured outputs are read in the first `warmup` rows only (by default, the longest lag, and 16 more for a
        StateSpace block), and are returned there as they are. An output with no reading starts from `initial`, or
        else at rest. Hidden signals without an `initial` are estimated from those rows.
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
            for n, time, ahead in tape.ahead(self.system, steps):
                if n == steps:
                    rows[time] = ahead
        return self._like(log, rows)

    def horizons(self, log: Logs, *, up_to: int = 100, initial: Mapping[str, float] | None = None) -> pd.DataFrame:
        """The RMSE of n-step prediction: a row for each n, and a column for each measured output.

        Predictions start from every row that has a full history behind it.
        """
        squares, counts = self._by_horizon(
            log, up_to, initial, lambda _, ahead, readings: squared_errors(ahead, readings)
        )
        return (squares / counts) ** 0.5

    def margins(self, *, coverage: float = 0.95) -> pd.DataFrame:
        """The half-widths of the prediction intervals: a row for some horizons, and last for a free run."""
        steps = np.array([*HORIZONS, np.inf])
        return pd.DataFrame(self._half_widths(steps, coverage), pd.Index([*HORIZONS, "free run"], name="steps"))

    def intervals(
        self, log: pd.DataFrame, *, steps: int | None = None, warmup: int | None = None, coverage: float = 0.95
    ) -> Interval:
        """Bounds for the readings, around `predict`, or with no `steps` around `simulate`."""
        warmup = self.system.graph.warmup if warmup is None else warmup
        middle = self.simulate(log, warmup=warmup) if steps is None else self.predict(log, steps=steps)
        ahead = np.arange(len(log)) - max(warmup - 1, 0) if steps is None else np.minimum(np.arange(len(log)), steps)
        widths = pd.DataFrame(self._half_widths(ahead, coverage), log.index)
        return Interval(middle[widths.columns] - widths, middle[widths.columns] + widths)

    def coverage(self, log: Logs, *, up_to: int = 100, coverage: float = 0.95) -> pd.DataFrame:
        """The share of the readings that lie within their intervals, laid out as `horizons` is."""
        known = self._half_widths(np.arange(whole(up_to, "up_to", 1)) + 1, coverage)
        widths = pd.DataFrame(known).reindex(columns=self.system.graph.row).to_numpy()

        def count(n: int, ahead: Floats, readings: Floats) -> Floats:
            return np.array([(np.abs(ahead - readings) <= widths[n - 1]).sum(0), np.isfinite(readings).sum(0)])

        inside, counts = self._by_horizon(log, up_to, None, count)
        return (inside / counts).filter(known)

    def _half_widths(self, steps: Array, coverage: float) -> dict[str, Floats]:
        if coverage not in COVERAGES:
            raise CalandriaError(f"coverage must be one of {', '.join(map(str, COVERAGES))}, not {coverage!r}.")
        if not (names := [name for name in self.measured if name in self._margins.widths]):
            raise CalandriaError("This model has no intervals, because its log had too few readings. Fit it to more.")
        return {name: self._margins.at(name, steps, coverage) for name in names}

    def _by_horizon(
        self, log: Logs, up_to: int, initial: Mapping[str, float] | None, score: Callable[[int, Floats, Floats], Floats]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The sums and the counts that `score` gives for each horizon's predictions and readings."""
        logs, graph = frames(log).values(), self.system.graph
        first, longest = max(graph.warmup - 1, 0), max(map(len, logs))
        if whole(up_to, "up_to", 1) >= longest - first:
            raise CalandriaError(
                f"up_to={up_to} needs a log of {first + up_to + 1} rows, warm-up included, and this has {longest}."
            )
        totals = np.zeros((2, up_to, len(graph.row)))
        for tape in (self._tape(frame, max(graph.warmup - graph.memory, 1), initial) for frame in logs):
            for n, time, ahead in tape.ahead(self.system, up_to, first):
                with np.errstate(invalid="ignore"):
                    totals[:, n - 1] += score(n, ahead, tape.readings[tape.lead + time])
        read = [name for name in self.outputs if totals[1, :, graph.row.index(name)].any()]
        sums, counts = (
            pd.DataFrame(part, pd.RangeIndex(1, up_to + 1, name="steps"), list(graph.row))[read] for part in totals
        )
        return sums, counts

    def _record(self, log: pd.DataFrame) -> Record:
        has_memory = bool(self.system.graph.memory)
        series = record(log, self.inputs, self.outputs, self.plant.clock, self.plant.signals, has_memory=has_memory)
        series = filled(series, {name: self.system.scales[name].centre for name in self.inputs})
        if not has_memory and not is_timed(log, self.plant.clock):
            # One mistyped cell would otherwise carry a net's linear path any distance.
            blocks = self.system.graph.blocks.items()
            for name in {t.signal for b, block in blocks if block.is_random for t in block.taps(b)} & {*self.inputs}:
                low, high = self.system.scales[name][2:4]
                series[name] = np.clip(series[name], 2 * low - high, 2 * high - low)
        return series

    def _tape(self, log: pd.DataFrame, rows: int, initial: Mapping[str, float] | None) -> Tape:
        given = {
            name: finite(value, f"The initial {name!r}")
            for name, value in dict({} if initial is None else initial).items()
        }
        require_known(given, self.outputs, "an output of the model")
        tape = tape_of(self.system, self._record(log), rows, given, at_rest=True)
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
            reads = dict.fromkeys(name for name, _ in block.taps(outputs) if name not in self.plant.graph.states)
            state = "not fitted" if key in self.unfitted else f"{block.count(*outputs)} parameters"
            lines.append(f"  {', '.join(outputs)} <- {type(block).__name__}({', '.join(reads)}), {state}")
        lines += [f"  {gain_of(*pair)} is not identified: {verdict.reason}" for pair, verdict in self.doubts.items()]
        return "\n".join(lines)
