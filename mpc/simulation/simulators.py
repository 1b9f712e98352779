"""The plant of a closed loop: a model, a reference plant, or a Python function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping

import numpy as np

from ...plants import Model
from ...plants.reference import Reference
from ...subnets.errors import CalandriaError, require_known
from ...subnets.graph.rollout import rollout
from ...subnets.graph.start import line_at
from ...subnets.graph.tape import exogenous_index
from ..regulator import Regulator

Values = dict[str, float]
PlantFunction = Callable[[Values, Values], Mapping[str, float]]
"""From the state and the inputs, both by name, to the state one sample later."""


class Simulator(ABC):
    inputs: Values
    """At the start. Physics parameters are not among them."""
    parameters: Mapping[str, float] = {}
    outputs: Collection[str]
    noise: Mapping[str, float]
    """The measured outputs, with their sensors' standard deviations."""
    spreads: Mapping[str, float] = {}

    @abstractmethod
    def measure(self, inputs: Values) -> Values:
        """The outputs now, before the move."""

    @abstractmethod
    def advance(self, inputs: Values) -> Values:
        """Hold `inputs`, parameters too, for a sample. Returns the outputs of the row that this closes."""


class _Function(Simulator):
    def __init__(self, function: PlantFunction, inputs: Collection[str], start: Values) -> None:
        self._function, self.inputs = function, {name: value for name, value in start.items() if name in inputs}
        self._state = {name: value for name, value in start.items() if name not in inputs}
        self.outputs, self.noise = list(self._state), dict.fromkeys(self._state, 0.0)

    def measure(self, inputs: Values) -> Values:
        return self._state

    def advance(self, inputs: Values) -> Values:
        before, after = self._state, self._function(dict(self._state), dict(inputs))
        if not hasattr(after, "keys"):
            raise CalandriaError(f"The plant's function must return the next state by name, not {after!r}.")
        require_known(before, after.keys(), "in the state that the plant's function returned")
        self._state = {name: float(after[name]) for name in before}
        return before


class _Model(Simulator):
    """Stepped row by row, through the same rollout as everything else."""

    def __init__(self, model: Model, noise: Mapping[str, float], point: Values) -> None:
        self._system = system = model.system
        graph = system.graph
        self.inputs, self.outputs = {name: point[name] for name in graph.inputs}, graph.outputs
        self.parameters, self.noise = model.parameters, noise
        self.spreads = {name: scale.spread for name, scale in system.scales.items()}
        line, self._forced = line_at(system, point)
        self._forced = np.where(np.isin(graph.row, graph.static), np.nan, self._forced)
        self._line, self._theta, self._index = line[None], system.theta, exogenous_index(graph, 1)[None]
        self._past = np.tile(list(self.inputs.values()), (graph.memory + 1, 1))
        self._acts_at_once = any(tap.lag == 0 for tap in graph.exogenous)

    def measure(self, inputs: Values) -> Values:
        self._past[-1] = [inputs[name] for name in self.inputs]
        taps, forced = self._past.take(self._index), self._forced[None, None]
        rows, _, self._next = rollout(self._system.program, self._theta, self._line, taps, forced)
        self._row = dict(zip(self._system.graph.row, np.asarray(rows)[0, 0].tolist(), strict=True))
        return self._row

    def advance(self, inputs: Values) -> Values:
        row = self.measure(inputs) if self._acts_at_once else self._row
        self._past[-1] = [inputs[name] for name in self.inputs]
        self._past[:-1], self._line, self._forced = self._past[1:], self._next, np.full(len(row), np.nan)
        self._theta = self._theta.copy()  # JAX may still be reading the old one
        for name in inputs.keys() & self.parameters.keys():
            self._theta[self._system.places[(), name]] = inputs[name]
        return row


def simulator(plant: object, controller: Regulator, start: Values, disturbed: Collection[str]) -> Simulator:
    """Once the plant is found to suit the controller."""
    if isinstance(plant, Reference):
        model, noise = plant.model, plant.noise
        point = dict(plant.nominal) if plant.is_balanced else {name: plant.nominal[name] for name in model.inputs}
    elif isinstance(plant, Model):
        model, noise = plant, dict.fromkeys(plant.measured, 0.0)
        point = {name: plant.system.scales[name].centre for name in model.inputs}
    elif callable(plant):
        inputs = [*controller.inputs, *disturbed]
        require_known([*inputs, *controller.cv], start, "in start, which gives a function its first state and inputs")
        return _Function(plant, inputs, start)  # pyright: ignore[reportArgumentType]
    else:
        raise CalandriaError(
            f"The plant must be a fitted model, a reference plant or a function, not a {type(plant).__name__}."
        )
    if not np.isclose(model.plant.clock.seconds, controller.seconds):
        raise CalandriaError(
            f"The controller samples every {controller.seconds:g} s and the plant every {model.plant.clock.seconds:g} "
            "s. Give both the same dt."
        )
    require_known(controller.inputs, model.inputs, "an input of the plant")
    require_known(controller.cv, model.outputs, "an output of the plant")
    require_known(start, [*model.inputs, *model.outputs], "a signal of the plant")
    point |= {name: float(np.clip(point[name], *variable.limits)) for name, variable in controller.mv.items()}
    return _Model(model, noise, point | start)
