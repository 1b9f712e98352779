"""A simulated plant with its sensors, and the trials that excite it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...subnets import Physics
from ...subnets.errors import finite, whole
from ..model import Model


def algebraic(equation: str, **params: float) -> Physics:
    return Physics(equation, params=params, algebraic=True)


class Trial(NamedTuple):
    log: pd.DataFrame
    """The inputs and the noisy readings."""
    truth: pd.DataFrame
    """The same columns without noise, which no real plant would give."""


@dataclass(frozen=True)
class Reference:
    model: Model
    nominal: Mapping[str, float]
    """The design inputs, and every state at rest under them."""
    excitation: Mapping[str, float]
    """How far each input may safely move either way."""
    noise: Mapping[str, float]
    """The measured signals, each with its sensor's standard deviation."""
    units: Mapping[str, str]
    hold: tuple[float, float]
    """The shortest and longest time for which a trial holds an input, in seconds."""
    minutes: tuple[float, float, float] = (120, 90, 53)
    """The lengths of its three standard trials."""
    is_balanced: bool = False
    """For a plant that integrates: it starts from `nominal`, and a trial undoes each level with the next."""

    def trial(self, minutes: float, *, seed: int | np.random.SeedSequence = 0) -> Trial:
        """From rest, move every input at once between random levels, at random times."""
        rng, seconds = np.random.default_rng(seed), self.model.plant.clock.seconds
        time = np.arange(whole(round(finite(minutes, "minutes") * 60 / seconds), "The rows", 2, 10**7)) * seconds
        inputs = pd.DataFrame(index=pd.to_timedelta(time, unit="s").rename("time"))
        for name, reach in self.excitation.items():
            holds = rng.uniform(*self.hold, size=int(time[-1] / self.hold[0]) + 1)
            levels = rng.uniform(-reach, reach, size=len(holds))
            if self.is_balanced:
                holds = np.repeat(np.ceil(holds / seconds) * seconds, 2)[1:]
                levels = np.outer(levels, [1, -1]).ravel()[: len(holds)]
            changes, levels = np.cumsum(holds), np.r_[0, levels]
            inputs[name] = self.nominal[name] + levels[np.searchsorted(changes, time, side="right")]
        states = {name: self.nominal[name] for name in self.model.outputs if name in self.nominal}
        truth = self.model.simulate(inputs, initial=states).loc[:, [*self.excitation, *self.noise]]
        truth.attrs["units"] = {name: self.units[name] for name in truth}
        log = truth.copy()
        log[list(self.noise)] += rng.normal(size=(len(time), len(self.noise))) * list(self.noise.values())
        return Trial(log, truth)

    def trials(self, *, seed: int = 0) -> tuple[Trial, Trial, Trial]:
        """Independent trials for training, stopping and validation."""
        seeds = np.random.SeedSequence(seed).spawn(3)
        train, stop, validation = (self.trial(m, seed=s) for m, s in zip(self.minutes, seeds, strict=True))
        return train, stop, validation
