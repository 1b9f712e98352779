"""Whether a graph has a mode that grows, and how the parameters move it."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import jax
import numpy as np
import scipy

from ...arrays import Floats, Ints
from ...graph.rollout import PIECE
from ...graph.system import System
from ..derivatives.sketch import SUMS
from ..derivatives.slopes import Rows, columns_of, gains, pull_back

_TOLERANCE = 1e-8  # of growth in a row
_FEW_SLOTS = 20
_NUDGE = 1e-5
_SLOWER, _QUICK = 4, 0.03  # how many times; and a decay in a row that is always allowed


class _Case(NamedTuple):
    acts: Floats
    """One for each place in `theta` that counts, and else zero."""
    rows: Rows
    gains: Floats
    transition: Floats
    limit: float


def _loops(transition: Floats, few: int = _FEW_SLOTS) -> list[Ints]:
    """The slots of each feedback loop. A long chain, taken whole, would round their modes to nonsense."""
    if len(transition) <= few:
        return [np.arange(len(transition))] * bool(len(transition))
    count, labels = scipy.sparse.csgraph.connected_components(transition != 0, connection="strong")
    return [np.flatnonzero(labels == i) for i in range(count)]


def radius_of(transition: Floats) -> float:
    if not np.isfinite(transition).all():
        return np.inf
    return float(max((np.abs(np.linalg.eigvals(transition[s][:, s])).max() for s in _loops(transition)), default=0))


def _slower(radius: float, rows: float) -> float:
    """The radius of a mode some times slower. One that would outlast half of `rows` may as well integrate."""
    decay = max(1 - radius, 0) / _SLOWER
    return 1 - min(decay, _QUICK) if decay > 2 / rows else 1


def sampled(parts: Iterable[Rows]) -> Rows:
    """Rows from all over the data, at which to judge."""
    rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    chosen = np.linspace(0, len(rows.lines) - 1, PIECE).astype(int)
    return Rows(*(np.nan_to_num(array[chosen], posinf=0, neginf=0) for array in rows))


class Guard:
    """Judges the assembled graph, linearised at a sample of rows and averaged over them.

    It must be stable near the data. Far from it only the linear paths act, and they may not be much slower, or a
    saturated net would drive them a long way. Hidden states must also settle while readings correct them.
    """

    def __init__(self, system: System, free: Ints, rows: float = np.inf) -> None:
        graph, self._free = system.graph, free
        self._program, self._columns = system.program.resident, jax.device_put(columns_of(system.program, free))
        self._shift, self._spreads = system.program.shift, system.spreads(tap.signal for tap in graph.line)
        near, far = np.ones((2, len(system.theta)))
        for key, parameter in system.parameters.items():
            far[system.places[key][parameter.mask]] = not parameter.saturates
        self._acts = [near] if far.all() else [near, far]
        self._forced = [np.full(len(graph.row), np.nan)]
        if graph.states:
            self._forced.append(np.where(np.isin(graph.row, graph.outputs), 0, np.nan))
        self._has_states, self._rows, self._slowest = bool(graph.states), rows, None
        self._limits = [1.0] * len(self._acts) * len(self._forced)

    def _cases(self, theta: Floats, sample: Rows) -> Iterator[_Case]:
        n, slots = sample.predicted.shape[1], len(self._shift)
        for (acts, forced), limit in zip(product(self._acts, self._forced), self._limits, strict=True):
            rows = sample._replace(forced=np.tile(forced, (len(sample.forced), 1)))
            local = np.asarray(gains(self._program, theta * acts, rows))
            transition = np.vstack([local[:, :, n:].mean(0), np.eye(slots)])[self._shift]
            yield _Case(acts, rows, local, transition * self._spreads / self._spreads[:, None], limit)

    def narrow(self, theta: Floats, sample: Rows) -> None:
        """Set the limits for the steps from `theta`, which meets them."""
        radii = [radius_of(case.transition) for case in self._cases(theta, sample)]
        # Hidden states can mimic drift with a slow mode, whose gain the windows are too short to show.
        if self._has_states and self._slowest is None:
            self._slowest = _slower(radii[0], self._rows)
        far = _slower(radii[0], np.inf)
        limits = [1 if acts.all() else far for acts in self._acts for _ in self._forced]
        self._limits = [min(max(min(limit, self._slowest or 1), r), 1) for limit, r in zip(limits, radii, strict=True)]

    def passes(self, theta: Floats, sample: Rows) -> bool:
        return all(radius_of(case.transition) <= case.limit + _TOLERANCE for case in self._cases(theta, sample))

    def restless(self, theta: Floats, sample: Rows) -> set[int]:
        """The slots of the loops that pass their limits."""
        loops = ((s, case) for case in self._cases(theta, sample) for s in _loops(case.transition, 0))
        return {int(i) for s, case in loops if radius_of(case.transition[s][:, s]) > case.limit + _TOLERANCE for i in s}

    def growing(self, theta: Floats, sample: Rows) -> tuple[Floats, Floats]:
        """By how much each mode passes its limit, and the derivatives of that by the free parameters."""
        excess, slopes = [], []
        for case in self._cases(theta, sample):
            for slots in _loops(case.transition) if np.isfinite(case.transition).all() else ():
                poles, *vectors = scipy.linalg.eig(case.transition[slots][:, slots], left=True)
                left, right = np.eye(len(case.transition))[:, slots] @ vectors
                for k in np.flatnonzero((np.abs(poles) > case.limit + _TOLERANCE) & (poles.imag >= 0)):
                    w, v = left[:, k].conj() / self._spreads, right[:, k] * self._spreads
                    w = w * np.abs(poles[k]) / poles[k] / (w @ v)
                    excess.append(np.abs(poles[k]) - case.limit)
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
