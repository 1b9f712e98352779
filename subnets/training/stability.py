"""How fast a graph's least stable mode grows."""

import jax
import numpy as np

from ..arrays import Array, Floats
from ..graph.program import Program
from .windows import Windows


@jax.jit
def _transition(program: Program, theta: Array, lines: Array, exogenous: Array) -> Array:
    parameters = program.gather(theta)
    slope = jax.jacfwd(lambda line, given: program.step(parameters, line, given, lambda part, _: part)[1])
    return jax.vmap(slope)(lines, exogenous).mean(0)


def growth(program: Program, theta: Floats, windows: Windows) -> float:
    """The spectral radius of the assembled graph, linearised where the windows start and averaged over them."""
    transition = np.asarray(_transition(program, theta, windows.line, windows.exogenous[:, 0]))
    return float(np.abs(np.linalg.eigvals(transition)).max(initial=0)) if np.isfinite(transition).all() else np.inf
