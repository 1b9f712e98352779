"""From a JAX function to CasADi expressions, by walking its jaxpr.

Calls, loops and branches are unfolded here. `primitives` turns each remaining equation into scalar operations, and
`expressions` turns those into CasADi's. Equations on numbers alone are evaluated at once, so masked weights and
padding leave no trace in the result.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import casadi
import jax
import jax.numpy as jnp
import numpy as np

from ...subnets.arrays import Array
from ...subnets.compiling import float64
from .expressions import to_expressions
from .primitives import choose, each, objects, on_numbers, on_signals, refusal
from .scalars import Node

_CALLS = {"closed_call", "custom_jvp_call", "custom_vjp_call", "jit", "remat2"}


def _scan(equation: Any, operands: Sequence[Array]) -> list[Array]:
    body, length = equation.params["jaxpr"], equation.params["length"]
    # An operand that is scanned over has one axis more outside the body than inside; so has a stacked result.
    scanned = sum(value.ndim > inside.aval.ndim for value, inside in zip(operands, body.jaxpr.invars, strict=True))
    carried = sum(a.aval.ndim == b.aval.ndim for a, b in zip(equation.outvars, body.jaxpr.outvars, strict=True))
    fixed = len(operands) - scanned - carried
    carry, steps = operands[fixed : fixed + carried], {}
    for i in range(length)[:: -1 if equation.params["reverse"] else 1]:
        result = _walk(body, [*operands[:fixed], *carry, *(value[i, ...] for value in operands[fixed + carried :])])
        carry, steps[i] = result[:carried], result[carried:]
    if not length:
        return [*carry, *(np.zeros(atom.aval.shape, atom.aval.dtype) for atom in equation.outvars[carried:])]
    return [*carry, *(np.stack(part) for part in zip(*(steps[i] for i in range(length)), strict=True))]


def _evaluate(equation: Any, operands: Sequence[Array]) -> list[Array]:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return _walk(params.get("jaxpr") or params["call_jaxpr"], operands)
    if any(jnp.issubdtype(atom.aval.dtype, jax.dtypes.extended) for atom in equation.outvars):
        raise refusal(equation, "for random numbers")
    if all(operand.dtype != object for operand in operands):
        return on_numbers(equation, operands)
    if name == "call_hi_primitive":  # newer JAX keeps functions such as searchsorted whole
        shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
        return _walk(jax.make_jaxpr(params["_prim"].expand)(*shapes), operands)
    if name == "scan":
        return _scan(equation, operands)
    if name == "cond":
        branches = [_walk(branch, operands[1:]) for branch in params["branches"]]
        return [each(choose, operands[0], *cases) for cases in zip(*branches, strict=True)]
    return on_signals(equation, operands)


def _walk(closed: Any, arguments: Sequence[Array]) -> list[Array]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", [])
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, constants), *arguments], strict=True))

    def read(atom: Any) -> Array:
        return np.asarray(atom.val, atom.aval.dtype) if hasattr(atom, "val") else values[atom]

    for equation in jaxpr.eqns:
        results = _evaluate(equation, [read(atom) for atom in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


@float64
def lower(function: Callable[..., Any], *symbols: casadi.SX) -> list[casadi.SX]:
    """The results of `function` on column vectors of symbols, each flattened to a column.

    They have JAX's values, and their derivatives follow the rule of `subnets.singular`. An operation that has no such
    form raises a `StructureError` that names it.
    """
    arguments = [np.fromiter((Node(None, x) for x in symbol.nonzeros()), object, symbol.numel()) for symbol in symbols]
    closed = jax.make_jaxpr(function)(*(np.zeros(len(argument)) for argument in arguments))
    results = [objects(result) for result in _walk(closed, arguments)]
    expressions = iter(to_expressions([scalar for result in results for scalar in result.flat]))
    return [casadi.vertcat(casadi.SX(0, 1), *islice(expressions, result.size)) for result in results]
