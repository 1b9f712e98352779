"""Plants fitted again and again, each time scored on the run or the rows that were left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...subnets import CalandriaError, DataError
from ...subnets.arrays import squared_errors
from ...subnets.errors import listed, require_known, whole
from ...subnets.progress import track
from ...subnets.training.options import Training
from ..logs.records import Logs, frames, is_timed
from ..logs.signals import with_signals
from ..model import Model
from ..plant import Plant

MODEL, POOLED = "model", "pooled"
_TABLE_FOLDS, _LOG_FOLDS, _MOST_RUNS = 10, 5, 20


class Fold(NamedTuple):
    train: list[pd.DataFrame]
    test: list[pd.DataFrame]


@dataclass(frozen=True, repr=False)
class CrossValidation:
    folds: Mapping[str, Fold]
    models: Mapping[str, Mapping[str, Model]]
    """By plant, and then by the fold that each has not seen."""
    readings: pd.DataFrame
    """Those that are scored, indexed by fold and then as the logs are."""
    predictions: Mapping[str, pd.DataFrame]
    """By plant, in the same rows."""

    def _rmse(self, rows: Any) -> pd.DataFrame:
        table = {}
        for name, predicted in self.predictions.items():
            squares, counts = squared_errors(
                *(f[self.readings.columns].to_numpy()[rows] for f in (predicted, self.readings))
            )
            table[name] = np.sqrt(squares / np.where(counts, counts, np.nan))
        return pd.DataFrame(table, self.readings.columns)

    @property
    def rmse(self) -> pd.DataFrame:
        """Pooled over all folds: a row for each signal, and a column for each plant."""
        return self._rmse(slice(None))

    @property
    def by_fold(self) -> pd.DataFrame:
        """The same, with a row for each signal and fold, and last for all of them."""
        folds = self.readings.index.get_level_values(0)
        parts = {name: self._rmse(folds == name) for name in self.folds} | {POOLED: self.rmse}
        return pd.concat(parts).swaplevel().loc[list(self.readings)]

    def __repr__(self) -> str:
        table = self.rmse.to_string(float_format="{:.4g}".format)
        return f"RMSE over {len(self.folds)} folds, each left out of its fit\n{table}"


def _folds(runs: Mapping[str, list[pd.DataFrame]], count: int | None, is_table: bool, seed: int) -> dict[str, Fold]:
    if len(runs) > 1:
        count = whole(count or (len(runs) if len(runs) <= _MOST_RUNS else _TABLE_FOLDS), "folds", 2, len(runs))
        names = list(runs)
        return {
            names[i] if count == len(runs) else f"fold {i + 1}": Fold(
                *(
                    [log for k, name in enumerate(names) if (k % count == i) == is_left for log in runs[name]]
                    for is_left in (False, True)
                )
            )
            for i in range(count)
        }
    [logs] = runs.values()
    rows = sum(map(len, logs))
    count = whole(count or min(_TABLE_FOLDS if is_table else _LOG_FOLDS, rows), "folds", 2, max(rows, 2))
    # A table may be sorted. In a log, neighbours would give each other away.
    places = np.random.default_rng(seed).permutation(rows) if is_table else np.arange(rows)
    owners = np.split(places * count // rows, np.cumsum([len(log) for log in logs])[:-1])

    def pieces(i: int, is_left: bool) -> list[pd.DataFrame]:
        found = []
        for log, owner in zip(logs, owners, strict=True):
            chosen = np.flatnonzero((owner == i) == is_left)
            found += [
                log.iloc[p] for p in np.split(chosen, [] if is_table else np.flatnonzero(np.diff(chosen) > 1) + 1)
            ]
        return [piece for piece in found if len(piece)]

    return {f"fold {i + 1}": Fold(pieces(i, False), pieces(i, True)) for i in range(count)}


def _shown(log: pd.DataFrame, outputs: Sequence[str], warmup: int) -> pd.DataFrame:
    """Which readings start a run: those of the warm-up, or of a signal that has none there, its first."""
    is_read = log.reindex(columns=list(outputs)).notna()
    return is_read & ((is_read.cumsum() == 1) | (np.arange(len(log)) < warmup)[:, None]) & (warmup > 0)


def _run(job: tuple[Plant, list[pd.DataFrame], list[pd.DataFrame], int], options: Any) -> tuple[Model, pd.DataFrame]:
    plant, train, blind, seed = job
    model = plant.fit(train, **options | {"seed": seed})
    return model, pd.concat([model.simulate(log, warmup=len(log) * bool(model.system.graph.memory)) for log in blind])


def cross_validate(
    plants: Plant | Mapping[str, Plant],
    logs: Logs | Mapping[str, Logs],
    *,
    folds: int | None = None,
    **options: Any,
) -> CrossValidation:
    """Leave out one run at a time, fit to the others, and run free over it. Runs and plants may be given by name.

    A lone log is cut into five stretches, and a table into ten folds of shuffled rows. A run starts from its warm-up
    rows, or from its first assay, and those are not scored. The other keywords are those of `fit`.
    """
    plants = {MODEL: plants} if isinstance(plants, Plant) else plants
    if not (isinstance(plants, Mapping) and plants and all(isinstance(plant, Plant) for plant in plants.values())):
        raise CalandriaError(
            'Give a plant, or several by name, as in {"hybrid": plant}. A fitted model has its .plant.'
        )
    require_known(options, Training.__dataclass_fields__, "an option of cross_validate")
    first, training = next(iter(plants.values())), Training(**options)
    given = logs if isinstance(logs, Mapping) else {f"run {i}": log for i, log in enumerate(frames(logs).values(), 1)}
    outputs = list(dict.fromkeys(name for plant in plants.values() for name in plant.outputs))

    def named(log: pd.DataFrame) -> pd.DataFrame:
        """Before a log is cut, so that its totals run on."""
        for plant in plants.values():
            log = with_signals(log, plant.signals, plant.clock, [*plant.inputs, *plant.outputs], optional=plant.outputs)
        return log

    runs = {str(name): [named(log) for log in frames(run, repr(name)).values()] for name, run in given.items()}
    every, warmup = [log for run in runs.values() for log in run], max(p.graph.warmup for p in plants.values())
    if not every:
        raise DataError("There are no runs to leave out.")
    cut = _folds(runs, folds, not warmup and not is_timed(every[0], first.clock), training.seed)

    shared = [name for name in first.outputs if all(name in plant.outputs for plant in plants.values())]
    blind, scored = {name: [] for name in cut}, {name: [] for name in cut}
    for name, fold in cut.items():
        for log in fold.test:
            shown, readings = _shown(log, outputs, warmup), log.reindex(columns=outputs).astype(float)
            blind[name].append(log.assign(**readings.where(shown)))
            scored[name].append(readings.mask(shown)[shared])
    readings = pd.concat({name: pd.concat(parts) for name, parts in scored.items()}).dropna(axis=1, how="all")
    if readings.columns.empty:
        raise DataError(
            f"The logs have no readings to score of what all the plants predict: {listed(shared) or 'nothing'}."
        )
    jobs = [
        (plant, fold.train, blind[name], training.seed + i)
        for plant in plants.values()
        for i, (name, fold) in enumerate(cut.items())
    ]
    mapped = (training.executor.map if training.executor else map)(
        partial(_run, options=options | {"executor": None}), jobs
    )
    results = iter(list(track(mapped, "Leaving out one fold at a time", len(jobs))))
    done = {label: {name: next(results) for name in cut} for label in plants}
    return CrossValidation(
        cut,
        {label: {name: model for name, (model, _) in own.items()} for label, own in done.items()},
        readings,
        {
            label: pd.concat({name: run[list(plants[label].outputs)] for name, (_, run) in own.items()})
            for label, own in done.items()
        },
    )
