"""A model at its usual inputs: its linearisation, its step responses, and the sizes of its signals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import casadi
import numpy as np

from ...plants import Model
from ...plants.gains.responses import SHORTEST_HORIZON
from ...subnets.arrays import Floats
from ...subnets.graph.start import line_at
from ...subnets.graph.system import System
from ...subnets.training.objectives.stability import radius_of
from ..events import Event, EventKind
from ..lowered.dynamics import Dynamics
from ..variables import CV, MV, OPEN, Range

_ROWS, _CHECKED = 4096, 128  # the longest step response, and how often to see whether it has ended
_LEAST_NOISE = 0.01  # of a signal's spread
_EARLY = 30  # rows, over which a signal with no range takes one from its response


class Jacobians(NamedTuple):
    """Of a row."""

    line: Floats
    exogenous: Floats
    offset: Floats


def _jacobians(dynamics: Dynamics, line: Floats) -> list[Floats]:
    graph, system, symbols = dynamics.graph, dynamics.system, dynamics.symbols
    function = dynamics.function(**{f"by {name}": casadi.jacobian(dynamics.row, s) for name, s in symbols.items()})
    result = function(line=line, exogenous=system.centres(tap.signal for tap in graph.exogenous), offset=0)
    return [result[f"by {name}"].full() for name in Jacobians._fields]


def _step_responses(system: System, jacobians: Jacobians, measured: Sequence[str]) -> tuple[Floats, float]:
    graph, (by_line, by_taps, by_offset) = system.graph, jacobians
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


class OperatingPoint:
    def __init__(
        self, model: Model, dynamics: Dynamics, measured: Sequence[str], mv: Mapping[str, MV], cv: Mapping[str, CV]
    ) -> None:
        """`mv` and `cv` give a size to the signals that have no training range."""
        self.system, self.graph, self.measured = dynamics.system, dynamics.graph, list(measured)
        system, graph = self.system, self.graph
        centres = {name: system.scales[name].centre for name in (*graph.inputs, *model.measured)}
        self.line, row = line_at(system, centres)
        self.values = dict(zip([*graph.inputs, *graph.row], [*system.centres(graph.inputs), *row], strict=True))

        jacobians, self.events = _jacobians(dynamics, self.line), list[Event]()
        if (is_undefined := ~np.isfinite(np.hstack(jacobians)).all(1)).any():
            name = graph.row[is_undefined.argmax()]
            text = f"{name!r} has no finite slope at the training means, so the default tuning takes it to have none"
            self.events.append(Event(EventKind.SLOPE_NOT_FINITE, text, name))
        self.jacobians = Jacobians(*(np.nan_to_num(one, posinf=0, neginf=0) for one in jacobians))
        responses, self.growth = _step_responses(system, self.jacobians, self.measured)
        """The rows in which the fastest unstable mode grows e-fold."""
        self.responses, self.offset_responses = np.split(responses, [len(graph.inputs)], axis=2)
        """To a unit step: ``[rows, graph.row, inputs]``, and the same for the offset of each measured output."""

        self._spreads = {name: system.scales[name].spread for name in self.values}
        self._fill_spreads(mv, cv)
        noise = [model.noise.get(name, 0) for name in self.measured]
        self.noise = np.maximum(noise, _LEAST_NOISE * self.spreads(self.measured))
        """The standard deviations of the measured outputs' readings."""
        self.is_batch = any(np.isfinite(scale.first) for scale in system.scales.values())

    def seen(self, name: str) -> Range:
        """The range in training. It is open for a hidden signal, and for a model that was stated at one point."""
        scale = self.system.scales[name]
        return (scale.low, scale.high) if 0 < scale.high - scale.low < np.inf else OPEN

    def spread(self, name: str) -> float:
        """The standard deviation in training, or what stands for it."""
        return float(self._spreads[name])

    def spreads(self, names: Iterable[str]) -> Floats:
        return np.array([self._spreads[name] for name in names])

    def responses_to(self, inputs: Iterable[str]) -> Floats:
        return self.responses[:, :, [self.graph.inputs.index(name) for name in inputs]]

    def _fill_spreads(self, mv: Mapping[str, MV], cv: Mapping[str, CV]) -> None:
        """Without a training range, an input takes a quarter of its span, and an output its early response to that."""
        for name, variable in mv.items():
            if self.seen(name) == OPEN:
                quarter = np.nan_to_num((variable.limits[1] - variable.limits[0]) / 4, posinf=0)
                self._spreads[name] = variable.scale or quarter or self._spreads[name]
        early = self.responses_to(mv)[: self.graph.memory + int(min(_EARLY, 2 * self.growth)) + 1]
        sizes = np.linalg.norm(np.abs(early).max(0) * [v.scale or self._spreads[n] for n, v in mv.items()], axis=1)
        for name, size in zip(self.graph.row, sizes, strict=True):
            if self.seen(name) == OPEN and name not in self.graph.states:
                self._spreads[name] = (cv[name].scale if name in cv else None) or size or self._spreads[name]
