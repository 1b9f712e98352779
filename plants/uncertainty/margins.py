"""How far predictions miss, by horizon: the half-widths of prediction intervals.

They are quantiles of the errors on rows that did not train the model, and never less than those on all its rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from ...subnets.arrays import Floats
from ...subnets.graph.hidden import with_estimated_start
from ...subnets.graph.tape import LANES, length
from ...subnets.training.data import with_bridged_inputs
from ...subnets.training.stage import Held, tapes

HORIZONS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
COVERAGES = (0.5, 0.8, 0.9, 0.95, 0.99)
_LEAST_ERRORS = 10


def _errors(held: Held) -> dict[str, list[list[Floats]]]:
    """For each output, and for each horizon and last the free run, its errors in each record."""
    system, graph = held.system, held.system.graph
    found = {name: [[] for _ in range(len(HORIZONS) + 1)] for name in graph.outputs}
    is_sparse = any(np.isnan(record[name]).mean() > 0.5 for record in held.records for name in graph.outputs)
    every = 1 if is_sparse else sum(map(length, held.records)) // (2 * LANES) + 1

    def add(place: int, errors: Floats, readings: Floats) -> None:
        for name in graph.outputs:
            column = graph.row.index(name)
            found[name][place].append(np.nan_to_num(errors[np.isfinite(readings[:, column]), column], nan=1e300))

    for guess in tapes(system, with_bridged_inputs(graph, held.records)):
        tape = with_estimated_start(system, guess, graph.warmup, system.theta)
        readings = tape.readings[tape.lead :]
        for n, time, rows in tape.ahead(system, HORIZONS[-1], max(graph.warmup - 1, 0), every):
            if n in HORIZONS:
                add(HORIZONS.index(n), rows - readings[time], readings[time])
        free = tape.play(system, graph.warmup).rows[tape.lead + graph.warmup :]
        add(-1, free - readings[graph.warmup :], readings[graph.warmup :])
    return found


def _quantiles(parts: Sequence[Floats]) -> Floats:
    """Widened as Student's t is, for the number of errors that are not mere repeats of their neighbours."""
    errors = np.clip(np.concatenate([[], *parts]), -1e100, 1e100)
    if len(errors) < _LEAST_ERRORS:
        return np.full(len(COVERAGES), np.nan)
    alike = np.clip(errors[1:] @ errors[:-1] / max(errors @ errors, 1e-300), 0, 1)
    tails, independent = (1 + np.array(COVERAGES)) / 2, max(len(errors) * (1 - alike) / (1 + alike), 4)
    return (
        np.quantile(np.abs(errors), COVERAGES) * scipy.special.stdtrit(independent, tails) / scipy.special.ndtri(tails)
    )


@dataclass(frozen=True, repr=False)
class Margins:
    """They are worked out when first asked for, or else `known`."""

    whole: Held | None = None
    held: Sequence[Held] = ()
    known: Mapping[str, Floats] | None = None

    @cached_property
    def widths(self) -> Mapping[str, Floats]:
        """By output: ``[horizons + 1, coverages]``, ending with the free run."""
        if self.whole is None:
            return self.known or {}
        with np.errstate(all="ignore"):
            seen, unseen = _errors(self.whole), [_errors(held) for held in self.held if held.records]
        widths = {}
        for name, own in seen.items():
            pooled = [[part for one in unseen if name in one for part in one[name][i]] for i in range(len(own))]
            table = np.fmax(*(np.array(list(map(_quantiles, errors))) for errors in (own, pooled)))
            if np.isfinite(table).any():
                # Looking further ahead is never surer. Where a record was too short, the free run stands in.
                widths[name] = np.fmax.accumulate(np.where(np.isnan(table), table[-1], table))
        return widths

    def at(self, name: str, steps: Floats, coverage: float) -> Floats:
        """Past the last horizon, those of a free run."""
        column = self.widths[name][:, COVERAGES.index(coverage)]
        return np.interp(steps, HORIZONS, column[:-1], right=column[-1])
