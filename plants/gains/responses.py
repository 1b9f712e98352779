"""A model's responses to steps in its inputs, the gains that they end in, and its blocks' coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import numpy as np

from ...subnets.arrays import Flags, Floats
from ...subnets.blocks.block import Outputs
from ...subnets.compiling import float64
from ...subnets.graph.kernels import Scaled
from ...subnets.graph.start import tape_of
from ...subnets.graph.system import System, declared

_LENGTHS = (127, 1023, 4095)  # rows, tried in turn
_STEP = 0.2  # of an input's standard deviation, either way
_SETTLED, _AT_REST = 0.05, 0.01  # of the largest change
SHORTEST_HORIZON, LONGEST_HORIZON = 10, 200


@dataclass(frozen=True)
class Responses:
    inputs: Sequence[str]
    outputs: Sequence[str]
    curves: Floats
    """``[rows, outputs, inputs]``, per unit of the input. The step is in row 0."""
    sizes: Floats
    """``[outputs, inputs]``: a gain that takes one standard deviation of the input to one of the output."""

    def of(self, inputs: Sequence[str]) -> Responses:
        columns = [self.inputs.index(name) for name in inputs]
        return Responses(inputs, self.outputs, self.curves[..., columns], self.sizes[:, columns])

    @cached_property
    def _peaks(self) -> Floats:
        return np.abs(self.curves).max(0)

    @cached_property
    def integrates(self) -> Flags:
        """Or at least has not come to rest."""
        return ~(np.ptp(self.curves[len(self.curves) // 2 :], axis=0) <= _AT_REST * self._peaks + 1e-9 * self.sizes)

    @cached_property
    def dead_times(self) -> Floats:
        """The rows before each response clearly starts."""
        early = np.where(self.integrates, np.abs(self.curves[: _LENGTHS[0]]).max(0), self._peaks)
        return (np.abs(self.curves) > _AT_REST * early).argmax(0)

    @cached_property
    def gains(self) -> Floats:
        """Where an output integrates, its change in a row."""
        slopes = (self.curves[_LENGTHS[0] - 1] - self.curves[_LENGTHS[0] - 33]) / 32
        return np.where(self.integrates, slopes, self.curves[-1])

    @cached_property
    def settling(self) -> Floats:
        """The rows until each response stays within 5 % of its end. NaN where it integrates."""
        away = np.abs(self.curves - self.curves[-1]) > _SETTLED * self._peaks
        return np.where(self.integrates, np.nan, (len(away) - away[::-1].argmax(0)) * away.any(0))

    @cached_property
    def spans(self) -> Floats:
        """As `settling`. A ramp gets the rows in which one standard deviation of its input moves it by two."""
        past = np.abs(self.curves) > 2 * self.sizes
        ramps = np.maximum(np.where(past.any(0), past.argmax(0), len(past)), self.dead_times + 2 * SHORTEST_HORIZON)
        return np.where(self.integrates, ramps, self.settling)

    def horizon(self, matters: Flags) -> int:
        """The control horizon that suits these responses."""
        least = self.dead_times[matters].max(initial=0) + SHORTEST_HORIZON
        return int(max(min(self.spans[matters].max(initial=0), LONGEST_HORIZON), least))

    @cached_property
    def strengths(self) -> Floats:
        """The largest early or lasting change, in standard deviations of the output for one of the input."""
        return np.where(self.integrates, np.abs(self.curves[: _LENGTHS[0]]).max(0), self._peaks) / self.sizes

    @cached_property
    def lasting(self) -> Floats:
        """As `strengths`, for the change that stays."""
        return np.where(self.integrates, self.strengths, np.abs(self.gains) / self.sizes)


@float64
def linearised(system: System, outputs: Outputs) -> tuple[Floats, Floats]:
    """A block's derivatives ``[results, taps]`` at the training means, and the intercepts that go with them."""
    block = system.graph.blocks[outputs]
    kernel = partial(
        Scaled(block.kernel),
        {key[1]: system.values[key] for key in declared(system.graph, [outputs])},
        system.scaling(outputs),
    )
    means = system.centres(tap.signal for tap in block.taps(outputs))
    value, slopes = map(np.asarray, jax.jit(lambda taps: (kernel(taps), jax.jacfwd(kernel)(taps)))(means))
    slopes = np.where(np.isfinite(value)[:, None], slopes, np.nan)
    return slopes, value - slopes @ means


def responses(system: System, outputs: Sequence[str], point: Mapping[str, float] | None = None) -> Responses:
    """From rest at the inputs of `point`; by default, their training means."""
    graph, point = system.graph, point or {}
    columns, spreads = [graph.row.index(name) for name in outputs], system.spreads(graph.inputs)
    held = {name: point.get(name, system.scales[name].centre) for name in graph.inputs}
    first = {name: np.array([held.get(name, np.nan)]) for name in (*graph.inputs, *graph.outputs)}
    tape = tape_of(system, first, 1, {}, at_rest=True)

    def over(rows: int) -> Responses:
        time = np.arange(-tape.lead - 1, rows)[:, None]
        base = replace(tape, readings=np.full((len(time), len(graph.row)), np.nan))
        curves = np.zeros((rows, len(outputs), len(held)))
        for i, name in enumerate(held):
            lags = np.array([tap.lag if tap.signal == name else np.inf for tap in graph.exogenous])
            step = _STEP * spreads[i] * (time >= lags)
            up, down = (replace(base, exogenous=tape.exogenous[0] + s).play(system, 1).rows for s in (step, -step))
            curves[:, :, i] = (up - down)[-rows:, columns] / (2 * _STEP * spreads[i])
        return Responses(graph.inputs, outputs, curves, system.spreads(outputs)[:, None] / spreads)

    with np.errstate(invalid="ignore", over="ignore"):
        tried = (over(rows) for rows in _LENGTHS[:-1] if rows > 2 * graph.memory)
        return next((one for one in tried if not one.integrates.any()), None) or over(_LENGTHS[-1])
