"""What is usual for a model's signals: an operating point, spreads, noise, and so what a sensor can read."""

from collections.abc import Iterable, Sequence

import casadi
import numpy as np

from ...plants import Model
from ...plants.gains.responses import SHORTEST_HORIZON
from ...subnets.arrays import Floats
from ...subnets.graph.start import line_at
from ...subnets.graph.system import System
from ...subnets.training.objectives.stability import radius_of
from ..lowered.dynamics import Dynamics
from .sensors import Sensor

PASSING = 0.5
_ROWS, _CHECKED = 4096, 128  # the longest step response, and how often to see whether it has ended
_LEAST_NOISE = 0.01  # of a signal's spread
_REACH, _BLIND_REACH = 50, 1000  # in spreads, with a training range and without
_PATIENCE = 5  # the fewest repeats of a reading that can be frozen


def _slopes(dynamics: Dynamics, line: Floats) -> list[Floats]:
    """Of a row at the mean inputs: by the line, by the exogenous taps, and by the offsets."""
    graph, system, symbols = dynamics.graph, dynamics.system, dynamics.symbols
    slopes = dynamics.function(**{f"by {name}": casadi.jacobian(dynamics.row, s) for name, s in symbols.items()})(
        line=line, exogenous=system.centres(tap.signal for tap in graph.exogenous), offset=0
    )
    return [np.nan_to_num(slopes[f"by {name}"].full(), posinf=0, neginf=0) for name in symbols]


def _step_responses(system: System, slopes: Sequence[Floats], measured: Sequence[str]) -> tuple[Floats, float]:
    """Linearised: ``[rows, graph.row, inputs and then offsets]``. Also the rows in which a mode grows e-fold."""
    graph, (by_line, by_taps, by_offset) = system.graph, slopes
    shift, count = system.program.shift, len(graph.inputs)
    radius = radius_of(np.vstack([by_line, np.eye(len(graph.line))])[shift])
    growth = 1 / np.log(radius) if radius > 1 + 1 / _ROWS else np.inf
    lags = np.array([[lag if name == source else np.inf for source in graph.inputs] for name, lag in graph.exogenous])
    drive = np.hstack([np.zeros((len(graph.row), count)), by_offset[:, [graph.row.index(name) for name in measured]]])
    state, curves = np.zeros((len(graph.line), drive.shape[1])), []
    while len(curves) < min(_ROWS, graph.memory + SHORTEST_HORIZON + 6 * growth):
        if len(curves) <= graph.memory:
            drive[:, :count] = by_taps @ (lags <= len(curves))
        curves.append(by_line @ state + drive)
        state = np.vstack([curves[-1], state])[shift]
        if len(curves) > 2 * graph.memory and not len(curves) % _CHECKED:
            half = curves[len(curves) // 2][:, :count]
            if np.allclose(half, curves[-1][:, :count], 1e-3, 1e-9 * np.abs(half).max(1, keepdims=True)):
                break
    return np.array(curves), growth


class Levels:
    drift: Floats
    """The standard deviation of one row's drift, for each measured output."""
    passing: Floats | float = PASSING
    """That of an error which lasts one row, over the noise."""
    doubts: Floats = np.zeros(0)
    """That of each parameter which is adapted."""

    def __init__(self, model: Model, dynamics: Dynamics, measured: Sequence[str]) -> None:
        system, graph, self.measured = dynamics.system, dynamics.graph, list(measured)
        self._scales, self._noise, self._row = system.scales, model.noise, graph.row
        self.line, row = line_at(
            system, {name: system.scales[name].centre for name in (*graph.inputs, *model.measured)}
        )
        self.point = dict(zip([*graph.inputs, *graph.row], [*system.centres(graph.inputs), *row], strict=True))
        self.slopes = _slopes(dynamics, self.line)
        self.curves, self.growth = _step_responses(system, self.slopes, self.measured)
        self._spreads = {name: system.scales[name].spread for name in self.point}
        self.is_batch = any(np.isfinite(scale.first) for scale in system.scales.values())
        self._times = np.zeros(len(graph.row))
        """The rows in which each signal settles."""

    @property
    def noise(self) -> Floats:
        """The readings' standard deviations."""
        return np.maximum(
            [self._noise.get(name, 0) for name in self.measured], _LEAST_NOISE * self.spreads(self.measured)
        )

    def has_range(self, name: str) -> bool:
        """False for a model that was stated at one point, and for a hidden signal."""
        return bool(0 < self._scales[name].high - self._scales[name].low < np.inf)

    def spreads(self, names: Iterable[str]) -> Floats:
        return np.array([self._spreads[name] for name in names])

    def sensor(self, name: str) -> Sensor:
        scale, spread = self._scales[name], float(self._spreads[name])
        reach = spread * (_REACH if self.has_range(name) else _BLIND_REACH)
        if name not in self._row:  # nothing predicts an input, and it may step across its whole range
            return Sensor(scale.centre, spread, reach, max(8 * spread, 2 * (scale.high - scale.low)))
        return Sensor(scale.centre, spread, reach, spread, max(_PATIENCE, int(self._times[self._row.index(name)] / 6)))
