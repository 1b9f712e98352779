"""Where the table lies in a text: its separator, its first row, and the rows above that."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from ...subnets.errors import DataError
from . import cells
from .cells import VALUES, Kind

WHITESPACE = " "
TIME_NAME = re.compile(r"(?i)time|date|stamp|zeit|datum|fecha|horodat|epoch|elapsed|^(?-i:ts?|TS)$")
_BRACKETED = re.compile(r"(.*)[(\[]([^()\[\]]*)[)\]]")
UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.{0,4}[%°º³²µ℃].{0,5}|\w{1,5}(/\w{1,4})+|-|units?:?|deg ?[cf]?|pct"
    r"|[mk]?(s|g|m|l|v|a|w|pa|bar[ag]?|hz)"
    r"|sec|min|hr?|k|c|t|rpm|psi[ag]?|pp[mb]|ph|gpm|lpm|m3|cm|mm|(yyyy|dd|mm|hh)\W.*"
)
_WRAPPED_LINES = 4  # that one quoted name may be wrapped over


def split(lines: Sequence[str], separator: str) -> list[list[str]]:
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
        rows = split(body, separator)
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            has_commas = "," in filled[0] or separator not in filled[0]
            has_commas &= any("," in cell and cells.kind(cell) == "text" for cell in rows[len(rows) // 2])
            if separator in "\t;|" and not has_commas:
                return separator
            shares[separator] = _share_of_values(rows)
    whole = _share_of_values([[line.strip()] for line in body])
    # One column of 1,5 and 2,5 under a single name is not two columns.
    if whole > 0.9 and filled and "," not in filled[0] and cells.kind(filled[0].strip()) != "number":
        return "\t"
    if WHITESPACE in shares and len(shares) > 1:
        shares[WHITESPACE] -= 0.25  # it also cuts dates and words apart, which flatters it
    return max(shares, key=shares.__getitem__, default="\t")


def _bracketed(name: str) -> tuple[str, str]:
    match = _BRACKETED.fullmatch(name)
    if match and match[1].strip() and not match[2].isdigit():
        return match[1].rstrip(), match[2].strip()
    return name, ""


def split_unit(name: str) -> tuple[str, str]:
    """``"Flow (kg/h)"`` or ``"Flow, kg/h"`` as a name and a unit. A remark in brackets after the unit is dropped."""
    bare, last = _bracketed(name.replace("（", "(").replace("）", ")"))
    if last and UNIT.fullmatch(last):
        return bare, last
    shorter, unit = _bracketed(bare)
    if unit and (UNIT.fullmatch(unit) or bare.endswith("]")):
        return shorter, unit
    shorter, _, unit = bare.rpartition(", ")
    if shorter and UNIT.fullmatch(unit) and not re.fullmatch("[A-Za-z]", unit):  # "Phase, A" is a name
        return shorter, unit
    if not last:
        return name, ""
    return bare, "" if ": " in last else last


@dataclass(frozen=True)
class Layout:
    first: int
    """The line on which the data begins, from 0."""
    above: list[list[str]]
    """The rows above that, without the empty ones."""
    sample: list[list[str]]
    """The first rows of data, by column."""
    kinds: list[Kind]
    """What each column mostly holds."""

    @classmethod
    def of(cls, lines: Sequence[str], separator: str) -> Layout | None:
        """From the first `lines` of a text, or None if they hold no data."""
        lines = _unwrapped(lines, separator)
        rows = {i: row for i, row in enumerate(split(lines, separator)) if any(row)}
        order = list(rows)
        kinds: list[list[Kind]] = [[cells.kind(cell) for cell in row] for row in rows.values()]
        profile = _profile(kinds)
        is_data = [_is_data(row, profile) for row in kinds] + [True]
        if is_data[:3] == [False, True, True] and set(rows[order[1]]) == {"-"}:  # units, of which it has none
            is_data[1] = False
        wide = [2 * sum(map(bool, row)) > sum(kind != "empty" for kind in profile) for row in rows.values()]
        # A date or a number alone above the header is a title, and not the first row.
        starts = [k for k in range(len(order)) if is_data[k] and (is_data[k + 1] or (k and wide[k] and wide[k - 1]))]
        if not starts:
            return None
        above = [rows[i] if separator != WHITESPACE else spaced(lines[i], profile) for i in order[: starts[0]]]
        sample = [rows[i] for i, data in zip(order[starts[0] :], is_data[starts[0] :], strict=False) if data]
        columns = [list(column) for column in zip_longest(*sample, fillvalue="")]
        profile.extend("empty" for _ in columns[len(profile) :])
        return cls(order[starts[0]], above, columns, profile[: len(columns)])


def _unwrapped(lines: Sequence[str], separator: str) -> list[str]:
    """With each quoted cell that holds line breaks on its first line. Empty lines keep the others in their places."""
    joined, mark = list(lines), re.escape(separator)
    for i in range(len(joined)):
        if joined[i].count('"') % 2 and re.search(rf'(^|{mark})"[^"]*$', joined[i]):
            end = next((k for k in range(i + 1, min(i + _WRAPPED_LINES, len(joined))) if '"' in joined[k]), i)
            if end > i and re.match(rf'[^"]*"({mark}|$)', joined[end]):
                joined[i : end + 1] = [" ".join(joined[i : end + 1]), *[""] * (end - i)]
    return joined


def usual_kind(column: Sequence[Kind]) -> Kind:
    """What a column mostly holds, where it holds anything."""
    counts: Counter[Kind] = Counter(kind for kind in column if kind not in ("empty", "missing"))
    if counts:
        return max(counts, key=lambda kind: (counts[kind], kind in VALUES))
    return "missing" if "missing" in column else "empty"


def _profile(rows: Sequence[Sequence[Kind]]) -> list[Kind]:
    """What each column holds in the largest block of rows with values. Header blocks hold some numbers too."""

    def has_values(row: Sequence[Kind]) -> bool:
        return any(kind in VALUES for kind in row) or set(row) <= {"missing", "empty"}

    def size(block: Sequence[Sequence[Kind]]) -> int:
        """A row that begins with a label counts for less."""
        return sum(sum(kind in VALUES for kind in row) * (1 if row[0] == "text" else 3) for row in block)

    block = max((list(block) for valued, block in groupby(rows, has_values) if valued), key=size, default=[])
    later = block[len(block) // 3 :]
    width = max(map(len, later), default=0)
    return [usual_kind([row[j] for row in later if j < len(row)]) for j in range(width)]


def _is_data(row: Sequence[Kind], profile: Sequence[Kind]) -> bool:
    pairs = list(zip_longest(row, profile, fillvalue="empty"))
    if pairs[0][0] == "text" and pairs[0][1] in (*VALUES, "empty"):  # the label of a row in a header block
        return False
    if times := [kind == usual for kind, usual in pairs if usual in ("date", "clock")]:
        return any(times)
    numeric = [kind for kind, usual in pairs if usual == "number" and kind != "empty"]
    is_a_row = "number" in numeric or 2 * len(numeric) > profile.count("number")
    return is_a_row and 2 * sum(kind in ("number", "missing") for kind in numeric) > len(numeric)


def spaced(line: str, profile: Sequence[Kind]) -> list[str]:
    """A header that spaces divide, or the whole line if it does not fit. Its names may have spaces of their own."""
    line = line.strip().lstrip("#%").strip()
    ways = [
        split([line], WHITESPACE)[0],
        re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", line),
        re.split(r"\s{2,}|\t", line),
    ]
    for words in ways:
        if len(words) == len(profile):
            return words
    for words in ways:
        if len(words) + 1 == len(profile) and list(profile[:2]) == ["date", "clock"]:
            return [words[0], "", *words[1:]]
        if len(words) - 1 == len(profile) and " ".join(words[:2]).lower() == "date time":
            return [" ".join(words[:2]), *words[2:]]
    return [line]
