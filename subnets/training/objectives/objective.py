"""What every trainer minimises: the weighted free-run error over windows, plus a ridge towards the start."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Flags, Floats
from ...graph.hidden import with_estimated_start
from ...graph.kernels import Key
from ...graph.rollout import Run, in_pieces
from ...graph.system import System
from ...graph.tape import Tape
from ...threads import side_by_side
from ..derivatives.curvature import Curvature
from ..derivatives.implicit import Implicit
from ..derivatives.slopes import Rows
from ..windows import Windows, batches
from .stability import Guard, sampled

# No signal is taken to be known better than this share of its spread, or a perfect fit would weigh infinitely.
_NOISE_FLOOR = 1e-5
_SHRINKAGES = (0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1)
_JUDGED = 128  # windows, from whose rows stability is judged
_RENEWED = 4  # records
_PROBE = 0.1  # of a step, for its second derivative
_CONVERGED = 1e-7  # relative fall in cost
_MOST_ALIKE = 0.98


class Point(NamedTuple):
    x: Floats
    """The free parameters' distance from their start, in units of their sizes."""
    squares: Floats
    """Each signal's sum of squared errors."""
    runs: list[Run]
    shifts: Array = None
    """Of the windows' first states, where an objective fits them."""


class Objective:
    _short_runs, _is_pinned = True, False
    lacks_slopes = False
    """Set by a trainer that met a point where the cost is finite and its derivatives are not."""

    def __init__(
        self,
        system: System,
        keys: Collection[Key],
        tapes: Sequence[Tape],
        window: int | None,
        *,
        stable: bool = False,
        looseness: float = 1,
    ) -> None:
        self.program, self._start = system.program, system.theta
        self.free, self._arrays, priors, self.sizes, *bounds = system.free(keys)
        self._least, self._most = (np.array(bounds) - self._start[self.free]) / self.sizes
        self._bounds = bounds
        self._priors = looseness * priors / self.sizes
        self.ridge = self._priors**-2
        self._guard = Guard(system, self.free, max(len(tape.readings) for tape in tapes)) if stable else None
        self._is_one_block = [block.is_rate for block in system.graph.blocks.values()] == [False]
        self._system, self._keys, self._guesses, self._window = system, keys, tapes, window
        self._tapes = [with_estimated_start(system, tape, None, self._start) for tape in tapes]
        self._turns = cycle(range(len(tapes)))
        self._has_hidden = any(tape.unknown.any() for tape in tapes)
        self._cut(self._start)
        self._variances = system.spreads(system.graph.row) ** 2
        self._weights = 1 / self._variances

    def _cut(self, theta: Floats) -> None:
        windowed, whole = "long and short" if self._short_runs else "long", "pinned" if self._is_pinned else "whole"
        self._batches = batches(self._system, self._tapes, self._window, theta, windowed if self._window else whole)
        self._counts = np.sum([windows.weights.sum((0, 1)) for windows, _ in self._batches], axis=0)

    def phases(self) -> Iterator[bool]:
        """Easier problems may lead up to the real one. Each is set up in turn, and says whether it is the last."""
        yield True

    def _from_assay_to_assay(self) -> Iterator[bool]:
        """A poor start can lead a whole batch astray, and leave no slope to come back by. Windows are safe."""
        self._is_pinned = not self._window and bool(self._system.graph.line)
        self._cut(self._start)
        yield False
        self._is_pinned = False
        self._cut(self._start)
        vars(self).pop("_curvature", None)

    def is_converged(self, fall: float, cost: float) -> bool:
        return fall < _CONVERGED * cost

    def bounded(self, x: Floats) -> Floats:
        return np.clip(x, self._least, self._most)

    def theta(self, x: Floats) -> Floats:
        theta = self._start.copy()
        theta[self.free] = np.clip(theta[self.free] + x * self.sizes, *self._bounds)
        return theta

    def _runs(self, x: Floats, batches: Sequence[Windows] = ()) -> list[Run]:
        theta, batches = self.theta(x), batches or [windows for windows, _ in self._batches]
        return list(side_by_side(lambda w: in_pieces(self.program, theta, w.line, w.exogenous, w.forced), batches))

    def _errors(self, runs: Sequence[Run]) -> Iterator[tuple[Floats, Floats]]:
        """Each batch's, with their weights."""
        for (windows, _), run in zip(self._batches, runs, strict=True):
            yield np.where(windows.weights > 0, run.rows - windows.targets, 0), windows.weights

    def _scored(self, x: Floats, runs: list[Run]) -> Point:
        squares = np.sum([(weights * errors**2).sum((0, 1)) for errors, weights in self._errors(runs)], axis=0)
        return Point(x, np.where(np.isnan(squares), np.inf, squares), runs)

    def at(self, x: Floats) -> Point:
        return self._scored(x := self.bounded(x), self._runs(x))

    def alike(self, point: Point) -> Floats:
        """For each signal, how many readings in a row tell as much as one, since their errors follow each other."""
        errors, weights = (np.concatenate(part) for part in zip(*self._errors(point.runs), strict=True))
        series = [errors[..., i][weights[..., i] > 0] for i in range(len(self._counts))]
        likeness = np.nan_to_num([e[1:] @ e[:-1] / (e @ e + 1e-300) for e in series])
        chance = np.array([len(errors) + 2 for errors in series]) ** -0.5
        likeness = np.clip((likeness - chance) / (1 - chance), 0, _MOST_ALIKE)
        return (1 + likeness) / (1 - likeness)

    def _sample(self, point: Point) -> None:
        if self._guard:
            pairs = zip(self._batches, point.runs, strict=True)
            lanes = [(windows, run, lane) for (windows, count), run in pairs for lane in range(count)]
            self._rows = sampled(
                Rows(*(array[lane] for array in (run.rows, run.lines, windows.exogenous, windows.forced)))
                for windows, run, lane in lanes[:: -(-len(lanes) // _JUDGED)]
            )

    def is_stable(self, x: Floats) -> bool:
        """Or allowed not to be."""
        return self._guard is None or self._guard.passes(self.theta(x), self._rows)

    def growing(self, x: Floats) -> tuple[Floats, Floats]:
        """By how much each unstable mode grows in a row, and the derivatives of that by `x`."""
        assert self._guard
        excess, slopes = self._guard.growing(self.theta(x), self._rows)
        return excess, slopes.reshape(-1, len(x)) * self.sizes

    def first_point(self) -> Point:
        """The start. If it is unstable or runs away from the data, the regularised blocks are shrunk towards zero.

        That is all of them, or those of the unstable loops, whichever does better.
        """
        point = self.at(np.zeros(len(self.free)))
        self._sample(point)
        if self.ridge.any() and (self.error(point) > 1 or not self.is_stable(point.x)):
            inward = -self._start[self.free] * (self.ridge > 0) / self.sizes
            graph, slots = self._system.graph, self._guard.restless(self._start, self._rows) if self._guard else ()
            blocks = {graph.owner[graph.line[i].signal] for i in slots}
            is_restless = np.array([key[0] in blocks for key in self._system.parameters if key in self._keys])[
                self._arrays
            ]
            ways = [inward, *[inward * is_restless] * bool(is_restless.any() and not is_restless.all())]
            shrunk = (self.at(share * way) for way in ways for share in _SHRINKAGES)
            point = min(shrunk, key=lambda point: (not self.is_stable(point.x), self.error(point)))
            self._start = self.theta(point.x)
        point = point._replace(x=np.zeros(len(self.free)))
        if not self.is_stable(point.x):  # through blocks that are not being trained
            self._guard = None
        return point

    def error(self, point: Point) -> float:
        """The mean squared error over the windows, with signals scaled by their spread."""
        return float((point.squares / self._variances).sum() / max(np.sum(self._counts), 1))

    def _levels(self, point: Point) -> Floats:
        return np.maximum(point.squares / np.maximum(self._counts, 1) / self._variances, _NOISE_FLOOR**2)

    def level(self, point: Point) -> float:
        """The geometric mean of the signals' scaled mean squared errors."""
        return float(np.exp(np.average(np.log(self._levels(point)), weights=self._counts + 1e-9)))

    def cost(self, point: Point) -> float:
        return float(self._weights @ point.squares + self.ridge @ point.x**2)

    def renew(self, point: Point) -> Point:
        """Estimate the hidden states, the noise levels and the priors' widths at `point`.

        Each signal is weighed by its own error, as in maximum likelihood. The outputs of one block compete for its
        neurons, and there the hardest would get none, so they are weighed by the root of that. An array's prior widens
        once the data has moved its entries, so that a tight one does not hold back a strong nonlinearity.
        """
        if self._has_hidden:
            system, theta, count = self._system, self.theta(point.x), len(self._tapes)
            # Readings correct a block's own states anyway, so there a few records at a time are enough.
            for i in islice(self._turns, min(count, _RENEWED) if system.graph.states else count):
                self._tapes[i] = with_estimated_start(system, self._guesses[i], None, theta)
            self._cut(theta)
            point = self.at(point.x)
        self._sample(point)
        if self._guard:
            self._guard.narrow(self.theta(point.x), self._rows)
        moved = np.bincount(self._arrays, point.x**2) / np.maximum(np.bincount(self._arrays), 1)
        self.ridge = 1 / (self._priors**2 + moved[self._arrays])
        levels = self._levels(point)
        self._weights = 1 / self._variances / (np.sqrt(levels * self.level(point)) if self._is_one_block else levels)
        return point

    def weighted(self) -> list[tuple[Windows, int]]:
        return [(w._replace(weights=w.weights * self._weights), count) for w, count in self._batches]

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature(self.program, self.free, self._batches, self._counts > 0, is_one_block=self._is_one_block)

    def _squares_normal(self, point: Point) -> tuple[Floats | Implicit, Floats]:
        return self._curvature.normal(self.theta(point.x), self.weighted(), point.runs)

    def _held(self, point: Point, gradient: Floats) -> Flags:
        return np.where(gradient > 0, point.x <= self._least, point.x >= self._most)

    def normal(self, point: Point) -> tuple[Floats | Implicit, Floats]:
        """Half the cost's Gauss–Newton Hessian, and half its gradient. What presses on a bound is held there."""
        hessian, gradient = self._squares_normal(point)
        gradient = gradient * self.sizes + self.ridge * point.x
        held = self._held(point, gradient)
        sizes, added = self.sizes * ~held, self.ridge + held * hessian.diagonal() * self.sizes**2
        if isinstance(hessian, Implicit):
            return hessian.scaled(sizes, added), gradient * ~held
        if (sizes != 1).any():
            hessian *= np.outer(sizes, sizes)
        hessian.flat[:: len(hessian) + 1] += added
        return hessian, gradient * ~held

    def bending(self, point: Point, step: Floats) -> Floats | None:
        """J'W times the errors' second derivative along `step`, where J is at hand."""
        if not self._curvature.bends:
            return None
        some, runs = [windows for windows, _ in self._curvature.some(self._batches)], self._curvature.some(point.runs)
        sides = zip(
            self._runs(point.x + _PROBE * step, some), runs, self._runs(point.x - _PROBE * step, some), strict=True
        )
        curves = [(a.rows - 2 * b.rows + c.rows) / _PROBE**2 for a, b, c in sides]
        return self._curvature.times(self.weighted(), curves) * self.sizes
