"""Several models scored on the same records."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...subnets import CalandriaError, DataError
from ...subnets.arrays import squared_errors
from ...subnets.errors import whole
from ..logs.records import Logs, frames
from ..logs.signals import with_signals
from ..model import Model

BASELINE = "hold last value"


@dataclass(frozen=True, repr=False)
class Comparison:
    rmse: pd.DataFrame
    """A row for each signal, and a column for each model and for holding the last value."""
    spread: pd.Series
    """Each signal's standard deviation in the first model's training data."""
    steps: int | None
    """How far ahead the predictions look. None is a free run."""
    predictions: Mapping[str, pd.DataFrame]
    """Each model's, with the records one after another."""

    @property
    def scaled_mse(self) -> pd.DataFrame:
        """The mean squared error over the training variance."""
        return self.rmse.div(self.spread, axis=0) ** 2

    @property
    def score(self) -> pd.Series:
        """The scaled MSE, averaged over the signals."""
        return pd.Series(self.scaled_mse.mean())

    def __repr__(self) -> str:
        table = pd.concat([self.rmse, self.score.to_frame("scaled MSE").T]).to_string(float_format="{:.4g}".format)
        return f"RMSE, {'free run' if self.steps is None else f'{self.steps} step(s) ahead'}\n{table}"


def logged(model: Model, log: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The readings of `names` as `model` defines them, with NaN for those that `log` lacks."""
    named = with_signals(log, model.plant.signals, model.plant.clock, names, optional=names)
    return named.reindex(columns=names).astype(float)


def compare(
    models: Mapping[str, Model],
    log: Logs,
    *,
    steps: int | None = None,
    warmup: int | None = None,
    truth: Logs | None = None,
) -> Comparison:
    """Score `models` on the outputs that they share, over the same rows of `log`: a free run, or `steps` ahead.

    The `warmup` rows are not scored; by default they cover the longest lag of any model. `truth` gives other
    values to score against, such as a simulator's noise-free signals.
    """
    if not isinstance(models, Mapping) or not models or BASELINE in models:
        raise CalandriaError(f'Give the models by name, as in {{"net": model}}; {BASELINE!r} is taken.')
    first = next(iter(models.values()))
    memory = max(model.system.graph.warmup for model in models.values())
    warmup = memory if warmup is None else whole(warmup, "warmup", 0)
    logs = list(frames(log).values())
    truths = logs if truth is None else list(frames(truth, "the truth").values())
    if len(truths) != len(logs) or not all(a.index.equals(b.index) for a, b in zip(logs, truths, strict=True)):
        raise DataError("truth must have the same index as the log.")
    signals = [name for name in first.outputs if all(name in model.outputs for model in models.values())]
    runs = {
        name: [model.simulate(one, warmup=warmup) if steps is None else model.predict(one, steps=steps) for one in logs]
        for name, model in models.items()
    }

    def held(frame: pd.DataFrame) -> pd.DataFrame:
        """With nothing read yet, the last value is the training mean."""
        seen = logged(first, frame, signals)
        seen.iloc[warmup if steps is None else len(seen) :] = np.nan
        return seen.ffill().shift(steps or 0).fillna({name: first.system.scales[name].centre for name in signals})

    scored = slice(warmup if steps is None else max(warmup - 1, 0) + steps, None)
    targets, rmse = np.concatenate([logged(first, frame, signals).to_numpy()[scored] for frame in truths]), {}
    for name, parts in {**runs, BASELINE: list(map(held, logs))}.items():
        squares, counts = squared_errors(np.concatenate([part[signals].to_numpy()[scored] for part in parts]), targets)
        rmse[name] = np.sqrt(squares / np.where(counts, counts, np.nan))
    table = pd.DataFrame(rmse, signals).dropna()
    if table.empty:
        raise DataError("After the warm-up, the log has no reading of any output that all the models predict.")
    spread = pd.Series(first.system.spreads(table.index), table.index)
    return Comparison(table, spread, steps, {name: pd.concat(parts) for name, parts in runs.items()})
