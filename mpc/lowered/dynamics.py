"""A model's step as a CasADi function."""

import functools

import casadi

from ...subnets.arrays import Array, float64
from ...subnets.graph.system import System
from .lowering import lower


class Dynamics:
    """``step(line, exogenous, offset) -> (next, row)``, where `offset` is added to each block's prediction."""

    @float64
    def __init__(self, system: System) -> None:
        self.system, self.graph = system, system.graph
        program, graph = system.program, system.graph
        parameters = program.gather(system.theta)

        def step(line: Array, exogenous: Array, offset: Array) -> Array:
            return program.step(parameters, line, exogenous, lambda part, place: part + offset[place])

        sizes = {"line": len(graph.line), "exogenous": len(graph.exogenous), "offset": len(graph.row)}
        self.symbols = {name: casadi.SX.sym(name, size) for name, size in sizes.items()}
        self.row, self.next = casadi.cse(lower(step, *self.symbols.values()))
        self.step = self.function()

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
