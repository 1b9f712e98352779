"""The fully connected recurrent net."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags
from ..errors import whole
from .block import Tap
from .lagged import Net

MAX_HIDDEN = 1000


@dataclass(frozen=True, kw_only=True)
class Dense(Net):
    """A net whose tanh neurons each see every tap.

    >>> Dense(["T1", "T3", "Q1"], lags=[1, 2, 4], hidden=4, linear=False).count()
    57
    """

    hidden: int = 5
    """The number of hidden neurons."""

    def __post_init__(self) -> None:
        super().__post_init__()
        whole(self.hidden, "hidden", 1, MAX_HIDDEN)

    def connections(self, taps: Sequence[Tap]) -> Flags:
        return np.ones((self.hidden, len(taps)), bool)
