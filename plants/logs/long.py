"""Long tables, with one row for each tag and time."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.errors import DataError
from .table import require_size

_ROLES = {
    "tag": r"(tag|point|signal|variable|sensor|item|parameter|channel|metric)s?[ _]?(name|id)?|name|key",
    "value": r"(tag[ _]?)?(value|val)|reading|result|wert",
    "quality": r"quality|status",
    "unit": r"(eng[ _]?)?units?|uom",
}
_BAD = r"(?i)bad|uncertain|questionable|invalid|fail|error"


def is_long(body: pd.DataFrame, index: pd.Index) -> dict[str, str] | None:
    """The columns by their roles, if it is a long table."""
    roles = {
        role: name
        for role, names in _ROLES.items()
        for name in body.columns[::-1]
        if re.fullmatch(names, name, re.IGNORECASE)
    }
    if "tag" in roles and "value" in roles:
        return roles
    # Whatever the names: with a word and a value in each row, a clock that keeps repeating is not one tag of states.
    if body.shape[1] == 2 and index.duplicated().sum() > 0.3 * len(index):
        tag, value = sorted(body, key=lambda name: body[name].nunique())
        if body[tag].astype("str").str.contains("[A-Za-z]{1}").all() and body[tag].nunique() > 1:
            return {"tag": tag, "value": value}
    return None


def widened(
    body: pd.DataFrame, index: pd.Index, roles: dict[str, str], read: Callable[[Any, str], Any], units: dict[str, str]
) -> pd.DataFrame:
    """One column for each tag. Readings of bad quality are missing, and a stamp that a tag repeats stays repeated."""
    values: Any = body[roles["value"]]
    if "quality" in roles:
        values = values.mask(body[roles["quality"]].astype("str").str.contains(_BAD))
    tags = body[roles["tag"]].astype("str").str.strip().to_numpy()
    require_size(1, len(pd.unique(tags)))
    columns = []
    for tag, rows in pd.Series(np.arange(len(body))).groupby(tags, sort=False):
        columns.append(pd.DataFrame({tag: read(values.iloc[rows], str(tag))}, index[rows.to_numpy()]))
        if "unit" in roles:
            units[str(tag)] = next(iter(body[roles["unit"]].iloc[rows].dropna()), "")
    if not columns:
        raise DataError(f"The column {roles['tag']!r} names no tags.")
    return joined(columns)


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Side by side, by their times."""
    if len({(type(part.index), getattr(part.index, "tz", None) is None) for part in parts}) > 1:
        raise DataError(
            "Its time columns are not written alike, as where only one has a time zone. Choose one as time=."
        )
    require_size(parts[0].index.append([part.index for part in parts[1:]]).nunique(), sum(p.shape[1] for p in parts))
    numbered = [part.set_index(part.groupby(level=0).cumcount(), append=True) for part in parts]
    return pd.concat(numbered, axis=1, sort=True).droplevel(1)
