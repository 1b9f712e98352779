"""What a cell of text is: a number in some spelling, a time, a word for "no reading", or other text."""

import functools
import re
from collections.abc import Iterable
from typing import Any, Literal

import pandas as pd
import pyarrow
import pyarrow.compute

from ...subnets.arrays import Flags
from .months import is_month

Kind = Literal["empty", "missing", "number", "date", "clock", "text"]
VALUES = ("number", "date", "clock")
"""The kinds that rows of data are made of."""
Texts = Any  # a pandas Series of str

# What historians, spreadsheets and statistics packages write for no reading. In a column of numbers any other
# word is one too; these only have to be known where a column or a row holds nothing else.
MISSING = re.compile(
    r"(?i)[-–—?*.]+|#[#\w/!?]*"
    r"|[+-]?(nan|inf(inity)?|1[.,]#\w+)|n/?a|n\.[ad]\.|null|none|nil|missing|invalid|err(or)?|bad( .*)?"
    r"|no (data|sample|result|value|lab data)|i/o timeout|(comm|scan) (fail(ure)?|off|timeout)|calc (failed|off)"
    r"|pt created|configure|not connect(ed)?|intf shut|arc off-line|(over|under) ?range|out of serv(ice)?"
    r"|unavailable|unknown"
)
MAX_READING = 1e30
"""Historians write 3.4e38 and the like for no reading."""
_LONGEST = 200  # characters of a value. On longer text, the patterns would backtrack for minutes
GROUP = "[ '’\u00a0\u202f]"


_compute: Any = pyarrow.compute
# Full-width characters, dashes for minus, and the accountants' (5) and 5-.
_LOOKALIKES = {**{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}, **dict.fromkeys(map(ord, "−–‐‑"), ord("-"))}
_NEGATIVE = r"^\(([\d.,]+)\)$|^([\d.,]+)-$"
_CURRENCY = r"^(-?)[$€£¥] ?(?=-?\d)"


def plain(text: str) -> str:
    """A number in ASCII, with its minus in front and without a currency's sign."""
    if text.isascii() and text[-1:] not in ")-" and "$" not in text:
        return text
    return re.sub(_NEGATIVE, r"-\1\2", re.sub(_CURRENCY, r"\1", text.translate(_LOOKALIKES)))


def found(texts: Texts, pattern: str) -> Flags:
    """Through Arrow. pandas' own methods fall back on Python for most patterns, which is ten times slower."""
    return _compute.match_substring_regex(pyarrow.array(texts), pattern).fill_null(False).to_numpy(zero_copy_only=False)


def replaced(texts: Texts, pattern: str, by: str) -> Texts:
    return pd.Series(_compute.replace_substring_regex(pyarrow.array(texts), pattern, by), texts.index, dtype="str")


def _spelling(mark: str, group: str) -> str:
    return rf"[+-]?((\d+|[1-9]\d{{0,2}}(({group}|{GROUP})\d{{3}})+)({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?"


NUMBERS = {".": _spelling(r"\.", ","), ",": _spelling(",", r"\.")}
"""By the decimal mark. Both fit 12, and 1.234; only one fits 1.5."""
_NUMBER = re.compile("|".join(NUMBERS.values()))
UNIT_AFTER = r"\s*([%€]|[°º][CF]?|\s[A-Za-zµ][\w/³²°]{0,7})$"

_TIME = r"(?P<minute>\d{2})(?::(?P<second>\d{2}(?:[.,]\d+)?))?\s*(?P<half>[AaPp])?(?:\.? ?[Mm]\.?)?"
CLOCK = rf"(?:(?P<days>\d{{1,4}})(?: days?,? | ?d |\.))?(?P<hour>\d{{1,5}}):{_TIME}"
"""A time of day, or a duration."""
DATE = (
    r"(?:[^\x00-@]{2,13}[.,]{0,2} )??(?P<a>\d{1,4}|[^\x00-@]{3,13})(?:\. ?|[-/ ])"
    r"(?P<b>\d{1,2}|[^\x00-@]{3,13})(?:[.,][- ]?|[-/ ])(?P<c>\d{1,4})\.?"
    rf"(?:(?:T|,? +|[_:-])(?P<hour>\d{{1,2}}):{_TIME})?\s*(?:Z|UTC|GMT)?(?P<offset>[+-]\d{{2}}(?::?\d{{2}})?)?"
)
YEARLESS = (
    r"(?P<a>\d{1,2}|[^\x00-@]{3,13})(?:\. ?|[-/]| +)(?P<b>\d{1,2}|[^\x00-@]{3,13})\.?,? +"
    rf"(?P<hour>\d{{1,2}}):{_TIME}"
)
_DATE, _YEARLESS, _CLOCK = re.compile(DATE), re.compile(YEARLESS), re.compile(CLOCK)
RESPELLINGS = {
    r"^[A-Za-z_]{1,13}#|^'": "",  # a type's prefix, as in IEC 61131-3, or a spreadsheet's mark for text
    r"^(\d{4}) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일] ?": r"\1-\2-\3 ",
    r"^(\d{4})(\d\d)(\d\d)[T_ -](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(\d{4})(\d\d)(\d\d)[T_ -](\d\d?):?(\d\d)": r"\1-\2-\3 \4:\5",
    r"^(\d\d)([A-Za-z]{3})(\d\d)": r"\1-\2-\3",
    r"^((?:19|20)\d\d-\d\d)$": r"\1-01",
    r"^([^\x00-@]{3,13})\.?[ -]((?:19|20)\d\d)$": r"1 \1 \2",
    r" (?:de|of|at|à|um) ": " ",
    r"^(\d+:\d\d\S*(?: [AP]M)?),? +(\d+[-./]\S+)$": r"\2 \1",  # the time first
    r"^(?:\w+ )?([A-Za-z]+) +(\d+) (\d+:\S+)(?: [A-Z]+)? (\d{4})$": r"\1 \2 \4 \3",  # the year last, as C writes it
    r"(\d[T_ ]\d\d?)[.-](\d\d)[.-](\d\d)": r"\1:\2:\3",
    r"(:\d\d:\d\d):(\d{3})$": r"\1.\2",
    r"(:\d\d(?: [AP]M)?) (?:[A-Z]{1,3}[SD]T|[CEWM]E[TZ]|MESZ)$": r"\1",  # the name of a zone, which is not unique
}
"""Patterns and their replacements, which turn other ways to write a date into that of `DATE`."""


def _is_date(cell: str) -> bool:
    match = _DATE.fullmatch(cell) or _YEARLESS.fullmatch(cell)
    if not match:
        return False
    words = [part for part in match.group("a", "b") if not part.isdigit()]
    if words == [match["a"]] and not match["hour"] and len(match["c"]) < 4:  # a tag, such as OUT-10-01
        return False
    return not words or (len(words) == 1 and is_month(words[0]))


def respelt(cell: str) -> tuple[str, list[str]]:
    """`cell` in the spelling of `DATE`, and the patterns among `RESPELLINGS` that it took."""
    used = []
    for pattern, replacement in RESPELLINGS.items():
        cell, count = re.subn(pattern, replacement, cell)
        if count:
            used.append(pattern)
    return cell, used


@functools.lru_cache(maxsize=1 << 14)  # the first rows are looked at several times
def kind(cell: str) -> Kind:
    """What one cell holds. It has no spaces around it."""
    if not cell:
        return "empty"
    if len(cell) > _LONGEST:
        return "text"
    if _NUMBER.fullmatch(cell) or _NUMBER.fullmatch(re.sub(UNIT_AFTER, "", plain(cell))):
        return "number"
    if _CLOCK.fullmatch(cell):
        return "clock"
    if sum(map(str.isdigit, cell)) >= 3 and (_is_date(cell) or _is_date(respelt(cell)[0])):
        return "date"
    return "missing" if MISSING.fullmatch(cell) else "text"


def marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell proves."""
    fitting = (
        [mark for mark, spelling in NUMBERS.items() if re.fullmatch(spelling, plain(cell))] for cell in set(cells)
    )
    return {fits[0] for fits in fitting if len(fits) == 1}
