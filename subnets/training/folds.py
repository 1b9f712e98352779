"""Folds within a fit. They hide readings and cut no record, so that every run can still start at its beginning."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..arrays import Flags, Ints
from ..graph.tape import Record, length
from ..graph.wiring import Graph
from .data import by_content

_FOLDS = 5


def _is_smooth(records: Sequence[Record], inputs: Sequence[str]) -> bool:
    """Whether every input follows its last value, so that neighbouring rows would give each other away."""
    series = [record[name] for record in records if length(record) > 1 for name in inputs]
    return all(np.diff(one).var() < 0.5 * one.var() for one in series)


def _scored(graph: Graph, record: Record) -> Flags:
    """``[outputs, rows]``: the readings, less those from which a run starts."""
    is_read = np.isfinite([record[name] for name in graph.outputs])
    is_later = (is_read.cumsum(1) > 1) & (np.arange(length(record)) >= graph.warmup)
    return is_read & is_later if graph.memory else is_read


def _owners(graph: Graph, records: Sequence[Record], scored: Sequence[Flags]) -> list[Ints]:
    """Each row's fold: by run, by stretch of a run, or in turn down a table."""
    lengths, places = list(map(length, records)), np.concatenate([own.any(0) for own in scored]).cumsum()
    if len(records) > 2:
        owners = np.repeat(np.arange(len(records)) % _FOLDS, lengths)
    elif graph.memory or _is_smooth(records, graph.inputs):
        owners = np.maximum(places - 1, 0) * _FOLDS // max(places[-1], 1)
    else:
        owners = places % _FOLDS
    return np.split(owners, np.cumsum(lengths)[:-1])


def folds_of(graph: Graph, records: Sequence[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """For each fold, the records without its readings, and those with only them."""

    def without(record: Record, hidden: Flags) -> Record:
        return {**record, **{n: np.where(own, np.nan, record[n]) for n, own in zip(graph.outputs, hidden, strict=True)}}

    records = by_content(records, graph.outputs)
    scored = [_scored(graph, record) for record in records]
    parts = list(zip(records, scored, _owners(graph, records, scored), strict=True))
    for fold in range(_FOLDS):
        train = [without(record, own & (owner == fold)) for record, own, owner in parts]
        held = [without(record, own & (owner != fold)) for record, own, owner in parts if own[:, owner == fold].any()]
        if held and any(own[:, owner != fold].any() for _, own, owner in parts):
            yield train, held
