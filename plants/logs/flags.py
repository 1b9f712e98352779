"""Columns of quality flags in a table: which they are, and which rows they mark as bad."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Flags
from ...subnets.errors import DataError, listed
from .quality import OPC_DA, Flag, flag_code, flag_word, flagged_tag, good_flags, is_bare_flag, says_quality
from .table import Table

_MOST_FLAGS = 30  # distinct ones. A column with more is a measurement, such as a steam quality or a flow Q
_MOST_OWN_FLAGS = 4  # distinct ones, of a convention that is not known
_USUAL = 0.75  # the share of the rows at which a logger's own flag is taken to be the one for good
_SAMPLE_ROWS = 1000
_WARNING_NAME = re.compile(r"(?i)(is[ _]?)?(questionable|suspect|uncertain|bad|invalid|error)")


def _counts(*columns: Any) -> Counter[Flag]:
    counts: Counter[Flag] = Counter()
    for column in columns:
        counts.update({flag: count for flag, count in column.value_counts().items() if str(flag).strip()})
    return counts


def _key(flag: Flag) -> int | str:
    code = flag_code(flag)
    return str(flag).strip().casefold() if code is None else code


def _is_ambiguous(name: str) -> bool:
    """Q is also a flow or a heat, and a status may be that of a pump."""
    word = flag_word(name) or ""
    return word == "q" or "status" in word


def _holds_flags(column: Any) -> bool:
    """Whether its cells are quality flags, whatever its name."""
    sample = column.iloc[:_SAMPLE_ROWS].dropna().unique()
    return len(sample) <= _MOST_FLAGS and says_quality(sample) and says_quality(column.dropna().unique())


def _good(names: Sequence[str], body: pd.DataFrame, table: Table, *, is_sure: bool) -> list[Flag] | None:
    """The flags that say good in columns of one convention, or None if those columns are not flags.

    `is_sure` says that the names and the shape of the table leave no doubt, so that the logger's own flags count.
    """
    counts, stated = _counts(*(body[name] for name in names)), table.options.quality
    if len(counts) > _MOST_FLAGS:
        return None
    if not counts:
        return []
    if stated and (good := [flag for flag in counts if _key(flag) in set(map(_key, stated))]):
        return good
    if (good := good_flags(counts, flag_word(names[0]) or "")) is not None:
        return good
    if len(counts) > _MOST_OWN_FLAGS or not is_sure:
        return None
    [(usual, count)] = counts.most_common(1)
    if count < _USUAL * counts.total():
        raise DataError(
            f"The flags in {listed(names, 3)} are {listed(sorted(map(_key, counts), key=str))}, and nothing tells which"
            " of them is good." + table.options.advice(quality="Set quality= to a list of the good ones, or to false.")
        )
    if len(counts) > 1:
        table.findings.notes.append(
            f"In {listed(names, 3)}, the usual flag {_key(usual)!r} is taken to mean good."
            + table.options.advice(quality="If others do, set quality= to a list of them.")
        )
    return [usual]


def _is_bad(column: Any, good: Sequence[Flag]) -> Flags:
    return column.isin([flag for flag in _counts(column) if flag not in good]).to_numpy()


def _is_warning(name: str, column: Any) -> bool:
    """A column such as Questionable, in which true marks the bad rows."""
    return bool(_WARNING_NAME.fullmatch(name)) and set(map(_key, _counts(column))) <= {0, 1, "true", "false"}


def flag_columns(body: pd.DataFrame) -> list[str]:
    """The columns that would be flags if the table were a long one."""
    return [
        name
        for name, column in body.items()
        if flag_word(name) not in (None, "q") or _holds_flags(column) or _is_warning(name, column)
    ]


def flags_of_rows(names: Sequence[str], body: pd.DataFrame, table: Table) -> tuple[Flags, list[str]]:
    """For a long table: the rows that its `flag_columns` mark as bad, and those of the columns that were applied."""
    is_bad, applied = np.zeros(len(body), bool), []
    for name in names if table.options.quality is not False else ():
        if _is_warning(name, body[name]):
            good = [flag for flag in _counts(body[name]) if _key(flag) in (0, "false")]
        else:  # a status in words may be a mode, such as AUTO
            good = _good([name], body, table, is_sure=not _is_ambiguous(name) or table.kinds[name] != "text")
        if good is not None:
            is_bad |= _is_bad(body[name], good)
            applied.append(name)
    return is_bad, applied


def _targets(body: pd.DataFrame, *, is_timed: bool) -> dict[str, list[str]]:
    """The columns that may be flags, each with the tags that it would be about."""
    names = list(body)
    targets = {name: [tag] for name in names if flag_word(name) and (tag := flagged_tag(name, names))}
    bare = [name for name in names if is_bare_flag(name)]
    if len(bare) == 1 and not is_timed:  # the quality of a product, in a table of batches
        targets.pop(bare[0], None)
    elif len(bare) == 1 and bare[0] in (names[0], names[-1]):  # of the whole row
        targets[bare[0]] = [name for name in names if name not in bare]
    # Under any other names, flags are known by their cells, and by standing beside each tag.
    for flags, tags in ((names[1::2], names[::2]), (names[::2], names[1::2])):
        if is_timed and not targets and len(flags) == len(tags) and all(_holds_flags(body[name]) for name in flags):
            is_number = len(flags) == 1 and pd.api.types.is_numeric_dtype(body[flags[0]])  # such as a speed of 192
            targets = {} if is_number else {flag: [tag] for flag, tag in zip(flags, tags, strict=True)}
    return {name: tags for name, tags in targets.items() if body[name].nunique() <= _MOST_FLAGS}


def flags_of_tags(body: pd.DataFrame, table: Table, *, is_timed: bool) -> tuple[dict[str, Flags], list[str]]:
    """For a table with a column for each tag: the bad rows of each tag, and the columns that are only flags."""
    stated = table.options.quality
    targets = {} if stated is False else _targets(body, is_timed=is_timed)
    # The columns of one word follow one convention: 0 is bad in all of them if one holds an OPC DA code.
    groups: dict[tuple[str | None, bool], list[str]] = defaultdict(list)
    for name in targets:
        codes = set(map(flag_code, _counts(body[name])))
        # A switch or a flow has numbers that are neither OPC DA's codes nor OPC UA's.
        is_signal = 1 in codes or any(code and code < 2**16 and code not in OPC_DA for code in codes)
        if stated or None in codes or not (_is_ambiguous(name) and is_signal):
            groups[flag_word(name), None in codes].append(name)

    bad_rows: dict[str, Flags] = {}
    only_flags = []
    for (_, is_worded), group in groups.items():
        first = group[0]
        is_alone = len(targets) == 1 and is_bare_flag(first) and targets[first] not in (["Value"], ["value"])
        # OK and Fault in a lone Status may be the states of the plant, whose readings are true all the same.
        if is_alone and _is_ambiguous(first) and not (stated or says_quality(_counts(body[first]))):
            continue
        if _is_ambiguous(first) and not any(body[name].count() for name in group) and len(groups) == 1:
            continue
        is_sure = not is_alone and not _is_ambiguous(first) and (len(group) > 1 or not is_worded)
        try:
            good = _good(group, body, table, is_sure=is_sure)
        except DataError as error:
            table.findings.damaged |= {tag: str(error) for name in group for tag in targets[name]}
            continue
        if good is not None:
            for name in group:
                bad_rows |= {tag: _is_bad(body[name], good) | bad_rows.get(tag, False) for tag in targets[name]}
            only_flags += [name for name in group if len(targets[name]) == 1]
    return bad_rows, only_flags
