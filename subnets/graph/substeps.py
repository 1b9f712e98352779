"""How many Runge–Kutta substeps a sample needs."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from ..arrays import Array, bucket
from ..compiling import float64
from ..errors import FitError
from .kernels import Integrator
from .program import Group, take
from .system import System
from .tape import Tape

MAX_SUBSTEPS = 4096
_POINTS = 128
# The error allowed in any mode's decay over a sample. There is room between the two, so that a fit can
# speed the physics up a little and need not be repeated.
_CHOSEN_ERROR, _ACCEPTED_ERROR = 2e-6, 2e-4
_WITH_NETS = 50  # times those, where learned blocks are rougher anyway


@functools.partial(jax.jit, static_argnums=0)
def _jacobians(kernel: Integrator, parameters: Array, scalings: Array, taps: Array) -> Array:
    slope = jax.jacfwd(kernel.rates, argnums=2)
    return jax.vmap(lambda at: slope(parameters, scalings, at[: kernel.size], at[kernel.size :]))(taps)


def _modes(system: System, group: Group, tapes: Sequence[Tape]) -> Array:
    """The eigenvalues of the rates' Jacobian times the sample time, over a sample of the rows."""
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
    # Rows in which the run has blown up have no modes. The rows before them show the need.
    return np.linalg.eigvals(jacobians[np.isfinite(jacobians).all((1, 2))]).ravel() * system.sample_time


def _resolves(modes: Array, substeps: int, error: float) -> bool:
    z = modes / substeps
    with np.errstate(all="ignore"):
        exact, stepped = np.exp(modes), (1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24) ** substeps
        # Beyond 2, a mode may still decay but is close to the edge of stability.
        return bool((np.abs(z) < 2).all() and (np.abs(stepped - exact) <= error * np.maximum(np.abs(exact), 1)).all())


@float64
def with_enough_substeps(system: System, tapes: Sequence[Tape], *, fitted: bool) -> System:
    """`system`, with more substeps where it needs them to resolve its modes along the tapes."""
    rough = _WITH_NETS if any(block.scaled for block in system.graph.blocks.values()) else 1
    for group in system.program.groups:
        while system.adapts and isinstance(group.kernel, Integrator):
            modes, substeps = _modes(system, group, tapes), system.substeps
            if _resolves(modes, substeps, rough * (_ACCEPTED_ERROR if fitted else _CHOSEN_ERROR)):
                break
            if substeps >= MAX_SUBSTEPS:
                raise FitError(
                    f"The physics blocks need more than {MAX_SUBSTEPS} Runge–Kutta steps in a sample. Check the "
                    "time unit of the rates and the starting parameters, or make the fastest signal algebraic."
                )
            # A run that has blown up exaggerates the need, so grow by at most eightfold and look again.
            while substeps < min(8 * system.substeps, MAX_SUBSTEPS) and not _resolves(
                modes, substeps, rough * _CHOSEN_ERROR
            ):
                substeps = bucket(substeps + 1)
            system = replace(system, substeps=substeps)
    return system
