"""The objective for physics parameters, and their covariance.

A run starts from a reading, whose noise a growing culture amplifies and a level keeps for ever. So each window's first
state may shift, at the cost of one more squared error. The shifts are eliminated window by window: with the Gram matrix
of the sensitivities [[A, B], [B', C]], by parameters and by shifts, the parameters' Hessian is A - B C⁻¹ B'.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Floats, Ints
from ...graph.rollout import Run
from ...threads import side_by_side
from ..derivatives.direct import sensitivities
from .objective import Objective, Point

_FIRMER = 3  # the most in one step, so that the shifts have time to whiten the errors
_ROUGHLY = 0.01  # the relative fall in cost that ends the first phase
_SETTLING = 5  # steps of the shifts alone
_SHARES = (1, 0.3, 0)
_NULL = 1e-11  # an eigenvalue of the Hessian, scaled to a unit diagonal, that is only rounding


class Spread(NamedTuple):
    """Of the free parameters."""

    errors: Floats
    """Standard errors. Infinite where the readings do not change along some combination that includes it."""
    correlations: Floats
    freedom: float


class Calibration(Objective):
    _short_runs = False
    _is_shifting = False
    _firmness: Array = 1
    _shifts: Array = None

    @cached_property
    def _shifted(self) -> Ints:
        """The places in the row of the states that start from a reading or a guess."""
        graph = self._system.graph
        is_rate = np.array([graph.blocks[graph.owner[name]].is_rate for name in graph.row])
        is_guessed = np.any([tape.unknown for tape in self._tapes], axis=0) & (not graph.states)
        # A start that the runs share, or that is just zero, comes from their recipe and not from a noisy reading.
        starts = np.array([tape.start for tape in self._tapes])
        tallies = [np.unique_counts(column) for column in starts.T]
        is_recipe = np.array(
            [counts[(counts > 1) | (values == 0)].sum() > len(starts) / 2 for values, counts in tallies]
        )
        is_whole = all(len(tape.readings) <= self._batches[0][0].forced.shape[1] for tape in self._tapes)
        return np.flatnonzero(is_rate & (self._counts > 0) & ~(is_recipe & is_whole) | is_guessed)

    @cached_property
    def _seeds(self) -> Floats:
        graph = self._system.graph
        owners = [*range(len(graph.row)), *(graph.row.index(tap.signal) for tap in graph.line)]
        return np.equal.outer(owners, self._shifted).astype(float)

    def phases(self) -> Iterator[bool]:
        """Far from the optimum, shifts would soak up what the parameters get wrong."""
        yield from self._from_assay_to_assay()
        self._let_shift()
        yield True

    def _let_shift(self) -> None:
        self._firmness = np.ones(len(self._counts))
        self._is_shifting, self._has_hidden = True, self._has_hidden and bool(self._system.graph.states)
        self._shifts = np.zeros((len(self._batches), len(self._batches[0][0].line), len(self._shifted)))
        self._from, self._own_step = np.zeros(len(self.free)), 0 * self._shifts
        self._following = np.zeros((*self._shifts.shape, len(self.free)))

    def is_converged(self, fall: float, cost: float) -> bool:
        return super().is_converged(fall, cost) if self._is_shifting else fall < _ROUGHLY * cost

    def _shifted_runs(self, x: Floats, shifts: Floats) -> list[Run]:
        pairs, n = zip(self._batches, shifts @ self._seeds.T, strict=True), len(self._counts)
        return self._runs(
            x, [w._replace(forced=w.forced + by[:, None, :n], line=w.line + by[:, n:]) for (w, _), by in pairs]
        )

    def at(self, x: Floats) -> Point:
        """The shifts follow `x` as the last normal equations expect. Each window takes what helps of its own step."""
        if not (self._is_shifting and len(self._shifted)):
            return super().at(x)._replace(shifts=self._shifts)
        x = self.bounded(x)
        tries = self._shifts + self._following @ (x - self._from) + np.multiply.outer(_SHARES, self._own_step)
        costs = (tries**2 * (self._weights * self._firmness)[self._shifted]).sum(-1)
        for cost, shifts in zip(costs, tries, strict=True):
            cost += [
                (weights * e**2).sum(1) @ self._weights for e, weights in self._errors(self._shifted_runs(x, shifts))
            ]
        shifts = np.take_along_axis(tries, np.nan_to_num(costs, nan=np.inf).argmin(0)[None, ..., None], 0)[0]
        point = self._scored(x, self._shifted_runs(x, shifts))
        point.squares[self._shifted] += self._firmness[self._shifted] * (shifts**2).sum((0, 1))
        return point._replace(shifts=shifts)

    def _grams(self, point: Point) -> Floats:
        """``[batches, lanes, 2, m, m]``, of the sensitivities and last the errors; then also weighted by the errors."""
        theta, dense, m = self.theta(point.x), self._curvature.sparsity.dense, len(self.free) + len(self._shifted) + 1
        grams = np.zeros((len(self._batches), len(point.runs[0].rows), 2, m, m))

        def fill(batch: Array) -> None:
            own, (windows, count), run, (errors, _) = batch
            for place, slopes in sensitivities(self.program, dense, theta, windows, run, count, self._seeds):
                weights, error = windows.weights[place][..., None], errors[place][..., None]
                both = np.where(weights > 0, np.concatenate([slopes, error], -1), 0)
                for i, roots in enumerate((np.sqrt(weights), weights * error)):
                    flat = (roots * both).reshape(count, -1, m)
                    own[:count, i] += flat.swapaxes(1, 2) @ flat

        list(side_by_side(fill, zip(grams, self.weighted(), point.runs, self._errors(point.runs), strict=True)))
        return grams

    def _eliminated(self, point: Point) -> tuple[Floats, Floats, Floats]:
        """The Hessian, the gradient, and the gradient's variance as the errors themselves show it."""
        free, grams = len(self.free), self._grams(point)
        gram, meat = np.moveaxis(grams, 2, 0)
        gradient, own = gram[..., :-1, -1], np.diag((self._weights * self._firmness)[self._shifted])
        result = np.broadcast_to(np.eye(free, gram.shape[-1] - 1), (*gram.shape[:2], free, gram.shape[-1] - 1)).copy()
        if self._is_shifting and np.isfinite(grams).all():
            gram[..., free:-1, free:-1] += own
            meat[..., free:-1, free:-1] += own
            gradient[..., free:] += point.shifts @ own
            solved = -np.linalg.solve(gram[..., free:-1, free:-1], gram[..., free:-1, [*range(free), -1]])
            self._shifts, self._from = point.shifts, point.x
            self._following, self._own_step = solved[..., :-1] * self.sizes, solved[..., -1]
            result[..., free:] = solved[..., :-1].swapaxes(-1, -2)
        hessian, variance = ((result @ m[..., :-1, :-1] @ result.swapaxes(-1, -2)).sum((0, 1)) for m in (gram, meat))
        return hessian, (result @ gradient[..., None]).sum((0, 1))[:, 0], variance

    def _squares_normal(self, point: Point) -> tuple[Floats, Floats]:
        return self._eliminated(point)[:2]

    def _surer(self, point: Point) -> Floats:
        """The variance of the errors, over that of a first reading.

        Errors that follow each other are the model's, and no part of a reading's noise. Nor can first readings be
        noisier than the runs' starts are apart: assays are often best at the small end.
        """
        alike, apart = self.alike(point), np.var([tape.start for tape in self._tapes], axis=0) * (len(self._tapes) > 2)
        closeness = point.squares / np.maximum(self._counts, 1) / np.where(apart > 0, apart, np.inf)
        return np.fmax(alike * (1 + alike) / 2, closeness)

    def renew(self, point: Point) -> Point:
        if self._is_shifting:
            before, squares = self._firmness, point.squares.copy()
            self._firmness = np.minimum(self._surer(point), _FIRMER * before) if point.shifts.any() else before
            squares[self._shifted] += (self._firmness - before)[self._shifted] * (point.shifts**2).sum((0, 1))
            point = point._replace(squares=squares)
        point = super().renew(point)
        # A hidden state has no reading to hold it. It may shift by about its own size.
        unread = self._shifted[self._counts[self._shifted] == 0]
        self._weights[unread] = np.maximum(np.abs(self._tapes[0].start[unread]), 1) ** -2
        return point

    def spread(self) -> Spread | None:
        """At the start, which is taken for the optimum. None if the derivatives there are not finite.

        Each error is the larger of the usual one and White's, which allows for noise that grows with the signal. Both
        grow with the likeness of neighbouring errors, so that a model that misses for long is not taken to be sure.
        """
        self.renew(self.at(x := np.zeros(len(self.free))))
        self._let_shift()
        for _ in range(_SETTLING):
            self._eliminated(self.renew(self.at(x)))
        point = self.renew(self.at(x))
        hessian, _, variance = self._eliminated(point)
        if not np.isfinite([hessian, variance]).all():
            return None
        hessian, variance = (
            part * np.outer(self.sizes, self.sizes) + np.diag(self.ridge) for part in (hessian, variance)
        )
        sizes = np.where(hessian.diagonal() > 0, np.sqrt(np.abs(hessian.diagonal())), 1)
        values, vectors = np.linalg.eigh(hessian / np.outer(sizes, sizes))
        inverse = vectors / np.maximum(values, _NULL) @ vectors.T / np.outer(sizes, sizes)
        is_lost = (vectors[:, values < _NULL] ** 2).sum(1) > 1e-6
        alike = float(np.average(self.alike(point), weights=self._counts + 1e-9))
        freedom = max(self._counts.sum() - len(x) + self.ridge @ inverse.diagonal(), 1e-9)
        variances = np.maximum(inverse.diagonal(), (inverse @ variance @ inverse).diagonal())
        errors = np.where(is_lost, np.inf, np.sqrt(variances * alike * self._counts.sum() / freedom) * self.sizes)
        return Spread(errors, inverse / np.sqrt(np.outer(*[inverse.diagonal()] * 2)), max(freedom / alike, 1))
