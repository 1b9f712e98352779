"""Hidden signals at the start of a record, estimated from the readings that follow."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from .rollout import PIECE, run
from .system import System
from .tape import Tape

_STEPS = 20
_NUDGE = 1e-6
# The model's error as a share of a signal's spread: as first assumed, and at least.
_FIRST_ERROR, _LEAST_ERROR = 0.1, 1e-4
_ALIKE = 8  # rows over which that error is taken to repeat itself


def with_estimated_start(system: System, tape: Tape, rows: int | None, theta: Floats) -> Tape:
    """`tape`, with the unknown starting values that best explain a free run over its first `rows`.

    They are drawn towards the values that it has, within a learned signal's spread, or else their own size or one.
    """
    graph, unknown = system.graph, tape.unknown
    most = PIECE if graph.states else 8 * PIECE  # a block's own states are corrected by the later readings anyway
    end = tape.lead + min(most if rows is None else max(rows, 1), most)
    forced, readings = tape.forced(1)[:end], tape.readings[:end].copy()
    forced[tape.lead :, [any(name in graph.states for name in graph.results(graph.owner[n])) for n in graph.row]] = (
        np.nan
    )
    if rows == 0 or not np.isfinite(readings[tape.lead :]).any():  # then the start is all there is to match
        readings[tape.lead] = np.where(unknown, np.nan, tape.start)
    scored = np.isfinite(readings) & np.isnan(forced)
    if not unknown.any() or not scored.any():
        return tape
    guess, spreads = tape.start[unknown], system.spreads(graph.row)
    is_learned = [graph.blocks[graph.owner[name]].scaled for name in graph.row]
    size = np.where(is_learned, spreads, np.maximum(np.abs(tape.start), 1))[unknown]

    def errors(z: Floats) -> Floats:
        forced[: tape.lead, unknown] = guess + size * z
        predicted = run(system.program, theta, tape.line, tape.exogenous[:end], forced).rows
        return ((predicted - readings) / spreads)[scored]

    with np.errstate(all="ignore"):
        z, variance = np.zeros(len(guess)), _FIRST_ERROR**2
        error = errors(z)
        for _ in range(_STEPS):
            slopes = np.column_stack([errors(z + nudge) - error for nudge in _NUDGE * np.eye(len(z))]) / _NUDGE
            if not np.isfinite(slopes).all():
                break
            gram, pull = slopes.T @ slopes, slopes.T @ (slopes @ z - error)
            aim, expected = z, error
            for _ in range(3):  # the less error is left, the less the guess counts
                aim = np.linalg.lstsq(gram + variance * np.eye(len(z)), pull)[0]
                expected = error + slopes @ (aim - z)
                if len(error) > 2 * len(z):
                    variance = max(np.mean(expected**2) * min(_ALIKE, len(error) / len(z)), _LEAST_ERROR**2)
            cost = error @ error + variance * z @ z
            trials = ((step, errors(step)) for step in (z + (aim - z) / 4**i for i in range(4)))
            better = next(((step, e) for step, e in trials if e @ e + variance * step @ step < cost), None)
            if better is None:
                break
            z, error = better
            if np.sum((error - expected) ** 2) < 0.01 * (error @ error) + _LEAST_ERROR**4:
                break
    start = tape.start.copy()
    start[unknown] = guess + size * z
    return replace(tape, start=start)
