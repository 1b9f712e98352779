"""`prepare`: the logs of one run, or of a table of batches, made into records that a plant can be fitted to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ...subnets.arrays import Flags, Floats
from ...subnets.errors import CalandriaError, DataError, listed, require_known
from ..clock import Clock, duration, spelt
from .batches import batch_column, batches
from .findings import require_not_left_out, summed
from .grid import Grid, Readings
from .records import Logs, frames
from .sampling import marked_if_compressed, resampling_notes, results_only, sample_time
from .signals import evaluate, operands, sources, spans_time
from .timeline import Moment, Timeline
from .units import common_units

LEAST_ROWS = 10


@dataclass(frozen=True, repr=False)
class Prepared(Sequence[pd.DataFrame]):
    """A list of evenly sampled records, which `fit`, `horizons` and `compare` take as it is."""

    records: tuple[pd.DataFrame, ...]
    dt: float | str
    notes: tuple[str, ...]
    """What was done."""
    batches: tuple[str, ...] = ()
    """The batch of each record, where the log held several."""

    def __getitem__(self, index: Any) -> Any:
        return self.records[index]

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return "\n".join([f"{len(self)} record(s), {sum(map(len, self)):,} rows, dt={self.dt!r}", *self.notes])


class _NothingLeft(DataError):
    """A run without usable rows. Among many batches, that is no reason to stop."""


@dataclass(frozen=True)
class _Request:
    """What `prepare` does to each run."""

    inputs: Sequence[str]
    wanted: Sequence[str]
    """The inputs, and then the outputs."""
    tested: Sequence[str]
    """The signals that `keep` reads."""
    tags: Sequence[str]
    """The columns of the logs that all those need."""
    analysers: Sequence[str] | None
    are_outputs_named: bool
    dt: float | str | None
    time_unit: str | None
    signals: Mapping[str, str]
    keep: str | None
    settle: float | str
    exclude: Sequence[tuple[Moment, Moment]]
    timezone: str | None


def prepare(
    logs: Logs,
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] | None = None,
    dt: float | str | None = None,
    time_unit: str | None = None,
    signals: Mapping[str, str] | None = None,
    keep: str | None = None,
    settle: float | str = 0,
    exclude: Sequence[tuple[Moment, Moment]] = (),
    timezone: str | None = None,
    batch: str | Literal[False] | None = None,
    analysers: Sequence[str] | None = None,
) -> Prepared:
    """Join the frames of one run on an even grid, and cut out what a model should not learn.

    Parameters
    ----------
    inputs, outputs
        Inputs are held between their readings, and a record ends where one is missing for long. Outputs, by default
        all else, are never filled in.
    dt, time_unit
        The sample time, by default the log's own; and the unit of time in `rate` and `cumulative`.
    signals
        Short names for tags, and expressions that derive new signals.
    keep, exclude, settle
        Rows stay where `keep` is true and outside the `exclude` ranges, less the `settle` time after each such cut.
    timezone
        That of a clock which changes with summer time, such as ``"Europe/Berlin"``.
    batch
        The column that names the batches in a table of several, or False for one run. By default it is looked for.
    analysers
        The tags that hold each result until the next, of which only the new results are readings. By default they
        are looked for among the outputs.
    """
    given, signals = list(frames(logs).values()), dict(signals or {})
    columns = list(dict.fromkeys(name for frame in given for name in frame))
    if twice := [name for name in signals if name in columns and signals[name] != name]:
        raise DataError(
            f"{listed(twice)} is both a column of the log and one of the signals. Give the signal another name."
        )
    wanted = list(dict.fromkeys([*inputs, *([*columns, *signals] if outputs is None else outputs)]))
    known = [*columns, *(name for frame in given for name in frame.attrs.get("left_out", ()))]
    tested = operands(keep, {*known, *signals}) if keep else []
    needed = sources([*wanted, *tested], signals, known)
    require_not_left_out(needed, given)
    require_known(needed, dict.fromkeys([*columns, *signals]), "a column of the log or a named signal")
    if analysers:
        analysers = [signals.get(name, name) for name in analysers]
        require_known(analysers, columns, "a column of the log, in analysers")
    units = common_units(given, needed)
    request = _Request(
        inputs=inputs,
        wanted=wanted,
        tested=tested,
        tags=[name for name in columns if name in needed],
        analysers=analysers,
        are_outputs_named=outputs is not None,
        dt=dt,
        time_unit=time_unit,
        signals=signals,
        keep=keep,
        settle=settle,
        exclude=exclude,
        timezone=timezone,
    )
    column = batch_column(given, batch, [*inputs, *(outputs or ())])
    prepared = _run(given, request) if column is None else _batches(given, column, request)
    for record in prepared:
        record.attrs = {"units": {name: units[tag] for name in wanted if (tag := signals.get(name, name)) in units}}
    return prepared


def _batches(logs: Sequence[pd.DataFrame], column: str, request: _Request) -> Prepared:
    """Each batch as a run of its own, at the sample time of the first."""
    notes: list[str] = []
    records, labels, failures = [], [], {}
    for label, own in batches(logs, column, notes).items():
        try:
            prepared = _run(own, request)
        except _NothingLeft as error:
            failures[label] = error
            continue
        except DataError as error:
            raise DataError(f"In batch {label!r}: {error}") from None
        request = replace(request, dt=prepared.dt)
        records += prepared
        labels += [label] * len(prepared)
        notes += prepared.notes
    if request.dt is None or not records:
        raise next(iter(failures.values()), DataError(f"The column {column!r} names no batch."))
    if failures:
        notes.insert(0, f"No rows are left of the batch(es) {listed(failures, 6)}.")
    found = f"Each of the {len(set(labels))} batches in {column!r} is a run of its own."
    return Prepared(tuple(records), request.dt, (found, *summed(notes)), tuple(labels))


def _run(logs: Sequence[pd.DataFrame], request: _Request) -> Prepared:
    inputs, signals, dt, notes = request.inputs, request.signals, request.dt, []
    timeline = Timeline(logs, request.timezone, notes, 1.0 if dt is None else duration(dt, "dt")[0])
    tags = marked_if_compressed({name: timeline.readings(name) for name in request.tags})
    logged = [tag for tag in tags.values() if len(tag.time)]
    if not logged:
        raise _NothingLeft(f"The log has no readings of {listed(request.wanted)}.")
    if dt is None and all(len(tag.time) < 2 for tag in logged):
        raise _NothingLeft("The log has fewer than two readings of each signal.")
    dt = _plain(sample_time(logged)) if dt is None else dt
    clock = Clock.of(dt, request.time_unit)
    grid = Grid(logged, clock.seconds)

    outputs = [name for name in request.wanted if name not in inputs]
    # What rate() reads is a totaliser, which stands still while nothing flows.
    direct = {name: text for name, text in signals.items() if not spans_time(text)}
    suspects = [
        name for name in sources(outputs, direct, tags) if name in tags and (inputs or request.are_outputs_named)
    ]
    results = results_only(tags, suspects, request.analysers, notes, are_outputs=request.are_outputs_named)
    notes += resampling_notes({name: tag for name, tag in tags.items() if name not in results}, grid)

    time = (grid.rows - grid.rows[0]) * clock.step
    held = _signals([*inputs, *request.tested], True, signals, tags, grid, time)
    sampled = _signals(outputs, False, signals, tags | results, grid, time)
    table = pd.DataFrame({name: (held if name in inputs else sampled)[name] for name in request.wanted})
    good = kept(request.keep, held, time, notes) & _outside([*timeline.ranges(request.exclude)], grid.time, notes)
    good = _settled(good, grid.time, duration(request.settle, "settle")[0], notes) & ~timeline.is_doubtful(grid.time)
    good = _with_inputs(table[list(inputs)], good, notes)
    return Prepared(_records(table.set_axis(timeline.index(grid.time)), good, grid, notes), dt, tuple(notes))


def _with_inputs(inputs: pd.DataFrame, good: Flags, notes: list[str]) -> Flags:
    """Those of the `good` rows in which every input has a value."""
    for name, column in inputs.items():
        if not pd.api.types.is_numeric_dtype(column):
            raise DataError(f'The input {name!r} holds states. Derive a signal from it, such as `{name}` == "ON".')
    missing = inputs.isna().to_numpy(bool) & good[:, None]
    if missing.any():
        names = " or ".join(map(repr, inputs.columns[missing.any(axis=0)]))
        notes.append(f"{missing.any(axis=1).sum():,} row(s) are cut out because the input {names} is missing.")
    return good & ~missing.any(axis=1)


def _plain(seconds: float) -> float | str:
    return spelt(seconds) if not spelt(seconds).endswith("s") else int(seconds) if seconds.is_integer() else seconds


def _signals(
    names: Collection[str],
    held: bool,
    signals: Mapping[str, str],
    tags: Mapping[str, Readings],
    grid: Grid,
    time: Floats,
) -> pd.DataFrame:
    """`names` on the grid, with all that they are derived from."""
    columns = {}
    for name in sources(names, signals, tags):
        if name in tags:
            columns[name] = grid.held(tags[name]) if held or tags[name].is_text else grid.sampled(tags[name])
        elif held and spans_time(signals[name]) and signals[name] not in tags:
            # A totaliser that was held would rise in jumps, so derive first and hold afterwards.
            derived = _signals([name], False, signals, tags, grid, time)[name].to_numpy()
            columns[name] = grid.held(Readings(grid.time[np.isfinite(derived)], derived[np.isfinite(derived)]))
        else:
            reads = {read: columns[read] for read in operands(signals[name], {*tags, *signals})}
            columns[name] = np.asarray(evaluate(signals[name], pd.DataFrame(reads, range(len(time))), time))
    return pd.DataFrame(columns, range(len(time)))


def kept(keep: str | None, values: pd.DataFrame, time: Floats, notes: list[str]) -> Flags:
    if not keep:
        return np.ones(len(time), bool)
    verdict = np.asarray(evaluate(keep, values, time))
    if verdict.dtype == object:
        raise DataError(f'keep needs a condition, such as `{keep}` == "RUN".')
    good = np.nan_to_num(verdict) != 0
    notes.append(f"{(~good).sum():,} row(s) are cut out because {keep} is false or unknown.")
    return good


def _outside(ranges: Sequence[tuple[float, float]], time: Floats, notes: list[str]) -> Flags:
    good = np.ones(len(time), bool)
    for i, (start, end) in enumerate(ranges, start=1):
        inside = (time >= start - 1e-6) & (time <= end + 1e-6)
        notes.append(f"{inside.sum():,} row(s) lie in excluded range {i}.")
        good &= ~inside
    return good


def _settled(good: Flags, time: Floats, margin: float, notes: list[str]) -> Flags:
    if margin < 0:
        raise CalandriaError("settle cannot be negative.")
    settled = time - np.maximum.accumulate(np.where(good, -np.inf, time)) > margin + 1e-6
    if count := (good & ~settled).sum():
        notes.append(f"{count:,} more row(s) are cut out while the plant settles.")
    return settled


def _records(table: pd.DataFrame, good: Flags, grid: Grid, notes: list[str]) -> tuple[pd.DataFrame, ...]:
    if gaps := (np.diff(grid.rows) > 1).sum():
        notes.append(f"{gaps} gap(s) of more than {spelt(grid.longest_gap * grid.dt)} split the log.")
    rows = np.flatnonzero(good)
    pieces = np.split(rows, np.flatnonzero(np.diff(grid.rows[rows]) > 1) + 1)
    least = LEAST_ROWS if len(pieces) > 1 else 1
    if short := [len(piece) for piece in pieces if 0 < len(piece) < least]:
        notes.append(f"{sum(short):,} row(s) are dropped, in pieces of under {least} rows.")
    records = tuple(table.iloc[piece[0] : piece[-1] + 1] for piece in pieces if len(piece) >= least)
    if not records:
        raise _NothingLeft(" ".join(["No rows are left.", *notes]))
    return records
