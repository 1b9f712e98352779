"""Training records: their scales, the rows held out for stopping, and what they cannot teach."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import bridged
from ..blocks.block import Outputs
from ..compiling import float64
from ..errors import DataError, suggestion
from ..expression import Expression
from ..graph.system import Scale, System, declared
from ..graph.tape import Record, length
from ..graph.wiring import Graph

_HELD_OUT = 5  # one part in
_LEAST_STOPPING_ROWS = 10
_ALIKE = 0.3  # of a signal's spread: that of the first readings of runs that begin alike


@float64
def with_derived(record: Record, graph: Graph) -> Record:
    """`record` with the reads that are expressions."""
    return {**record, **{text: np.asarray(Expression(text)(record), float) for text in graph.derived}}


def with_bridged_inputs(graph: Graph, records: Sequence[Record]) -> list[Record]:
    """For a block that reads other outputs from the log."""
    return [{**record, **{name: bridged(record[name]) for name in graph.inputs}} for record in records]


def with_scales(system: System, records: Sequence[Record]) -> System:
    """Scales for the signals that have none. Fitted blocks rely on the old ones."""
    scales = {name: Scale.of(np.concatenate([record[name] for record in records])) for name in records[0]}
    for name, scale in scales.items():
        firsts = [] if is_dense(name, records) else [v for r in records for v in r[name][np.isfinite(r[name])][:1]]
        if len(firsts) > 1 and np.std(firsts) < _ALIKE * scale.spread:
            scales[name] = scale._replace(first=float(np.median(firsts)))
    return replace(system, scales=scales | dict(system.scales)).with_state_scales()


def measured_share(name: str, records: Sequence[Record]) -> float:
    return float(np.concatenate([np.isfinite(record[name]) for record in records]).mean())


def is_dense(name: str, records: Sequence[Record]) -> bool:
    """Whether a signal's readings can stand in for it."""
    return measured_share(name, records) >= 0.5


def scored_rows(outputs: Outputs, warmup: int, records: Sequence[Record]) -> int:
    """How many rows after the warm-up hold a reading."""
    return sum(int(np.isfinite([record[name][warmup:] for name in outputs]).any(0).sum()) for record in records)


def rows_of(record: Record, start: int, end: int) -> Record:
    return {name: series[max(start, 0) : end] for name, series in record.items()}


def by_content(records: Sequence[Record], outputs: Outputs) -> list[Record]:
    """So that the order in which they were given does not matter."""
    return sorted(records, key=lambda record: [length(record), *(np.nansum(record[name]) for name in outputs)])


def hold_out(
    outputs: Outputs, warmup: int, records: Sequence[Record], fold: int = 0, folds: int = 1
) -> tuple[list[Record], list[Record]]:
    """A fifth of each record, for stopping: the last for fold 0, and earlier ones for the other folds.

    Of a table every fifth row is held out, since it may be sorted. Of many short records, every fifth is held out
    whole. There is none where that would be too little to judge by.
    """
    train, stop = [], []
    if not warmup:
        for record in records:
            is_held = np.arange(length(record)) % _HELD_OUT == (fold - 1) % _HELD_OUT
            for group, rows in ((train, ~is_held), (stop, is_held)):
                group.append({name: series[rows] for name, series in record.items()})
    elif 2 * _HELD_OUT * max(map(length, records)) <= sum(map(length, records)):
        for i, record in enumerate(by_content(records, outputs)):
            (stop if i % _HELD_OUT == fold * (_HELD_OUT - 1) // max(folds - 1, 1) else train).append(record)
    else:
        for record in records:
            size = length(record) // _HELD_OUT
            end = length(record) - round(fold / max(folds - 1, 1) * (length(record) - size))
            train += [rows_of(record, 0, end - size), rows_of(record, end, length(record))]
            stop.append(rows_of(record, end - size - warmup, end))
    train, stop = ([record for record in group if length(record) > warmup] for group in (train, stop))
    return (
        (train, stop) if train and scored_rows(outputs, warmup, stop) >= _LEAST_STOPPING_ROWS else (list(records), [])
    )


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
