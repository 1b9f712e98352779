"""Workbooks, Parquet and MATLAB files, brought to the tables that the same data would give as text."""

import csv
import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import pyarrow.parquet
lazy import python_calamine
lazy import scipy.io

from ...subnets.errors import DataError, listed, require_known
from ..files import decoded
from . import cells
from .header import read_header
from .layout import TIME_NAME, usual_kind
from .options import Options
from .table import Table, named_table, require_size
from .text import Section, text_sections
from .timebase import Timebase
from .values import proven_mark

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SAMPLE_ROWS = 200


def read_sections(path: Path, options: Options, notes: list[str]) -> list[Section]:
    """The file's name ending says what it is. Any other is text."""
    ending = path.suffix.lower()
    if ending in _WORKBOOKS:
        return text_sections(_workbook(path, options, notes), options, ",")
    if ending in (".parquet", ".pq", ".mat"):
        table = _matlab(path, options) if ending == ".mat" else _parquet(path, options)
        return [Section(1, "", len(table.body), lambda: table)]
    return text_sections(decoded(path, options.encoding, notes), options)


def _duration(seconds: float) -> str:
    minutes, microseconds = divmod(round(abs(seconds) * 1e6), 60_000_000)
    return f"{'-' if seconds < 0 else ''}{minutes // 60}:{minutes % 60:02d}:{microseconds / 1e6:09.6f}"


def _shown(cell: Any) -> str:
    """A workbook's cell as text, with all its digits."""
    if isinstance(cell, datetime.timedelta):
        return _duration(cell.total_seconds())
    if isinstance(cell, datetime.date) and cell.year < 1906:
        # A time of more than 24 hours, which the workbook counts from its own day zero. 1900 had no 29 February.
        zero = "1904-01-01" if cell.year >= 1904 else "1899-12-31" if str(cell) < "1900-03" else "1899-12-30"
        return _duration((pd.Timestamp(cell) - pd.Timestamp(zero)).total_seconds())
    if isinstance(cell, float):
        # An exponent keeps 1.234 from being taken for thousands, beside numbers that were typed as text.
        return re.sub(r"^-?\d+\.\d{3}$", r"\g<0>e0", str(cell).removesuffix(".0"))
    return " ".join(str(cell).split())


def _workbook(path: Path, options: Options, notes: list[str]) -> str:
    """A sheet as text, so that titles, headers and units are found as in any other file."""
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        visible = [one.name for one in book.sheets_metadata if one.visible == python_calamine.SheetVisibleEnum.Visible]
        names = [options.sheet] if options.sheet else visible or book.sheet_names
        require_known(names, book.sheet_names, "a sheet of the workbook")
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"It is not a readable workbook ({error}).") from None
    chosen, text = max(sheets, key=lambda one: one.height), io.StringIO()
    if len(sheets) > 1:
        notes.append(f"The longest sheet, {chosen.name!r}, is read. Set sheet= for another.")
    rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    csv.writer(text, lineterminator="\n").writerows(map(_shown, row) for row in rows)
    return text.getvalue()


def _as_in_text(column: Any) -> Any:
    """A typed column as numbers, dates or text."""
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds().map(_duration, na_action="ignore").astype("str")
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_convert("UTC") if column.dt.tz else column
    if pd.api.types.is_numeric_dtype(column):
        return column
    if pd.api.types.infer_dtype(column) == "decimal":
        return column.astype(float)
    return (
        column.astype(object)
        .map(lambda cell: cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell), na_action="ignore")
        .astype("str")
    )


def _typed_table(frame: pd.DataFrame, options: Options, timebase: Timebase | None = None) -> Table:
    if frame.empty:
        raise DataError("No rows of data were found.")
    columns = [_as_in_text(column) for _, column in frame.items()]
    samples = (column.dropna().iloc[:_SAMPLE_ROWS] for column in columns)
    kinds: list[cells.Kind] = [usual_kind([cells.kind(str(cell).strip()) for cell in sample]) for sample in samples]
    names = [".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame]
    header = read_header([], kinds, options.names or names)
    body = pd.concat(columns, axis=1).set_axis(range(1, len(frame) + 1))
    table = named_table(body, header, kinds, options)
    table.units |= {name: unit for name, unit in frame.attrs.get("units", {}).items() if name in table.units}
    texts = [
        table.body[name] for name, kind in table.kinds.items() if kind == "number" and table.body[name].dtype == "str"
    ]
    table.decimal = options.decimal or proven_mark(texts)
    if timebase and timebase.steps:
        table.steps = {None: timebase.steps[0]}
    return table


def _parquet(path: Path, options: Options) -> Table:
    try:
        size = pyarrow.parquet.read_metadata(path)
        require_size(size.num_rows, size.num_columns)
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"It is not a readable Parquet file ({error}).") from None
    levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
    # An index is a column like the others, unless it is one already or only counts the rows.
    index = [
        pd.Series(level, name=level.name or "")
        for level in levels
        if level.name not in frame and (level.name or not pd.api.types.is_integer_dtype(level))
    ]
    whole = pd.concat([*index, frame.reset_index(drop=True)], axis=1)
    whole.attrs = frame.attrs
    return _typed_table(whole, options)


def _variables(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays of real numbers in a MATLAB variable, with dotted names for the fields of a struct."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not key.startswith("__"):
                yield from _variables(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for i, item in enumerate(value, start=1):
            yield from _variables(item, f"{name}{i}")
    else:
        yield name, np.asarray(value)


def _matlab(path: Path, options: Options) -> Table:
    """The vectors and matrices that are as long as the time, or else the longest. A scalar Ts is the sample time."""
    try:
        variables = scipy.io.loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise DataError("It is a MATLAB file of version 7.3. Save it again with save(..., '-v7').") from None
    except (scipy.io.matlab.MatReadError, ValueError, TypeError, OSError, IndexError, zlib.error) as error:
        raise DataError(f"It is not a readable MATLAB file ({error}).") from None
    every = dict(_variables(variables, ""))
    if len({name.partition(".")[0] for name in every}) == 1:  # one struct holds it all
        every = {name.partition(".")[2] or name: array for name, array in every.items()}
    numbers = {name: array for name, array in every.items() if array.dtype.kind in "biuf" and array.ndim <= 2}
    arrays = {name: array for name, array in numbers.items() if array.size > 1}
    if not arrays:
        raise DataError(
            "It holds no vectors of numbers. Tables, timetables and other objects can only be read by MATLAB: save "
            "their columns as vectors, or use writetable."
        )
    times = [array for name, array in arrays.items() if array.ndim == 1 and TIME_NAME.fullmatch(name)]
    rows = max(max(array.shape) for array in times or arrays.values())
    require_size(rows, sum(array.size // rows for array in arrays.values()))
    columns = {}
    for name, array in arrays.items():
        if array.shape == (rows,):
            columns[name] = array
        elif rows in array.shape:
            matrix = array.T if array.shape[0] == rows else array
            columns |= {f"{name}{i}": column for i, column in enumerate(matrix, start=1)}
    scalars = [[name.rpartition(".")[2], str(array.item())] for name, array in numbers.items() if array.size == 1]
    table = _typed_table(
        pd.DataFrame({n: column.astype(float) for n, column in columns.items()}), options, Timebase.of(scalars)
    )
    if others := [
        name for name, array in every.items() if array.size > 1 and rows not in numbers.get(name, np.zeros(0)).shape
    ]:
        table.findings.notes.append(f"Passed over, since they are not {rows:,} real numbers long: {listed(others, 6)}.")
    return table
