"""`prepare`: the logs of one run, made into records that a plant can be fitted to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Flags, Floats
from ...subnets.errors import CalandriaError, DataError, listed, require_known
from ..clock import Clock, duration, spelt
from .grid import Grid, Readings, usual_step
from .records import Logs, frames
from .signals import evaluate, operands, sources, spans_time
from .timeline import Moment, Timeline

LEAST_ROWS = 10


@dataclass(frozen=True, repr=False)
class Prepared(Sequence[pd.DataFrame]):
    """A list of evenly sampled records, which `fit`, `horizons` and `compare` take as it is."""

    records: tuple[pd.DataFrame, ...]
    dt: float | str
    notes: tuple[str, ...]
    """What was done."""

    def __getitem__(self, index: Any) -> Any:
        return self.records[index]

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return "\n".join([f"{len(self)} record(s), {sum(map(len, self)):,} rows, dt={self.dt!r}", *self.notes])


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
) -> Prepared:
    """Join the frames of one run on an even grid, and cut out what a model should not learn.

    `inputs` are held between their readings, and a record ends where one is missing for long. `outputs` (by
    default all else) are never filled in. `signals` names tags and derives new ones. Rows stay where `keep` is
    true and outside the `exclude` ranges, less the `settle` time after each such cut.
    """
    given, signals, notes = frames(logs), dict(signals or {}), []
    timeline = Timeline(list(given.values()), timezone, notes, 1.0 if dt is None else duration(dt, "dt")[0])
    columns = list(dict.fromkeys(name for frame in given.values() for name in frame))
    if twice := [name for name in signals if name in columns and signals[name] != name]:
        raise DataError(
            f"{listed(twice)} is both a column of the log and one of the signals. Give the signal another name."
        )
    wanted = list(dict.fromkeys([*inputs, *([*columns, *signals] if outputs is None else outputs)]))
    tested = operands(keep, {*columns, *signals}) if keep else []
    needed = sources([*wanted, *tested], signals, columns)
    require_known(needed, dict.fromkeys([*columns, *signals]), "a column of the log or a named signal")
    tags = {name: timeline.readings(name) for name in columns if name in needed}
    logged = [tag for tag in tags.values() if len(tag.time)]
    if not logged:
        raise DataError(f"The log has no readings of {listed(wanted)}.")
    dt = _plain(usual_step(logged)) if dt is None else dt
    clock = Clock.of(dt, time_unit)
    grid = Grid(logged, clock.seconds)
    notes += _resampling(tags, grid)

    time = (grid.rows - grid.rows[0]) * clock.step
    values = {
        held: _signals(names, held, signals, tags, grid, time)
        for held, names in ((True, [*inputs, *tested]), (False, [n for n in wanted if n not in inputs]))
    }
    table = pd.DataFrame({name: values[name in inputs][name] for name in wanted}).set_axis(timeline.index(grid.time))
    good = kept(keep, values[True], time, notes) & _outside([*timeline.ranges(exclude)], grid.time, notes)
    good = _settled(good, grid.time, duration(settle, "settle")[0], notes) & ~timeline.is_doubtful(grid.time)
    for name in inputs:
        if not pd.api.types.is_numeric_dtype(table[name]):
            raise DataError(f'The input {name!r} holds states. Derive a signal from it, such as `{name}` == "ON".')
        if (missing := table[name].isna().to_numpy() & good).any():
            notes.append(f"{missing.sum():,} row(s) are cut out because the input {name!r} is missing.")
            good &= ~missing

    units = {name: unit for frame in given.values() for name, unit in frame.attrs.get("units", {}).items()}
    table.attrs = {"units": {name: units[tag] for name in wanted if (tag := signals.get(name, name)) in units}}
    return Prepared(_records(table, good, grid, notes), dt, tuple(notes))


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


def _resampling(tags: Mapping[str, Readings], grid: Grid) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, tag in tags.items():
        offsets = np.abs((tag.time - grid.origin + grid.dt / 2) % grid.dt - grid.dt / 2)
        if not len(tag.time):
            how = "has no readings"
        elif tag.step < 0.75 * grid.dt:
            how = "is logged faster than dt: an input is averaged, and an output takes its nearest reading"
        elif tag.step > 1.5 * grid.dt:
            how = "is logged more slowly than dt: an input is held, and an output stays sparse"
        elif offsets.max() > 1e-4 * grid.dt:
            how = "is off the grid, and each reading moves to the nearest row"
        elif len(tag.time) < len(grid.rows):
            how = "lacks some readings: an input is held over short gaps, and an output is left empty"
        else:
            continue
        groups.setdefault(how, []).append(name)
    return [f"{'Each of ' * (len(names) > 1)}{listed(names, 6)} {how}." for how, names in groups.items()]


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
        notes.append(f"{len(short)} piece(s) of under {least} rows are dropped, {sum(short)} row(s) in all.")
    records = tuple(table.iloc[piece[0] : piece[-1] + 1] for piece in pieces if len(piece) >= least)
    if not records:
        raise DataError(" ".join(["No rows are left.", *notes]))
    return records
