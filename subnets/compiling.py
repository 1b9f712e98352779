"""How our functions are given to JAX. Its settings change only while they run."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from .arrays import Array


def float64[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `function` with JAX in double precision, and without the host program's stricter checks.

    NaN is how we write "not measured", and our kernels broadcast as NumPy does.
    """

    @functools.wraps(function)
    def scoped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with (
            jax.enable_x64(True),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.debug_nans(False),
            jax.debug_infs(False),
        ):
            return function(*args, **kwargs)

    return scoped


def _as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given: set_xla_metadata(jax.jit(function)(*given), xla_cpu_small_call="true", inlineable="false")


def with_small_loops(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function(wrap, *arguments)``, to be called as ``(is_small, *arguments)``.

    XLA dispatches each operation of each step of a loop, which takes longer than a small one does. For small arguments,
    `wrap` asks it to make one piece of machine code of a function. It cannot where it would use a library inside.
    """
    forms = [jax.jit(functools.partial(function, wrap)) for wrap in (lambda loop: loop, _as_one_kernel)]

    def call(is_small: bool, *arguments: Any) -> Any:
        try:
            return forms[-is_small](*arguments)
        except jax.errors.JaxRuntimeError:
            del forms[1:]
            return forms[0](*arguments)

    return call


def times(matrix: Array, vector: Array) -> Array:
    """``matrix @ vector`` over any leading axes, for a block's kernel.

    As sums of products it fuses into the loop over time, where tiny matrix products would each be a library call.
    Its derivatives are taken for many rows at once, and there the library is the faster.
    """
    if not matrix.size:  # a layer with no neurons needs no tracing
        return np.zeros(np.broadcast_shapes(matrix.shape[:-1], (*vector.shape[:-1], 1)))
    return _times(matrix, vector)


@jax.custom_jvp
def _times(matrix: Array, vector: Array) -> Array:
    return (matrix * vector[..., None, :]).sum(-1)


_times.defjvps(
    lambda change, _, matrix, vector: jnp.einsum("...ij,...j->...i", change, vector),
    lambda change, _, matrix, vector: jnp.einsum("...ij,...j->...i", matrix, change),
)


def within(values: Array, low: Array, high: Array) -> Array:
    """`jnp.clip` halves the slope of a value that lies just on its limit, as a product at the start of a batch does."""
    values = jnp.where(values < low, low, values) if np.isfinite(low).any() else values
    return jnp.where(values > high, high, values) if np.isfinite(high).any() else values
