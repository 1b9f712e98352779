"""How many Runge–Kutta substeps a sample needs."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from ..arrays import Array, float64
from ..errors import FitError
from .kernels import Integrator
from .program import Group, take
from .system import System
from .tape import Tape

MAX_SUBSTEPS = 4096
_POINTS = 128
# At a step of half the fastest time constant, that mode's decay is right to 0.04 %.
_STEPS_PER_TIME_CONSTANT = 2


@functools.partial(jax.jit, static_argnums=0)
def _jacobians(kernel: Integrator, parameters: Array, scalings: Array, taps: Array) -> Array:
    slope = jax.jacfwd(kernel.rates, argnums=2)
    return jax.vmap(lambda at: slope(parameters, scalings, at[: kernel.size], at[kernel.size :]))(taps)


def _fastest_rate(system: System, group: Group, tapes: Sequence[Tape]) -> float:
    """The largest eigenvalue of the rates' Jacobian, over a sample of the rows."""
    assert isinstance(group.kernel, Integrator)
    values = []
    for tape in tapes:
        rows, lines, _ = tape.play(system, None)
        values.append(np.hstack([np.zeros((len(rows), 1)), rows, lines, tape.exogenous])[tape.lead :])
    taps = np.concatenate(values)[:, group.taps[0]]
    # An even sample, and the rows in which each signal is at its extremes.
    safe = np.nan_to_num(taps)
    rows = [*np.linspace(0, len(taps) - 1, _POINTS).astype(int), *safe.argmin(0), *safe.argmax(0)]
    parameters = jax.tree.map(lambda index: take(system.theta, index[0]), group.parameters)
    scalings = jax.tree.map(lambda array: array[0], group.constants[0])
    jacobians = np.asarray(_jacobians(replace(group.kernel, substeps=1), parameters, scalings, taps[rows]))
    return float(np.abs(np.linalg.eigvals(np.nan_to_num(jacobians, posinf=0, neginf=0))).max())


@float64
def with_enough_substeps(system: System, tapes: Sequence[Tape]) -> System:
    """`system`, with its substeps doubled until they resolve its fastest mode along the tapes."""
    for group in system.program.groups:
        while system.adapts and isinstance(group.kernel, Integrator):
            needed = _STEPS_PER_TIME_CONSTANT * system.sample_time * _fastest_rate(system, group, tapes)
            if needed <= system.substeps:
                break
            if system.substeps >= MAX_SUBSTEPS:
                raise FitError(
                    f"The physics blocks need more than {MAX_SUBSTEPS} Runge–Kutta steps in a sample. Check the "
                    "time unit of the rates and the starting parameters, or make the fastest signal algebraic."
                )
            # A run that has blown up exaggerates the need, so grow by at most eightfold and look again.
            growth = 2 ** int(np.ceil(np.log2(min(needed / system.substeps, 8))))
            system = replace(system, substeps=min(system.substeps * growth, MAX_SUBSTEPS))
    return system
