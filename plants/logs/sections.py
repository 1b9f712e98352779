"""The lines among the rows of data that are not data: comments, footers, and the headers of further sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Flags
from . import cells
from .cells import VALUES, Kind
from .layout import TIME_NAME, Layout

_FOOTER_LINES = 20  # that are looked at cell by cell, even where they begin like data


@dataclass(frozen=True)
class Interruptions:
    dropped: pd.Index
    """The lines that are not data."""
    remarks: int
    """How many of them are not empty."""
    restarts: dict[int, str]
    """The lines on which a title stands or the first header comes again, each with that title."""
    sections: list[int]
    """The lines on which a section with another header begins."""


def _is_unlike(column: Any, kind: Kind) -> Flags:
    """A quick test for cells that may not be of the column's `kind`."""
    if pd.api.types.is_numeric_dtype(column):
        return np.zeros(len(column), bool)
    pattern = r"^\s*[+-]?[.,]?\d|\d:\d\d" if kind == "date" else r"^\s*[+-]?[.,]?\d"
    return ~cells.found(column.astype("str"), pattern) & column.notna().to_numpy()


def _kinds(rows: pd.DataFrame) -> np.ndarray:
    def of(column: Any) -> Any:
        if pd.api.types.is_numeric_dtype(column):
            return np.where(column.isna(), "empty", "number")
        codes, distinct = pd.factorize(column.astype("str").fillna(""))
        return np.array([cells.kind(cell.strip()) for cell in distinct], str)[codes]

    return np.column_stack([of(column) for _, column in rows.items()])


def _words(row: Sequence[Any]) -> list[str]:
    return [" ".join(cell.split()) for cell in row if isinstance(cell, str) and cell.strip()]


def interruptions(body: pd.DataFrame, layout: Layout) -> Interruptions:
    """Those of a `body` that is indexed by line, and has its columns by place."""
    profile = layout.kinds
    lead = next((profile.index(kind) for kind in ("date", "clock", "number") if kind in profile), 0)
    is_suspect = _is_unlike(body[lead], profile[lead]) | body[lead].isna().to_numpy()
    has_labels = lead > 0 and profile[0] in ("number", "empty")  # so that text there is the label of a header row
    if has_labels:
        is_suspect |= _is_unlike(body[0], profile[0])
    is_suspect[-_FOOTER_LINES:] = True
    suspects = body[is_suspect]
    kinds = _kinds(suspects)

    is_blank = (kinds == "empty").all(axis=1)
    has_values = np.isin(kinds, VALUES).any(axis=1)
    is_words = (kinds == "text").any(axis=1) & ~has_values
    is_comment = suspects[0].astype("str").str.match(r"\s*(# |//)").to_numpy(bool)
    is_labelled = (kinds[:, lead] == "text") | (has_labels & (kinds[:, 0] == "text"))
    if profile[lead] == "number":
        is_data = ~(is_blank | is_words | is_labelled) | (has_values & (kinds[:, 0] == profile[0]) & (lead > 0))
    else:  # each tag may have its own clock
        is_data = np.isin(kinds[:, np.flatnonzero(np.isin(profile, ("date", "clock")))], ("date", "clock")).any(axis=1)
        is_data &= ~is_labelled
    is_data &= ~is_comment & ~_is_summary(kinds, profile)
    # In a table without a clock, a row that has a word only among its states is a sample.
    is_remark = is_words & (is_labelled | (kinds[:, lead] == "empty"))
    dropped = is_blank | is_comment | (is_remark & ~is_data)

    restarts, sections = {}, []
    known = {tuple(_words(row)) for row in layout.above}
    places = np.flatnonzero(~is_data)
    for gap in np.split(places, np.flatnonzero(np.diff(suspects.index[places]) > 1) + 1) if len(places) else ():
        lines = suspects.index[gap]
        worded = {int(k): _words(suspects.iloc[k]) for k in gap[is_words[gap] & ~is_comment[gap]]}
        headings = [words for k, words in worded.items() if _is_heading(words, suspects.index[k], body, known)]
        titles = [words[0].strip("[]#*= ") for words in worded.values() if len(words) == 1]
        if any(tuple(words) not in known for words in headings):
            sections.append(int(lines[0]))
        elif headings or titles:
            restarts[int(lines[0])] = titles[-1] if titles else ""
        if headings or lines[-1] == body.index[-1]:  # a header block or a footer, which may hold numbers
            dropped[gap] = True
    return Interruptions(suspects.index[dropped], int((dropped & ~is_blank).sum()), restarts, sections)


def _is_summary(kinds: np.ndarray, profile: Sequence[Kind]) -> Flags:
    """The last rows, if an empty line sets them off and each has just a label and a value, unlike the table's rows."""
    counts = (kinds != "empty").sum(axis=1)
    start = np.flatnonzero(np.trim_zeros(counts, "b") == 0).max(initial=-1) + 1
    is_pair = (counts == 0) | ((counts <= 2) & (kinds[:, 0] == "text"))
    is_wide = sum(kind != "empty" for kind in profile) > 2
    is_summary = is_wide and start > max(len(kinds) - _FOOTER_LINES, 0) and is_pair[start:].all()
    return (np.arange(len(kinds)) >= start) & is_summary


def _is_heading(words: Sequence[str], line: int, body: pd.DataFrame, known: set[tuple[str, ...]]) -> bool:
    """Whether a row of `words` names the columns of the rows below it, and is not just a remark with a comma in it."""
    if len(words) < 2 or line == body.index[-1]:
        return False
    if tuple(words) in known:
        return True
    below = body.loc[line + 1 : line + _FOOTER_LINES]
    kinds = _kinds(below)
    kinds = kinds[np.isin(kinds, VALUES).any(axis=1)]
    if not len(kinds) or len(set(words)) == 1 or words[0].startswith("#"):
        return False
    needed = np.isin(kinds[0], VALUES).sum()
    if np.isin(kinds[0], ("date", "clock")).any():
        names_clock = any(map(TIME_NAME.search, words)) or any(words[0] == row[0] for row in known if row)
        return len(words) >= needed if names_clock else pd.isna(body.at[line, 0]) and len(words) >= needed - 1
    return len(words) >= needed
