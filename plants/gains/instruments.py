"""A low-order linear model of one output, by instrumental variables.

Under feedback an input follows the disturbances, and a fit takes their effect for its own. Here only the part of the
error that follows the instruments is minimised: changes of setpoint, and of inputs that no controller moves. The
disturbances are independent of those. The error is whitened first, so that drift does not drown the transients.

Each input acts through  gain (1 + lead time s) exp(-dead_time s) / (1 + time s + curve time² s²).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy

from ...subnets.arrays import Floats, bridged
from ...subnets.graph.tape import Record

GAIN, LOG_TIME, DEAD_TIME, LOG_CURVE, LEAD = range(5)
_FIRST_ORDER = (-8.0, 0.0)  # the last two, for no second pole and no zero
_FOR_EVER = 1e6  # rows
_WHITENING = 24
_EACH_LAG = 24  # up to which an instrument has a column for each
_DEAD_TIMES = (1, 2, 3, 4, 6, 8, 11, 14, 18, 23, 29, 36)


def response(edge: Floats, series: Floats) -> Floats:
    """Of one edge to `series`, from rest."""
    time, curve = np.exp(edge[[LOG_TIME, LOG_CURVE]])
    root = np.sqrt(complex(1 - 4 * curve))
    poles = np.exp(-2 / time / np.array([1 + root, 1 - root]))
    denominator = [1, -poles.sum().real, poles.prod().real]
    lead, (whole, part) = edge[LEAD] * time, divmod(edge[DEAD_TIME], 1)
    numerator = np.convolve([1 + lead, -lead], [1 - part, part]) * sum(denominator)
    filtered = scipy.signal.lfilter(numerator, denominator, series - series[0])
    return edge[GAIN] * (series[0] + np.r_[np.zeros(int(whole)), filtered][: len(series)])


@dataclass(frozen=True)
class Estimate:
    edges: Mapping[str, Floats]
    covariances: Mapping[str, Floats]

    def simulate(self, record: Record) -> Floats:
        return np.sum([response(edge, record[name]) for name, edge in self.edges.items()], axis=0)

    def with_ramp(self, name: str) -> Estimate:
        """With an edge that starts as it did, and goes on rising for ever."""
        edge = self.edges[name].copy()
        stretch = _FOR_EVER / np.exp(edge[LOG_TIME])
        edge[[GAIN, LEAD]] *= stretch, 1 / stretch
        edge[[LOG_TIME, LOG_CURVE]] += np.log(stretch), -np.log(stretch)
        return Estimate({**self.edges, name: edge}, self.covariances)

    def step(self, name: str, rows: int | None) -> tuple[float, float]:
        """The response to a unit step after `rows`, or at rest, and its standard error."""
        edge, covariance = self.edges[name], self.covariances[name]

        def at(edge: Floats) -> float:
            return float(edge[GAIN] if rows is None else response(edge, np.r_[0.0, np.ones(rows + 1)])[-1])

        slopes = scipy.optimize.approx_fprime(edge, at, 1e-6)
        return at(edge), float(np.sqrt(max(slopes @ covariance @ slopes, 1e-24)))


def _columns(changes: Floats, longest: int) -> Floats:
    """The latest changes one by one, and the earlier ones in ever longer sums."""
    edges = [*range(_EACH_LAG), *np.unique(np.geomspace(_EACH_LAG, max(longest, _EACH_LAG + 1), 12).astype(int))]
    level, time = np.r_[0, np.cumsum(changes)], np.arange(len(changes))[:, None] + 1
    past = level[np.maximum(time - edges, 0)]
    return np.column_stack([past[:, :-1] - past[:, 1:], past[:, -1]])


class Problem:
    def __init__(
        self,
        records: Sequence[Record],
        output: str,
        guesses: Mapping[str, tuple[float, int]],
        instruments: Sequence[Sequence[Floats]],
    ) -> None:
        """`guesses` has each input's likely time constant and least dead time. An instrument has changes by record."""
        self._records, self._guesses = records, guesses
        self._targets = [bridged(record[output]) for record in records]
        self.rows = max(map(len, self._targets))
        parts = []
        for i, target in enumerate(self._targets):
            columns = np.hstack(
                [np.zeros((len(target), 1)), *(_columns(each[i], self.rows // 8) for each in instruments)]
            )
            parts.append(columns[_WHITENING:] - columns[_WHITENING:].mean(0))
        columns = np.concatenate(parts)
        columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-12)
        strengths, directions = np.linalg.eigh(columns.T @ columns)
        self._basis = columns @ (directions[:, strengths > 1e-8] / np.sqrt(strengths[strengths > 1e-8]))
        self._filter, self._noise = np.r_[1.0, -1, np.zeros(_WHITENING - 1)], 1.0

    def _seen(self, parts: Sequence[Floats]) -> Floats:
        return np.concatenate([np.convolve(part, self._filter, "valid") for part in parts]) @ self._basis / self._noise

    def _errors(self, edges: Floats) -> list[Floats]:
        model = Estimate(dict(zip(self._guesses, edges, strict=True)), {})
        return [target - model.simulate(record) for target, record in zip(self._targets, self._records, strict=True)]

    def _whiten(self, edges: Floats) -> None:
        rows = np.concatenate(
            [
                np.lib.stride_tricks.sliding_window_view(e - e.mean(), _WHITENING + 1)[:, ::-1]
                for e in self._errors(edges)
            ]
        )
        self._filter = np.r_[1, -np.linalg.lstsq(rows[:, 1:], rows[:, 0], rcond=1e-8)[0]]
        self._noise = max(float((rows @ self._filter).std()), 1e-5)

    def _start(self) -> Floats:
        """First-order edges, the best on a grid, one input at a time."""
        edges = np.array([[1, np.log(time), least, *_FIRST_ORDER] for time, least in self._guesses.values()])
        target, times = self._seen(self._targets), np.log(np.geomspace(0.5, self.rows / 4, 9))
        ridge = 1e-4 * np.eye(len(edges))

        def seen(name: str, edge: Floats) -> Floats:
            return self._seen([response(edge, record[name]) for record in self._records])

        def fit(columns: Floats) -> tuple[float, Floats]:
            gains = np.linalg.solve(columns.T @ columns + ridge, columns.T @ target)
            return float(np.sum((target - columns @ gains) ** 2)), gains

        columns = np.column_stack([seen(name, edge) for name, edge in zip(self._guesses, edges, strict=True)])
        for i, (name, (_, least)) in [*enumerate(self._guesses.items())] * min(len(edges), 2):
            grid = [edges[i], *([1, t, least + d - 1, *_FIRST_ORDER] for t, d in product(times, _DEAD_TIMES))]
            costs = []
            for edge in grid:
                columns[:, i] = seen(name, np.array(edge))
                costs.append(fit(columns)[0] * (1 + 1e-9 * len(costs)))
            edges[i] = grid[np.argmin(costs)]
            columns[:, i] = seen(name, edges[i])
        edges[:, GAIN] = fit(columns)[1]
        return edges

    def _refined(self, edges: Floats, size: int, pinned: Mapping[str, float]) -> tuple[Floats, Floats, float]:
        """With the first `size` numbers of each edge free. Returns the edges, their covariance and the cost."""
        edges, free = edges.copy(), np.tile(np.arange(5) < size, (len(edges), 1))
        for i, name in enumerate(self._guesses):
            edges[i, GAIN], free[i, GAIN] = pinned.get(name, edges[i, GAIN]), name not in pinned
        times, least = np.array(list(self._guesses.values())).T
        # Weak priors, which decide only what the log does not.
        centre = np.column_stack([0 * times, np.log(times), least, *np.full((2, len(times)), [[-2], [0]])])
        width = np.array([1e3, 2, 20, 3, 1])
        low = np.column_stack([times - np.inf, np.full(len(times), -2), least, *np.full((2, len(times)), [[-9], [-3]])])
        high = np.tile([np.inf, np.log(100 * self.rows), least.max() + self.rows / 4, 4, 3], (len(times), 1))

        def misses(x: Floats) -> Floats:
            edges[free] = x
            return np.r_[self._seen(self._errors(edges)), ((edges - centre) / width)[free]]

        start = np.clip(edges, low + 1e-3, high - 1e-3)[free]
        fit = scipy.optimize.least_squares(
            misses, start, bounds=(low[free], high[free]), x_scale="jac", ftol=1e-4, max_nfev=40
        )
        cost, covariance = float(np.sum(misses(fit.x) ** 2)), np.zeros((edges.size,) * 2)
        # More error than noise would leave means that the form is too simple, and so is less to be trusted.
        misfit = max(cost / max(self._basis.shape[1] - len(start), 1), 1)
        covariance[np.ix_(free.ravel(), free.ravel())] = misfit * np.linalg.pinv(
            fit.jac.T @ fit.jac, 1e-15, hermitian=True
        )
        return edges, covariance, cost

    def solve(self, pinned: Mapping[str, float]) -> Estimate:
        """With some gains `pinned`. Second order is taken where it is clearly better."""
        edges = self._start()
        self._whiten(edges)
        edges = self._refined(edges, 3, pinned)[0]
        self._whiten(edges)
        edges, covariance, cost = self._refined(edges, 3, pinned)
        curved = edges.copy()
        curved[:, LOG_CURVE], curved[:, DEAD_TIME] = -2, edges[:, DEAD_TIME] * 0.7
        curved, _, curved_cost = self._refined(curved, 5, pinned)
        if curved_cost < cost - 6 * len(edges):
            self._whiten(curved)
            edges, covariance, _ = self._refined(curved, 5, pinned)
        parts = {name: covariance[5 * i : 5 * i + 5, 5 * i : 5 * i + 5] for i, name in enumerate(self._guesses)}
        return Estimate(dict(zip(self._guesses, edges, strict=True)), parts)
