"""Short runs of readings that leap away from where a signal should be, and leap back."""

from collections.abc import Sequence

import numpy as np
import scipy

from ...subnets.arrays import Flags, Floats

LONGEST = 30
"""Readings in an excursion."""
_LEAST_READINGS = 25  # with fewer, one bad reading already moves the quantiles below
_BODY = (0.05, 0.95)  # the quantiles between which a signal usually lies: 3.3 standard deviations of a normal one
_LARGE = 0.15  # of that range, or half a standard deviation. Smaller errors in 2 % of the rows move a gain by about 1 %
_USUAL, _LEAP = 0.9, 4  # a leap is so many times this quantile of the changes: nine standard deviations of white noise
# An excursion is so many times that quantile of the errors. At 3, linear models of the boiler record drop real peaks.
_ISOLATED = 5
_AT_ONCE = 2 / 3  # of an excursion's height. At a half, four times as many real peaks of a simulated column are dropped


def excursions(readings: Sequence[Floats], predictions: Sequence[Floats] | None = None) -> list[Floats]:
    """For each record of one signal, how far each reading of an excursion is out. All other rows have zero.

    With `predictions` the distance is the error's from its running median, so that a drifting load does not count.
    Without, it is the reading's from the signal's usual range, and only gross excursions are found.
    """
    sizes = [np.zeros(len(series)) for series in readings]
    errors = readings if predictions is None else [a - b for a, b in zip(readings, predictions, strict=True)]
    rows = [np.flatnonzero(np.isfinite(error)) for error in errors]
    # Changes are per row, since a reading that comes after a long wait may well be far from the last.
    rates = [np.abs(np.diff(error[read]) / np.diff(read)) for error, read in zip(errors, rows, strict=True)]
    if sum(map(len, rates)) < _LEAST_READINGS:
        return sizes
    low, high = np.nanquantile(np.concatenate(readings), _BODY)
    least, fastest = _LARGE * (high - low), _LEAP * np.quantile(np.concatenate(rates), _USUAL)
    errors = [error[read] for error, read in zip(errors, rows, strict=True)]
    far = least
    if predictions is not None:
        far = max(least, _ISOLATED * np.quantile(np.abs(np.concatenate(list(map(_heights, errors)))), _USUAL))
    for size, series, error, read, rate in zip(sizes, readings, errors, rows, rates, strict=True):
        changes = np.diff(error)
        jumps, own_jumps = np.abs(changes), np.diff(series[read]) * np.sign(changes)
        # Where it is the prediction that jumps, as with a wrong dead time, the reading is not at fault.
        leaps = (rate > fastest) & (jumps > least) & (own_jumps > jumps / 2)
        if high > low and leaps.any():
            distances = error - np.clip(error, low, high) if predictions is None else _heights(error)
            is_far = np.abs(distances) > far
            is_bad = is_far & _leaps_out_and_back(leaps, is_far)
            if predictions is None:
                is_bad &= _is_abrupt(is_far, error, np.maximum(np.abs(_heights(error)), np.abs(distances)))
            size[read] = distances * is_bad
    return sizes


def _heights(series: Floats) -> Floats:
    """Over the running median."""
    return series - scipy.ndimage.median_filter(series, 2 * LONGEST + 1, mode="mirror")


def _leaps_out_and_back(leaps: Flags, is_far: Flags) -> Flags:
    """Whether each reading lies in a short stretch that begins and ends far out.

    Leaps and the record's ends bound the stretches. A real peak may rise in one sample, but does not also end in one.
    """
    stretches = np.r_[0, leaps.cumsum()]
    lengths = np.bincount(stretches)
    ends = lengths.cumsum()
    return ((lengths <= LONGEST) & is_far[ends - lengths] & is_far[ends - 1])[stretches]


def _is_abrupt(is_far: Flags, series: Floats, heights: Floats) -> Flags:
    """Whether each reading is in a far run that gains most of its height in one sample, and loses it in one.

    A plant gets there and back by steps. At a record's end, there is only one way to judge.
    """
    result = np.zeros(len(series), bool)
    for run in spans(is_far):
        changes = np.diff(series[max(run.start - 1, 0) : run.stop + 1])
        slower, quicker = sorted([changes.max(), -changes.min()])
        is_at_an_end = run.start == 0 or run.stop == len(series)
        result[run] = (quicker if is_at_an_end else slower) >= _AT_ONCE * heights[run].max()
    return result


def spans(flags: Flags) -> list[slice]:
    """The unbroken runs of true values."""
    return [
        slice(*ends) for ends in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    ]
