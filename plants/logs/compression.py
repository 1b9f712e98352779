"""Historian archives, which store a tag's reading only when it has moved far enough.

A deadband stores a reading that differs enough from the last one stored, so the signal is a staircase. A swinging
door (Bristol, 1990) stores the ends of straight lines.
"""

from collections.abc import Sequence

import numpy as np

from ..clock import MAX_INPUT_GAP
from .grid import Readings, rounded

_LEAST_READINGS = 10
_ROWS_PER_READING = 10  # of the fullest tag, at most


def _scan(tags: Sequence[Readings]) -> float:
    """The shortest step that is common in any tag."""
    return min(float(np.quantile(np.diff(tag.time), 0.1)) for tag in tags)


def compressed(tags: Sequence[Readings]) -> list[Readings]:
    """The tags that are stored at uneven times of their own, with many long gaps between."""
    tags = [tag for tag in tags if len(tag.time) >= _LEAST_READINGS and not tag.is_text]
    if all(np.array_equal(tag.time, tags[0].time) for tag in tags):  # whole rows are missing, as over nights
        return []
    scan = _scan(tags)

    def is_compressed(tag: Readings) -> bool:
        steps = np.diff(tag.time)
        gaps = steps[steps > MAX_INPUT_GAP * scan]
        return len(gaps) >= max(0.1 * len(steps), 5) and (np.abs(gaps / np.median(gaps) - 1) < 0.1).mean() < 0.7

    return [tag for tag in tags if is_compressed(tag)]


def archive_step(tags: Sequence[Readings]) -> float:
    """A sample time for compressed tags: the historian's scan, or a multiple of it that leaves enough readings."""
    scan = rounded(_scan(tags))
    densest = min(np.ptp(tag.time) / len(tag.time) for tag in tags)
    return scan * float(np.ceil(densest / _ROWS_PER_READING / scan))


def is_piecewise_linear(tag: Readings) -> bool:
    """Whether a compressed tag's readings are the ends of straight lines, and not of stairs.

    Only lines need a stored reading at the end of a flat stretch; a heartbeat stores those too, but at even times.
    And a signal that is not flat goes on in one direction for several readings, which steps of a test do not.
    """
    rises, steps = np.diff(tag.values), np.diff(tag.time)
    flats = steps[np.abs(rises) <= 1e-3 * np.ptp(tag.values)]
    if len(flats) >= 0.25 * len(steps):
        return bool((np.abs(flats / np.median(flats) - 1) < 0.1).mean() < 0.5)
    # Large rises must count for the most, since a noisy staircase has small ones in between.
    scaled = rises / np.sqrt(rises @ rises)
    return bool(scaled[1:] @ scaled[:-1] > max(3 / np.sqrt(len(rises)), 0.3))
