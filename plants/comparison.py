"""Several models scored on one record."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..subnets import CalandriaError, DataError
from ..subnets.errors import whole
from .model import Model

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


def compare(
    models: Mapping[str, Model],
    log: pd.DataFrame,
    *,
    steps: int | None = None,
    warmup: int | None = None,
    truth: pd.DataFrame | None = None,
) -> Comparison:
    """Score `models` on the outputs that they share, over the same rows of `log`: a free run, or `steps` ahead.

    The `warmup` rows are not scored; by default they cover the longest lag of any model. `truth` gives other
    values to score against, such as a simulator's noise-free signals.
    """
    if not isinstance(models, Mapping) or not models or BASELINE in models:
        raise CalandriaError(f'Give the models by name, as in {{"net": model}}; {BASELINE!r} is taken.')
    first = next(iter(models.values()))
    memory = max(model.system.graph.memory for model in models.values())
    warmup = memory if warmup is None else whole(warmup, "warmup", 0)
    if steps is None:
        predictions = {name: model.simulate(log, warmup=warmup) for name, model in models.items()}
    else:
        predictions = {name: model.predict(log, steps=steps) for name, model in models.items()}
    if truth is not None and not truth.index.equals(log.index):
        raise DataError("truth must have the same index as the log.")
    targets = (log if truth is None else truth).iloc[warmup if steps is None else max(warmup - 1, 0) + steps :]
    shared = [name for name in first.outputs if all(name in model.outputs for model in models.values())]
    targets = targets.reindex(columns=shared).astype(float).dropna(axis=1, how="all")
    if targets.empty:
        raise DataError("After the warm-up, the log has no reading of any output that all the models predict.")
    signals, system = list(targets), first.system

    # With nothing read yet, the last value is the training mean.
    seen = log.reindex(columns=signals).astype(float)
    seen.iloc[warmup if steps is None else len(seen) :] = np.nan
    held = seen.ffill().shift(steps or 0).fillna({name: system.scales[name].centre for name in signals})

    def rmse(prediction: pd.DataFrame) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = (prediction[signals].to_numpy()[-len(targets) :] - targets.to_numpy()) ** 2
            squares = np.nan_to_num(squares, nan=np.inf, posinf=np.inf)
            return np.sqrt(squares.mean(0, where=targets.notna().to_numpy()))

    table = pd.DataFrame({name: rmse(frame) for name, frame in {**predictions, BASELINE: held}.items()}, signals)
    return Comparison(table, pd.Series(system.spreads(signals), signals), steps, predictions)
