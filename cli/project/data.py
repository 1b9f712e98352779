"""A project's logs, read, prepared and divided between training and validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...plants import Plant, Prepared, prepare, read_log
from ...plants.keywords import checked
from ...plants.logs.signals import sources
from ...subnets import CalandriaError
from ...subnets.errors import require_known
from ...subnets.progress import track
from .file import READING, Project

_LEAST_VALIDATION = 10  # rows, after the warm-up


@dataclass(frozen=True)
class Data:
    train: list[pd.DataFrame]
    stop: list[pd.DataFrame]
    validation: list[pd.DataFrame]
    dt: float | str
    notes: list[str]

    @property
    def judged(self) -> list[pd.DataFrame]:
        return self.validation or self.train


def prepared_for(
    plants: Sequence[Plant],
    logs: Sequence[pd.DataFrame],
    constants: Mapping[str, float],
    *,
    strict: bool = False,
    **options: Any,
) -> Prepared:
    """`logs`, with the signals that `plants` read and predict. To be trained on, they are `strict` about outputs."""
    signals = {name: text for plant in plants for name, text in plant.signals.items()}
    signals |= {name: repr(value) for name, value in constants.items()}
    columns = dict.fromkeys(name for log in logs for name in log)
    graphs = [plant.wired({*columns, *signals}) for plant in plants]
    # A log that was written under the short names has no need of the tags.
    signals = {name: text for name, text in signals.items() if name not in columns or name in constants}

    def is_logged(name: str) -> bool:
        return all(source in columns or source in signals for source in sources([name], signals, columns))

    inputs = list(dict.fromkeys(name for graph in graphs for name in graph.inputs))
    inputs += [tag for plant in plants for tag in plant.loops.values() if strict and tag not in inputs]
    outputs = [name for graph in graphs for name in graph.outputs if (name in signals and strict) or is_logged(name)]
    if strict and not outputs:
        require_known(graphs[0].outputs, columns, "a column of the log")
    return prepare(logs, inputs=inputs, outputs=outputs, signals=signals, **options)


def _read(entry: str | Mapping[str, Any], project: Project, notes: list[str]) -> pd.DataFrame:
    given = checked({"path": entry} if isinstance(entry, str) else entry, {"path": str} | READING, "an entry of files")
    if "path" not in given:
        raise CalandriaError(
            f'An entry of files needs its path, as in {{ path = "lab.csv", dayfirst = true }}, not {entry!r}.'
        )
    path = project.path.parent / Path(given.pop("path").replace("\\", "/")).expanduser()
    log = read_log(path, **project.reading | given)
    notes += [f"{path.name}: {note}" for note in log.attrs["notes"]]
    return log


def _started(record: pd.DataFrame, initial: Mapping[str, Any]) -> pd.DataFrame:
    """An initial value counts as a reading in the run's first row."""
    record = record.reindex(columns=list(dict.fromkeys([*record, *initial])))
    for name, value in initial.items():
        if value == "first" and not record[name].count():
            raise CalandriaError(f'initial has {name} = "first", but the run has no reading of it. Give a number.')
        record.loc[record.index[0], name] = record[name].dropna().iloc[0] if value == "first" else value
    return record


def hold_out(records: list[pd.DataFrame], share: float, warmup: int) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    """The last `share` of the rows. The two parts have none in common."""
    ends = np.cumsum([len(record) for record in records])
    cut = round(ends[-1] * (1 - share))
    inside = [int(np.clip(cut - end + len(record), 0, len(record))) for record, end in zip(records, ends, strict=True)]
    before, after = (
        [record.iloc[part(rows)] for record, rows in zip(records, inside, strict=True)]
        for part in (slice, lambda n: slice(n, None))
    )
    after = [record for record in after if len(record) >= warmup + _LEAST_VALIDATION]
    return ([record for record in before if len(record)], after) if after else (records, [])


def gather(project: Project, plants: Sequence[Plant] = ()) -> Data:
    """For the project's own plant, or for others on the same logs."""
    plant, options = project.plant, dict(project.preparing)
    groups: dict[str, list[pd.DataFrame]] = {"train": [], "stop": [], "validation": []}
    notes: list[str] = []
    for i, run in enumerate(track(project.runs, "Reading the logs", len(project.runs)), start=1):
        logs = [_read(entry, project, notes) for entry in run["files"]]
        exclude = [*options.get("exclude", ()), *run.get("exclude", ())]
        prepared = prepared_for(
            plants or [plant], logs, run.get("constants", {}), strict=True, **options | {"exclude": exclude}
        )
        options["dt"] = prepared.dt
        require_known(run.get("initial", ()), plant.outputs, "a predicted signal, in initial")
        groups[run.get("use", "train")] += [_started(prepared[0], run.get("initial", {})), *prepared[1:]]
        notes += [f"Run {i}: {note}" if len(project.runs) > 1 else note for note in prepared.notes]
    if not groups["train"]:
        raise CalandriaError('No run is left for training. Give one of them use = "train".')
    if not groups["validation"]:
        groups["train"], groups["validation"] = hold_out(groups["train"], project.validation, plant.graph.warmup)
    return Data(groups["train"], groups["stop"], groups["validation"], options["dt"], notes)
