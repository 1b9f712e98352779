"""Outputs that do not answer the moves, as when a valve below the controller is saturated but its setpoint reads back.

A load that grows just as fast as the inputs are moved looks the same. So this is reported, and nothing is held.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...plants.gains.responses import LONGEST_HORIZON
from ...subnets.arrays import Floats
from ..estimation.operating_point import OperatingPoint
from ..events import Event, EventKind

_STEADY = 0.7  # an error is steady while its smallest size is this share of its largest
_LEAST_WAIT = 10  # samples
_OVERDUE = 1.5  # times the error: the correction that the moves should have made by now
_BIASED = 3  # standard errors of the innovations' mean, from which the model is taken to miss something


class ResponseMonitor:
    def __init__(
        self,
        point: OperatingPoint,
        inputs: Sequence[str],
        outputs: Sequence[str],
        settling: Mapping[str, float],
        least_errors: Floats,
    ) -> None:
        """Each output is given half its `settling` samples to answer, and may be off by its `least_errors`."""
        self._inputs, self._outputs, self._least_errors = inputs, outputs, least_errors.tolist()
        self._waits = [max(settling[name] / 2, _LEAST_WAIT) for name in outputs]
        steps = point.responses_to(inputs)[:LONGEST_HORIZON, [point.graph.row.index(name) for name in outputs]]
        self._ramps = steps.cumsum(0) / np.arange(1, len(steps) + 1)[:, None, None]
        """The response to a change of one unit that is spread evenly over so many samples."""
        self.spells: dict[str, list] = {}
        """For each output with a steady error: its samples, its smallest and largest error, the inputs before, and the
        sums of the innovations since."""

    def watch(self, errors: Sequence[float], positions: Floats, innovations: Floats) -> Iterator[Event]:
        """`errors` are the outputs less where they should be, and zero for one that is not being controlled.

        An error that the model foresees, from earlier moves or a measured load, leaves the `innovations` unbiased, and
        is not reported.
        """
        for i, (name, error) in enumerate(zip(self._outputs, errors, strict=True)):
            if not abs(error) > self._least_errors[i]:
                self.spells.pop(name, None)
                continue
            count, smallest, largest, before, sums = self.spells.get(name, (0, error, error, positions, 0))
            smallest, largest = min(smallest, error, key=abs), max(largest, error, key=abs)
            if min(smallest / largest, error / largest) < _STEADY:
                count, smallest, largest, before, sums = 0, error, error, positions, 0
            sums = sums + innovations
            self.spells[name] = [count + 1, smallest, largest, before, sums]
            if count >= self._waits[i] and (np.abs(sums) > _BIASED * count**0.5).any():
                corrections = -self._ramps[min(count, len(self._ramps) - 1), i] * (positions - before) / error
                if corrections.sum() > _OVERDUE:
                    source = self._inputs[int(np.argmax(corrections))]
                    text = (
                        f"{name!r} has not answered the moves of {source!r} for {count} samples: that input may be "
                        "saturated further down, or a load is growing"
                    )
                    yield Event(EventKind.NO_RESPONSE, text, source)
