"""Readings that leap far out and straight back, and that nothing else in the log accounts for."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from ...subnets import Tap
from ...subnets.arrays import Flags, Floats, bridged
from ...subnets.graph.tape import Record, lagged, length
from ..regression import residuals, standardised, table

_WINDOW = 5  # a median over it passes steps, and drops runs of one or two rows
_FAR = 8  # times the distance from that median within which 90 % of the readings lie
# In the signal's standard deviations. A model will meet an input's small glitches in use too, so it may learn them.
_LARGE, _GROSS = 0.5, 8
_FEW = 0.05  # of the readings
_LEAST_ROWS, _OWN = 50, 3


def _leaps(records: Sequence[Record], name: str, size: float) -> tuple[list[Flags], list[Floats]]:
    """Where a signal leaps, and the signal without its leaps."""
    medians, read = [], [np.isfinite(record[name]) for record in records]
    for record, known in zip(records, read, strict=True):
        medians.append(record[name].copy())
        medians[-1][known] = scipy.ndimage.median_filter(record[name][known], _WINDOW, mode="mirror")
    distances = [np.abs(record[name] - median) for record, median in zip(records, medians, strict=True)]
    every, calm = (np.concatenate(parts)[np.concatenate(read)] for parts in (distances, medians))
    least = (
        max(_FAR * np.quantile(every, 0.9), size * calm.std()) if len(every) >= _LEAST_ROWS and calm.std() else np.inf
    )
    least = least if np.sum(every > least) <= _FEW * len(every) else np.inf
    leaps = [distance > least for distance in distances]
    return leaps, [np.where(at, median, r[name]) for at, median, r in zip(leaps, medians, records, strict=True)]


def _misfit(records: Sequence[Record], output: str, taps: Sequence[Tap]) -> float:
    rows = table(standardised(records), [Tap(output, 0), *taps])
    return float(np.log(residuals(rows[:, 0], rows[:, 1:]).var() + 1e-12)) if len(rows) > 2 * len(taps) else 0


def _is_explained(records: Sequence[Record], output: str, taps: Sequence[Tap], calm: Sequence[Floats]) -> list[Flags]:
    """Whether the other signals' own leaps, such as a pulse, give at least half of each of the output's."""
    leaps = np.concatenate([record[output] - series for record, series in zip(records, calm, strict=True)])
    where = np.flatnonzero(np.nan_to_num(leaps))
    rows = np.union1d(where, np.random.default_rng(0).integers(len(leaps), size=5000))
    design = np.nan_to_num(np.concatenate([lagged(record, taps) for record in standardised(records)])[rows])
    left = np.full(len(leaps), np.inf)
    left[rows] = residuals(np.nan_to_num(leaps[rows]), design)
    return np.split(np.abs(left) < np.abs(leaps) / 2, np.cumsum([length(record) for record in records])[:-1])


def despiked(records: Sequence[Record], taps: Mapping[str, Sequence[Tap]]) -> tuple[list[Record], dict[str, int]]:
    """`taps` has, for each output, the taps of inputs that could explain it. Also returns the counts by signal.

    An output's spike becomes no reading. An input's becomes its neighbours' median, if the outputs then fit better.
    """
    cleaned, counts = [dict(record) for record in records], {}
    for name, reads in taps.items():
        leaps, calm = _leaps(records, name, _LARGE)
        if any(map(np.any, leaps)):
            spikes = [at & ~known for at, known in zip(leaps, _is_explained(records, name, reads, calm), strict=True)]
            counts[name] = sum(int(at.sum()) for at in spikes)
            for record, at in zip(cleaned, spikes, strict=True):
                record[name] = np.where(at, np.nan, record[name])
    for name in dict.fromkeys(tap.signal for reads in taps.values() for tap in reads):
        leaps, calm = _leaps(records, name, _GROSS)
        if any(map(np.any, leaps)):
            filled = [record | {output: bridged(record[output]) for output in taps} for record in cleaned]
            tried = [record | {name: series} for record, series in zip(filled, calm, strict=True)]
            own = {output: [*reads, *(Tap(output, lag + 1) for lag in range(_OWN))] for output, reads in taps.items()}
            if sum(_misfit(tried, *each) - _misfit(filled, *each) for each in own.items()) < -0.01:
                cleaned = [record | {name: series} for record, series in zip(cleaned, calm, strict=True)]
                counts[name] = sum(int(at.sum()) for at in leaps)
    return list(cleaned), {name: count for name, count in counts.items() if count}
