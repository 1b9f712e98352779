"""A project's logs, read, prepared and divided between training and validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...plants import Plant, Prepared, prepare, read_log
from ...plants.clock import Clock
from ...plants.keywords import checked
from ...plants.logs.findings import by_source, require_not_left_out
from ...plants.logs.preparation import kept
from ...plants.logs.reading import READING
from ...plants.logs.signals import operands, sources, with_signals
from ...plants.logs.units import common_units
from ...subnets import CalandriaError
from ...subnets.errors import require_known
from ...subnets.progress import track
from .file import Project

_LEAST_VALIDATION = 10  # rows, after the warm-up


@dataclass(frozen=True)
class Data:
    train: list[pd.DataFrame]
    stop: list[pd.DataFrame]
    validation: list[pd.DataFrame]
    dt: float | str
    notes: list[str]
    runs: dict[str, list[pd.DataFrame]]
    """All records, by the name of their run."""

    @property
    def judged(self) -> list[pd.DataFrame]:
        return self.validation or self.train


def _table(
    logs: Sequence[pd.DataFrame], signals: Mapping[str, str], wanted: Sequence[str], strict: bool, **options: Any
) -> Prepared:
    """One below the other, with their empty cells left empty. For training, only the `wanted` columns."""
    if unused := [key for key in ("settle", "exclude", "timezone") if options.get(key)]:
        raise CalandriaError(f"A table has no times for {unused[0]}. Choose its rows with keep, or give dt for a log.")
    common_units(logs, sources(wanted, signals, {name for log in logs for name in log}))
    table, notes, keep = pd.concat(logs, ignore_index=True), [], options.get("keep")
    table = with_signals(table, signals, Clock(1, 1), [*wanted, *(operands(keep, {*table, *signals}) if keep else ())])
    require_known(wanted, table.columns, "a column of the table")
    return Prepared(
        (table.loc[kept(keep, table, np.arange(len(table), dtype=float), notes), list(wanted if strict else table)],),
        1,
        tuple(notes),
    )


def _tags_used(plants: Sequence[Plant], keep: str | None, logs: Sequence[pd.DataFrame]) -> list[str]:
    """The columns of the files, read or left out, that the `plants` and `keep` refer to."""
    known = {name for log in logs for name in (*log, *log.attrs.get("left_out", ()))}
    signals = {name: text for plant in plants for name, text in plant.signals.items()}
    graphs = [plant.wired({*known, *signals}) for plant in plants]
    names = [name for graph in graphs for name in (*graph.inputs, *graph.outputs)]
    names += operands(keep, {*known, *signals}) if keep else []
    return [name for name in sources(names, signals, known) if name in known]


def prepared_for(
    plants: Sequence[Plant],
    logs: Sequence[pd.DataFrame],
    constants: Mapping[str, float],
    *,
    strict: bool = False,
    is_table: bool = False,
    **options: Any,
) -> Prepared:
    """`logs`, with the signals that `plants` read and predict. To be trained on, they are `strict` about outputs."""
    signals = {name: text for plant in plants for name, text in plant.signals.items()}
    signals |= {name: repr(value) for name, value in constants.items()}
    columns = dict.fromkeys(name for log in logs for name in log)
    require_not_left_out(_tags_used(plants, options.get("keep"), logs), logs)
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
    if is_table:
        return _table(logs, signals, [*inputs, *outputs], strict, **options)
    return prepare(logs, inputs=inputs, outputs=outputs, signals=signals, **options)


def _read(entry: str | Mapping[str, Any], folder: str, project: Project, plants: Sequence[Plant]) -> pd.DataFrame:
    given = checked({"path": entry} if isinstance(entry, str) else entry, {"path": str} | READING, "an entry of files")
    if "path" not in given:
        raise CalandriaError(
            f'An entry of files needs its path, as in {{ path = "lab.csv", dayfirst = true }}, not {entry!r}.'
        )
    path = project.path.parent.joinpath(
        *(Path(part.replace("\\", "/")).expanduser() for part in (folder, given.pop("path")))
    )
    options = dict[str, Any]({"time": False} if project.is_table else {}) | project.reading | given
    log = read_log(path, **options)
    # A column of flags is read if the project uses it. For a damaged column, this gives the cause.
    if lacking := [name for name in _tags_used(plants, project.preparing.get("keep"), [log]) if name not in log]:
        options["columns"] = [*log, *lacking]
        log = read_log(path, **options)
    return log


def _started(record: pd.DataFrame, initial: Mapping[str, Any]) -> pd.DataFrame:
    """An initial value counts as a reading in the run's first row."""
    record = record.reindex(columns=list(dict.fromkeys([*record, *initial])))
    for name, value in initial.items():
        if value == "first" and not record[name].count():
            raise CalandriaError(f'initial has {name} = "first", but the run has no reading of it. Give a number.')
        if value == "first":  # it moves, so that it is not scored against itself
            value, record.loc[record[name].first_valid_index(), name] = record[name].dropna().iloc[0], np.nan
        record.loc[record.index[0], name] = value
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


def _divided(records: list[pd.DataFrame], project: Project) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    share, graph = project.validation, project.plant.graph
    if project.is_table:  # which may be sorted
        table = pd.concat(records, ignore_index=True)
        is_held = np.diff(np.floor(share * np.arange(len(table) + 1))) > 0
        return ([table[~is_held]], [table[is_held]]) if is_held.sum() >= _LEAST_VALIDATION else (records, [])
    # A batch cannot be started in its middle, from a state that nobody has measured.
    is_batch = pd.concat(records).reindex(
        columns=[n for n in graph.outputs if n not in graph.static]
    ).isna().to_numpy().sum() > 0.5 * sum(map(len, records))
    if is_batch and len(records) > 2:
        count = len(records) - int(np.clip(round(share * len(records)), share > 0, len(records) - 1))
        return records[:count], records[count:]
    return hold_out(records, share, graph.warmup)


def _named_runs(prepared: Prepared, name: str, *, is_only: bool) -> dict[str, list[pd.DataFrame]]:
    """The records of one entry of [[data.runs]]. Each batch in a table of several is a run."""
    if not prepared.batches:
        return {name: list(prepared)}
    runs: dict[str, list[pd.DataFrame]] = {}
    for batch, record in zip(prepared.batches, prepared, strict=True):
        runs.setdefault(batch if is_only else f"{name}: {batch}", []).append(record)
    return runs


def gather(project: Project, plants: Sequence[Plant] = ()) -> Data:
    """For the project's own plant, or for others on the same logs."""
    plant, options = project.plant, dict(project.preparing)
    groups: dict[str, list[pd.DataFrame]] = {"train": [], "stop": [], "validation": []}
    reading_notes: list[tuple[str, str]] = []
    preparing_notes: list[tuple[str, str]] = []
    runs, headers = {}, []
    for run in track(project.runs, "Reading the logs", len(project.runs)):
        logs = [_read(entry, run["folder"], project, plants or [plant]) for entry in run["files"]]
        own = options | {
            "exclude": [*options.get("exclude", ()), *run.get("exclude", ())],
            "is_table": project.is_table,
        }
        prepared = prepared_for(plants or [plant], logs, run.get("constants", {}), strict=True, **own)
        options["dt"] = prepared.dt
        require_known(run.get("initial", ()), plant.outputs, "a predicted signal, in initial")
        for name, records in _named_runs(prepared, run["name"], is_only=len(project.runs) == 1).items():
            runs[name] = [_started(records[0], run.get("initial", {})), *records[1:]]
            groups[run.get("use", "train")] += runs[name]
        headers += [log.iloc[:0] for log in logs]
        common_units(headers, _tags_used(plants or [plant], options.get("keep"), logs))
        reading_notes += [(note, log.attrs["source"]) for log in logs for note in log.attrs["notes"]]
        preparing_notes += [(note, run["name"]) for note in prepared.notes]
    files = {log.attrs["source"] for log in headers}
    notes = [*by_source(reading_notes, len(files)), *by_source(preparing_notes, len(project.runs))]
    if not groups["train"]:
        raise CalandriaError('No run is left for training. Give one of them use = "train".')
    if not groups["validation"]:
        groups["train"], groups["validation"] = _divided(groups["train"], project)
    return Data(groups["train"], groups["stop"], groups["validation"], options["dt"], notes, runs)
