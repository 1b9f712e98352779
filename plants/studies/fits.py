"""What one case of a model study does: fit, and score on the validation records."""

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...subnets import FitError
from ..judging.comparison import compare, logged
from ..model import Model
from ..plant import Plant
from ..reference import REFERENCES
from .cases import Tables

_HORIZONS = (1, 2, 3, 5, 10, 20, 30, 50, 75, 100)
_TRACED = 1000  # rows


_reference = functools.cache(lambda name: REFERENCES[name]())


class Records(NamedTuple):
    train: Sequence[pd.DataFrame]
    stop: Sequence[pd.DataFrame]
    validation: Sequence[pd.DataFrame]
    warmup: int
    """The same for every model, so that all are scored on the same rows."""


def _errors(model: Model, records: Records) -> pd.Series:
    return compare({"": model}, records.validation, warmup=records.warmup).scaled_mse[""]


def _fitted(plant: Plant, records: Records, options: Mapping[str, Any]) -> Model:
    return plant.fit(records.train, stop=records.stop or None, **options)


def by_signal(plant: Plant, records: Records, options: Mapping[str, Any]) -> Tables:
    """A fit that diverges is a result, with an infinite error."""
    size = {"parameters": sum(block.count(*np.ravel(key).tolist()) for key, block in plant.blocks.items())}
    try:
        model = _fitted(plant, records, options)
    except FitError:
        return {"runs": [{"signal": name, "error": np.inf, "iterations": np.nan, **size} for name in plant.outputs]}
    iterations = model.history["iterations"][model.history["kept"].astype(bool)].sum()
    return {
        "runs": [
            {"signal": n, "error": e, "iterations": iterations, **size} for n, e in _errors(model, records).items()
        ]
    }


def overall(plant: Plant, records: Records, options: Mapping[str, Any]) -> Tables:
    return {"runs": [{"error": np.mean([row["error"] for row in by_signal(plant, records, options)["runs"]])}]}


def simulated(name: str, seed: int, plant: Plant, options: Mapping[str, Any]) -> Tables:
    """On a reference plant's trials of this seed."""
    train, stop, validation = ([trial.log] for trial in _reference(name).trials(seed=seed))
    return overall(plant, Records(train, stop, validation, plant.graph.warmup), options)


def in_full(plant: Plant, records: Records, options: Mapping[str, Any], is_traced: bool) -> Tables:
    model, log = _fitted(plant, records, options), records.validation[0].iloc[:_TRACED]
    errors = _errors(model, records)
    longest = min(max(map(len, records.validation)) - model.system.graph.warmup - 1, _HORIZONS[-1])
    horizons = (
        model.horizons(records.validation, up_to=longest).filter(_HORIZONS, axis=0) if model.system.graph.memory else {}
    )
    run, readings = model.simulate(log, warmup=records.warmup), logged(model, log, list(errors.index))
    return {
        "runs": [{"signal": name, "error": error} for name, error in errors.items()],
        "horizons": [
            {"signal": name, "steps": n, "error": (rmse / model.system.scales[name].spread) ** 2}
            for name in horizons
            for n, rmse in horizons[name].items()
        ],
        "traces": [{"signal": n, "predicted": run[n].tolist(), "read": readings[n].tolist()} for n in errors.index]
        * is_traced,
    }


def timed(plant: Plant, records: Records, options: Mapping[str, Any]) -> Tables:
    _fitted(plant, records, {**options, "iterations": 2})  # which compiles
    began = time.perf_counter()
    model = _fitted(plant, records, options)
    seconds = time.perf_counter() - began
    return {"runs": [{"error": _errors(model, records).mean(), "seconds": seconds}]}
