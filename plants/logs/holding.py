"""Analysers and lab values that are logged in every row, but hold each result until the next."""

import numpy as np

from ...subnets.arrays import Floats, Ints

_LEAST_RESULTS = 6
_MOSTLY = 0.9


def changes(values: Floats) -> Ints:
    """The rows in which a new value appears."""
    return np.flatnonzero(np.diff(values)) + 1


def _cycle(rows: Ints) -> float | None:
    """The rows from one result to the next, if the results come on a clock. A result may equal the one before."""
    holds = np.diff(rows)
    shortest = np.quantile(holds, 0.25)
    cycle = float(holds[np.abs(holds - shortest) <= 1].mean())
    is_on_time = np.abs(holds - cycle * np.maximum(np.round(holds / cycle), 1)) < min(1, cycle / 4)
    return cycle if is_on_time.mean() >= _MOSTLY else None


def is_held(values: Floats) -> bool:
    """Whether a series without gaps is a staircase of results.

    A slow signal that is rounded, or stored with a deadband, has stairs too. But its steps are nearly all of the
    smallest size, and it flickers between two levels. A switch or a mode has only a few levels.
    """
    rows = changes(values)
    if len(np.unique(values)) < _LEAST_RESULTS or (np.diff(rows) > 1).mean() < _MOSTLY:
        return False
    steps = np.abs(values[rows] - values[rows - 1])
    return bool(np.median(steps) > 1.5 * steps.min() or _cycle(rows))


def drifts(values: Floats) -> bool:
    """Whether successive levels resemble each other, as a plant's do and a test signal's do not."""
    levels = values[np.r_[0, changes(values)]]
    levels = levels - levels.mean()
    correlation = levels[1:] @ levels[:-1] / (levels @ levels)
    return bool(correlation > min(3 / np.sqrt(len(levels)), 0.6))  # three standard errors, where that can be reached


def results(values: Floats) -> Ints:
    """The rows in which a result arrives. The first row is one only if its value then lasts a whole cycle."""
    rows = changes(values)
    if len(rows) < 2 or (cycle := _cycle(rows)) is None:
        return rows if len(rows) else np.zeros(1, int)
    # On a clock, two equal results in a row are two readings. More may be an analyser that has stopped.
    twice = np.round(np.diff(rows) / cycle) == 2
    repeats = rows[:-1][twice] + round(cycle)
    first = [0] if abs(rows[0] - cycle) < 1 else []
    return np.unique(np.concatenate([first, rows, repeats]).astype(int))
