"""The rows above the data: which of them give the names and the units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from . import cells
from .cells import VALUES, Kind
from .layout import TIME_NAME, UNIT, spaced, split_unit
from .quality import is_bare_flag

Row = list[str]

# In a header block, the first cell of a row says what the others are.
_NAME_LABEL = re.compile(r"(?i)\W*(tag|signal|variable|channel)?[ _]?(name|tag)s?\W*")
_UNIT_LABEL = re.compile(r"(?i)\W*(\w+[ _.]+)?(units?|einheit|uom)([ _]label)?\W*")
# What a second row of names says of the tag above it.
_READING = re.compile(r"(?i)value|val|wert")
_ATTRIBUTE = re.compile(
    r"(?i)value|val|wert|set ?point|output|mode|pv|sp|op|out|mv|istwert|sollwert|mesure|consigne|sortie|quality|status"
)


@dataclass(frozen=True)
class Header:
    names: list[str]
    """Empty where there is no header."""
    units: list[str]
    """One for each name."""
    skipped: int = 0
    """Rows that are neither names nor units."""
    title: str = ""
    """The last line above the data that is a single cell."""


def read_header(above: Sequence[Row], kinds: Sequence[Kind], given: Sequence[str] | None = None) -> Header:
    """From the rows `above` the data, whose columns hold `kinds`. Names that are `given` replace the file's."""
    block = _Block(above, kinds)
    best = block.names_row()
    units_row = block.units_row(best) if best is not None else None
    names, used = block.names(best, units_row) if best is not None and given is None else (list(given or ()), 1)
    units = [_unit(cell) for cell in block.rows[units_row]] if units_row is not None else []
    units += [""] * (len(names) - len(units))

    split = [(name, "") if is_bare_flag(split_unit(name)[1]) else split_unit(name) for name in names]
    # Flow (kg/h) and Flow (t/h) need their units to tell them apart.
    spellings = Counter(bare for bare, _ in dict(zip(names, split, strict=True)).values())
    titles = [row[0].strip("[]#*= ") for row in block.rows if row[0] and not any(row[1:])]
    return Header(
        [bare if spellings[bare] == 1 else name for name, (bare, _) in zip(names, split, strict=True)],
        [own or unit for (_, own), unit in zip(split, units, strict=False)],
        len(above) - (0 if best is None else used + (units_row is not None)),
        titles[-1] if titles else "",
    )


def _unit(cell: str) -> str:
    unit = re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell)
    return "" if unit.lower() in ("-", "none") or _UNIT_LABEL.fullmatch(unit) else unit


def _spread(row: Row) -> Row:
    """Merged cells are exported as their text and then empty cells. A row that repeats its text has none."""
    if any(cell and cell == left for left, cell in pairwise(row)):
        return row
    return list(accumulate(row, lambda left, cell: cell or left))


class _Block:
    """The rows above the data, which the methods refer to by their numbers."""

    def __init__(self, above: Sequence[Row], kinds: Sequence[Kind]) -> None:
        rows = list(above)
        if rows and len(rows[-1]) == 1 and TIME_NAME.match(rows[-1][0]):  # divided by spaces, unlike the data
            rows[-1] = spaced(rows[-1][0], kinds)
        width = max(map(len, [kinds, *rows]))
        self.rows = [[*row, *[""] * (width - len(row))] for row in rows]
        self.kinds = kinds
        self.filled = [j for j, kind in enumerate(kinds) if kind != "empty"]
        self.times = [j for j, kind in enumerate(kinds) if kind in ("date", "clock")]
        self.signals = [j for j in self.filled if j not in self.times]

    def _words(self, i: int) -> list[str]:
        return [cell for cell in self.rows[i] if cell and not TIME_NAME.search(cell)]

    def _is_wide(self, i: int) -> bool:
        needed = len(self.filled)
        return sum(map(bool, self.rows[i])) >= max(needed / 2, min(needed, 2) - (not self.rows[i][0]))

    def _has_values(self, i: int) -> bool:
        return any(cells.kind(cell) in VALUES for cell in self.rows[i][:2])

    def _names_every_signal(self, i: int) -> bool:
        return i >= 0 and all(self.rows[i][j] for j in self.signals[0 if self.times else 1 :]) and self._is_wide(i)

    def _names_the_clock(self, i: int) -> bool:
        over_clock = [self.rows[i][j] for j in self.times] or self.rows[i][:2]
        return i >= 0 and any(map(TIME_NAME.search, over_clock)) and not self._has_values(i)

    def _is_units(self, i: int) -> bool:
        words = self._words(i)
        if "max" in map(str.lower, words):  # beside which Min is not minutes
            return False
        is_labelled = _UNIT_LABEL.fullmatch(self.rows[i][0]) and self.kinds[0] != "text"
        return bool(words) and (bool(is_labelled) or 2 * sum(bool(UNIT.fullmatch(w)) for w in words) >= len(words))

    def _is_attributes(self, i: int) -> bool:
        """Whether it holds only words such as Value and Setpoint, which qualify the names above them."""
        words = [self.rows[i][j] for j in self.signals[0 if self.times else 1 :] if self.rows[i][j]]
        return bool(words) and all(map(_ATTRIBUTE.fullmatch, words))

    def _is_labelled_names(self, i: int) -> bool:
        has_labels = any(_UNIT_LABEL.fullmatch(row[0]) for row in self.rows) or (
            self.times[:1] == [0] and len(self._words(i)) > 2
        )
        return has_labels and bool(_NAME_LABEL.fullmatch(self.rows[i][0])) and not self._is_above_header(i)

    def _qualifies_row_above(self, i: int) -> bool:
        """Whether it is a row of units or of attributes, under the names."""
        if not i or self._has_values(i - 1):
            return False
        if self._is_attributes(i):
            has_own_clock = self._names_the_clock(i) and len(self.filled) < 4  # as in Time, Value under a remark
            is_merged = self._names_the_clock(i - 1) and len(self._words(i - 1)) > 0
            return not has_own_clock and (self._names_every_signal(i - 1) or is_merged)
        return self._is_units(i) and self._is_wide(i - 1)

    def _is_whole_header(self, i: int) -> bool:
        return self._names_the_clock(i) and self._names_every_signal(i)

    def _is_above_header(self, i: int) -> bool:
        later = range(i + 1, len(self.rows))
        return any(self._is_whole_header(k) and not self._qualifies_row_above(k) for k in later)

    def names_row(self) -> int | None:
        dividers = [i for i, row in enumerate(self.rows[:-1]) if row[0] and not any(row[1:])]

        def merit(i: int) -> tuple[object, ...]:
            names = [self.rows[i][j] for j in self.signals if self.rows[i][j]]
            is_repeated = len(set(names)) < len(names)  # so that the row below tells them apart, and is more varied
            return (
                not self._qualifies_row_above(i),
                self._is_labelled_names(i),
                sum(divider < i for divider in dividers),  # nearest the data, among blocks that titles divide
                i + 1 < len(self.rows) and self._is_attributes(i + 1) and self._qualifies_row_above(i + 1),
                self._is_whole_header(i) and is_repeated and not self._is_above_header(i),
                len(set(names)),
                self._names_the_clock(i),
                not self._has_values(i) or bool(TIME_NAME.match(self.rows[i][0])),  # and not a mistyped first row
                i,
            )

        count = len(self.rows)
        return max(
            (i for i in range(count) if self._is_wide(i) or (i + 1 < count and self._qualifies_row_above(i + 1))),
            key=merit,
            default=None,
        )

    def units_row(self, best: int) -> int | None:
        below = [i for i in range(best + 1, len(self.rows)) if self._is_units(i)]
        labelled = [i for i in range(best) if _UNIT_LABEL.fullmatch(self.rows[i][0]) and self._names_every_signal(i)]
        return next(iter(below + labelled), None)

    def names(self, best: int, units_row: int | None) -> tuple[list[str], int]:
        """The names, and the number of rows that they were made from."""
        names = [re.sub(r"^'(?=[=+@-])", "", name) for name in self.rows[best]]  # as spreadsheets mark text
        names[0] = re.sub(r"^#\s*", "", names[0])
        for j in self.times:  # a tag's name may stand over its own column of times
            if j + 1 in self.signals and not names[j + 1] and not TIME_NAME.search(names[j]):
                names[j], names[j + 1] = "", names[j]
        others = [i for i in (*range(best + 1, len(self.rows)), *reversed(range(best))) if i != units_row]
        second = self._second_row(names, best, others)
        if second is not None:
            upper, lower = (names, self.rows[second]) if second > best else (self.rows[second], names)
            names = self._qualified(names, _spread(upper), lower)
        for j in (j for j in self.filled if not names[j]):
            nearby = (self.rows[i][j] for i in others if i > best or (self._is_wide(i) and not self._has_values(i)))
            names[j] = next((cell for cell in nearby if cell and (j or TIME_NAME.search(cell))), "")
        return names, 1 + (second is not None)

    def _second_row(self, names: Row, best: int, others: Sequence[int]) -> int | None:
        """The row that is part of the names: one of attributes, or one that tells repeated names apart."""
        if attributes := [i for i in others if i > best and self._is_attributes(i)]:
            return attributes[0]
        labels = (TIME_NAME.search, is_bare_flag, _NAME_LABEL.fullmatch)
        signals = [j for j in self.signals if names[j] and not any(is_label(names[j]) for is_label in labels)]

        def distinct(i: int) -> int:
            row = self.rows[i] if i > best else _spread(self.rows[i])
            return len({(names[j], row[j]) for j in signals})

        second = max(others, key=distinct, default=None)
        return second if second is not None and distinct(second) > len({names[j] for j in signals}) else None

    def _qualified(self, names: Row, upper: Row, lower: Row) -> Row:
        """``TEMP`` over ``Setpoint`` is ``TEMP.Setpoint``. A tag's only column, ``Value``, is just the tag."""
        signals = [j for j in range(len(names)) if lower[j] and upper[j] and j not in self.times]
        signals = [j for j in signals if not TIME_NAME.match(names[j]) and (j or not _NAME_LABEL.fullmatch(names[j]))]
        columns = Counter(upper[j] for j in signals if not is_bare_flag(lower[j]))
        repeated = Counter(names[j] for j in signals)
        names = list(names)
        for j in signals:
            (tag, unit), (attribute, own_unit) = split_unit(upper[j]), split_unit(lower[j])
            if columns[upper[j]] == 1 and _READING.fullmatch(attribute):
                names[j] = tag
            elif repeated[names[j]] > 1 or names[j] != upper[j] or _ATTRIBUTE.fullmatch(attribute):
                names[j] = f"{tag}.{attribute}"
            else:  # a name that is not repeated needs no description
                continue
            if own_unit or unit:
                names[j] += f" ({own_unit or unit})"
        return names
