"""Proposals for what an output reads, from prewhitened cross-correlation.

The output's own past whitens it, and the other signals' effects are regressed out. What correlation is left with each
lag of a signal marks the run of lags that its edge needs. A run is kept if it lowers Schwarz's criterion.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ...subnets import Tap
from ...subnets.arrays import Floats
from ...subnets.blocks.lagged import MAX_LAG
from ...subnets.graph.tape import Record, length
from ..regression import Subsets, residuals, table

_OWN, _RUN, _NEAR = 8, 12, 40  # the most own lags, the most lags in an edge, and the lags that are always tried
_ROWS_PER_COLUMN = 4
_ROUNDS = 4
_CLEAR, _EARLIER = 5.0, 2.2  # standard errors


class Proposal(NamedTuple):
    reads: dict[str, tuple[int, ...]]
    feedback: int
    given: Collection[str] = ()
    """The reads whose lags are the user's."""


def _far_peak(records: Sequence[Record], source: str, output: str, most: int) -> int:
    """The lag at which the two whitened signals correlate most, if they clearly do."""
    total, count = np.zeros(most + 1), 0
    for record in records:
        if length(record) > 10 * _OWN:
            white = []
            for name in (source, output):
                rows = table(
                    [{name: np.nan_to_num(record[name])}], [Tap(name, k) for k in range(_OWN + 1)], length(record)
                )
                white.append(residuals(rows[:, 0], rows[:, 1:]))
            # Clipped, or two spikes would make a peak of whatever lag lies between them.
            u, y = (np.clip(series / max(series.std(), 1e-6), -4, 4) for series in white)
            products = scipy.signal.correlate(y, u, method="fft")[len(u) - 1 :][: most + 1]
            total[: len(products)] += products
            count += len(u)
    return int(np.abs(total).argmax()) if np.abs(total).max() > _CLEAR * np.sqrt(count) else 0


def _tried_lags(records: Sequence[Record], output: str, first: Mapping[str, int]) -> dict[str, range]:
    rows, longest = sum(map(length, records)), max(map(length, records))
    near = int(np.clip(min(longest // 8, rows // (_ROWS_PER_COLUMN * max(len(first), 1))), 1, _NEAR))
    lags = {}
    for name, low in first.items():
        peak = _far_peak(records, name, output, min(longest // 4, MAX_LAG - _RUN))
        lags[name] = (
            range(low, near + 1) if peak < near - 2 else range(max(peak - near // 2, low), peak + min(near, _RUN))
        )
    return lags


def _best_run(subsets: Subsets, products: Floats, starts: int, price: float) -> range:
    """Among the columns of `products`. Each costs the criterion's price, and a run costs `price` more."""
    size, best, least = len(products) - 1, range(0), 0.0
    for start in range(min(starts, size)):
        sums = subsets.growing(products, np.arange(start, min(start + _RUN, size)))
        costs = subsets.count * np.log(sums / sums[0]) + np.log(subsets.count) * np.arange(len(sums)) + price
        if costs[1:].min() < least:
            best, least = range(start, start + 1 + int(costs[1:].argmin())), costs[1:].min()
    return best


def _hidden_edge(rows: Floats, left: Floats, columns: Mapping[str, Sequence[int]], name: str) -> int | None:
    """The place among its lags at which `name` acts through its square, or a product with another signal."""
    best, strongest = None, _CLEAR
    for other in columns.values():
        width = min(len(other), len(columns[name]))
        products = rows[:, columns[name][:width]] * rows[:, other[:width]]
        # The output's past already holds what a product has been, so only its changes can show.
        changes = (products - products.mean(0))[:, :-1] - 0.9 * (products - products.mean(0))[:, 1:]
        scores = np.abs(left @ changes) / np.sqrt(left**2 @ changes**2 + 1e-9 * len(left))
        if scores.max(initial=0) > strongest:
            best, strongest = int(scores.argmax()), scores.max()
    return best


def propose(records: Sequence[Record], output: str, first: Mapping[str, int], kept: Collection[str] = ()) -> Proposal:
    """From standardised records. `first` has the candidates, each with its least lag, and those `kept` always stay."""
    own = int(np.clip(max(map(length, records)) // 20, 1, _OWN))
    tried = {output: range(1, own + 1), **_tried_lags(records, output, first)}
    taps = [Tap(output, 0), *(Tap(name, lag) for name, lags in tried.items() for lag in lags)]
    rows = table(records, taps)
    if len(rows) < 2 * len(taps):  # too few complete rows to tell
        return Proposal({name: (max(low, 1), max(low, 1) + 1) for name, low in first.items()}, 1)
    columns = {name: [taps.index(Tap(name, lag)) for lag in lags] for name, lags in tried.items()}
    subsets, runs = Subsets(rows), {name: range(0) for name in tried} | {output: range(own)}

    def chosen(but: str | None = None) -> list[int]:
        return [columns[name][i] for name, run in runs.items() if name != but for i in run]

    def settle(name: str) -> None:
        price = -np.inf if name == output or name in kept else 2 * np.log(len(columns[name]))
        products = subsets.given(chosen(name), columns[name])
        runs[name] = _best_run(subsets, products, 1 if name == output else len(products), max(price, -1e3))

    # The strongest go first, so that a weak signal does not stand in for one that it resembles.
    def unexplained(name: str) -> float:
        return subsets.growing(subsets.given(chosen(), columns[name]), np.arange(len(columns[name])))[-1]

    order = sorted(first, key=unexplained)
    for turn in range(_ROUNDS):
        before = dict(runs)
        for name in [*order, *[output] * bool(turn)]:
            settle(name)
        if turn and runs == before:
            break
    # A response that sets in smoothly is small at first, so its first lags need less proof.
    for name in first:
        while runs[name] and runs[name].start:
            without, with_it = subsets.growing(
                subsets.given(chosen(), [columns[name][runs[name].start - 1]]), np.arange(1)
            )
            if subsets.count * np.log(without / with_it) < _EARLIER**2:
                break
            runs[name] = range(runs[name].start - 1, runs[name].stop)
    left, partners = residuals(rows[:, 0], rows[:, chosen()]), {**columns, output: columns[output][:1] * _NEAR}
    for name in first:
        if not runs[name] and (place := _hidden_edge(rows, left, partners, name)) is not None:
            runs[name] = range(place, place + 2)
    return Proposal(
        {name: tuple(tried[name][i] for i in runs[name]) for name in first if runs[name]}, len(runs[output])
    )
