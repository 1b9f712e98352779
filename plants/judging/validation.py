"""Evidence on a model from records that it has not seen: baselines, horizons and residual correlations."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...subnets import ARX, CalandriaError, DataError
from ...subnets.arrays import squared_errors
from ...subnets.errors import listed
from ..logs.records import Logs, frames
from ..model import Model
from .comparison import BASELINE, Comparison, compare, logged
from .crossvalidation import MODEL

LINEAR = "least-squares ARX"
_LAGS = 30


@dataclass(frozen=True)
class Validation:
    free_run: Comparison
    horizons: Mapping[str, pd.DataFrame]
    """For the model and for each baseline. Empty, as all that follows, for a model with no memory."""
    coverage: pd.DataFrame
    """The share of the readings within the model's 95 % intervals, by horizon. Empty if it has none."""
    correlations: pd.DataFrame
    """Of the one-step residuals. A row for each lag; columns by output, and then by itself or an input."""
    band: pd.Series
    """The size that 95 % of the correlations of a white residual stay under."""


def _linear_twin(model: Model, signals: list[str], training: Logs) -> Model:
    """The same reads and lags, where they are all measured; otherwise the inputs behind each output."""
    graph, blocks = model.system.graph, {}
    for name in signals:
        block, reads = graph.blocks[graph.owner[name]], {}
        for read, lag in block.taps(graph.owner[name]):
            reads.setdefault(read, []).append(lag)
        if block.hidden_states(graph.owner[name]):
            first = {read: min(lags) for read, lags in reads.items() if read not in graph.results(graph.owner[name])}
            blocks[name] = ARX({read: range(lag, lag + 4) for read, lag in first.items()}, feedback=4)
        elif block.scaled and not set(reads) & (set(graph.outputs) - set(signals)):
            blocks[name] = ARX(reads, feedback=0)
        else:
            blocks[name] = ARX([source for source in graph.delays(name) if source in graph.inputs], lags=3)
    return replace(model.plant, blocks=blocks, loops={}, gains={}).fit(training)


def _held_horizons(model: Model, log: Logs, signals: list[str], up_to: int) -> pd.DataFrame:
    """The RMSE of holding the last value, over the rows that `Model.horizons` scores."""
    sums, first = np.zeros((up_to, 2, len(signals))), max(model.system.graph.warmup - 1, 0)
    for frame in frames(log).values():
        values = logged(model, frame, signals).to_numpy()
        held = pd.DataFrame(values).ffill().fillna(pd.Series(model.system.centres(signals))).to_numpy()
        for n in range(1, min(up_to + 1, len(values) - first)):
            sums[n - 1] += squared_errors(held[first:-n], values[first + n :])
    with np.errstate(invalid="ignore"):
        return pd.DataFrame(np.sqrt(sums[:, 0] / sums[:, 1]), pd.RangeIndex(1, up_to + 1, name="steps"), signals)


def horizon_study(models: Mapping[str, Model], log: Logs, up_to: int | None = None) -> dict[str, pd.DataFrame]:
    """Each model's `horizons`, and those of holding the last value. By default to 100, or half of a short log."""
    first, memory = next(iter(models.values())), max(model.system.graph.warmup for model in models.values())
    up_to = up_to or int(np.clip((max(map(len, frames(log).values())) - memory) // 2, 1, 100))
    tables = {name: model.horizons(log, up_to=up_to) for name, model in models.items()}
    if not (signals := list(next(iter(tables.values())))):
        raise DataError(f"The log has no readings of {listed(first.outputs)} to score against.")
    return tables | {BASELINE: _held_horizons(first, log, signals, up_to)}


def _correlations(model: Model, logs: list[pd.DataFrame], signals: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    inputs, parts = list(model.inputs), []
    for log in logs:
        residuals = logged(model, log, signals).to_numpy() - model.predict(log)[signals].to_numpy()
        # Empty rows keep a lag from reaching into the record before.
        parts += [np.full((_LAGS, len(signals) + len(inputs)), np.nan)]
        parts += [np.hstack([residuals, logged(model, log, inputs).to_numpy()])[model.system.graph.warmup :]]
    series = np.ma.masked_invalid(np.concatenate(parts))
    known = (~np.ma.getmaskarray(series)).astype(float)
    standard, n = ((series - series.mean(0)) / series.std(0)).filled(0), len(signals)
    by_lag = np.array(
        [
            standard[lag:, :n].T
            @ standard[: len(known) - lag]
            / np.maximum(known[lag:, :n].T @ known[: len(known) - lag], 1)
            for lag in range(_LAGS + 1)
        ]
    )
    columns = {
        (name, other): by_lag[:, i, k]
        for i, name in enumerate(signals)
        for k, other in [(i, name), *enumerate(inputs, n)]
    }
    band = pd.Series(1.96 / np.sqrt(np.maximum(known[:, :n].sum(0), 1)), signals)
    return pd.DataFrame(columns).rename_axis("lag").clip(-1, 1), band


def validate(model: Model, log: Logs, *, training: Logs | None = None) -> Validation:
    """Score `model` on `log`. With `training`, a least-squares ARX graph is fitted to it as a second baseline."""
    logs, models = list(frames(log).values()), {MODEL: model}
    signals = list(compare(models, logs).rmse.index)
    if training is not None:
        with contextlib.suppress(CalandriaError):  # too few complete rows for least squares
            models[LINEAR] = _linear_twin(model, signals, training)
    if not model.system.graph.memory:
        return Validation(compare(models, logs), {}, pd.DataFrame(), pd.DataFrame(), pd.Series())
    horizons, coverage = horizon_study(models, logs), pd.DataFrame()
    with contextlib.suppress(CalandriaError):
        coverage = model.coverage(logs, up_to=len(horizons[MODEL]))
    return Validation(compare(models, logs), horizons, coverage, *_correlations(model, logs, signals))
