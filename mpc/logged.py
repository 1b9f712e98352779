"""A log as the readings of one step after another."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ..plants import Model
from ..plants.logs.records import Logs, frames
from ..plants.logs.signals import with_signals
from ..subnets.errors import require_known
from ..subnets.progress import track


def rows_of(model: Model, outputs: Sequence[str], log: Logs, label: str) -> Iterator[tuple[pd.Index, Iterator[Any]]]:
    """Each record's index, and its rows as readings."""
    plant, wanted = model.plant, [*model.inputs, *outputs]
    for name, frame in frames(log).items():
        plant.clock.check(frame.index, name)
        frame = with_signals(frame, plant.signals, plant.clock, wanted, optional=outputs)
        require_known(model.inputs, frame.columns, f"a column of {name}")
        yield frame.index, track(frame.loc[:, [n for n in wanted if n in frame]].to_dict("records"), label, len(frame))
