"""The normal equations where every parameter acts on every signal, as in one block with several outputs or states.

The Jacobian's rows are added up in a few sums with random signs. J'J is then right on average, and near enough in every
direction to hardly slow Levenberg–Marquardt. The gradient is exact, and so is the optimum. One backward sweep over a
window gives all its sums, and their number does not grow with the records.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import Array, Flags, Floats, Ints
from ...graph.program import Program
from ...graph.rollout import Run
from ...threads import side_by_side
from ..windows import Windows
from .slopes import Rows, columns_of, gains, pull_back

SUMS = 32
"""Of each window."""
_SUMS_PER_PARAMETER = 8


@jax.jit
def _sweep(shift: Array, gains: Array, signs: Array, weights: Array, errors: Array) -> Array:
    """``[rows, sums + 1, signals]``: how each sum, and last the cost, depends on each kernel's result."""
    n, slots = gains.shape[1], len(shift)
    unshift = jax.nn.one_hot(shift, n + slots, dtype=gains.dtype)
    seeds = jnp.concatenate([signs * jnp.sqrt(weights)[:, None], (weights * errors)[:, None]], axis=1)

    def step(by_line: Array, given: Array) -> Array:
        (gain, seed), by_sources = given, by_line @ unshift
        back = (seed + by_sources[:, :n]) @ gain
        return back[:, n:] + by_sources[:, n:], back[:, :n]

    return jax.lax.scan(step, jnp.zeros((seeds.shape[1], slots)), (gains, seeds), reverse=True)[1]


class Sketch:
    def __init__(self, program: Program, free: Ints, rows: int, is_scored: Flags, windows: int) -> None:
        self._program, self._columns = program.resident, jax.device_put(columns_of(program, free))
        rng, (time, signal) = np.random.default_rng(0), np.nonzero(np.tile(is_scored, (rows, 1)))
        wanted = -(-_SUMS_PER_PARAMETER * len(free) // SUMS)
        # Few windows are each swept several times, over different rows. Many share their sums.
        sweeps = min(-(-wanted // windows), -(-len(time) // SUMS))
        sweep, place = np.divmod(rng.permutation(len(time)) % (sweeps * SUMS), SUMS)
        self._signs = np.zeros((sweeps, rows, SUMS, len(is_scored)))
        self._signs[sweep, time, place, signal] = rng.choice([-1.0, 1.0], len(time))
        self._flips = rng.choice([-1.0, 1.0], windows)
        self._groups = min(windows * sweeps, 2 * wanted)
        self._jacobian = np.zeros((0, len(free)))

    def _gathered(self, parts: Iterable[Floats], *shape: int) -> Floats:
        total = np.zeros((self._groups, SUMS, *shape))
        for i, part in enumerate(parts):
            total[i % self._groups] += self._flips[i // len(self._signs)] * part
        return total.reshape(-1, *shape)

    def normal(
        self, theta: Floats, batches: Sequence[tuple[Windows, int]], runs: Sequence[Run]
    ) -> tuple[Floats, Floats]:
        """J'WJ and J'We."""
        gradient, signs = np.zeros(len(self._columns)), jax.device_put(list(self._signs))

        def swept(job: tuple[Windows, Run, int]) -> list[Floats]:
            windows, run, i = job
            rows = jax.device_put(Rows(run.rows[i], run.lines[i], windows.exogenous[i], windows.forced[i]))
            errors = np.where(windows.weights[i] > 0, run.rows[i] - windows.targets[i], 0)
            local = gains(self._program, theta, rows)
            weights = [_sweep(self._program.shift, local, some, windows.weights[i], errors) for some in signs]
            return list(map(np.asarray, [pull_back(self._program, theta, self._columns, rows, w) for w in weights]))

        def parts() -> Iterator[Floats]:
            jobs = [
                (windows, run, i) for (windows, count), run in zip(batches, runs, strict=True) for i in range(count)
            ]
            for sums in chain.from_iterable(side_by_side(swept, jobs)):
                gradient[:] += sums[-1] / len(signs)
                yield sums[:-1]

        self._jacobian = self._gathered(parts(), len(gradient))
        return self._jacobian.T @ self._jacobian, gradient

    def times(self, batches: Sequence[tuple[Windows, int]], series: Iterable[Floats]) -> Floats:
        """About J'W `series`, with the J of the last `normal`. There is a ``[lanes, rows, signals]`` for each batch."""
        weighted = [
            np.where(w.weights > 0, np.sqrt(w.weights) * s, 0)[:n] for (w, n), s in zip(batches, series, strict=True)
        ]
        sums = np.tensordot(np.concatenate(weighted), self._signs, ((1, 2), (1, 3)))
        return self._gathered(sums.reshape(-1, SUMS)) @ self._jacobian
