"""What a cell of text is: a number in some spelling, a time, a word for "no reading", or other text."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from ...subnets.arrays import Flags
from ...subnets.errors import DataError, listed

Kind = Literal["empty", "missing", "number", "date", "clock", "text"]
Texts = Any  # a pandas Series of str

# What historians, spreadsheets and statistics packages write for no reading. In a column of numbers any other
# word is one too; these only have to be known where a column or a row holds nothing else.
MISSING = re.compile(
    r"(?i)[-–—?*.]+|#[#\w/!?]*|[+-]?(nan|inf(inity)?)|n/?a|n\.[ad]\.|null|none|nil|missing|invalid|err(or)?|bad( .*)?"
    r"|no (data|sample|result|value|lab data)|i/o timeout|(comm|scan) (fail(ure)?|off|timeout)|calc (failed|off)"
    r"|pt created|configure|not connect(ed)?|intf shut|arc off-line|(over|under) ?range|out of serv(ice)?"
)
MAX_READING = 1e30
"""Historians write 3.4e38 and the like for no reading."""
_LONGEST = 200  # characters of a value. On longer text, the patterns would backtrack for minutes
_GROUP = "[ '’\u00a0\u202f]"


_compute: Any = pyarrow.compute
# Full-width characters, dashes for minus, and the accountants' (5) and 5-.
_LOOKALIKES = {**{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}, **dict.fromkeys(map(ord, "−–‐‑"), ord("-"))}
_NEGATIVE = r"^\(([\d.,]+)\)$|^([\d.,]+)-$"


def plain(text: str) -> str:
    if text.isascii() and text[-1:] not in ")-":
        return text
    return re.sub(_NEGATIVE, r"-\1\2", text.translate(_LOOKALIKES))


def found(texts: Texts, pattern: str) -> Flags:
    """Through Arrow. pandas' own methods fall back on Python for most patterns, which is ten times slower."""
    return _compute.match_substring_regex(pyarrow.array(texts), pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _replaced(texts: Texts, pattern: str, by: str) -> Texts:
    return pd.Series(_compute.replace_substring_regex(pyarrow.array(texts), pattern, by), texts.index, dtype="str")


def _spelling(mark: str, group: str) -> str:
    return rf"[+-]?((\d+|[1-9]\d{{0,2}}(({group}|{_GROUP})\d{{3}})+)({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?"


NUMBERS = {".": _spelling(r"\.", ","), ",": _spelling(",", r"\.")}
"""By the decimal mark. Both fit 12, and 1.234; only one fits 1.5."""
_NUMBER = re.compile("|".join(NUMBERS.values()))
_UNIT_AFTER = r"\s*(%|[°º][CF]?|\s[A-Za-zµ][\w/³²°]{0,7})$"

CLOCK = r"(?P<hour>\d{1,2}):(?P<minute>\d{2})(?::(?P<second>\d{2}(?:[.,]\d+)?))?\s*(?P<half>[AaPp])?(?:\.?[Mm]\.?)?"
DATE = (
    r"(?:[A-Za-z]{2,9}[.,]? )??(?P<a>\d{1,4}|[^\x00-@]{3,9})(?:\. ?|[-/ ])"
    r"(?P<b>\d{1,2}|[^\x00-@]{3,9})(?:[.,] ?|[-/ ])(?P<c>\d{1,4})"
    rf"(?:(?:T|,? +|[_-]){CLOCK})?\s*(?:Z|UTC|GMT)?(?P<offset>[+-]\d{{2}}(?::?\d{{2}})?)?"
)
_DATE, _CLOCK = re.compile(DATE), re.compile(CLOCK)
_MONTH = re.compile(r"(?i)jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz]")


def kind(cell: str) -> Kind:
    if not cell:
        return "empty"
    if len(cell) > _LONGEST:
        return "text"
    if _NUMBER.fullmatch(re.sub(_UNIT_AFTER, "", plain(cell))):
        return "number"
    if (date := _DATE.fullmatch(cell)) and all(part.isdigit() or _MONTH.match(part) for part in date.group("a", "b")):
        return "date"
    if _CLOCK.fullmatch(cell):
        return "clock"
    return "missing" if MISSING.fullmatch(cell) else "text"


def marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell proves."""
    fitting = (
        [mark for mark, spelling in NUMBERS.items() if re.fullmatch(spelling, plain(cell))] for cell in set(cells)
    )
    return {fits[0] for fits in fitting if len(fits) == 1}


class Column:
    """A column that the fast parser left as text."""

    def __init__(self, cells: Texts) -> None:
        self.text = cells.astype("str").str.strip().replace("", np.nan)
        self.unit = None
        if (odd := found(self.text, r"[^ -~]|^\(|-$")).any():
            self.text[odd] = self.text[odd].map({cell: plain(cell) for cell in self.text[odd].unique()})
        bare = _replaced(self.text, _UNIT_AFTER, "")
        self._fits = {mark: found(bare, f"^({spelling})$") for mark, spelling in NUMBERS.items()}
        self._is_number = self._fits["."] | self._fits[","]
        with_unit = self.text[self._is_number & (bare != self.text)]
        if len(units := with_unit.str.extract(_UNIT_AFTER)[0].str.strip().unique()) == 1:
            self.unit = units[0]
        elif len(units):  # 5 kg and 300 g must not become 5 and 300
            self._is_number[:] = self._is_number & (bare == self.text)
        self._bare = bare
        self.marks = {mark for mark, other in (".,", ",.") if (self._fits[mark] > self._fits[other]).any()}

    def values(self, name: str, decimal: str | None, notes: list[str], *, numeric: bool) -> Any:
        """Floats; or the text, for a tag of states. `decimal` is the file's mark, where that is known."""
        words = Counter(self.text[~self._is_number].value_counts().to_dict())
        states = [word for word in words if not MISSING.fullmatch(word)]
        if states and {word.casefold() for word in states} <= {"true", "false"} and not self._is_number.any():
            return self.text.str.lower().map({"true": 1.0, "false": 0.0}).to_numpy(float, copy=True)
        distinct = self._bare[self._is_number].nunique()
        if not numeric and distinct < len(states) and self._is_number.sum() < sum(words[word] for word in states):
            return self.text.to_numpy(object)
        for word in states:
            if re.match(r"[^\w<>≤≥]*\d", word):
                line = self.text.index[(self.text == word).argmax()]
                raise DataError(
                    f"{word!r} in column {name!r} on line {line} is not a number. Correct or empty the cell."
                )
        if states:
            notes.append(
                f"In {name!r}, {sum(words[w] for w in states)} cell(s) of {listed(states, 3)} count as missing."
            )
        return self._numbers(name, next(iter(self.marks)) if len(self.marks) == 1 and not decimal else decimal)

    def _numbers(self, name: str, decimal: str | None) -> np.ndarray:
        either = self._fits["."] & self._fits[","] & self._is_number
        unsure = either & found(self._bare, "[.,]")
        if unsure.any() and (decimal is None or len(self.marks) > 1):
            line, cell = self.text.index[unsure.argmax()], self.text.iloc[unsure.argmax()]
            raise DataError(
                f"{cell!r} in column {name!r} on line {line} may have a decimal mark or a thousands separator. "
                'Set decimal="," or decimal=".".'
            )
        numbers = np.full(len(self.text), np.nan)
        for mark, other in (".,", ",."):
            chosen = self._is_number & self._fits[mark] & (~either | (mark == (decimal or ".")))
            digits = _replaced(self._bare[chosen], f"[{other}]|{_GROUP}", "")
            numbers[chosen] = digits.str.replace(",", ".").astype(float)
        return numbers
