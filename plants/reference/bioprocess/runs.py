"""A simulated run, with its on-line signals and its sparse assays."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...model import Model
from ..reference import Trial

Seed = int | np.random.SeedSequence


def timeline(model: Model, hours: float, **inputs: float) -> pd.DataFrame:
    seconds = np.arange(round(3600 * hours / model.plant.clock.seconds) + 1) * model.plant.clock.seconds
    return pd.DataFrame(inputs, pd.to_timedelta(seconds, unit="s").rename("time"), dtype=float)


def sampled(
    truth: pd.DataFrame,
    online: Mapping[str, float],
    assays: Mapping[str, float],
    every: int,
    units: Mapping[str, str],
    seed: Seed,
) -> Trial:
    """`online` and `assays` have the noise of each signal. A run's first row is its recipe, and is known exactly."""
    truth, noise = truth.loc[:, [*online, *assays]], {**online, **assays}
    truth.attrs["units"] = {name: units[name] for name in truth}
    log = truth + np.random.default_rng(seed).normal(size=truth.shape) * list(noise.values())
    log.loc[np.arange(len(log)) % every > 0, list(assays)] = np.nan
    log.loc[log.index[0], list(assays)] = truth.iloc[0]
    log.attrs = dict(truth.attrs)
    return Trial(log, truth)
