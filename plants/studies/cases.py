"""Independent cases on any executor. Each is kept as it ends, and one that fails does not end the others."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...subnets import CalandriaError
from ...subnets.errors import whole
from ...subnets.progress import track
from ..files import name_of, write

Tables = Mapping[str, Sequence[Mapping[str, Any]]]
"""Rows of numbers and texts, by the name of their table. Every case gives "runs"."""
Folder = str | os.PathLike[str] | None
MAX_CASES, MAX_SEEDS = 100_000, 1000


class Case(NamedTuple):
    labels: Mapping[str, Any]
    function: Callable[..., Tables]
    arguments: Sequence[Any]


class _Result(NamedTuple):
    tables: Tables
    failure: str = ""


@dataclass(frozen=True, repr=False)
class Study:
    name: str
    tables: Mapping[str, pd.DataFrame]
    """"runs", and for some studies "horizons" and "traces". Each row has its case's labels."""
    failures: pd.DataFrame
    """The labels of the cases that gave no result, and why."""
    by: Sequence[str]
    """The labels that `summary` keeps apart."""
    resumed: int = 0
    """How many cases were read back, and not run again."""

    @property
    def runs(self) -> pd.DataFrame:
        return self.tables["runs"]

    @property
    def summary(self) -> pd.DataFrame:
        """Over the seeds: the first measure's median and quartiles, the others' medians, and the share of each flag."""
        first, *others = (name for name in self.runs if name not in (*self.by, "seed"))
        groups = self.runs.groupby(list(self.by), sort=False)
        # Interpolating next to a run that blew up would give NaN.
        quantiles = {"lower quartile": 0.25, "upper quartile": 0.75}
        columns = {first: groups[first].median()} | {
            name: groups[first].quantile(q, interpolation="nearest") for name, q in quantiles.items()
        }
        columns |= {name: groups[name].agg("mean" if self.runs[name].dtype == bool else "median") for name in others}
        table = pd.DataFrame(columns | {"runs": groups.size()})
        return table.iloc[np.lexsort([pd.factorize(table.index.get_level_values(name))[0] for name in self.by[::-1]])]

    def __repr__(self) -> str:
        failed = f"\n{len(self.failures)} case(s) gave no result: see failures." * bool(len(self.failures))
        return f"Study {self.name!r}\n{self.summary.to_string(float_format='{:.4g}'.format)}{failed}"


def seeds_of(seeds: int | Sequence[int]) -> list[int]:
    """A count, or the seeds themselves."""
    if isinstance(seeds, Sequence):
        whole(len(seeds), "The number of seeds", 1, MAX_SEEDS)
        return list(dict.fromkeys(whole(seed, "Each of seeds", 0) for seed in seeds))
    return list(range(whole(seeds, "seeds", 1, MAX_SEEDS)))


def fingerprint(value: Any) -> str:
    """The same in every process, for the same contents."""
    if isinstance(value, pd.DataFrame):
        parts = [repr(list(value)), pd.util.hash_pandas_object(value).to_numpy().tobytes().hex()]
    elif isinstance(value, np.ndarray | pd.Series):
        parts = [np.asarray(value).tobytes().hex()]
    elif isinstance(value, Mapping):
        parts = [fingerprint(item) for item in value.items()]
    elif isinstance(value, list | tuple):
        parts = [fingerprint(item) for item in value]
    elif hasattr(value, "identity"):
        parts = [fingerprint(value.identity)]
    elif hasattr(value, "__dataclass_fields__"):
        fields = [name for name, field in value.__dataclass_fields__.items() if field.init]
        parts = [type(value).__name__, *(fingerprint(getattr(value, name)) for name in fields)]
    elif code := getattr(value, "__code__", None):
        constants = [constant for constant in code.co_consts if isinstance(constant, int | float | str)]
        closed = [cell.cell_contents for cell in value.__closure__ or () if not callable(cell.cell_contents)]
        parts = [name_of(value), code.co_code.hex(), fingerprint([constants, closed, value.__defaults__])]
    else:
        parts = [repr(value)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _attempt(function: Callable[..., Tables], *arguments: Any) -> _Result:
    try:
        return _Result(json.loads(json.dumps(function(*arguments), default=lambda value: value.item())))
    except Exception as error:
        return _Result({}, str(error) if isinstance(error, CalandriaError) else f"{type(error).__name__}: {error}")


def _results(cases: Mapping[int, Case], executor: Executor | None) -> Iterator[tuple[int, _Result]]:
    """As they end."""
    if executor is None:
        yield from ((i, _attempt(case.function, *case.arguments)) for i, case in cases.items())
        return
    futures = {}
    try:
        for i, case in cases.items():
            futures[executor.submit(_attempt, case.function, *case.arguments)] = i
        for future in as_completed(futures):
            error = RuntimeError("it was cancelled") if future.cancelled() else future.exception()
            yield futures[future], _Result({}, f"{type(error).__name__}: {error}") if error else future.result()
    finally:
        for future in futures:
            future.cancel()


def _paths(cases: Sequence[Case], folder: Path) -> list[Path]:
    """A case's file is named for all that it depends on, so that no change can bring back a stale result."""
    known = {id(argument): argument for case in cases for argument in (case.function, *case.arguments)}
    prints, release = {key: fingerprint(argument) for key, argument in known.items()}, version("calandria")
    keys = ([release, *(prints[id(argument)] for argument in (case.function, *case.arguments))] for case in cases)
    return [folder / f"{fingerprint(key)[:24]}.json" for key in keys]


def run_cases(name: str, cases: Sequence[Case], by: Sequence[str], executor: Executor | None, folder: Folder) -> Study:
    whole(len(cases), "The number of cases", 1, MAX_CASES)
    paths, done = [] if folder is None else _paths(cases, Path(folder)), {}
    for i, path in enumerate(paths):
        with contextlib.suppress(FileNotFoundError, ValueError):
            done[i] = _Result(json.loads(path.read_bytes()))
    resumed, waiting = len(done), {i: case for i, case in enumerate(cases) if i not in done}
    with contextlib.closing(_results(waiting, executor)) as results:  # pyright: ignore[reportArgumentType]
        for i, done[i] in track(results, f"Study {name}", len(waiting)):
            if paths and not done[i].failure:
                write(paths[i], json.dumps(done[i].tables))
    rows: dict[str, list[dict[str, Any]]] = {}
    for i, case in enumerate(cases):
        for table, own in done[i].tables.items():
            rows.setdefault(table, []).extend({**case.labels, **row} for row in own)
    failures = [{**case.labels, "failure": done[i].failure} for i, case in enumerate(cases) if done[i].failure]
    if not rows:
        raise CalandriaError(f"Every case of the study failed, the first like this: {failures[0]['failure']}")
    return Study(name, {table: pd.DataFrame(own) for table, own in rows.items()}, pd.DataFrame(failures), by, resumed)
