"""A model's step as a CasADi function."""

import functools
from collections.abc import Sequence

import casadi
import jax.numpy as jnp
import numpy as np

from ...subnets.arrays import Array
from ...subnets.compiling import float64
from ...subnets.graph.program import take
from ...subnets.graph.system import System
from .lowering import lower
from .native import native


class Dynamics:
    """``step(line, exogenous, offset) -> (next, row)``, where `offset` is added to each block's prediction.

    Its further entries are added to the `adapted` places of the parameters.
    """

    is_compiled = False

    @float64
    def __init__(self, system: System, adapted: Sequence[int] = ()) -> None:
        self.system, self.graph = system, system.graph
        program, graph = system.program, system.graph
        order = np.arange(len(system.theta))
        order[list(adapted)] = len(order) + np.arange(len(adapted))

        def step(line: Array, exogenous: Array, offset: Array) -> Array:
            changed = system.theta[list(adapted)] + offset[len(graph.row) :]
            parameters = program.gather(
                take(jnp.concatenate([system.theta, changed]), order) if adapted else system.theta
            )
            return program.step(parameters, line, exogenous, lambda part, place: part + offset[place])

        sizes = {"line": len(graph.line), "exogenous": len(graph.exogenous), "offset": len(graph.row) + len(adapted)}
        self.symbols = {name: casadi.SX.sym(name, size) for name, size in sizes.items()}
        self.row, self.next = casadi.cse(lower(step, *self.symbols.values()))
        self.step = self.function()

    def fast(self, **more: casadi.SX) -> casadi.Function:
        """As `function`, for numbers only."""
        return (native if self.is_compiled else lambda function: function)(self.function(**more))

    def function(self, **more: casadi.SX) -> casadi.Function:
        """The step, with further results or other ones."""
        results = {"next": self.next, "row": self.row, **more}
        results |= {name: casadi.densify(results[name]) for name in ("next", "row")}
        return casadi.Function(
            "step", [*self.symbols.values()], [*results.values()], [*self.symbols], [*results], {"cse": True}
        )


def over(step: casadi.Function, rows: int) -> casadi.Function:
    """A step function run over several rows. Every argument but the line has a column for each."""
    return step.mapaccum(rows) if step.nnz_in("line") else step.map(rows)


@functools.lru_cache(maxsize=8)
def dynamics(system: System) -> Dynamics:
    """Lowering takes longer than the rest of building a controller, so controllers of one model share it."""
    return Dynamics(system)
