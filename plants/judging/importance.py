"""What each block's prediction rests on: connection weights, and the harm of shuffling what it reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from ...subnets import CalandriaError
from ...subnets.arrays import Array, Floats
from ...subnets.blocks.block import Outputs
from ...subnets.compiling import float64
from ...subnets.errors import whole
from ...subnets.graph.kernels import Scaled
from ...subnets.graph.system import System, declared
from ...subnets.graph.tape import Record, lagged, now
from ..logs.records import Logs, frames
from ..model import Model
from ..plant import Plant
from .blame import COLUMNS, blame
from .crossvalidation import MODEL, CrossValidation, cross_validate

_ROWS = 2048  # that are shuffled. Fewer are repeated, each time in another order
_FEW = 8  # rows of a reading, below which a signal counts as hidden


@dataclass(frozen=True, repr=False)
class Explanation:
    by_signal: pd.DataFrame
    """A row for each signal that each net or linear block reads, the most important first.

    `weight` is the signed sum of the products of the weights on its paths, on standardised signals. `shuffled` is the
    RMSE that shuffling it adds to the block's one-step prediction, in standard deviations of the output. Each has its
    standard deviation over the fits beside it.
    """
    by_lag: pd.DataFrame
    """The same, for each lag of each signal."""
    fits: int
    cross_validation: CrossValidation | None = None
    neurons: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """By net, for a model: each hidden neuron's output along the first record, named for the signal or lag it sees."""
    blame: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    """For a model: the share of the `others`' free-run error that comes from each block, the worst first."""

    def __repr__(self) -> str:
        return (
            f"Importance, over {self.fits} fit(s)\n{self.by_signal.to_string(float_format='{:.3f}'.format, na_rep='')}"
        )


def _outputs(kernel: Scaled, parameters: Array, scaling: Array, taps: Array) -> Array:
    return jax.vmap(kernel, (None, None, 0))(parameters, scaling, taps)


_outputs = jax.jit(_outputs, static_argnums=0)


def _histories(model: Model, log: Logs) -> list[tuple[Record, Record]]:
    """Each record's signals with predictions in their gaps, and its readings alone."""
    found, graph = [], model.system.graph
    for frame in frames(log).values():
        series = model._record(frame)
        tape = model._tape(frame, len(frame), None)
        rows = tape.play(model.system, None).rows[tape.lead :]
        found.append(({**series, **dict(zip(graph.row, rows.T, strict=True))}, series))
    return found


def _own_values(system: System, outputs: Outputs) -> dict[str, Floats]:
    return {name: system.values[owner, name] for owner, name in declared(system.graph, [outputs])}


def _of_block(system: System, outputs: Outputs, records: Sequence[tuple[Record, Record]]) -> Iterator[dict[str, Any]]:
    block, values, rng = system.graph.blocks[outputs], _own_values(system, outputs), np.random.default_rng(0)
    taps, skipped = block.taps(outputs), system.graph.warmup
    x, y = (
        np.concatenate([lagged(pair[i], wanted)[skipped:] for pair in records])
        for i, wanted in enumerate((taps, now(outputs)))
    )
    x, y = x[np.isfinite(x).all(1)], y[np.isfinite(x).all(1)]
    if not len(x):
        raise CalandriaError(f"The log is no longer than the {skipped} rows of warm-up. Give a longer one.")
    is_read = np.isfinite(y).sum(0) >= min(_FEW, len(y))
    rows = np.resize(rng.permutation(np.flatnonzero(np.isfinite(y[:, is_read]).any(1) | ~is_read.any())), _ROWS)

    def predicted(table: Floats) -> Floats:
        return np.asarray(_outputs(Scaled(block.kernel), values, system.scaling(outputs), table))[:, : len(outputs)]

    usual, donors = predicted(x[rows]), x[rng.integers(len(x), size=_ROWS)]
    # A hidden signal has no readings to miss, so there the change itself counts.
    targets, weights = np.where(is_read, y[rows], usual), block.connection_weights(values)
    signals = [name for name in dict.fromkeys(tap.signal for tap in taps) if name not in system.graph.states]
    for signal in signals:
        lags = list(dict.fromkeys(lag for name, lag in taps if name == signal))
        for lag in (-1, *lags):  # all lags, and then each
            chosen = np.array([tap.signal == signal and lag in (-1, tap.lag) for tap in taps])
            added = np.nanmean(
                (predicted(np.where(chosen, donors, x[rows])) - targets) ** 2 - (usual - targets) ** 2, 0
            )
            for i, name in enumerate(outputs):
                weight = np.nan if weights is None else weights[i, chosen].sum()
                harm = np.sign(added[i]) * np.sqrt(np.abs(added[i])) / system.scales[name].spread
                yield {"predicts": name, "reads": signal, "lag": lag, "weight": weight, "shuffled": harm}


def _neurons(model: Model, log: pd.DataFrame) -> dict[str, pd.DataFrame]:
    system, [(history, _)], found = model.system, _histories(model, log), {}
    for outputs, block in system.graph.blocks.items():
        if scaling := system.scaling(outputs):
            x = (lagged(history, block.taps(outputs)) - scaling.tap_centre) * scaling.tap_gain
            if traces := block.neurons(outputs, _own_values(system, outputs), x):
                found[", ".join(outputs)] = pd.DataFrame(traces, log.index)
    return found


@float64
def _explanation(fits: Iterable[tuple[Model, Logs]], validation: CrossValidation | None = None) -> Explanation:
    rows, count = [], 0
    for count, (model, log) in enumerate(fits, start=1):  # noqa: B007
        system, records = model.system, _histories(model, log)
        blocks = [outputs for outputs, block in system.graph.blocks.items() if block.scaled]
        rows += [row for outputs in blocks for row in _of_block(system, outputs, records)]
    columns = ["predicts", "reads", "lag", "weight", "shuffled"]
    grouped = pd.DataFrame(rows, columns=columns).groupby(columns[:3], sort=False)
    table = grouped.mean().join(grouped.std().add_suffix(" ±")).iloc[:, [0, 2, 1, 3]].astype(float)
    is_whole = table.index.get_level_values("lag") < 0
    by_signal = table[is_whole].droplevel("lag")
    order = np.lexsort((-by_signal["shuffled"], pd.factorize(by_signal.index.get_level_values(0))[0]))
    return Explanation(by_signal.iloc[order], table[~is_whole], count, validation)


def explain(
    subject: Model | Plant, log: Logs, *, training: Logs | None = None, restarts: int = 5, **options: Any
) -> Explanation:
    """Rank what each block reads.

    A model is judged on `log`, which it should not have been fitted to. With `training`, it is fitted again from other
    seeds, `restarts` fits in all, to show how far chance decides the ranking. A plant is cross-validated on `log`, and
    each fold counts as a fit. The other keywords are those of `fit`.
    """
    if isinstance(subject, Plant):
        result = cross_validate(subject, log, **options)
        return _explanation(((result.models[MODEL][name], fold.test) for name, fold in result.folds.items()), result)
    if not isinstance(subject, Model):
        raise CalandriaError(f"Give explain a model or a plant, not a {type(subject).__name__}.")
    is_random = any(block.is_random for block in subject.plant.blocks.values())
    seeds = range(1, whole(restarts, "restarts", 1, 1000) if training is not None and is_random else 1)
    first = options.pop("seed", 0)
    others = (subject.plant.fit(training, seed=first + seed, **options) for seed in seeds if training is not None)
    result = _explanation((model, log) for model in (subject, *others))
    return replace(result, neurons=_neurons(subject, next(iter(frames(log).values()))), blame=blame(subject, log))
