"""The locally connected recurrent net."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags
from .block import Tap
from .lagged import Net


@dataclass(frozen=True, kw_only=True)
class Local(Net):
    """A net with two tanh neurons for each signal and one for each time instant.

    A signal's neurons see all its lags; an instant's neuron sees every signal at that lag (Russell, Bakker
    and Chaplin, Control Engineering Practice, 2000).

    >>> Local(["T1", "T3", "Q1"], lags=[1, 2, 4], linear=False).count()
    59
    """

    def connections(self, taps: Sequence[Tap]) -> Flags:
        numbers = {signal: i for i, signal in enumerate(dict.fromkeys(tap.signal for tap in taps))}
        signals, lags = np.array([(numbers[signal], lag) for signal, lag in taps]).T
        return np.vstack([np.equal.outer(np.unique(signals).repeat(2), signals), np.equal.outer(np.unique(lags), lags)])
