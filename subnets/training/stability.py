"""Whether a graph has a mode that grows, and how the parameters move it."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg

from ..arrays import Floats, Ints
from ..graph.system import System
from .sketch import SUMS
from .slopes import Rows, columns_of, gains, pull_back

_TOLERANCE = 1e-8  # of growth in a row
_NUDGE = 1e-5


class _Case(NamedTuple):
    acts: Floats
    """One for each place in `theta` that counts, and else zero."""
    rows: Rows
    gains: Floats
    transition: Floats


class Guard:
    """Judges the assembled graph, linearised at a sample of rows and averaged over them.

    It must be stable near the data, and far from it, where only the linear paths act. Hidden states must also
    settle while readings correct them.
    """

    def __init__(self, system: System, free: Ints) -> None:
        graph, self._free = system.graph, free
        self._program, self._columns = jax.device_put((system.program, columns_of(system.program, free)))
        self._shift, self._spreads = system.program.shift, system.spreads(tap.signal for tap in graph.line)
        near, far = np.ones((2, len(system.theta)))
        for key, parameter in system.parameters.items():
            far[system.places[key][parameter.mask]] = not parameter.saturates
        self._acts = [near] if far.all() else [near, far]
        self._forced = [np.full(len(graph.row), np.nan)]
        if graph.states:
            self._forced.append(np.where(np.isin(graph.row, graph.outputs), 0, np.nan))

    def _cases(self, theta: Floats, sample: Rows) -> Iterator[_Case]:
        n, slots = sample.predicted.shape[1], len(self._shift)
        for acts in self._acts:
            for forced in self._forced:
                rows = sample._replace(forced=np.tile(forced, (len(sample.forced), 1)))
                local = np.asarray(gains(self._program, theta * acts, rows))
                transition = np.vstack([local[:, :, n:].mean(0), np.eye(slots)])[self._shift]
                yield _Case(acts, rows, local, transition * self._spreads / self._spreads[:, None])

    def passes(self, theta: Floats, sample: Rows) -> bool:
        return all(
            np.isfinite(case.transition).all()
            and np.abs(np.linalg.eigvals(case.transition)).max(initial=0) <= 1 + _TOLERANCE
            for case in self._cases(theta, sample)
        )

    def growing(self, theta: Floats, sample: Rows) -> tuple[Floats, Floats]:
        """By how much each unstable mode grows in a row, and the derivatives of that by the free parameters."""
        excess, slopes = [], []
        for case in self._cases(theta, sample):
            if case.transition.size and np.isfinite(case.transition).all():
                poles, left, right = scipy.linalg.eig(case.transition, left=True)
                for k in np.flatnonzero((np.abs(poles) > 1 + _TOLERANCE) & (poles.imag >= 0)):
                    w, v = left[:, k].conj() / self._spreads, right[:, k] * self._spreads
                    w = w * np.abs(poles[k]) / poles[k] / (w @ v)
                    excess.append(np.abs(poles[k]) - 1)
                    parts = [(w.real, v.real), *[(-w.imag, v.imag)] * bool(poles[k].imag)]
                    slopes.append(sum(self._slope(theta, case, *part) for part in parts))
        return np.array(excess), np.array(slopes)

    def _slope(self, theta: Floats, case: _Case, w: Floats, v: Floats) -> Floats:
        """Of w' transition v: how the derivative of w' step by the parameters changes along v."""
        (count, n), rows = case.rows.predicted.shape, case.rows
        weights = np.zeros((count, SUMS + 1, n))  # the sketch's shape, which is compiled already
        weights[:, 0] = np.bincount(self._shift, w, n + len(w))[:n] @ case.gains[:, :, :n] / count
        ends = []
        for nudge in (_NUDGE * v, -_NUDGE * v):
            moved = rows._replace(predicted=rows.predicted + case.gains[:, :, n:] @ nudge, lines=rows.lines + nudge)
            ends.append(np.asarray(pull_back(self._program, theta * case.acts, self._columns, moved, weights))[0])
        return (ends[0] - ends[1]) / (2 * _NUDGE) * case.acts[self._free]
