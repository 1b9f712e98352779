"""A graph with its numbers: parameter values, signal scales and the sample time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from ..arrays import Array, Floats, Ints, common_shape, padded
from ..blocks.block import Outputs, Parameter, Tap
from .kernels import Integrator, Key, Member, Scaled, Scaling
from .program import Group, Program
from .wiring import Graph, Node


class Scale(NamedTuple):
    """A signal's mean, standard deviation and extremes in the training data."""

    centre: float = 0.0
    spread: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    first: float = np.nan
    """For a signal that is rarely read: where the runs began, if they began alike, as batches do."""

    @classmethod
    def of(cls, readings: Floats) -> Scale:
        readings = readings[np.isfinite(readings)]
        if not readings.size:
            return cls()
        centre, low, high = float(readings.mean()), float(readings.min()), float(readings.max())
        return cls(centre, (high > low and float(readings.std())) or abs(centre) or 1.0, low, high)


class Free(NamedTuple):
    """The entries of some parameter arrays."""

    places: Ints
    """In `theta`."""
    arrays: Ints
    """The number of each one's array."""
    priors: Floats
    sizes: Floats
    low: Floats
    high: Floats


def declared(graph: Graph, blocks: Iterable[Outputs]) -> dict[Key, Parameter]:
    """The parameter arrays that `blocks` use."""
    return {
        (() if name in graph.blocks[outputs].shared else outputs, name): parameter
        for outputs in blocks
        for name, parameter in graph.blocks[outputs].parameters(outputs).items()
    }


@dataclass(frozen=True, eq=False)
class System:
    graph: Graph
    values: Mapping[Key, Floats]
    scales: Mapping[str, Scale]
    sample_time: float
    """In the time unit of the rates."""
    substeps: int = 1
    adapts: bool = False
    """Whether a fit may raise the number of substeps."""

    @cached_property
    def parameters(self) -> dict[Key, Parameter]:
        return declared(self.graph, self.graph.blocks)

    @cached_property
    def places(self) -> dict[Key, Ints]:
        """Where each parameter lies in `theta`."""
        places, used = {}, 0
        for key, parameter in self.parameters.items():
            count = np.cumsum(parameter.mask).reshape(parameter.mask.shape)
            places[key] = np.asarray((used + count) * parameter.mask)
            used += parameter.mask.sum()
        return places

    @cached_property
    def theta(self) -> Floats:
        parts = [np.asarray(self.values[key])[parameter.mask] for key, parameter in self.parameters.items()]
        return np.concatenate([np.zeros(1), *parts])

    def with_theta(self, theta: Floats) -> System:
        return replace(self, values={key: np.asarray(theta[place]) for key, place in self.places.items()})

    def with_state_scales(self) -> System:
        """A block's own states are standardised by its start."""
        return replace(self, scales=dict.fromkeys(self.graph.states, Scale()) | dict(self.scales))

    def free(self, keys: Collection[Key]) -> Free:
        chosen = [(self.places[key][p.mask], p) for key, p in self.parameters.items() if key in keys]
        counts = [len(place) for place, _ in chosen]
        table = np.repeat([(p.prior, p.size, *p.bounds) for _, p in chosen], counts, axis=0)
        return Free(np.concatenate([place for place, _ in chosen]), np.repeat(np.arange(len(chosen)), counts), *table.T)

    def centres(self, signals: Iterable[str]) -> Floats:
        return np.array([self.scales[name].centre for name in signals])

    def spreads(self, signals: Iterable[str]) -> Floats:
        return np.array([self.scales[name].spread for name in signals])

    def scaling(self, outputs: Outputs) -> Scaling | None:
        block = self.graph.blocks[outputs]
        if not block.scaled:
            return None
        reads, results = [tap.signal for tap in block.taps(outputs)], self.graph.results(outputs)
        return Scaling(self.centres(reads), 1 / self.spreads(reads), self.centres(results), self.spreads(results))

    @cached_property
    def program(self) -> Program:
        graph = self.graph
        now = [Tap(name, 0) for name in graph.row]
        place = {tap: i for i, tap in enumerate([*now, *graph.line, *graph.exogenous], start=1)}
        stages = tuple(tuple(self._group(nodes, place) for nodes in stage) for stage in graph.stages)
        return Program(
            stages,
            np.array([place[Tap(name, lag - 1)] - 1 for name, lag in graph.line], int),
            all(block.is_plain for block in graph.blocks.values()),
        )

    def _group(self, nodes: Sequence[Node], place: Mapping[Tap, int]) -> Group:
        def stack(*arrays: Array) -> Array:
            return np.stack([padded(array, common_shape(arrays)) for array in arrays])

        kernels, parameters, constants = zip(*map(self._node, nodes), strict=True)
        return Group(
            kernels[0],
            len(nodes[0].outputs),
            jax.tree.map(stack, *parameters),
            jax.tree.map(stack, *constants),
            stack(*(np.array([place[tap] for tap in node.taps], int) for node in nodes)),
        )

    def _node(self, node: Node) -> tuple[Scaled | Integrator, Array, Array]:
        places = {key: self.places[key] for key in declared(self.graph, node.blocks)}
        if not node.integrates:
            named = {name: place for (_, name), place in places.items()}
            return Scaled(self.graph.blocks[node.blocks[0]].kernel), named, self.scaling(node.blocks[0])
        members = []
        for outputs in node.blocks:
            block, keys = self.graph.blocks[outputs], tuple(declared(self.graph, [outputs]))
            reads = tuple(tap.signal for tap in block.taps(outputs))
            members.append(Member(Scaled(block.kernel), keys, reads, outputs, block.is_rate, block.limits))
        kernel = Integrator(tuple(members), tuple(tap.signal for tap in node.taps), self.substeps)
        return kernel, places, ([self.scaling(outputs) for outputs in node.blocks], self.sample_time)
