"""Scales for signals that no log shows: the rates that nets give to balances, and what those nets read.

Such a net has no least-squares start. It starts silent, at the constant that best leads from each assay to the next,
and its spread is the change of that constant which would explain the errors that are left.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from ..arrays import Floats
from ..blocks.block import Outputs
from ..graph.rollout import run
from ..graph.system import Scale, System
from ..graph.tape import Record, Tape
from .data import measured_share
from .stage import tapes
from .windows import pinned

_SILENT = 1e-12  # a spread
_LEAST_SPREAD = 0.3  # of the constant
_LOST = 1e3  # the error of a run that is not finite


def _with(system: System, changes: Mapping[str, tuple[float, float]]) -> System:
    scales = {name: system.scales[name]._replace(centre=c, spread=s) for name, (c, s) in changes.items()}
    return replace(system, scales={**system.scales, **scales})


def _errors(system: System, judged: Sequence[Tape]) -> Floats:
    parts, spreads = [], system.spreads(system.graph.row)
    for tape in judged:
        for forced in pinned(system.graph, tape):
            rows = run(system.program, system.theta, tape.line, tape.exogenous, forced).rows
            parts.append(((rows - tape.readings) / spreads)[np.isfinite(tape.readings) & np.isnan(forced)])
    return np.clip(np.nan_to_num(np.concatenate(parts), nan=_LOST), -_LOST, _LOST)


def _with_constants(system: System, rates: Sequence[str], records: Sequence[Record]) -> System:
    judged = tapes(system, records)

    def errors(constants: Floats) -> Floats:
        return _errors(_with(system, {n: (c, _SILENT) for n, c in zip(rates, constants, strict=True)}), judged)

    # An equation may divide by a net's signal.
    start = min((np.full(len(rates), value) for value in (0.0, 1.0)), key=lambda c: np.sum(errors(c) ** 2))
    found = scipy.optimize.least_squares(errors, start, x_scale="jac", ftol=1e-3, max_nfev=30)
    squares = found.jac**2
    spreads = np.sqrt(found.fun**2 @ squares / (squares**2).sum(0))
    spreads = np.nan_to_num(np.fmax(spreads, _LEAST_SPREAD * np.abs(found.x)), posinf=0)
    return _with(system, {n: (float(c), float(s) or 1.0) for n, c, s in zip(rates, found.x, spreads, strict=True)})


def with_hidden_scales(system: System, learners: Collection[Outputs], records: Sequence[Record]) -> System:
    """For the nets among `learners`, as far as no other net relies on the scales that there are."""
    graph, used = system.graph, {True: set(), False: set()}
    for outputs, block in graph.blocks.items():
        used[outputs in learners] |= {*outputs, *(tap.signal for tap in block.taps(outputs))} if block.scaled else set()
    later = [{name: series[1:] for name, series in record.items()} for record in records]
    unread = [
        name
        for name in (*graph.outputs, *graph.derived)
        if name in used[True] - used[False] and measured_share(name, later) < (0.5 if name in graph.derived else 1e-12)
    ]
    rates = [name for name in unread if graph.blocks[graph.owner[name]].scaled]
    with np.errstate(all="ignore"):
        if rates:
            system = _with_constants(system, rates, records)
        if others := [name for name in unread if name not in rates]:
            rows = np.concatenate([tape.play(system, None).rows for tape in tapes(system, records)])
            system = _with(system, {name: Scale.of(rows[:, graph.row.index(name)])[:2] for name in others})
    return system
