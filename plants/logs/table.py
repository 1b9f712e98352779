"""From a file to named columns, with no meaning given to them yet."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.errors import DataError, require_known
from ..files import decoded
from . import cells
from .cells import Kind
from .layout import TIME_NAME, WHITESPACE, Layout, find_separator, split_unit

MAX_COLUMNS, MAX_CELLS = 5000, 500_000_000
_SAMPLE_LINES, _SAMPLE_CELLS = 400, 20_000
_SURPLUS = 50  # times the usual number of fields in a line
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass
class Table:
    body: pd.DataFrame
    """Indexed by line. Columns that were plainly numbers are numbers, and the rest is text."""
    kinds: dict[str, Kind]
    units: dict[str, str]
    decimal: str | None = None
    """The mark that the first rows prove."""
    notes: list[str] = field(default_factory=list)


def read_table(
    path: Path,
    separator: str | None,
    decimal: str | None,
    names: Sequence[str] | None,
    sheet: str | None,
    encoding: str | None,
) -> Table:
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(path)
    if path.suffix.lower() in _WORKBOOKS:
        text, note = _workbook(path, sheet)
        table = _text(text, ",", decimal, names)
        table.notes[:0] = note
        return table
    return _text(decoded(path, encoding), separator, decimal, names)


def require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"It has more than the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells. Export fewer tags or rows."
        )


def _parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        size = pyarrow.parquet.read_metadata(path)
        require_size(size.num_rows, size.num_columns)
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"It is not a readable Parquet file ({error}).") from None
    frame = frame.reset_index(drop=frame.index.name is None and pd.api.types.is_integer_dtype(frame.index))
    for name, column in frame.items():
        if pd.api.types.is_timedelta64_dtype(column):
            frame = frame.assign(**{str(name): column.dt.total_seconds()}).rename(columns={name: "time (s)"})
    kinds = [cells.kind(next(iter(column.dropna()[:1].astype(str)), "")) for _, column in frame.items()]
    return _named(frame.set_axis(range(1, len(frame) + 1)), [str(name) for name in frame], [], kinds, [])


def _workbook(path: Path, sheet: str | None) -> tuple[str, list[str]]:
    """A sheet as text, so that titles, headers and units are found as in any other file."""
    import python_calamine

    def written(cell: Any) -> Any:
        if isinstance(cell, datetime.timedelta):
            return f"{cell.total_seconds()} s"
        # An exponent keeps 1.234 from being taken for thousands, beside numbers that were typed as text.
        return f"{cell}e0" if isinstance(cell, float) and re.fullmatch(r"-?\d+\.\d{3}", str(cell)) else cell

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        require_known([sheet] if sheet else [], book.sheet_names, "a sheet of the workbook")
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in ([sheet] if sheet else book.sheet_names)
        ]
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"It is not a readable workbook ({error}).") from None
    chosen, text = max(sheets, key=lambda one: one.height), io.StringIO()
    rows = ([" ".join(str(written(cell)).split()) for cell in row] for row in chosen.to_python(skip_empty_area=False))
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue(), [f"The longest sheet, {chosen.name!r}, is read. Set sheet= for another."] * (
        len(sheets) > 1
    )


def _text(text: str, separator: str | None, decimal: str | None, names: Sequence[str] | None) -> Table:
    head = io.StringIO(text[: 100 * _SAMPLE_CELLS], newline="").readlines()
    head = head[: -1 if len(text) > 100 * _SAMPLE_CELLS else None][:_SAMPLE_LINES]
    lines = [line.rstrip("\r\n") for line in head]
    if not lines:
        raise DataError("It is empty, or is all one line.")
    if "\0" in text:
        raise DataError(
            "It holds NUL characters, so it is not a table of text. Workbooks and Parquet files need their usual "
            "file name ending."
        )
    if stated := re.match(r'(?i)"?sep=(.)', lines[0]):
        separator, lines[0] = separator or stated[1], ""
    separator = separator or find_separator(lines)
    widest = max(len(line.split(None if separator == WHITESPACE else separator)) for line in lines) or 1
    require_size(text.count("\n"), widest)
    layout = Layout.of(lines[: max(_SAMPLE_CELLS // widest, 60)], separator)

    proven = cells.marks(
        cell
        for column, kind in zip(layout.sample, layout.kinds, strict=True)
        if kind == "number"
        for cell in column[:50]
    )
    known = decimal or (
        proven.pop()
        if len(proven) == 1
        else "."
        if not proven and separator != ";" and "," not in "".join(map("".join, layout.sample))
        else None
    )
    body = _body(text, sum(map(len, head[: layout.first])), layout, separator, known)
    notes = [f"{layout.skipped} line(s) above the data are passed over."] * bool(layout.skipped)
    if separator == WHITESPACE:
        _require_full_rows(body, layout)
    kinds = [*layout.kinds, *["empty"] * body.shape[1]][: body.shape[1]]
    table = _named(body, list(names or layout.names), layout.units, kinds, notes, given=names is not None)
    table.decimal = known
    return table


class _Rest(io.TextIOBase):
    """A text from `start` on, as a file. `io.StringIO` would copy it, at four bytes to a character."""

    def __init__(self, text: str, start: int) -> None:
        self._text, self._place = text, start

    def read(self, size: int | None = -1) -> str:
        piece = self._text[self._place : None if size is None or size < 0 else self._place + size]
        self._place += len(piece)
        return piece


def _body(text: str, start: int, layout: Layout, separator: str, decimal: str | None) -> pd.DataFrame:
    """One call of pandas' fast parser. It reads numbers only where the decimal mark is beyond doubt."""
    is_timed = any(kind in ("date", "clock") for kind in layout.kinds)
    numeric = [i for i, kind in enumerate(layout.kinds) if kind == "number" and decimal and decimal != separator]
    # Without a clock, a row of "Bad" is a sample and an empty row is not, so the words have to stay.
    words = {cell for column in layout.sample for cell in set(column) if is_timed and cells.kind(cell) == "missing"}

    def parsed(width: int) -> pd.DataFrame:
        return pd.read_csv(
            _Rest(text, start),
            sep=r"\s+" if separator == WHITESPACE else separator,
            header=None,
            names=range(width),
            dtype={i: "str" for i in range(width) if i not in numeric},
            decimal=decimal or ".",
            keep_default_na=False,
            na_values={i: ["", *words] if i in numeric else [""] for i in range(width)},
            skipinitialspace=True,
            skip_blank_lines=False,
            index_col=False,
        )

    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a word far down a column of numbers
        try:
            body = parsed(len(layout.kinds))
        except (pd.errors.ParserError, pd.errors.ParserWarning):
            widths = [len(line.split(None if separator == WHITESPACE else separator)) for line in text.splitlines()]
            if (width := max(widths)) > MAX_COLUMNS or width * len(widths) > _SURPLUS * sum(widths):
                raise DataError(
                    f"Line {widths.index(width) + 1} has {width} fields, far more than the others."
                ) from None
            try:
                body = parsed(width)
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                raise DataError(
                    f"A quotation mark is not closed, or a row is far too long ({str(error).strip()})."
                ) from None
    return body.set_axis(body.index + layout.first + 1)


def _require_full_rows(body: pd.DataFrame, layout: Layout) -> None:
    """Between spaces an empty cell leaves no trace, and the cells after it would move to the wrong columns."""
    first = body.iloc[:, 0].astype("str")
    short = body.iloc[:, len(layout.kinds) - 1].isna() & first.str.match(r"[+-]?\.?\d")
    if short.any() and not any(cells.kind(cell) == "missing" for cell in layout.sample[-1]):
        raise DataError(
            f"Line {short.idxmax()} has fewer cells than the others, and spaces do not tell which is missing. Write "
            "NaN there."
        )


def _named(
    body: pd.DataFrame, names: list[str], units: list[str], kinds: list[Any], notes: list[str], *, given: bool = False
) -> Table:
    """Match the names to the fields, and take the units out of them."""
    while names and not names[-1]:
        names.pop()
    is_empty = body.isna().all().to_numpy()
    fields = list(range(int(np.flatnonzero(~is_empty).max(initial=0)) + 1))
    if not names:
        names = ["time" if kinds[i] == "date" and "date" not in kinds[:i] else f"column{i + 1}" for i in fields]
        notes.append("There is no header, so the columns are named by their places. Set names= to name them.")
    if len(fields) > len(names):
        if is_empty[fields].sum() == len(fields) - len(names):
            notes.append(
                f"There are {len(names)} names over {len(fields)} fields. The fields that are always empty are dropped."
            )
            fields = [i for i in fields if not is_empty[i]]
        elif (
            len(fields) == len(names) + 1
            and body.iloc[:, fields[-1]].notna().mean() > 0.5
            and _labels_rows(body.iloc[:, 0], kinds[0], names[0])
        ):
            names = ["", *names]
        else:
            line = body.iloc[:, fields[-1]].first_valid_index()
            raise DataError(
                f"Line {line} has {len(fields)} fields, but there are {len(names)} names. Look for a stray separator "
                "or an unquoted decimal comma, or set names=."
            )
    if given and len(names) > body.shape[1]:
        raise DataError(f"names= has {len(names)} names, but the file has {body.shape[1]} columns, time included.")
    fields += range(fields[-1] + 1, fields[-1] + 1 + len(names) - len(fields))
    body = body.set_axis(range(body.shape[1]), axis=1).reindex(columns=fields)

    split = [split_unit(name) for name in names]
    bare = [name for name, _ in split]
    table = Table(body.iloc[:, :0], {}, {}, notes=notes)
    columns = {}
    for k, i in enumerate(fields):
        kind = kinds[i] if i < len(kinds) else "empty"
        if not names[k] and (body[i].isna().all() or (k == 0 and kind == "number" and _labels_rows(body[i], kind, ""))):
            continue
        name = wanted = (bare[k] if bare.count(bare[k]) == 1 else names[k]) or f"column{i + 1}"
        while name in columns:
            name += "_"
        if name != wanted and kind != "date":
            notes.append(f"There is more than one {wanted!r}. A later one is named {name!r}.")
        columns[name], table.kinds[name] = body[i], kind
        table.units[name] = split[k][1] or (units[k] if k < len(units) else "")
    table.body = pd.DataFrame(columns, copy=False)
    return table


def _labels_rows(column: Any, kind: Kind, name: str) -> bool:
    """Whether a first column is the index that R and pandas write without a name."""
    counts = (pd.Series(pd.to_numeric(column, errors="coerce")).dropna().diff()[1:] == 1).all()
    return not TIME_NAME.search(name) and (kind == "date" or (kind == "number" and bool(counts)))
