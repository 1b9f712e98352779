"""Inputs that a controller was moving.

Two marks give one away. An output's past foretells the input's moves. Or the input answers the output within the row,
and keeps adding up its error: a plant could pass its input straight through too, but would not then forget it.
With proportional action alone, the input is just a copy of the output.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ...subnets import Tap
from ...subnets.arrays import Flags, Floats
from ...subnets.graph.tape import Record, lagged
from ..regression import residuals, table

_OWN, _OTHERS = 16, 3  # lags of the input itself, and of the other signals
# Shares of the input's otherwise unexplained moves: the least that counts, and the most that an equation may leave,
# with integral action and without.
_SHARE, _EXACT, _COPY = 0.05, 0.1, 0.001
_DRIFTING, _METERED = 0.5, 0.5  # the most: of its variance in its moves, and of those in the meter's noise
_CHANCE = 1e-6
_JUMP = 6  # robust standard deviations


class Loop(NamedTuple):
    output: str
    is_certain: bool
    """Whether its equation was found, or its setpoint given."""
    gain: float = np.nan
    """The controller's, on standardised signals."""
    integral_time: float = np.nan
    """In rows."""


def _spread(values: Floats) -> float:
    return 1.48 * float(np.median(np.abs(values - np.median(values))))


def _changes(records: Sequence[Record], names: Sequence[str]) -> list[Record]:
    return [{name: np.diff(record[name], prepend=np.nan) for name in names} for record in records]


def _law_taps(source: str, output: str, order: int) -> list[Tap]:
    return [Tap(name, lag) for name in (source, output) for lag in range(order + 1)]


def _law(rows: Floats, order: int) -> tuple[Floats, Flags]:
    """The input's changes from its last ones and the output's, in the rows without a change of setpoint."""
    calm = (np.abs(rows[:, : order + 1]) <= max(_JUMP * _spread(rows[:, 0]), 1e-9)).all(1)
    weights = np.zeros(rows.shape[1] - 1)
    for _ in range(4):
        weights = np.linalg.lstsq(rows[calm, 1:], rows[calm, 0], rcond=1e-7)[0]
        misses = np.abs(rows[:, 0] - rows[:, 1:] @ weights)
        calm = misses <= np.quantile(misses, 0.85)
    return weights, np.asarray(calm)


def _equation(changes: Sequence[Record], source: str, output: str) -> Loop | None:
    """The loop, where the log holds a controller's very sums."""
    for order in (1, 3):
        rows = table(changes, _law_taps(source, output, order))
        if len(rows) < 20 * (order + 1):
            break
        weights, calm = _law(rows, order)
        own, answer, moves = weights[:order], weights[order:], rows[calm, 0]
        alone = residuals(moves, rows[calm, 1 : order + 1]).var()
        if alone <= 1e-3 * moves.var():  # a smooth test signal foretells itself
            break
        gain = answer[np.abs(answer).argmax()]
        # Read backwards as a plant, its steady gain over its first one would be (1 - sum own) gain / sum answer.
        integrates = abs((1 - own.sum()) * gain) < 0.1 * abs(answer.sum()) and abs(1 - own.sum()) < 0.02
        if integrates and (moves - rows[calm, 1:] @ weights).var() < _EXACT * alone:
            return Loop(output, True, gain, abs(gain / answer.sum()))
    return None


def _proportional(records: Sequence[Record], changes: Sequence[Record], source: str, output: str) -> Loop | None:
    """An input that copies an output in every row, noise and all. A plant would add some lag, or noise of its own."""
    rows = table(changes, _law_taps(source, output, 0))
    if len(rows) < 40 or not _spread(rows[:, 0]):
        return None
    [gain], calm = _law(rows, 0)
    is_rough = np.diff(rows[calm, 0]).var() > rows[calm, 0].var()
    is_copy = (rows[calm, 0] - gain * rows[calm, 1]).var() < _COPY * rows[calm, 0].var()
    # Through a noisy meter, a drifting input still follows the output but for white noise.
    levels = table(records, _law_taps(source, output, 0))
    left = residuals(levels[:, 0], levels[:, 1:])
    is_metered = left.var() < rows[:, 0].var() < _DRIFTING * levels[:, 0].var()
    is_metered &= residuals(rows[:, 0], rows[:, 1:]).var() < _METERED * rows[:, 0].var()
    return Loop(output, False, gain) if is_rough and (is_copy or is_metered) else None


def _signs(records: Sequence[Record], source: str, inputs: Sequence[str], output: str) -> float:
    """The share of the input's unexplained moves that the output explains as a controller would, or zero."""
    others = [Tap(name, lag) for name in inputs if name != source for lag in range(_OTHERS)]
    known = [*(Tap(source, lag) for lag in range(_OWN + 1)), *others]
    rows = table(records, [*known, *(Tap(output, lag) for lag in range(_OWN, -1, -1))], 5000)
    moves = rows[:, :3] - rows[:, 1:4]
    if len(rows) and _spread(moves[:, 0]):  # jumps of the setpoint would drown the rest
        calm = (np.abs(moves) <= _JUMP * _spread(moves[:, 0])).all(1)
    else:
        calm = np.ones(len(rows), bool)
    if (spare := calm.sum() - rows.shape[1]) < 2 * rows.shape[1]:
        return 0
    alone, news = (
        residuals(rows[calm, 0], rows[calm, 1 : len(known)]),
        residuals(rows[calm][:, [0, -1]], rows[calm, 1:-1]),
    )
    (left, shared), (_, surprise) = np.cov(news.T, bias=True) + 1e-12 * np.eye(2)
    least = 0.01 * moves[calm, 0].var()

    def share(gained: float, before: float, count: int) -> float:
        chance = scipy.special.fdtrc(count, spare, max(gained, 0) / count / max(before - gained, 1e-300) * spare)
        return gained / before if gained > max(_SHARE * before, least) and chance < _CHANCE else 0

    slow = np.column_stack([rows[:, -_OWN:].mean(1), rows[:, :_OWN].mean(1)])
    slow = residuals(slow, rows[:, len(known) - len(others) : len(known)])
    forgets = (slow[:, 0] @ slow[:, 1]) / (slow[:, 1] @ slow[:, 1] + 1e-12) * shared < 0.3 * shared**2 / left
    return max(share(alone.var() - left, alone.var(), _OWN), forgets * share(shared**2 / surprise, left, 1))


def _is_scheduled(records: Sequence[Record], name: str) -> bool:
    """Long holds of a few fixed lengths are a test, even if a square wave looks like a thermostat's."""
    holds = np.concatenate([np.diff(np.flatnonzero(np.diff(record[name]))) for record in records])
    return len(holds) < 6 or (holds.min() > 4 and len(np.unique(holds)) <= 3)


def find_loops(
    records: Sequence[Record], inputs: Sequence[str], outputs: Sequence[str], setpoints: Mapping[str, str]
) -> dict[str, Loop]:
    """From standardised records. `setpoints` has the tag of each input that is known to be in a loop."""
    loops, changes = {}, _changes(records, [*inputs, *outputs])
    for name in inputs:
        if name not in setpoints and _is_scheduled(records, name):
            continue
        equations = (_equation(changes, name, output) for output in outputs)
        if loop := next(filter(None, equations), None):
            loops[name] = loop
        elif name in setpoints:
            pairs = (table(records, [Tap(setpoints[name], 0), Tap(output, 0)]) for output in outputs)
            shares = [float(abs(pair[:, 0] @ pair[:, 1])) / max(len(pair), 1) for pair in pairs]
            shares = shares if max(shares) else [_signs(records, name, inputs, output) for output in outputs]
            loops[name] = Loop(outputs[shares.index(max(shares))], True)
        elif max(shares := [_signs(records, name, inputs, output) for output in outputs]):
            loops[name] = Loop(outputs[shares.index(max(shares))], False)
        elif loop := next(filter(None, (_proportional(records, changes, name, output) for output in outputs)), None):
            loops[name] = loop
    return loops


def pushes(records: Sequence[Record], source: str, loop: Loop) -> list[Floats]:
    """For each record, the input's jumps that its controller does not explain, such as at a new setpoint."""
    changes, taps = _changes(records, [source, loop.output]), _law_taps(source, loop.output, 3)
    rows = table(changes, taps)
    if len(rows) < 10 * len(taps):
        return [np.zeros(len(record[source])) for record in records]
    weights = np.r_[1, -_law(rows, 3)[0]]
    misses = [np.nan_to_num(lagged(record, taps) @ weights) for record in changes]
    least = max(_JUMP * _spread(np.concatenate(misses)), _spread(rows[:, 0]))
    jumps = [np.abs(series) > least for series in misses]
    # A jump echoes through the equation's lags. Only its first row is news.
    return [
        series * is_jump * (np.convolve(is_jump, [0, 1, 1, 1, 1])[: len(series)] == 0)
        for series, is_jump in zip(misses, jumps, strict=True)
    ]
