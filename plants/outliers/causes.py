"""Whether the inputs account for an output's excursions, which are then real.

This is asked before a fit, because a model that has not been shown a peak cannot be expected to explain it.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from ...subnets import Tap
from ...subnets.arrays import Flags, Floats, Ints
from ...subnets.graph.tape import Record, lagged
from ..regression import residuals, standardised
from .excursions import spans

_OTHER_ROWS = 5000  # a sample of them joins the excursions' own in the regression
_CHANCE = 1e-3  # at most, that bad rows at random times are taken for real peaks
_LIKE = 3  # the factor within which the real peaks of one cause have a common size


def answers_pulses(records: Sequence[Record], taps: Sequence[Tap], sizes: Floats) -> Flags:
    """Whether a linear function of the `taps` gives at least half of each of `sizes`, which run over all records."""
    rows = np.union1d(np.flatnonzero(sizes), np.random.default_rng(0).integers(len(sizes), size=_OTHER_ROWS))
    design = np.nan_to_num(np.concatenate([lagged(record, taps) for record in standardised(records)])[rows])
    left = np.full(len(sizes), np.inf)
    left[rows] = residuals(sizes[rows], design)
    return np.abs(left) < np.abs(sizes) / 2


def follows_extremes(records: Sequence[Record], taps: Sequence[Tap], sizes: Floats) -> Flags:
    """Whether each row is in one of several like excursions that begin when a tap is high, is low, or has just moved.

    The test is on ranks, so it assumes no shape of the response.
    """
    events, result = spans(sizes != 0), np.zeros(len(sizes), bool)
    onsets, peaks = np.array([event.start for event in events]), np.array([np.abs(sizes[e]).max() for e in events])
    tests = 3 * len(taps) * len(events)
    for tap in taps:
        series = np.concatenate([lagged(record, [tap])[:, 0] for record in records])
        for feature in (series, -series, np.abs(np.diff(series, prepend=series[0]))):
            chance, chosen = _most_extreme(feature, onsets)
            if chance * tests < _CHANCE:
                for i in chosen[np.abs(np.log(peaks[chosen] / np.median(peaks[chosen]))) < np.log(_LIKE)]:
                    result[events[i]] = True
    return result


def _most_extreme(feature: Floats, onsets: Ints) -> tuple[float, Ints]:
    """Those `onsets` that crowd at the highest values of `feature`, and the binomial chance of such a crowd.

    Onsets count once for each stay of the feature above its median, or a burst of bad rows would look like many.
    """
    ranked, order = np.sort(feature), np.argsort(-feature[onsets], kind="stable")
    shares = 1 - np.searchsorted(ranked, feature[onsets[order]]) / len(ranked)
    stays = np.cumsum(feature <= ranked[len(ranked) // 2])[onsets[order]]
    is_new = np.isin(np.arange(len(stays)), np.unique(stays, return_index=True)[1])
    chances = scipy.special.bdtrc(is_new.cumsum() - 1, len(onsets), shares)
    return float(chances.min()), order[: chances.argmin() + 1]
