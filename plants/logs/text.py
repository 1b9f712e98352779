"""Delimited text, to tables: one for each section that has a header of its own."""

import io
import os
import re
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import pandas as pd

from ...subnets.errors import DataError
from . import cells
from .header import Header, read_header
from .layout import WHITESPACE, Layout, find_separator
from .options import Options
from .quality import flag_word
from .sections import Interruptions, interruptions
from .table import MAX_COLUMNS, Table, named_table, require_size
from .timebase import Timebase
from .values import proven_mark

MAX_SECTIONS = 200
_SAMPLE_LINES, _SAMPLE_CELLS = 400, 20_000
_HEADER_LINES = 10_000  # that are searched for the first row, if the sample holds none
_SURPLUS = 50  # times the usual number of fields in a line
_THREADS, _LEAST_SPAN = min(os.cpu_count() or 1, 8), 8 << 20  # characters
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|$)")


@dataclass(frozen=True)
class Section:
    """A part of a file that has a header of its own."""

    line: int
    title: str
    size: int
    """In lines."""
    table: Callable[[], Table]
    """Reads it. A section that cannot be read need not keep the others from being used."""


def text_sections(text: str, options: Options, separator: str | None = None) -> list[Section]:
    """The sections of a file's `text`. Without a `separator` of its own or in the `options`, one is found."""
    text = text.removeprefix("\ufeff")
    if stated := re.match(r'(?i)"?sep=(.)[^\r\n]*', text):
        separator, text = separator or options.separator or stated[1], text[stated.end() :]
    lines = _head(text, _SAMPLE_LINES)
    if not any(lines):
        raise DataError("It is empty, or is all one line.")
    if "\0" in text:  # at which pandas would cut a cell short
        raise DataError("It holds NUL characters, so it is damaged, or is in another encoding than was stated.")
    return _sections(text, 0, separator or options.separator or find_separator(lines), options)


def _head(text: str, count: int) -> list[str]:
    """The first whole lines."""
    most = 100 * _SAMPLE_CELLS
    lines = io.StringIO(text[:most], newline="").readlines()
    return [line.rstrip("\r\n") for line in lines[: -1 if len(text) > most else None][:count]]


def _offsets(text: str, count: int) -> list[int]:
    """Where each of the first `count` lines begins, and where the last of them ends."""
    return [0, *(line.end() for _, line in zip(range(count), _LINE.finditer(text), strict=False))]


def _layout(text: str, separator: str) -> Layout:
    for count in (_SAMPLE_LINES, _HEADER_LINES):
        lines = _head(text, count)
        widest = (
            max((len(line.split(None if separator == WHITESPACE else separator)) for line in lines), default=1) or 1
        )
        require_size(text.count("\n"), widest)
        cut = max(_SAMPLE_CELLS * count // _SAMPLE_LINES // widest, 60)
        if layout := Layout.of(lines[:cut], separator):
            return layout
    raise DataError("No rows of numbers were found. Is it a log, and does it hold more than its header?")


def _sections(text: str, before: int, separator: str, options: Options) -> list[Section]:
    """`text` comes after `before` lines of its file."""
    layout = _layout(text, separator)
    header = read_header(layout.above, layout.kinds, options.names)
    decimal = options.decimal or _decimal(layout, separator)
    body = _body(text, layout, header, separator, decimal, before)
    found = interruptions(body, layout)
    if not found.sections:
        table = partial(_table, body, found, layout, header, separator, decimal, options)
        return [Section(before + 1, header.title, len(body), table)]
    if len(found.sections) >= MAX_SECTIONS:
        raise DataError(f"It has more than the limit of {MAX_SECTIONS} sections with headers of their own.")
    # A quoted cell may hold line breaks, so rows and lines differ.
    breaks = body.select_dtypes(exclude="number").astype("str").apply(lambda column: column.str.count("\n"))
    starts = [0, *(line - before - 1 + int(breaks.loc[: line - 1].sum().sum()) for line in found.sections)]
    offsets, sections = _offsets(text, starts[-1]), []
    spans = pairwise([*(offsets[start] for start in starts), len(text)])
    for start, (begin, end) in zip(starts, spans, strict=True):
        part = text[begin:end]
        try:
            sections += _sections(part, before + start, separator, options)
        except DataError as error:
            sections.append(Section(before + start + 1, "", part.count("\n"), partial(_refuse, error)))
    return sections


def _refuse(error: DataError) -> Table:
    raise error


def _decimal(layout: Layout, separator: str) -> str | None:
    """The decimal mark that the first rows prove, or a point where nothing hints at a comma."""
    numbers = [column for column, kind in zip(layout.sample, layout.kinds, strict=True) if kind == "number"]
    if mark := proven_mark(column[:50] for column in numbers):
        return mark
    if separator == ";" or any("," in cell and "." not in cells.marks([cell]) for c in numbers for cell in c):
        return None
    return "."


def _table(
    body: pd.DataFrame,
    found: Interruptions,
    layout: Layout,
    header: Header,
    separator: str,
    decimal: str | None,
    options: Options,
) -> Table:
    if len(found.dropped):
        body = body.drop(found.dropped)
    if body.empty:
        raise DataError("No rows of data were found.")
    if separator == WHITESPACE:
        _require_full_rows(body, layout)
    timebase = Timebase.of(layout.above)
    table = named_table(body, header, layout.kinds, options, timebase.steps)
    if count := header.skipped + found.remarks:
        table.findings.notes.append(f"{count} line(s) of titles, comments, footers or headers are passed over.")
    if decimal is None:  # the first rows left it in doubt, so all rows have their say
        numbers = [table.body[name] for name, kind in table.kinds.items() if kind == "number"]
        decimal = proven_mark(numbers)
    return replace(table, decimal=decimal, start=timebase.start, restarts=found.restarts)


class _Span(io.TextIOBase):
    """A part of a text, as a file. `io.StringIO` would copy it, at four bytes to a character."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._text, self._place, self._end = text, start, end

    def read(self, size: int | None = -1) -> str:
        piece = self._text[self._place : self._end if size is None or size < 0 else min(self._place + size, self._end)]
        self._place += len(piece)
        return piece


def _spans(text: str, start: int) -> list[_Span]:
    """The text from `start` on, cut at line ends to be parsed side by side. A quoted cell may hold a line end."""
    count = 1 if text.find('"', start) >= 0 else min((len(text) - start) // _LEAST_SPAN, _THREADS)
    cuts = {text.find("\n", start + (len(text) - start) * k // count) + 1 for k in range(1, count)} - {0, len(text)}
    return [_Span(text, *span) for span in pairwise([start, *sorted(cuts), len(text)])]


def _body(text: str, layout: Layout, header: Header, separator: str, decimal: str | None, before: int) -> pd.DataFrame:
    """By pandas' fast parser. It reads numbers only where the decimal mark is beyond doubt."""
    is_timed = any(kind in ("date", "clock") for kind in layout.kinds)
    numeric = [i for i, kind in enumerate(layout.kinds) if kind == "number" and decimal and decimal != separator]
    # Without a clock, a row of "Bad" is a sample and an empty row is not, so the words have to stay.
    words = {cell for column in layout.sample for cell in set(column) if is_timed and cells.kind(cell) == "missing"}
    # In a column of flags they are the flags.
    readings = set(numeric) - {i for i, name in enumerate(header.names) if flag_word(name)}

    def parsed(width: int) -> pd.DataFrame:
        read = partial(
            pd.read_csv,
            sep=r"\s+" if separator == WHITESPACE else separator,
            header=None,
            names=range(width),
            dtype=dict.fromkeys(set(range(width)).difference(numeric), "str"),
            decimal=decimal or ".",
            keep_default_na=False,
            na_values={i: ["", *words] if i in readings else [""] for i in range(width)},
            skipinitialspace=True,
            skip_blank_lines=False,
            index_col=False,
        )
        with ThreadPoolExecutor(_THREADS) as threads:
            return pd.concat(threads.map(read, _spans(text, _offsets(text, layout.first)[-1])), ignore_index=True)

    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a word far down a column of numbers
        try:
            body = parsed(len(layout.kinds))
        except pd.errors.ParserError, pd.errors.ParserWarning:
            widths = [len(line.split(None if separator == WHITESPACE else separator)) for line in text.splitlines()]
            if (width := max(widths)) > MAX_COLUMNS or width * len(widths) > _SURPLUS * sum(widths):
                raise DataError(
                    f"Line {before + widths.index(width) + 1} has {width} fields, far more than the others."
                ) from None
            try:
                body = parsed(max(width, len(layout.kinds)))
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                raise DataError(
                    f"A quotation mark is not closed, or a row is far too long ({str(error).strip()})."
                ) from None
    return body.set_axis(body.index + before + layout.first + 1)


def _require_full_rows(body: pd.DataFrame, layout: Layout) -> None:
    """Between spaces an empty cell leaves no trace, and the cells after it would move to the wrong columns."""
    first = body.iloc[:, 0].astype("str")
    short = body.iloc[:, len(layout.kinds) - 1].isna() & first.str.match(r"[+-]?\.?\d")
    if short.any() and not any(cells.kind(cell) == "missing" for cell in layout.sample[-1]):
        raise DataError(
            f"Line {short.idxmax()} has fewer cells than the others, and spaces do not tell which is missing. Write "
            "NaN there."
        )
