"""Columns of quality flags in a table: which they are, and which rows they condemn."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...subnets.arrays import Flags
from ...subnets.errors import DataError, listed
from .quality import Flag, flag_code, flag_word, flagged_tag, good_flags, is_bare_flag
from .table import Table

_MOST_FLAGS = 30  # distinct ones. A column with more is a measurement, such as a steam quality or a flow Q
_MOST_OWN_CODES = 4  # that are taken for flags by the column's name alone
_USUAL = 0.75  # the share of the rows at which a logger's own code is taken to be the one for good


def _counts(columns: Sequence[Any]) -> Counter[Flag]:
    counts: Counter[Flag] = Counter()
    for column in columns:
        counts.update({flag: count for flag, count in column.value_counts().items() if str(flag).strip()})
    return counts


def _key(flag: Flag) -> int | str:
    code = flag_code(flag)
    return str(flag).strip().casefold() if code is None else code


def _may_be_a_signal(word: str) -> bool:
    """Q is also a flow or a heat, and a status may be that of a pump."""
    return word == "q" or "status" in word


def _good(names: Sequence[str], body: pd.DataFrame, table: Table, *, is_sure: bool) -> list[Flag] | None:
    """The flags that say good in columns of one convention, or None if those are not flags.

    `is_sure` says that the names and the shape of the table leave no doubt, so that the logger's own codes count.
    """
    counts, stated, word = _counts([body[name] for name in names]), table.options.quality, flag_word(names[0]) or ""
    if len(counts) > _MOST_FLAGS:
        return None
    if not counts:
        return [] if is_sure else None
    if stated and (good := [flag for flag in counts if _key(flag) in set(map(_key, stated))]):
        return good
    codes = [flag_code(flag) for flag in counts]
    if not is_sure and _may_be_a_signal(word) and 128 in codes:  # half of an 8-bit output
        return None
    if (good := good_flags(counts, word)) is not None:
        return good
    if None in codes or len(counts) > _MOST_OWN_CODES or not is_sure:
        return None
    [(usual, count)] = counts.most_common(1)
    if count < _USUAL * counts.total():
        raise DataError(
            f"The flags in {listed(names, 3)} are {listed(sorted(set(codes), key=str))}, and nothing tells which of "
            "them is good." + table.options.advice(quality="Set quality= to a list of the good ones, or to false.")
        )
    if len(counts) > 1:
        table.findings.notes.append(
            f"In {listed(names, 3)}, the usual flag {flag_code(usual)} is taken to mean good."
            + table.options.advice(quality="If others do, set quality= to a list of them.")
        )
    return [usual]


def _is_bad(column: Any, good: Sequence[Flag]) -> Flags:
    return column.isin([flag for flag in _counts([column]) if flag not in good]).to_numpy()


def flags_of_rows(names: Sequence[str], body: pd.DataFrame, table: Table) -> Flags | None:
    """The rows of a long table that any of the flag columns `names` condemns."""
    is_bad = None
    for name in names if table.options.quality is not False else ():
        if (good := _good([name], body, table, is_sure=True)) is not None:
            is_bad = _is_bad(body[name], good) | (False if is_bad is None else is_bad)
    return is_bad


def _targets(names: Sequence[str], *, is_timed: bool) -> dict[str, list[str]]:
    """The columns whose names are those of flags, each with the tags that it would be about."""
    targets = {name: [tag] for name in names if flag_word(name) and (tag := flagged_tag(name, names))}
    bare = [name for name in names if is_bare_flag(name)]
    if len(bare) == 1 and not is_timed:  # the quality of a product, in a table of batches
        targets.pop(bare[0], None)
    elif len(bare) == 1 and bare[0] in (names[0], names[-1]):  # of the whole row
        targets[bare[0]] = [name for name in names if name not in bare]
    return targets


def _speaks_of_quality(column: Any) -> bool:
    """OK and Fault may be the states of the plant, whose readings are true all the same. Good and Bad are not."""
    flags = map(_key, _counts([column]))
    return any(flag in (192, "g") or str(flag).startswith(("good", "bad")) for flag in flags)


def flags_of_tags(body: pd.DataFrame, table: Table, *, is_timed: bool) -> tuple[dict[str, Flags], list[str]]:
    """For a table with a column for each tag: the bad rows of each tag, and the columns that are only flags."""
    names = list(body)
    targets = {} if table.options.quality is False else _targets(names, is_timed=is_timed)
    # The columns of one word follow one convention: 0 is bad in all of them if one holds an OPC DA code.
    groups: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for name in (name for name in targets if body[name].nunique() <= _MOST_FLAGS):
        word, codes = flag_word(name) or "", set(map(flag_code, _counts([body[name]])))
        is_switch = _may_be_a_signal(word) and 1 in codes and not table.options.quality
        if not is_switch:
            groups[word, None in codes].append(name)

    bad_rows: dict[str, Flags] = {}
    only_flags = []
    for (word, _), group in groups.items():
        is_alone = len(group) == 1 and is_bare_flag(group[0]) and targets[group[0]] not in (["Value"], ["value"])
        if is_alone and _may_be_a_signal(word) and not (table.options.quality or _speaks_of_quality(body[group[0]])):
            continue
        try:
            good = _good(group, body, table, is_sure=not is_alone and not _may_be_a_signal(word))
        except DataError as error:
            table.findings.damaged |= {tag: str(error) for name in group for tag in targets[name]}
            continue
        if good is None:
            continue
        for name in group:
            bad_rows |= {tag: _is_bad(body[name], good) | bad_rows.get(tag, False) for tag in targets[name]}
        only_flags += [name for name in group if len(targets[name]) == 1]
    return bad_rows, only_flags
