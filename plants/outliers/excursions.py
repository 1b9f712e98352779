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
_AT_ONCE = 2 / 3  # of its size: how much of an excursion at a record's end one leap must cover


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
    if predictions is None:
        apart, far = [error - np.clip(error, low, high) for error in errors], least
    else:
        apart = [error - scipy.ndimage.median_filter(error, 2 * LONGEST + 1, mode="mirror") for error in errors]
        far = max(least, _ISOLATED * np.quantile(np.abs(np.concatenate(apart)), _USUAL))
    for size, series, error, read, rate, distances in zip(sizes, readings, errors, rows, rates, apart, strict=True):
        jumps = np.abs(np.diff(error))
        # Where it is the prediction that jumps, as with a wrong dead time, the reading is not at fault.
        leaps = (rate > fastest) & (jumps > least) & (np.abs(np.diff(series[read])) > jumps / 2)
        if high > low and leaps.any():
            is_far = np.abs(distances) > far
            size[read] = distances * (
                is_far & _leaps_out_and_back(leaps, is_far) & ~_is_transient(is_far, distances, jumps)
            )
    return sizes


def _leaps_out_and_back(leaps: Flags, is_far: Flags) -> Flags:
    """Whether each reading lies in a short stretch that begins and ends far out.

    Leaps and the record's ends bound the stretches. A real peak may rise in one sample, but does not also end in one.
    """
    stretches = np.r_[0, leaps.cumsum()]
    lengths = np.bincount(stretches)
    ends = lengths.cumsum()
    return ((lengths <= LONGEST) & is_far[ends - lengths] & is_far[ends - 1])[stretches]


def _is_transient(is_far: Flags, distances: Floats, jumps: Floats) -> Flags:
    """Whether each reading belongs to a start-up or a final rise: far out at an end, and getting there by steps."""
    result = np.zeros(len(is_far), bool)
    for way in (slice(None), slice(None, None, -1)):
        count = int(np.argmin(np.r_[is_far[way], False]))
        if count and jumps[way][:count].max() < _AT_ONCE * np.abs(distances[way][:count]).max():
            result[way][:count] = True
    return result


def spans(flags: Flags) -> list[slice]:
    """The unbroken runs of true values."""
    return [
        slice(*ends) for ends in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    ]
