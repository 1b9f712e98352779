"""The functions behind a graph's nodes: a block in engineering units, and rate blocks integrated together.

Each is ``kernel(parameters, constants, taps) -> outputs`` and compares by value, so that models of one
structure share their compiled code.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array
from ..blocks.block import Kernel, Outputs
from ..compiling import within

Key = tuple[Outputs, str]
"""A parameter array: the block that owns it, or () when it is shared, and its name."""


class Scaling(NamedTuple):
    tap_centre: Array
    tap_gain: Array
    centre: Array
    spread: Array


@dataclass(frozen=True)
class Scaled:
    """A block's kernel between its taps and its outputs in engineering units."""

    kernel: Kernel

    def __call__(self, parameters: dict[str, Array], scaling: Scaling | None, taps: Array) -> Array:
        if scaling is None:
            return self.kernel(parameters, taps)
        inside = self.kernel(parameters, (taps - scaling.tap_centre) * scaling.tap_gain)
        return scaling.centre + scaling.spread * inside


class Member(NamedTuple):
    kernel: Scaled
    keys: tuple[Key, ...]
    reads: tuple[str, ...]
    outputs: Outputs
    is_rate: bool
    limits: tuple[float, float]


@dataclass(frozen=True)
class Integrator:
    """Classical Runge–Kutta over one sample. Its taps are the states, then the signals that are held."""

    members: tuple[Member, ...]
    signals: tuple[str, ...]
    substeps: int

    @property
    def size(self) -> int:
        return sum(len(member.outputs) for member in self.members if member.is_rate)

    def _limited(self, states: Array) -> Array:
        limits = [member.limits for member in self.members if member.is_rate for _ in member.outputs]
        return within(states, *np.transpose(limits))

    def rates(self, parameters: dict[Key, Array], scalings: Array, states: Array, held: Array) -> Array:
        values = dict(zip(self.signals, [*self._limited(states), *held], strict=True))
        rates = []
        for member, scaling in zip(self.members, scalings, strict=True):
            own = {key[1]: parameters[key] for key in member.keys}
            result = member.kernel(own, scaling, jnp.array([values[name] for name in member.reads]))
            if member.is_rate:
                rates.append(result)
            else:
                values.update(zip(member.outputs, result, strict=True))
        return jnp.concatenate(rates)

    def __call__(self, parameters: dict[Key, Array], constants: Array, taps: Array) -> Array:
        scalings, sample_time = constants
        states, held = taps[: self.size], taps[self.size :]
        h = sample_time / self.substeps

        # One loop over all stages, so that the rates are traced and compiled once.
        def stage(carry: Array, tableau: Array) -> Array:
            (start, slope, end), (reach, share, is_last) = carry, tableau
            slope = self.rates(parameters, scalings, start + reach * h * slope, held)
            end = end + share * h * slope
            end = jnp.where(is_last, self._limited(end), end)
            return (jnp.where(is_last, end, start), slope, end), None

        columns = [0, 0.5, 0.5, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6], [False, False, False, True]
        tableau = [np.tile(column, self.substeps) for column in columns]
        return jax.lax.scan(stage, (states, jnp.zeros_like(states), states), tableau)[0][0]
