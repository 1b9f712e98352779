"""Where a run starts."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Floats
from ..errors import DataError
from .hidden import with_estimated_start
from .rollout import PIECE, run
from .system import System
from .tape import Record, Tape, lagged, now

_SETTLING_ROWS = 256 * PIECE


def settle(system: System, known: Mapping[str, float]) -> dict[str, float]:
    """The predicted signals that come to rest while the inputs and the `known` signals are held."""
    graph = system.graph
    held = {name: np.full(PIECE, known.get(name, np.nan)) for name in (*graph.inputs, *graph.outputs)}
    exogenous, forced = lagged(held, graph.exogenous), lagged(held, now(graph.row))
    line = np.array([known.get(name, system.scales[name].centre) for name, _ in graph.line])
    resting, rows = np.zeros(len(graph.row), bool), forced
    for _ in range(_SETTLING_ROWS // PIECE):
        rows, lines, _ = run(system.program, system.theta, line, exogenous, forced)
        line = lines[-1]
        with np.errstate(invalid="ignore", over="ignore"):
            resting = np.ptp(rows, axis=0) <= 1e-9 * system.spreads(graph.row)
        if resting.all() or not np.isfinite(rows[-1]).all():
            break
    return {name: float(value) for name, value, rests in zip(graph.row, rows[-1], resting, strict=True) if rests}


def tape_of(system: System, record: Record, rows: int | None, given: Mapping[str, float], *, at_rest: bool) -> Tape:
    """A record's tape, with a first value for each signal that has dynamics.

    In order of preference: `given`, that row's reading, the block's own initial value, the first reading within `rows`,
    where the training runs began, the value `at_rest` under the first inputs, and the training mean. For a hidden
    signal, the last two are only guesses, which `with_estimated_start` improves.
    """
    graph, start = system.graph, {}
    dynamic = [name for name in (*graph.outputs, *graph.states) if name not in graph.static]
    for name in graph.outputs:
        readings = record[name][:rows]
        stated = graph.blocks[graph.owner[name]].initial_values(graph.owner[name]).get(name, np.nan)
        later = [stated, *readings[np.isfinite(readings)][:1], system.scales[name].first] if name in dynamic else []
        for value in (given.get(name, np.nan), *readings[:1], *later):
            if np.isfinite(value):
                start.setdefault(name, float(value))
    unknown = [name for name in dynamic if name not in start]
    hidden = [name for name in unknown if np.isinf(system.scales[name].high)]
    # A balance that no log shows has no training mean.
    balances = [name for name in hidden if graph.blocks[graph.owner[name]].is_rate]
    if balances or (at_rest and unknown):
        # Readings held against the model's own rest would wind its hidden states up without end.
        held = {name: value for name, value in start.items() if graph.results(graph.owner[name]) == graph.owner[name]}
        rest = settle(system, {name: record[name][0] for name in graph.inputs} | held)
        start |= {name: rest[name] for name in (unknown if at_rest else balances) if name in rest}
    measured = [name for name in graph.outputs if np.isfinite(record[name][1:rows]).any()]
    for name in balances:
        if name not in start and not any(name in graph.delays(other) for other in measured):
            raise DataError(
                f"{name!r} is never measured, so it needs a starting value: give its block initial=. "
                "If it is measured, check that its column has exactly this name."
            )
    start = {name: system.scales[name].centre for name in unknown} | start
    return Tape.of(system, record, start, hidden)


def line_at(system: System, point: Mapping[str, float]) -> tuple[Floats, Floats]:
    """The delay line and the row of a plant that has long been at `point`; outputs that it lacks are at rest."""
    record = {name: np.array([point.get(name, np.nan)]) for name in (*system.graph.inputs, *system.graph.outputs)}
    tape = with_estimated_start(system, tape_of(system, record, 1, {}, at_rest=True), 1, system.theta)
    rows, lines, _ = tape.play(system, 1)
    return lines[-1], rows[-1]
