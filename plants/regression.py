"""Least squares on lagged signals, for looking at records before a model is fitted to them."""

from collections.abc import Sequence

import numpy as np
import scipy

from ..subnets import Tap
from ..subnets.arrays import Floats, Ints
from ..subnets.graph.system import Scale
from ..subnets.graph.tape import Record, length

MOST_ROWS = 20_000
_EXACT = 1e-10  # of a column's variance: what is left of it below this is rounding


def standardised(records: Sequence[Record]) -> list[Record]:
    scales = {name: Scale.of(np.concatenate([record[name] for record in records])) for name in records[0]}
    return [{name: (r[name] - scale.centre) / scale.spread for name, scale in scales.items()} for r in records]


def table(records: Sequence[Record], taps: Sequence[Tap], most: int = MOST_ROWS) -> Floats:
    """``[rows, taps]``: the complete rows, or a sample of about `most`. No lag reaches out of its record."""
    history, share = max(tap.lag for tap in taps), most / sum(map(length, records))
    parts = []
    for record in records:
        time = np.arange(history, length(record))
        # At random, because even steps could keep missing the rows in which an input moves.
        time = time[np.random.default_rng(0).random(len(time)) < share]
        parts.append(np.column_stack([record[name][time - lag] for name, lag in taps]))
    rows = np.concatenate(parts)
    return rows[np.isfinite(rows).all(1)]


def residuals(targets: Floats, design: Floats) -> Floats:
    """What least squares with an intercept leaves of `targets`."""
    targets, design = targets - targets.mean(0), design - design.mean(0)
    gram = design.T @ design + _EXACT * len(design) * np.eye(design.shape[1])
    return targets - design @ np.linalg.solve(gram, design.T @ targets)


class Subsets:
    """The unexplained sum of squares of a table's first column, for many choices of its other columns."""

    def __init__(self, rows: Floats) -> None:
        self.count, centred = len(rows), rows - rows.mean(0)
        self._gram = centred.T @ centred + _EXACT * len(rows) * np.eye(rows.shape[1])

    def given(self, chosen: Sequence[int], others: Sequence[int]) -> Floats:
        """The products of the `others` and, last, the first column, once the `chosen` are regressed out of them."""
        wanted = [*others, 0]
        cross = self._gram[np.ix_(chosen, wanted)]
        return self._gram[np.ix_(wanted, wanted)] - cross.T @ np.linalg.solve(self._gram[np.ix_(chosen, chosen)], cross)

    def growing(self, products: Floats, columns: Ints) -> Floats:
        """The sums with none of `columns`, the first, the first two, and so on."""
        factor = scipy.linalg.cholesky(products[np.ix_(columns, columns)], lower=True, check_finite=False)
        explained = scipy.linalg.solve_triangular(factor, products[columns, -1], lower=True, check_finite=False) ** 2
        return np.maximum(products[-1, -1] - np.r_[0, np.cumsum(explained)], 100 * _EXACT * self.count)
