"""The parameters from which blocks start."""

import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats, padded
from ..blocks.block import Outputs
from ..graph.kernels import Key
from ..graph.system import System, declared
from ..graph.tape import Record, lagged, now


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
