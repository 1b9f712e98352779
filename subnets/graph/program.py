"""One step of a graph, as index arrays around a few kernels.

All parameters lie in one vector `theta`, and all that a step reads in one vector of values:
``[0, this row, delay line, exogenous taps]``. Both begin with a zero, to which padding and masked weights
point. The indices are data, so programs of equal shape share their compiled code.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import jax
import jax.numpy as jnp

from ..arrays import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Group:
    """Like nodes, stacked along the first axis of every array."""

    kernel: Callable[..., Array] = field(metadata={"static": True})
    width: int = field(metadata={"static": True})
    """Outputs of each node."""
    parameters: Array
    """Named indices into `theta`."""
    constants: Array
    taps: Array
    """Indices into the values."""

    def gather(self, theta: Array) -> Array:
        return jax.tree.map(lambda index: take(theta, index), self.parameters)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Program:
    stages: tuple[tuple[Group, ...], ...]
    shift: Array
    """The next delay line, as indices into ``[this row, delay line]``."""
    is_plain: bool = field(default=False, metadata={"static": True})
    """Whether it is all arithmetic. A user's own function may call a library, and cannot be part of one kernel."""

    @cached_property
    def resident(self) -> Program:
        """With its arrays where JAX needs no copy of them for each call."""
        return jax.device_put(self)

    def __reduce__(self) -> tuple[type, tuple[Array, ...]]:
        """Without `resident`, whose arrays JAX would unpickle in single precision."""
        return Program, (self.stages, self.shift, self.is_plain)

    @cached_property
    def largest(self) -> int:
        """The size of the largest array of parameters."""
        return max((leaf.size for group in self.groups for leaf in jax.tree.leaves(group.parameters)), default=0)

    @property
    def groups(self) -> list[Group]:
        return [group for stage in self.stages for group in stage]

    @cached_property
    def width(self) -> int:
        return sum(len(group.taps) * group.width for group in self.groups)

    def gather(self, theta: Array) -> list[Array]:
        """Each group's parameters. Done once, outside the loop over time."""
        return [group.gather(theta) for group in self.groups]

    def step(
        self, parameters: list[Array], line: Array, exogenous: Array, adjust: Callable[[Array, slice], Array]
    ) -> tuple[Array, Array]:
        """The predicted row and the next delay line.

        `adjust(predictions, place)` may change a part of the row before later stages read it.
        """
        parts, done, each = [], 0, iter(parameters)
        for stage in self.stages:
            values = jnp.concatenate([jnp.zeros(1), *parts, jnp.zeros(self.width - done), line, exogenous])
            for group in stage:
                part = jax.vmap(group.kernel)(next(each), group.constants, take(values, group.taps)).ravel()
                parts.append(adjust(part, slice(done, done + len(part))))
                done += len(part)
        row = jnp.concatenate(parts)
        return row, take(jnp.concatenate([row, line]), self.shift)


def take(array: Array, index: Array) -> Array:
    """``array[index]`` along the first axis, without the checks that our own indices do not need."""
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
