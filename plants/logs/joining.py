"""Frames on different clocks, or from the sections of one file, joined into one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from ...subnets.errors import DataError, listed
from .table import require_size
from .units import common_units


def _require_alike(parts: Sequence[pd.DataFrame]) -> None:
    if len({(type(part.index), getattr(part.index, "tz", None) is None) for part in parts}) > 1:
        raise DataError("Its time columns are not written alike, as where only one has a time zone. Export them alike.")


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Side by side, by their times."""
    _require_alike(parts)
    require_size(parts[0].index.append([part.index for part in parts[1:]]).nunique(), sum(p.shape[1] for p in parts))
    if all(part.index.is_unique for part in parts):
        return pd.concat(parts, axis=1, sort=True).sort_index()
    numbered = [part.set_index(part.groupby(level=0).cumcount(), append=True) for part in parts]
    return pd.concat(numbered, axis=1, sort=True).sort_index().droplevel(1)


def _are_rivals(one: Any, other: Any) -> bool:
    """Whether two series cover mostly the same times with different readings, and so are not parts of one signal."""
    one, other = (series.dropna().loc[lambda s: ~s.index.duplicated()] for series in (one, other))
    if one.empty or other.empty:
        return False
    overlap = min(one.index.max(), other.index.max()) - max(one.index.min(), other.index.min())
    if not 2 * overlap > min(series.index.max() - series.index.min() for series in (one, other)):
        return False
    shared = one.index.intersection(other.index)
    return shared.empty or (one[shared] != other[shared]).mean() > 0.5


def combined(sections: Mapping[str, pd.DataFrame], notes: list[str]) -> pd.DataFrame:
    """The sections of a file, by their titles, as one frame with their units.

    A signal that goes on from one section to the next stays one. If sections hold different readings of one name over
    the same dates, each gets its section's title before it. Sections whose elapsed times start again are batches.
    """
    frames = list(sections.values())
    _require_alike(frames)
    holders: dict[str, list[str]] = defaultdict(list)
    for title, frame in sections.items():
        for name in frame:
            holders[name].append(title)
    is_undated = not isinstance(frames[0].index, pd.DatetimeIndex)
    starts = {title: frame.index.min() for title, frame in sections.items()}
    contested = [
        name
        for name, titles in holders.items()
        if any(
            _are_rivals(sections[a][name], sections[b][name])
            for a, b in pairwise(sorted(titles, key=starts.__getitem__))
        )
    ]
    units = common_units(frames, holders.keys() - set(contested))
    is_repeated = all(len(titles) == len(sections) for titles in holders.values())
    if is_undated and is_repeated and (contested or isinstance(frames[0].index, pd.RangeIndex)):
        notes.append(f"The sections {listed(sections, 6)} are batches, and the column 'batch' names them.")
        stacked = [frame.assign(batch=title) for title, frame in sections.items()]
        log = pd.concat(stacked, ignore_index=isinstance(frames[0].index, pd.RangeIndex))
        log.attrs = {"units": common_units(frames, holders)}
        return log
    if isinstance(frames[0].index, pd.RangeIndex):
        raise DataError(
            f"The sections {listed(sections, 6)} have different columns, and no clock to join them by. Save each as a "
            "file of its own."
        )

    notes.append(f"The sections {listed(sections, 6)} are joined by their times.")
    if contested:
        notes.append(f"Several sections hold {listed(contested, 6)}, so each has its section's title before its name.")
    parts = []
    together: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, titles in holders.items():
        if name in contested:
            units |= {f"{t}.{name}": unit for t in titles if (unit := sections[t].attrs["units"].get(name))}
            parts += [sections[title][[name]].add_prefix(f"{title}.") for title in titles]
        else:
            together[tuple(titles)].append(name)
    parts += [pd.concat([sections[title][names] for title in titles]) for titles, names in together.items()]
    log = joined(parts)
    log.attrs = {"units": units}
    return log
