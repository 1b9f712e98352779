"""A table with named columns, which have been given no meaning yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.errors import DataError, listed
from .cells import Kind
from .findings import Findings
from .header import Header
from .layout import TIME_NAME
from .options import Options
from .quality import is_bare_flag
from .timebase import Step

MAX_COLUMNS, MAX_CELLS = 5000, 500_000_000


@dataclass
class Table:
    body: pd.DataFrame
    """Indexed by line. Columns that were plainly numbers are numbers, and the rest is text."""
    kinds: dict[str, Kind]
    units: dict[str, str]
    options: Options
    findings: Findings
    decimal: str | None = None
    """The decimal mark, where it is stated or proven."""
    steps: dict[str | None, Step] = field(default_factory=dict)
    """Sample times that the header states, by the column in which each statement begins, if that holds anything."""
    start: str | None = None
    """The time of the first row, where the header states it."""
    restarts: dict[int, str] = field(default_factory=dict)
    """The lines on which a title stands or the header comes again, each with that title."""


def require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"It has more than the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells. Export fewer tags or rows."
        )


def named_table(
    body: pd.DataFrame, header: Header, kinds: Sequence[Kind], options: Options, steps: dict[int, Step] | None = None
) -> Table:
    """Give the `header`'s names to the fields of `body`, which hold `kinds`."""
    findings, body = Findings(), body.set_axis(range(body.shape[1]), axis=1)
    kinds = [*kinds, *["empty"] * (body.shape[1] + len(header.names))]
    fields = _fields(body, header, kinds, options, findings.notes)
    table = Table(body.iloc[:, :0], {}, {}, options, findings)
    columns, renamed, places = {}, [], {}
    for i, (wanted, unit) in fields.items():
        column = body[i] if i in body else pd.Series(np.nan, body.index)
        if not wanted and (column.isna().all() or (i == 0 and kinds[i] == "number" and _counts_rows(column))):
            continue
        name = first = wanted or f"column{i + 1}"
        while name in columns:  # after a few repeats, the place tells them apart
            name = f"{first}_{i + 1}" if name == f"{first}___" else f"{name}_"
        if name != first and kinds[i] != "date" and i not in (steps or ()) and not _is_expected_twice(wanted):
            renamed.append(name)
        columns[name], table.kinds[name], table.units[name], places[i] = column, kinds[i], unit, name
    if renamed:
        findings.notes.append(f"Some names are repeated. The later columns are named {listed(renamed, 6)}.")
    table.body = pd.DataFrame(columns, copy=False)
    table.steps = {places.get(i): step for i, step in (steps or {}).items()}
    return table


def _is_expected_twice(name: str) -> bool:
    return is_bare_flag(name) or bool(TIME_NAME.search(name))


def _fields(
    body: pd.DataFrame, header: Header, kinds: Sequence[Kind], options: Options, notes: list[str]
) -> dict[int, tuple[str, str]]:
    """The name and the unit of each field, by its place in the row."""
    labels = list(zip(header.names, header.units, strict=True))
    while labels and not labels[-1][0]:
        labels.pop()
    if len(labels) > 2 and not any(header.names[2::2]) and all(header.names[1::2]):  # each name spans two fields
        labels.append(("", ""))
    if options.names is not None and len(labels) > body.shape[1]:
        raise DataError(f"names= has {len(labels)} names, but the file has {body.shape[1]} columns, time included.")
    filled = np.flatnonzero(body.notna().any().to_numpy()).tolist()
    count = max(filled, default=0) + 1
    if not labels:
        notes.append("There is no header, so the columns are named by their places. Set names= to name them.")
        first_date = kinds.index("date") if "date" in kinds else None
        return {i: ("time" if i == first_date else f"column{i + 1}", "") for i in range(count)}
    if count <= len(labels):
        return dict(enumerate(labels))
    if len(filled) == len(labels):
        notes.append(
            f"There are {len(labels)} names over {count} fields. The fields that are always empty are dropped."
        )
        return dict(zip(filled, labels, strict=True))
    has_row_names = kinds[0] == "date" or (kinds[0] == "number" and _counts_rows(body[0]))
    is_one_more = count == len(labels) + 1 and body[count - 1].notna().mean() > 0.5
    if is_one_more and has_row_names and not TIME_NAME.search(labels[0][0]):  # as R writes them, without a name
        return dict(enumerate([("", ""), *labels]))
    raise DataError(
        f"Line {body[count - 1].first_valid_index()} has {count} fields, but there are {len(labels)} names. Look for a "
        "stray separator or an unquoted decimal comma." + options.advice(names="Or set names= to name every field.")
    )


def _counts_rows(column: Any) -> bool:
    return bool((pd.Series(pd.to_numeric(column, errors="coerce")).dropna().diff()[1:] == 1).all())
