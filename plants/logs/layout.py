"""Where the table lies in a text: its separator, its names and units, and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ...subnets.errors import DataError
from . import cells
from .cells import Kind

WHITESPACE = " "
TIME_NAME = re.compile(r"(?i)time|date|stamp|zeit|datum|epoch|elapsed|^ts?$")
_VALUES = ("number", "date", "clock")
_BRACKETED = re.compile(r"(.*)[(\[]([^()\[\]]*)[)\]]")
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.{0,4}[%°º³²µ].{0,5}|\w{1,5}(/\w{1,4})+|-|units?:?|deg ?[cf]?"
    r"|[mk]?(s|g|m|l|v|a|w|pa|bar[ag]?|hz)"
    r"|sec|min|hr?|k|c|t|rpm|psi[ag]?|pp[mb]|ph|gpm|lpm|m3|cm|mm|(yyyy|dd|mm|hh)\W.*"
)


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() for line in lines]
    # Line by line, so that a stray quotation mark in a title cannot swallow the table.
    try:
        return [
            [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            for line in lines
        ]
    except csv.Error as error:
        raise DataError(f"A line is too long for a table ({error}). Export fewer tags, or mend the line.") from None


def _share_of_values(rows: Sequence[Sequence[str]]) -> float:
    """Of the characters."""
    every = [cell for row in rows for cell in row]
    return sum(len(cell) for cell in every if cells.kind(cell) != "text") / max(sum(map(len, every)), 1)


def find_separator(lines: Sequence[str]) -> str:
    filled = [line for line in lines if line.strip()]
    body = [line for line in filled if re.search(r"\d", line)][-40:]
    shares = {}
    for separator in ("\t", ";", "|", ",", WHITESPACE):
        rows = _split(body, separator)
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            if separator in "\t;|" and not any(
                "," in cell and cells.kind(cell) == "text" for cell in rows[len(rows) // 2]
            ):
                return separator
            shares[separator] = _share_of_values(rows)
    whole = _share_of_values([[line.strip()] for line in body])
    # One column of 1,5 and 2,5 under a single name is not two columns.
    if whole > 0.9 and filled and "," not in filled[0] and cells.kind(filled[0].strip()) != "number":
        return "\t"
    if WHITESPACE in shares and len(shares) > 1:
        shares[WHITESPACE] -= 0.25  # it also cuts dates and words apart, which flatters it
    return max(shares, key=shares.__getitem__, default="\t")


def split_unit(name: str) -> tuple[str, str]:
    """``"Flow (kg/h)"`` as a name and a unit."""
    match = _BRACKETED.fullmatch(name.replace("（", "(").replace("）", ")"))
    return (
        (match[1].rstrip(), match[2].strip()) if match and match[1].strip() and not match[2].isdigit() else (name, "")
    )


@dataclass(frozen=True)
class Layout:
    first: int
    """The line on which the data begins, from 0."""
    sample: list[list[str]]
    """The first rows of data, by column."""
    kinds: list[Kind]
    """What each column mostly holds."""
    names: list[str]
    """Empty where there is no header."""
    units: list[str]
    skipped: int
    """Lines of text above the data that are neither names nor units."""

    @classmethod
    def of(cls, lines: Sequence[str], separator: str) -> "Layout":
        rows = {i: row for i, row in enumerate(_split(lines, separator)) if any(row)}
        kinds: dict[int, list[Kind]] = {i: [cells.kind(cell) for cell in row] for i, row in rows.items()}
        valued = [
            row for row in kinds.values() if any(kind in _VALUES for kind in row) or set(row) <= {"missing", "empty"}
        ]
        profile: list[Kind] = [_usual(column) for column in zip_longest(*valued[len(valued) // 3 :], fillvalue="empty")]
        order = list(rows)
        is_data = [_is_data(kinds[i], profile) for i in order] + [True]
        if (
            is_data[1:3] == [True, True] and not is_data[0] and set(rows[order[1]]) == {"-"}
        ):  # units, of which it has none
            is_data[1] = False
        wide = [2 * sum(map(bool, rows[i])) > sum(kind != "empty" for kind in profile) for i in order]
        # A date or a number alone above the header is a title, and not the first row.
        starts = [k for k in range(len(order)) if is_data[k] and (is_data[k + 1] or (k and wide[k] and wide[k - 1]))]
        if not starts:
            raise DataError("No rows of numbers were found. Is it a log, and does it hold more than its header?")
        above = [rows[i] if separator != WHITESPACE else _spaced(lines[i], profile) for i in order[: starts[0]]]
        names, units = _header(above, profile)
        sample = [rows[i] for i, data in zip(order[starts[0] :], is_data[starts[0] :], strict=False) if data]
        columns = [list(column) for column in zip_longest(*sample, fillvalue="")]
        profile = [profile[i] if i < len(profile) else "empty" for i in range(len(columns))]
        return cls(order[starts[0]], columns, profile, names, units, len(above) - bool(names) - any(units))


def _usual(column: Sequence[Any]) -> Kind:
    counts: Counter[Kind] = Counter(kind for kind in column if kind not in ("empty", "missing"))
    if counts:
        return max(counts, key=lambda kind: (counts[kind], kind in _VALUES))
    return "missing" if "missing" in column else "empty"


def _is_data(row: Sequence[Kind], profile: Sequence[Kind]) -> bool:
    pairs = list(zip_longest(row, profile, fillvalue="empty"))
    if times := [kind == usual for kind, usual in pairs if usual in ("date", "clock")]:
        return any(times)
    numeric = [kind for kind, usual in pairs if usual == "number" and kind != "empty"]
    is_a_row = "number" in numeric or 2 * len(numeric) > profile.count("number")
    return is_a_row and 2 * sum(kind in ("number", "missing") for kind in numeric) > len(numeric)


def _spaced(line: str, profile: Sequence[Kind]) -> list[str]:
    """A header over columns that spaces divide. Its names may have spaces of their own."""
    line = line.strip().lstrip("#%").strip()
    ways = [
        _split([line], WHITESPACE)[0],
        re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", line),
        re.split(r"\s{2,}|\t", line),
    ]
    for words in ways:
        if len(words) == len(profile):
            return words
    for words in ways:
        if len(words) + 1 == len(profile) and list(profile[:2]) == ["date", "clock"]:
            return [words[0], "", *words[1:]]
    return [line]


def _header(above: Sequence[list[str]], profile: Sequence[Kind]) -> tuple[list[str], list[str]]:
    """The row of names and the row of units, among the rows above the data."""
    needed = sum(kind != "empty" for kind in profile)

    def is_units(row: Sequence[str]) -> bool:
        filled = [cell for cell in row if cell and not TIME_NAME.search(cell)]
        return bool(filled) and 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in filled) >= len(filled)

    def merit(i: int) -> tuple[object, ...]:
        row = above[i]
        is_timed = any(TIME_NAME.search(cell) for cell in row[:2]) and not {"date", "number"} & set(
            map(cells.kind, row[1:2])
        )
        return not (i and is_units(row) and i - 1 in wide), min(len(set(row) - {""}), needed), is_timed, i

    wide = [i for i, row in enumerate(above) if sum(map(bool, row)) >= max(needed / 2, min(needed, 2) - (not row[0]))]
    if not wide:
        return [], []
    best = max(wide, key=merit)
    units = next((row for row in above[best + 1 :] if is_units(row)), [])
    names = [re.sub(r"^'(?=[=+@-])", "", name) for name in above[best]]  # as spreadsheets mark text
    names[0] = re.sub(r"^#\s*", "", names[0])
    return names, [re.sub(r"^[(\[](.*)[)\]]$|^-$", r"\1", unit) for unit in units]
