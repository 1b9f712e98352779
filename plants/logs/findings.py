"""What reading and preparing have to tell the user, with one note for each kind of finding."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from ...subnets.errors import DataError, listed

_NAMED = 6  # signals in one note


def counted(counts: Mapping[str, int]) -> str:
    """Counts by signal, the largest first, as in ``10 in 'TT1', 2 in 'FT2'``."""
    ranked = Counter(counts).most_common()
    text = ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:_NAMED])
    if others := ranked[_NAMED:]:
        text += f", and {sum(count for _, count in others):,} in {len(others)} more signal(s)"
    return text


def summed(notes: Iterable[str]) -> list[str]:
    """Notes that differ only in the count that they begin with, as one note with the total."""
    totals: dict[str, int] = {}
    for note in notes:
        match = re.fullmatch(r"(\d[\d,]*)( .*)", note)
        text, count = (match[2], int(match[1].replace(",", ""))) if match else (note, 0)
        totals[text] = totals.get(text, 0) + count
    return [f"{count:,}{text}" if text.startswith(" ") else text for text, count in totals.items()]


def by_source(notes: Iterable[tuple[str, str]], sources: int) -> list[str]:
    """Pairs of a note and the file or run that it is about. What holds for several of them is said once."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for note, name in notes:
        names[note][name] = None
    return [note if len(own) == sources else f"In {listed(own, _NAMED)}: {note}" for note, own in names.items()]


def require_not_left_out(names: Iterable[str], logs: Iterable[pd.DataFrame]) -> None:
    """Refuse a signal that reading had to leave out of one of the `logs`, with the reason that it gave."""
    wanted = list(names)
    for log in logs:
        reasons = log.attrs.get("left_out", {})
        if name := next((name for name in wanted if name in reasons and name not in log), None):
            raise DataError(f"{name!r} was left out of {log.attrs.get('source', 'the log')}. {reasons[name]}")


@dataclass
class Findings:
    """Those of one table."""

    notes: list[str] = field(default_factory=list)
    """What was decided."""
    damaged: dict[str, str] = field(default_factory=dict)
    """The columns that cannot be read, each with the reason."""
    flags: list[str] = field(default_factory=list)
    """The columns of quality flags that were applied and then left out."""
    unread: list[str] = field(default_factory=list)
    """The signals that `columns=` does not ask for."""
    discarded: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """For each cause, the number of cells that it made missing in each signal."""
    examples: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))

    def discard(self, cause: str, name: str, count: int, examples: Iterable[str] = ()) -> None:
        """Record that `count` cells of a signal are missing. `cause` is the subject of "... count as missing"."""
        if count:
            self.discarded[cause][name] += int(count)
            self.examples[cause] |= dict.fromkeys(examples)

    def extend(self, other: Findings) -> None:
        self.notes += other.notes
        self.damaged |= other.damaged
        self.flags += other.flags
        self.unread += other.unread
        for cause, counts in other.discarded.items():
            for name, count in counts.items():
                self.discard(cause, name, count, other.examples[cause])

    def left_out(self) -> dict[str, str]:
        """The reason for each column of the file that is not in the frame."""
        applied = "It holds quality flags, which have been applied. To keep it, name it in columns=."
        return dict.fromkeys(self.flags, applied) | self.damaged

    def summary(self) -> list[str]:
        """All notes, beginning with those on lost data."""
        notes = []
        if self.damaged:
            first = next(iter(self.damaged.values()))
            notes.append(f"Left out: {listed(self.damaged, _NAMED)}. {first}")
        for cause, counts in self.discarded.items():
            examples = f" ({listed(self.examples[cause], 3)})" if self.examples[cause] else ""
            notes.append(f"{cause}{examples} count as missing: {counted(counts)}.")
        if self.flags:
            notes.append(f"The quality flags in {listed(self.flags, 3)} are applied, and are no signals themselves.")
        return notes + summed(self.notes)
