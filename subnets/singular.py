"""Derivatives of equations that have singular points: roots at zero, and branches that are not defined everywhere.

The chain rule multiplies the derivatives of single operations. One infinite or NaN factor spoils the product even if
another is zero, as in ``sqrt(max(h, 0))`` below zero, or in a branch of `where` that is not taken. So the rule is:

    where the derivative of a single operation is not finite, it counts as zero.

A quantity that does not vary then contributes no slope, however steep the function after it, and neither does a value
that is not used. Where the true slope is infinite, as for ``sqrt(h)`` at exactly zero, the rule gives zero, which is
the slope of ``sqrt(max(h, 0))`` from the left. Any large number instead would make an empty tank look stiff.

`mpc.lowered.expressions` gives CasADi's derivatives the same rule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import eval_jaxpr
from jax.extend import core

from .arrays import Array


@dataclass(frozen=True)
class WithFiniteSlopes:
    """A function of arrays that returns one array, differentiated by this rule in forward and in reverse mode."""

    function: Callable[..., Array]
    """It must be hashable, since its derivative is traced once and kept."""

    def __call__(self, *arguments: Any) -> Array:
        return _call(self.function, *arguments)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _call(function: Callable[..., Array], *arguments: Any) -> Array:
    return function(*arguments)


@_call.defjvp
@partial(jax.jit, static_argnums=0, inline=True)
def _jvp(function: Callable[..., Array], arguments: Any, tangents: Any) -> tuple[Array, Array]:
    # The linearised function only adds tangents, and multiplies or divides them by its constants.
    value, linear = jax.linearize(function, *arguments)
    traced = jax.make_jaxpr(linear)(*tangents)
    factors = [_finite_or_zero(constant) for constant in traced.consts]
    [tangent] = eval_jaxpr(_with_safe_division(traced.jaxpr), factors, *jax.tree.leaves(tangents))
    return value, tangent


def _finite_or_zero(factor: Array) -> Array:
    if not jnp.issubdtype(factor.dtype, jnp.floating):
        return factor
    return jax.lax.select(jax.lax.is_finite(factor), factor, jax.lax.full_like(factor, 0))


@jax.jit
def _divide(tangent: Array, divisor: Array) -> Array:
    """Zero where the divisor is zero."""
    return tangent / jax.lax.select(divisor == 0, jax.lax.full_like(divisor, jnp.inf), divisor)


def _with_safe_division(part: Any) -> Any:
    """A jaxpr with `_divide` for each division, in its loops and branches too. Anything else is returned as it is."""
    if type(part) is tuple:
        return tuple(map(_with_safe_division, part))
    if isinstance(part, core.Jaxpr):
        return part.replace(eqns=[_safe_equation(equation) for equation in part.eqns])
    return part


def _safe_equation(equation: Any) -> Any:
    if equation.primitive.name == "div" and jnp.issubdtype(equation.outvars[0].aval.dtype, jnp.floating):
        [call] = jax.make_jaxpr(_divide)(*(atom.aval for atom in equation.invars)).eqns
        return equation.replace(primitive=call.primitive, params=call.params)
    return equation.replace(params={name: _with_safe_division(value) for name, value in equation.params.items()})
