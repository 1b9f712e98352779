"""Normal behaviour: where the inputs and the states went, together, in the training runs.

A row is judged by its distance from the nearest of some training rows. The signals are whitened first, so that a small
breach of a relation that always held counts for more than a large move along it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from ...subnets.arrays import Floats
from ...subnets.errors import finite, require_known
from ...subnets.graph.system import System
from ...subnets.graph.tape import Record, length
from ...subnets.training.stage import tapes

_POINTS, _JUDGED, _MOST_ROWS = 400, 2000, 20_000
_PARTS = 5  # into which a lone record is cut
_LEAST_SPREAD = 0.03  # of a standardised signal, in any direction
_USUAL, _MARGIN = 0.98, 1.5  # the share of the training rows that sets the radius, and its factor


class Shape(NamedTuple):
    signals: Sequence[str]
    points: Floats
    """Standardised."""
    whitening: Floats
    radius: float

    @classmethod
    def of(cls, system: System, signals: Sequence[str], points: Any, whitening: Any, radius: float) -> Shape:
        require_known(signals, system.scales, "a signal")
        points, whitening = (np.array(part, float).reshape(-1, len(signals)) for part in (points, whitening))
        if not (len(points) and len(whitening) == len(signals) and (np.abs(np.r_[points, whitening]) < 1e100).all()):
            raise ValueError("the envelope does not suit its signals")
        return cls(list(signals), points, whitening, finite(radius, "radius", positive=True))

    def novelty(self, row: Floats) -> tuple[float, str]:
        """Of a standardised row: its distance in radii, and the signal that alone would mend most of it."""
        gaps = (row - self.points) @ self.whitening
        gap = gaps[np.argmin((gaps**2).sum(1))]
        blame = (self.whitening @ gap) ** 2 / (self.whitening**2).sum(1)
        return float(np.linalg.norm(gap)) / self.radius, self.signals[int(blame.argmax())]


def _spread_out(rows: Floats, count: int) -> list[int]:
    """Each the furthest from those before it, so that a brief phase is kept as well as a long one."""
    chosen, distances = [0], np.full(len(rows), np.inf)
    while len(chosen) < min(count, len(rows)):
        distances = np.minimum(distances, scipy.spatial.distance.cdist(rows[chosen[-1:]], rows)[0])
        chosen.append(int(distances.argmax()))
    return chosen


@dataclass(frozen=True, repr=False)
class Envelope:
    """It is worked out when first asked for, or else `known`."""

    system: System | None = None
    records: Sequence[Record] = ()
    known: Shape | None = None

    @cached_property
    def shape(self) -> Shape | None:
        if not self.system:
            return self.known
        system, graph = self.system, self.system.graph
        states = [name for name in graph.outputs if name not in graph.static and np.isfinite(system.scales[name].high)]
        signals, share = [*graph.inputs, *states], _MOST_ROWS / sum(map(length, self.records))
        parts = []
        for record, tape in zip(self.records, tapes(system, self.records), strict=True):
            rows = tape.play(system, None).rows[tape.lead :, [graph.row.index(name) for name in states]]
            rows = np.column_stack([*(record[name] for name in graph.inputs), rows])[:: int(np.ceil(1 / share))]
            parts.append(((rows - system.centres(signals)) / system.spreads(signals))[np.isfinite(rows).all(1)])
        parts = parts if len(parts) > 1 else np.array_split(parts[0], _PARTS)
        rows, runs = np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
        if not signals or len(rows) < 4 * _PARTS or len(set(runs)) < 2:
            return None
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
        whitening = vectors / np.sqrt(np.abs(values) + _LEAST_SPREAD**2)
        white = rows @ whitening
        kept, judged = (
            _spread_out(white[:: -(-len(rows) // (4 * _JUDGED))], _POINTS),
            slice(None, None, -(-len(rows) // _JUDGED)),
        )
        kept = np.array(kept) * -(-len(rows) // (4 * _JUDGED))
        # A new run is as far from these as each of them is from the others.
        distances = np.where(
            runs[judged, None] == runs[kept], np.inf, scipy.spatial.distance.cdist(white[judged], white[kept])
        ).min(1)
        radius = _MARGIN * np.quantile(distances[np.isfinite(distances)], _USUAL)
        return Shape(signals, rows[kept].round(4), whitening, max(float(radius), _LEAST_SPREAD))
