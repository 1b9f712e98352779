"""Long tables, in which one or more key columns say whose readings a row holds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats, Ints
from ...subnets.errors import DataError, listed
from .batches import BATCH_NAME, label_text
from .flags import flag_columns, flags_of_rows
from .joining import joined
from .layout import TIME_NAME, UNIT
from .table import Table, require_size
from .units import same_unit
from .values import DamagedColumn, numbers_of, readings_of

# The shape decides. Names choose between columns that fit it equally, and decide for a table of one tag.
_TAG = re.compile(
    r"(?i)_?((tag|point|signal|var(iable)?|sensor|item|parameter|channel|metric|entity|field)"
    r"s?[ _]?(name|id)?|name|key)"
)
_ID = re.compile(r"(?i).*((\b|_)(id|no|nr|number|index|channel|tag|sensor|node|device|station)|(?-i:I[Dd]|Index))")
_VALUE = re.compile(r"(?i)_?((tag|var|num|int|float|string)[ _]?)?(value|val)(_\w+)?|reading|result|wert")
_UNIT = re.compile(r"(?i)(eng(ineering)?[ _]?)?units?([ _]of[ _]measure\w*)?|uom|einheit")
_TAG_CELL = re.compile(r"[^\W\d]\S*(\d|[._:]\w)\S*")
_WORD = re.compile(r"\S+")
_LEAST_DISORDER = 0.1  # the share of the rows that must break the order of time, for a key to be needed


@dataclass(frozen=True)
class LongTable:
    """Its columns, by their roles."""

    keys: list[str]
    values: list[str]
    flags: list[str]
    unit: str | None
    batch: str | None


def _groups(body: pd.DataFrame, keys: Sequence[str]) -> Ints:
    """Numbers the combinations of the `keys`' cells, in the order of their first rows."""
    groups = np.zeros(len(body), int)
    for key in keys:
        codes, distinct = pd.factorize(body[key], use_na_sentinel=False)
        groups = pd.factorize(groups * len(distinct) + codes)[0]
    return groups


def _disorder(ticks: Ints, groups: Ints) -> Floats:
    """The shares of the rows that repeat a time of their group, and that bring it no new one in either direction.

    `ticks` numbers the distinct times in their order, from 0.
    """
    order = np.argsort(groups, kind="stable")
    # With the groups one after another, and each on a stretch of its own, one sweep serves them all.
    forwards, backwards = ((groups * len(ticks) + sign * ticks)[order] for sign in (1, -1))
    advances = max(np.count_nonzero(np.diff(np.maximum.accumulate(one))) + 1 for one in (forwards, backwards))
    return 1 - np.array([len(pd.unique(forwards)), advances]) / len(ticks)


def _keys_by_time(body: pd.DataFrame, index: pd.Index, candidates: Sequence[str], within: list[str]) -> list[str]:
    """The columns that divide the rows into series that each have a proper clock. Earlier `candidates` win ties."""
    if index.is_monotonic_increasing and index.is_unique:
        return []
    keys: list[str] = []
    ticks = pd.factorize(index, sort=True)[0]
    disorder = _disorder(ticks, _groups(body, within))
    is_telling = disorder > _LEAST_DISORDER
    if not is_telling.any():
        return []
    left = start = disorder[is_telling]
    while left.any() and (remaining := [name for name in candidates if name not in keys]):
        trials = {name: _disorder(ticks, _groups(body, [*within, *keys, name]))[is_telling] for name in remaining}
        best = min(trials, key=lambda name: round(float(trials[name].sum()), 2))
        if (left - trials[best]).max() < _LEAST_DISORDER / 2:
            break
        keys.append(best)
        left = trials[best]
    # A mode that happens to change between rows of one stamp explains only a few of the repeats.
    return keys if (left < 0.25 * start).any() else []


def _key_by_turns(body: pd.DataFrame, candidates: Sequence[str], table: Table) -> list[str]:
    """For tags logged in turn at times of their own: they look like tags, or the value jumps only between them."""
    numbers = [name for name in body if table.kinds[name] == "number"]
    if len(numbers) != 1 or not candidates:
        return []
    for name in candidates:
        groups = _groups(body, [name])
        if (np.diff(groups) != 0).mean() > 0.3 and (readings := numbers_of(table, numbers[0])) is not None:
            values = pd.Series(readings, table.body.index)[body.index]
            jumps = values.diff().abs()[np.diff(groups, prepend=0) != 0].median()
            if _holds_tags(body[name]) or values.groupby(groups).diff().abs().median() < 0.25 * jumps:
                return [name]
    return []


def _is_whole(column: Any) -> bool:
    return bool((pd.to_numeric(column, errors="coerce") % 1 == 0).all())


def long_table(body: pd.DataFrame, index: pd.Index, table: Table) -> LongTable | None:
    """The roles of the columns beside the clock, if it is a long table."""
    names = [name for name in body if table.kinds[name] not in ("date", "clock")]
    flags = flag_columns(body[[name for name in names if not _VALUE.fullmatch(name)]])
    if len(names) - len(flags) < 2:  # too few for a tag and a value
        return None
    unit = next((name for name in names if _UNIT.fullmatch(name) and _holds_units(body[name])), None)
    batch = next((name for name in names if BATCH_NAME.fullmatch(name)), None)
    named_values = [name for name in names if _VALUE.fullmatch(name)]
    others = [name for name in names if name not in (*flags, unit, batch, *named_values)]
    # Of two columns of numbers, one may be the tag's. In batches or sections, it is rather one of their constants.
    is_one_run = isinstance(index, pd.DatetimeIndex) and not table.restarts
    is_pair = len(others) + len(named_values) == 2 and (is_one_run or named_values)
    words = [name for name in others if table.kinds[name] == "text"]
    numbers = [name for name in others if table.kinds[name] == "number" and (is_pair or _ID.fullmatch(name))]
    codes = [name for name in numbers if _is_whole(body[name])]
    words.sort(key=lambda name: _merit_as_key(name, body[name]), reverse=True)
    tags = [name for name in (*words, *codes) if _TAG.fullmatch(name)][:1] if named_values else []
    repeating = [name for name in (*words, *codes) if 1 < body[name].nunique() <= len(body) / 2]
    if not tags and not repeating:
        return None

    within = [batch] if batch else []
    words = [name for name in words if name in repeating]
    keys = _keys_by_time(body, index, words, within) or _keys_by_time(body, index, repeating, within)
    keys = keys or tags or _key_by_turns(body[others + named_values], words, table)
    if not keys:
        return None
    if tags and tags[0] not in keys and body.groupby(_groups(body, keys))[tags[0]].nunique().max() > 1:
        keys = [*keys, *tags]
    groups = _groups(body, keys)
    unit = unit or next((name for name in words if name not in keys and _all_match(body[name], UNIT)), None)
    values = named_values or _value_columns(body, [name for name in others if name not in (*keys, unit)], groups, table)
    is_in_blocks = np.count_nonzero(np.diff(groups)) == groups.max()
    if not values or (isinstance(index, pd.TimedeltaIndex) and is_in_blocks and len(values) > 1 and not named_values):
        return None  # batches, one below the other
    return LongTable([name for name in names if name in keys], values, flags, unit, batch)


def _all_match(column: Any, pattern: re.Pattern[str]) -> bool:
    return all(pattern.fullmatch(str(cell).strip()) for cell in column.dropna().unique())


def _merit_as_key(name: str, column: Any) -> tuple[bool, ...]:
    """A tag's name is a better key than its identifier, its description or its unit."""
    cells, is_id = pd.Series(column.unique()), name.lower().endswith("id")
    return (
        bool(_TAG.fullmatch(name)),
        not is_id,
        not _all_match(cells, UNIT),
        _holds_tags(cells),
        _all_match(cells, _WORD),
    )


def _holds_tags(column: Any) -> bool:
    """Names such as TT1 or tank.level, unlike states."""
    return _all_match(column, _TAG_CELL)


def _holds_units(column: Any) -> bool:
    """And not the units of a plant, such as R1 and R2."""
    return not column.dropna().astype("str").str.fullmatch(r"(?i)(?!n?m[23])[a-z -]*\d+[a-z]?").any()


def _value_columns(body: pd.DataFrame, names: Sequence[str], groups: Ints, table: Table) -> list[str]:
    """Those that do more than describe a tag, count the rows or repeat the time."""
    names = [name for name in names if not TIME_NAME.search(name) and body[name].count()]
    varying = [name for name in names if body[name].groupby(groups).nunique().max() > 1]
    if len(varying) > 1:
        varying = [name for name in varying if not (_ID.fullmatch(name) and body[name].is_unique)]
    return varying or [name for name in names if table.kinds[name] == "number"][-1:]


def widened(body: pd.DataFrame, index: pd.Index, long: LongTable, table: Table) -> pd.DataFrame:
    """One column for each tag. A stamp that a tag repeats stays repeated."""
    is_bad, applied = flags_of_rows(long.flags, body, table)
    unused = [name for name in body if name not in (*long.keys, *long.values, *applied, long.unit, long.batch)]
    note = f"It is a long table, with its tags in {listed(long.keys)}."
    table.findings.notes.append(f"{note} Passed over: {listed(unused, 6)}." if unused else note)
    columns = {name: body[name] for name in long.values}
    if all(map(_VALUE.fullmatch, columns)):  # one for each type of value, or the same value as text
        first, *others = (column.astype(object) if len(columns) > 1 else column for column in columns.values())
        for other in others:
            first = first.where(first.notna(), other)
        columns = {long.values[0]: first}
    keys = body[long.keys].apply(lambda key: key.str.strip() if key.dtype == "str" else key)
    groups = _groups(keys, long.keys)
    tags = pd.Series(groups).groupby(groups).indices.values()
    require_size(1, len(tags) * len(columns))

    signals: dict[str, tuple[Ints, Any]] = {}
    for rows in tags:
        tag = ".".join(filter(None, map(label_text, keys.iloc[rows[0]].dropna())))
        for source, column in columns.items():
            name = tag if len(columns) == 1 else f"{tag}.{source}"
            if not tag and column.iloc[rows].count():
                raise DataError(f"Line {column.iloc[rows].first_valid_index()} has a reading, but names no tag.")
            if not tag or not table.options.wants(name):
                table.findings.unread.append(name)
                continue
            try:
                if is_bad[rows].all():
                    raise DamagedColumn(f"No reading of {name!r} is flagged good.")
                table.units[name] = _unit(body[long.unit].iloc[rows], name) if long.unit else table.units[source]
                signals[name] = rows, readings_of(column.iloc[rows], name, table, is_bad[rows])
            except DamagedColumn as error:
                table.findings.damaged[name] = str(error)
    if not signals:
        return pd.DataFrame(index=index[:0])
    if not long.batch:
        return joined([pd.DataFrame({name: values}, index[rows]) for name, (rows, values) in signals.items()])
    batches, parts = body[long.batch].to_numpy(), defaultdict(list)
    for name, (rows, values) in signals.items():
        for batch, part in pd.DataFrame({name: values}, index[rows]).groupby(batches[rows], sort=False, dropna=False):
            parts[None if pd.isna(batch) else batch].append(part)
    return pd.concat([joined(own).assign(**{long.batch: batch}) for batch, own in parts.items()])


def _unit(column: Any, name: str) -> str:
    first, *others = [str(unit).strip() for unit in column.dropna().unique()] or [""]
    if other := next((unit for unit in others if not same_unit(first, unit)), None):
        raise DamagedColumn(
            f"{name!r} is in {first!r} in some rows and in {other!r} in others. Convert them to one unit."
        )
    return first
