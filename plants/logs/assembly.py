"""The tables of a file, to one frame: each on its clock, in its shape, and joined to the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...subnets.errors import DataError
from . import cells
from .clocks import TableClock, clocks_of
from .findings import Findings
from .flags import flags_of_tags
from .joining import combined, joined
from .long import long_table, widened
from .table import Table
from .text import Section
from .values import DamagedColumn, readings_of


@dataclass(frozen=True)
class _Part:
    """A section that has been read."""

    table: Table
    pieces: list[tuple[str, pd.DataFrame]]
    """Its frames with their titles: several if its header comes again and its clock starts again."""

    @property
    def readings(self) -> int:
        return sum(int(frame.select_dtypes("number").count().sum()) for _, frame in self.pieces)

    def goes_with(self, main: _Part) -> bool:
        """Whether it has numbers on a clock like that of `main`. Lists of settings, events and totals do not."""
        index, kinds = self.pieces[0][1].index, list(self.table.kinds.values())
        is_list = isinstance(index, pd.RangeIndex) and kinds[0] == "text"
        return self.readings > 0 and not is_list and type(index) is type(main.pieces[0][1].index)


def assembled(sections: Sequence[Section], findings: Findings) -> pd.DataFrame:
    """The log that the `sections` of a file hold, with its units in ``attrs``."""
    parts, largest = [], max(section.size for section in sections)
    for section in sections:
        try:
            parts.append(_part(section))
        except DataError as error:
            if 2 * section.size >= largest:
                raise
            findings.notes.append(f"The section from line {section.line} is passed over. {error}")
    if len(parts) > 1:
        main = max(parts, key=lambda part: part.readings)
        used = [part for part in parts if part is main or part.goes_with(main)]
        if len(used) < len(parts):
            findings.notes.append(f"{len(parts) - len(used)} section(s) with no readings on the clock are passed over.")
        parts = used

    frames = {}
    titles = Counter(title for part in parts for title, _ in part.pieces)
    for part in parts:
        findings.extend(part.table.findings)
        for title, frame in part.pieces:
            title = title if title and titles[title] == 1 else f"section {len(frames) + 1}"
            units = {name: part.table.units[name] for name in frame if part.table.units.get(name)}
            frame.attrs = {"units": units, "source": title}
            frames[title] = frame
    return combined(frames, findings.notes) if len(frames) > 1 else next(iter(frames.values()))


def _part(section: Section) -> _Part:
    table, frames = section.table(), []
    clocks = clocks_of(table)
    for clock in clocks:
        body, index = _timed(table, clock)
        if not isinstance(index, pd.RangeIndex) and (long := long_table(body, index, table)):
            frames.append(widened(body, index, long, table))
            continue
        frames.append(_signals(body, index, table))
        if len(clocks) == 1 and table.restarts:
            return _Part(table, _divided(frames[0], body.index, section.title, table))
    return _Part(table, [(section.title, joined(frames) if len(frames) > 1 else frames[0])])


def _divided(frame: pd.DataFrame, lines: pd.Index, title: str, table: Table) -> list[tuple[str, pd.DataFrame]]:
    """At the repeated headers after which the clock turns back. The others only begin a new page."""
    turns = np.asarray(frame.index[1:] < frame.index[:-1])
    if 2 * turns.sum() > len(turns):  # the newest row comes first
        turns = np.asarray(frame.index[1:] > frame.index[:-1])
    titles = {int(lines.searchsorted(line)): text for line, text in table.restarts.items()}
    starts = {0: title} | {row: text for row, text in titles.items() if 0 < row < len(frame) and turns[row - 1]}
    ends = [*starts, len(frame)][1:]
    return [(text, frame.iloc[start:end]) for (start, text), end in zip(starts.items(), ends, strict=True)]


def _signals(body: pd.DataFrame, index: pd.Index, table: Table) -> pd.DataFrame:
    """The readings of a table that has a column for each signal."""
    bad_rows, flags = flags_of_tags(body, table, is_timed=not isinstance(index, pd.RangeIndex))
    signals, findings = {}, table.findings
    for name in body:
        if not table.options.wants(name):
            findings.unread.append(name)
        elif name in flags and table.options.columns is None:
            findings.flags.append(name)
        elif name not in findings.damaged:
            try:
                signals[name] = readings_of(body[name], name, table, bad_rows.get(name))
            except DamagedColumn as error:
                findings.damaged[name] = str(error)
    return pd.DataFrame(signals, index, copy=False)


def _timed(table: Table, clock: TableClock) -> tuple[pd.DataFrame, pd.Index]:
    """The rows that have a time. Readings without one cannot be placed, and must not be lost without a word."""
    body, untimed = table.body.loc[:, clock.signals], np.asarray(clock.index.isna())
    if not untimed.any():
        return body, clock.index
    for line, row in body[untimed].dropna(how="all").iterrows():
        if all(cells.kind(str(cell).strip()) in ("missing", "empty") for cell in row.dropna()):
            continue
        name = clock.columns[0]
        cell = table.body.loc[line, name]
        fault = "no time" if pd.isna(cell) else f"its time {str(cell)!r} cannot be read like the others"
        advice = table.options.advice(time="To number the rows instead, set time=false.")
        raise DataError(f"Line {line} has readings, but {fault}. Correct the line.{advice}")
    if untimed.all():
        raise DataError(f"The column {clock.columns[0]!r} holds no times.")
    return body.loc[~untimed], clock.index[~untimed]
