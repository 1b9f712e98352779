"""A column of cells, to the readings of a signal: numbers in any spelling, or states."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Flags, Floats
from ...subnets.errors import DataError
from . import quality, stamps
from .cells import GROUP, MAX_READING, MISSING, NUMBERS, UNIT_AFTER, Texts, found, plain, replaced
from .findings import Findings
from .table import Table

_OTHER_MARK = {".": ",", ",": "."}


class DamagedColumn(DataError):
    """A fault of one column, which does not keep the others from being read."""


class _Cells:
    """The distinct cells of a column that the fast parser left as text, each under the line of its first use."""

    def __init__(self, cells: Texts) -> None:
        self.places, _ = pd.factorize(cells, use_na_sentinel=False)
        _, firsts, self.counts = np.unique(self.places, return_index=True, return_counts=True)
        self.text = cells.iloc[firsts].astype("str").str.strip().replace("", np.nan)
        if (odd := found(self.text, r"[^ -~]|^\(|-$|\$")).any():
            self.text[odd] = self.text[odd].map(lambda cell: plain(unicodedata.normalize("NFC", cell)))
        self.bare = replaced(self.text, UNIT_AFTER, "")
        self.fits = {mark: found(self.bare, f"^({spelling})$") for mark, spelling in NUMBERS.items()}
        self.is_number = self.fits["."] | self.fits[","]
        has_unit = self.is_number & (self.bare != self.text).to_numpy()
        units = self.text[has_unit].str.extract(UNIT_AFTER)[0].str.strip().unique()
        self.unit = units[0] if len(units) == 1 else ""
        # 5 kg and 300 g must not become 5 and 300. "03. Mai" is what a spreadsheet makes of 3.5.
        if len(units) > 1 or found(self.bare[has_unit], r"\.$").any():
            self.is_number &= ~has_unit

    def only(self, mark: str) -> Flags:
        """The cells that are numbers with this decimal mark, and not with the other."""
        return self.is_number & self.fits[mark] & ~self.fits[_OTHER_MARK[mark]]

    def showing(self, mark: str) -> Flags:
        """Those of `only` in which the mark itself stands. 1,070,091 may be a decimal that a spreadsheet mangled."""
        return self.only(mark) & found(self.bare, f"[{mark}]")

    def quoted(self, where: Flags, name: str) -> str:
        """The first such cell, for a message."""
        row = int(where.argmax())
        return f"{self.text.iloc[row]!r} in column {name!r} on line {self.text.index[row]}"


def proven_mark(columns: Iterable[Any]) -> str | None:
    """The decimal mark that cells of these `columns` prove, unless others prove the opposite."""
    texts = [pd.Series(column, dtype="str") for column in columns]
    if not texts:
        return None
    every = _Cells(pd.concat(texts, ignore_index=True))
    proven = [mark for mark in NUMBERS if every.showing(mark).any()]
    return proven[0] if len(proven) == 1 else None


def _numbers(column: _Cells, name: str, table: Table) -> Floats:
    own = [mark for mark in NUMBERS if column.only(mark).any()]
    mark = table.decimal or (own[0] if len(own) == 1 else None)
    either = column.is_number & column.fits["."] & column.fits[","]
    unsure = either & found(column.bare, "[.,]")
    if mark is None and unsure.any():
        raise DataError(
            f"{column.quoted(unsure, name)} may have a decimal mark or a thousands separator. "
            'Set decimal="," or decimal=".".'
        )
    if mark is not None:
        # 1.5 among decimal commas is plain enough, but it leaves the meaning of 1.234 open.
        other = _OTHER_MARK[mark]
        contrary = column.only(other) if unsure.any() else column.only(other) & ~column.showing(other)
        if contrary.any():
            raise DamagedColumn(
                f"{column.quoted(contrary, name)} is not a number with the file's decimal mark, {mark!r}. A "
                "spreadsheet may have mangled the column: export it again."
            )
    numbers = np.full(len(column.text), np.nan)
    for each, other in _OTHER_MARK.items():
        chosen = column.only(each) | (either & (each == (mark or ".")))
        numbers[chosen] = replaced(column.bare[chosen], f"[{other}]|{GROUP}", "").str.replace(",", ".").astype(float)
    return numbers


def _from_text(column: _Cells, name: str, table: Table, *, has_numbers: bool) -> Any:
    """A float for each distinct cell; or its text, for a tag of states."""
    words = pd.Series(column.counts).groupby(column.text.mask(column.is_number).to_numpy(), sort=False).sum()
    states = {word: count for word, count in words.items() if not MISSING.fullmatch(word)}
    if states and {word.casefold() for word in states} <= {"true", "false"} and not column.is_number.any():
        return column.text.str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(float, copy=True)
    is_worded = column.is_number.sum() < len(states) and column.counts[column.is_number].sum() < sum(states.values())
    if is_worded and not has_numbers:
        return column.text.to_numpy(object)
    if mistyped := [word for word in states if re.match(r"[^\w<>≤≥]*\d", word)]:
        raise DamagedColumn(
            f"{column.quoted(column.text.isin(mistyped).to_numpy(), name)} is not a number. Correct or empty the cell."
        )
    numbers = _numbers(column, name, table)
    table.findings.discard("Words among the numbers", name, sum(states.values()), states)
    table.units[name] = table.units.get(name) or column.unit
    return numbers


def values_of(column: Any, name: str, table: Table) -> Any:
    """An array of floats, with NaN for no reading; or of text, for a tag of states."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        # The fast parser works in pieces, and may have read some of them as numbers already.
        is_read = np.zeros(len(column), bool)
        if column.dtype == object:
            is_read = column.map(type).isin([float, int]).to_numpy() & column.notna().to_numpy()
        cells = _Cells(column.mask(is_read))
        values = _from_text(cells, name, table, has_numbers=bool(is_read.any()))[cells.places]
        if values.dtype == object:
            return values
        values[is_read] = column[is_read].astype(float)
    is_void = np.abs(values) >= MAX_READING
    table.findings.discard("Sentinel values", name, is_void.sum(), (f"{v:.3g}" for v in values[is_void][:1]))
    return np.where(is_void, np.nan, values) if is_void.any() else values


def numbers_of(table: Table, name: str) -> Floats | None:
    """A column's numbers, if it has any, as a trial that leaves no findings."""
    try:
        values = values_of(table.body[name], name, replace(table, findings=Findings(), units=dict(table.units)))
    except DataError:
        return None
    return None if values.dtype == object or np.isnan(values).all() else values


def readings_of(column: Any, name: str, table: Table, is_bad: Flags | None = None) -> Any:
    """The `values_of` a signal, without sentinels and without the readings that its flags say are bad."""
    if is_bad is not None and is_bad.any():
        table.findings.discard("Readings that are not flagged good", name, column[is_bad].count())
        column = column.mask(is_bad)
    if table.kinds.get(name) == "clock":
        table.units[name] = "s"
        return stamps.durations(column.astype("str").str.strip())
    values = values_of(column, name, table)
    if values.dtype == object:
        return values
    stated = table.options.sentinels
    is_code = quality.sentinels(values) if stated is None else np.isin(values, stated)
    if is_code is None:
        return values
    table.findings.discard("Sentinel values", name, is_code.sum(), (f"{v:.10g}" for v in np.unique(values[is_code])))
    return np.where(is_code, np.nan, values)
