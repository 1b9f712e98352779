"""Training records: their scales, the rows held out for stopping, and what they cannot teach."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats, float64
from ..blocks.block import Outputs
from ..errors import DataError, suggestion
from ..expression import Expression
from ..graph.system import Scale, System, declared
from ..graph.tape import Record, length
from ..graph.wiring import Graph

_HELD_OUT = 5  # one part in
_LEAST_STOPPING_ROWS = 10


@float64
def with_derived(record: Record, graph: Graph) -> Record:
    """`record` with the reads that are expressions."""
    return {**record, **{text: np.asarray(Expression(text)(record), float) for text in graph.derived}}


def with_scales(system: System, records: Sequence[Record]) -> System:
    """Scales for the signals that have none. Fitted blocks rely on the old ones."""
    scales = {name: Scale.of(np.concatenate([record[name] for record in records])) for name in records[0]}
    return replace(system, scales=dict.fromkeys(system.graph.states, Scale()) | scales | dict(system.scales))


def measured_share(name: str, records: Sequence[Record]) -> float:
    return float(np.concatenate([np.isfinite(record[name]) for record in records]).mean())


def scored_rows(graph: Graph, records: Sequence[Record]) -> int:
    """How many rows after the warm-up hold a reading."""
    return sum(
        int(np.isfinite([record[name][graph.warmup :] for name in graph.outputs]).any(0).sum()) for record in records
    )


def hold_out(graph: Graph, records: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """Each record's last fifth, for stopping. There is none where that would be too little to judge by."""
    train, stop = [], []
    for record in records:
        cut = length(record) - length(record) // _HELD_OUT
        train.append({name: series[:cut] for name, series in record.items()})
        stop.append({name: series[max(cut - graph.warmup, 0) :] for name, series in record.items()})
    if scored_rows(graph, stop) < _LEAST_STOPPING_ROWS:
        return list(records), []
    return train, [record for record in stop if length(record) > graph.warmup]


def require_teachable(
    graph: Graph, blocks: Collection[Outputs], records: Sequence[Record], columns: Collection[str]
) -> None:
    """Refuse a block whose parameters no reading depends on: most often its name is misspelt."""
    measured = [name for name in graph.outputs if measured_share(name, records)]
    seen = {graph.owner[source] for name in measured for source in graph.delays(name) if source in graph.owner}
    taught = declared(graph, seen)
    for outputs in blocks:
        if any(key not in taught for key in declared(graph, [outputs])):
            hint = "Its column is empty." if outputs[0] in columns else suggestion(outputs[0], columns)
            raise DataError(f"{outputs[0]!r} has no readings in the log, and no measured signal depends on it. {hint}")
