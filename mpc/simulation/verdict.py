"""Whether a closed loop did its job, judged on the plant's true outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy

from ...subnets.arrays import Floats
lazy from .result import Loop

_TOLERANCE, _SIGMAS = 0.05, 4  # an error or a swing counts above this share of the scale, and above so much noise
_SWINGS = 5  # between turning points, in a lasting oscillation: two and a half cycles
_LASTING = 0.7  # of the swing two cycles before
_END = 0.2  # the share of the last stretch over which the outputs are judged


@dataclass(frozen=True)
class Verdict:
    """It prints as a sentence."""

    oscillations: tuple[str, ...]
    """Each output that goes on oscillating, with its swing and period."""
    shortfalls: tuple[str, ...]
    """What else is amiss at the end of the run."""

    @property
    def is_settled(self) -> bool:
        return not (self.oscillations or self.shortfalls)

    def __str__(self) -> str:
        if self.is_settled:
            return "It settles on its setpoints and within its limits."
        opening = "Warning, a lasting oscillation" if self.oscillations else "It has not settled where it should"
        return f"{opening}: {'; '.join([*self.oscillations, *self.shortfalls])}."


def _oscillation(values: Floats, least: float) -> tuple[float, float] | None:
    """The last swing and the period in samples, if the swings go on to the end and hardly decay."""
    turns = np.sort(np.concatenate([scipy.signal.find_peaks(sign * values, prominence=least)[0] for sign in (1, -1)]))
    if len(turns) <= _SWINGS:
        return None
    swings, period = np.abs(np.diff(values[turns[-1 - _SWINGS :]])), (turns[-1] - turns[-_SWINGS]) / 2
    is_lasting = swings[-1] > _LASTING * swings[0] and swings.min() > least and len(values) - turns[-1] < 1.5 * period
    return (float(swings[-1]), float(period)) if is_lasting else None


def _shortfalls(loop: Loop, name: str, rows: int, least: float) -> Iterator[str]:
    values, low, high = (frame[name].iloc[-rows:] for frame in (loop.signals, loop.low, loop.high))
    excess = (values - values.clip(low, high)).mean()
    error = (values - loop.setpoints[name].iloc[-rows:].clip(low, high)).mean()
    if abs(excess) > least:
        yield f"{name!r} ends {abs(excess):.3g} beyond a limit"
    elif abs(error) > least:
        yield f"{name!r} ends {abs(error):.3g} {'above' if error > 0 else 'below'} its setpoint"


def verdict_on(loop: Loop) -> Verdict:
    """An oscillation is sought in each stretch between two changes of the scenario, which cannot then be its cause."""
    edges = sorted({0, *loop.changes, len(loop.signals)})
    rows, oscillations, shortfalls = max(int(_END * (edges[-1] - edges[-2])), 1), [], []
    for name, variable in loop.cv.items():
        noise = (loop.readings[name] - loop.signals[name]).abs().median() / 0.6745 if name in loop.readings else 0
        least = max(_TOLERANCE * (variable.scale or 1), _SIGMAS * np.nan_to_num(noise))
        values = loop.signals[name].to_numpy()
        if found := [one for start, end in pairwise(edges) if (one := _oscillation(values[start:end], least))]:
            swing, period = max(found)
            oscillations.append(f"{name!r} swings by {swing:.3g} every {period:.0f} samples")
        elif name not in loop.in_manual:
            shortfalls += _shortfalls(loop, name, rows, least)
    last: pd.Series = loop.steps.iloc[-1]
    if last["mode"] != "on":
        shortfalls.append(f"the controller ends in {last['mode']}")
    return Verdict(tuple(oscillations), tuple(shortfalls))
