"""The parameters from which blocks start."""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats, padded
from ..blocks.block import Outputs
from ..graph.kernels import Key
from ..graph.system import System, declared
from ..graph.tape import Record, lagged, now

_DRAWS = 64
_DECADES, _JITTER = (
    3,
    0.3,
)  # the furthest that a draw scales its parameters together, and the deviation of each from that


def _joined(tables: Sequence[Floats]) -> Floats:
    return np.concatenate([padded(table, (len(table) + 1, table.shape[1]), np.nan) for table in tables])


def started(
    system: System,
    blocks: Iterable[Outputs],
    records: Sequence[Record],
    seed: int,
    restart: int,
    kept: Collection[Key] = (),
    *,
    is_blind: bool = False,
) -> System:
    """Where readings are scarce, least squares would chase their noise. A start that `is_blind` is not shown them."""
    values = dict(system.values)
    for outputs in blocks:
        block, scaling = system.graph.blocks[outputs], system.scaling(outputs)
        taps = block.taps(outputs)
        history = max((tap.lag for tap in taps), default=0)
        x, y = (_joined([lagged(r, wanted)[history:] for r in records]) for wanted in (taps, now(outputs)))
        if scaling is not None:
            x, y = (x - scaling.tap_centre) * scaling.tap_gain, (y - system.centres(outputs)) / system.spreads(outputs)
        y = y * np.nan if is_blind else y
        # Seeded by name, so that a block's start does not depend on the others.
        start = block.start(outputs, x, y, np.random.default_rng([seed, restart, zlib.crc32(repr(outputs).encode())]))
        values |= {key: start[key[1]] for key in declared(system.graph, [outputs]) if key not in kept}
    return replace(system, values=values)


def rescaled(
    system: System, keys: Collection[Key], error: Callable[[System], float], seed: int, restart: int
) -> System:
    """Another start for physics parameters: of many random rescalings, the one with the least `error`.

    A poor guess is most often in the wrong unit, which is one factor on several constants. So each draw scales a random
    subset together. Signs and bounds are kept.
    """
    rng, (places, *_, low, high) = np.random.default_rng([seed, restart]), system.free(keys)
    draws = []
    for _ in range(_DRAWS):
        is_scaled = rng.random(len(places)) < np.sqrt(rng.random())
        decades = is_scaled * rng.uniform(-_DECADES, _DECADES) + _JITTER * rng.normal(size=len(places))
        theta = system.theta.copy()
        theta[places] = np.clip(theta[places] * 10**decades, low, high)
        draws.append(system.with_theta(theta))
    return min(draws, key=lambda draw: np.nan_to_num(error(draw), nan=np.inf))
