"""From a JAX function to CasADi expressions, by walking its jaxpr.

A value is either a NumPy array of numbers, or one of objects that are numbers and `SX` scalars. Equations
on numbers alone are evaluated at once, so masked weights and padding leave no trace in the result.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import casadi
import jax
import numpy as np

from ...subnets import StructureError
from ...subnets.arrays import Array
from ...subnets.compiling import float64


def _select(which: Any, *cases: Any) -> Any:
    if not isinstance(which, casadi.SX):
        return cases[int(which)]
    return functools.reduce(lambda rest, i: casadi.if_else(which == i, cases[i], rest), range(1, len(cases)), cases[0])


def _truncated(x: Any) -> Any:
    return casadi.sign(x) * casadi.floor(casadi.fabs(x))


def _times(a: Any, b: Any) -> Any:
    # Most products are with a masked weight. Saying so here spares a call into CasADi.
    return 0.0 if any(not isinstance(factor, casadi.SX) and factor == 0 for factor in (a, b)) else a * b


def _plus(a: Any, b: Any) -> Any:
    for one, other in ((a, b), (b, a)):
        if not isinstance(one, casadi.SX) and one == 0:
            return other
    return a + b


_SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh ceil cos cosh erf exp expm1 floor log log1p sign sin sinh sqrt tan tanh"
)
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(casadi, name) for name in _SAME_NAME.split()},
    **{name: getattr(operator, name) for name in ["eq", "ge", "gt", "le", "lt", "ne", "neg", "pow", "sub"]},
    **{f"{name}_to": getattr(operator, name) for name in ("eq", "le", "lt")},
    "abs": casadi.fabs,
    "add": _plus,
    "add_any": _plus,
    "and": casadi.logic_and,
    "cbrt": lambda x: casadi.sign(x) * casadi.fabs(x) ** (1 / 3),
    "clamp": lambda low, x, high: casadi.fmin(casadi.fmax(x, low), high),
    "div": casadi.rdivide,
    "exp2": lambda x: 2**x,
    "is_finite": lambda x: casadi.fabs(x) < np.inf,
    "logistic": lambda x: 0.5 + 0.5 * casadi.tanh(x / 2),
    "max": casadi.fmax,
    "min": casadi.fmin,
    "mul": _times,
    "not": casadi.logic_not,
    "or": casadi.logic_or,
    "rem": casadi.fmod,
    "rsqrt": lambda x: 1 / casadi.sqrt(x),
    "select_n": _select,
    "square": lambda x: x * x,
}
_REDUCTIONS = {
    "sum": (_plus, 0.0),
    "prod": (_times, 1.0),
    "max": (casadi.fmax, -np.inf),
    "min": (casadi.fmin, np.inf),
    "and": (casadi.logic_and, 1.0),
    "or": (casadi.logic_or, 0.0),
}
# Operations that only move values about, with how many of their operands are values rather than indices.
_MOVES: dict[str, int | None] = {
    **dict.fromkeys(["concatenate", "pad", "stack"]),
    **dict.fromkeys(
        ["broadcast_in_dim", "copy", "copy_p", "dynamic_slice", "gather", "reshape", "rev", "slice", "split"], 1
    ),
    **dict.fromkeys(["squeeze", "stop_gradient", "tile", "transpose", "unstack"], 1),
    "dynamic_update_slice": 2,
}


def _broadcast(x: Array, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Array:
    return np.broadcast_to(np.expand_dims(x, tuple(set(range(len(shape))) - set(broadcast_dimensions))), shape)


def _slice(x: Array, *, start_indices: Any, limit_indices: Any, strides: Any) -> Array:
    return x[(*map(slice, start_indices, limit_indices, strides or [None] * x.ndim), ...)]


def _gather(x: Array, indices: Array, *, dimension_numbers: Any, mode: Any, **_: Any) -> Array:
    is_plain = x.ndim == 1 and not dimension_numbers.offset_dims and mode.name == "PROMISE_IN_BOUNDS"
    return x.take(indices[..., 0], mode="clip") if is_plain else None


# The commonest operations on numbers, which JAX would compile for every shape. None leaves one to JAX after all.
_IN_NUMPY: dict[str, Callable[..., Array]] = {
    "convert_element_type": lambda x, *, new_dtype, **_: x.astype(new_dtype),
    "gather": _gather,
    "mul": lambda a, b, **_: a * b,
    "reshape": lambda x, *, new_sizes, dimensions, **_: None if dimensions else x.reshape(new_sizes),
    "tanh": lambda x, **_: np.tanh(x),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "slice": _slice,
    "squeeze": lambda x, *, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, *, permutation: x.transpose(permutation),
}
_CALLS = {"closed_call", "custom_jvp_call", "custom_vjp_call", "jit", "remat2"}


def _objects(value: Array) -> Array:
    """NumPy's own scalars would try to take an `SX` for an array; Python's do not."""
    return value if value.dtype == object else value.astype(float).astype(object)


def _each(function: Callable[..., Any], *operands: Array) -> Array:
    operands = tuple(np.broadcast_arrays(*map(_objects, operands)))
    result = np.empty(operands[0].size, object)
    for i, arguments in enumerate(zip(*(operand.flat for operand in operands), strict=True)):
        result[i] = function(*arguments)
    return result.reshape(operands[0].shape)


def _reduce(kind: str, operand: Array, axes: Sequence[int]) -> Array:
    function, identity = _REDUCTIONS[kind]
    moved = np.moveaxis(operand, list(axes), list(range(len(axes))))
    result = np.full(moved.shape[len(axes) :], identity)
    for index in np.ndindex(moved.shape[: len(axes)]):
        result = _each(function, result, moved[(*index, ...)])
    return result


def _dot(left: Array, right: Array, dimension_numbers: Any) -> Array:
    """Lay both out as [batch, left's own, right's own, contracted], multiply, and add up."""
    arranged = []
    for operand, summed, batch in zip((left, right), *dimension_numbers, strict=True):
        own = [axis for axis in range(operand.ndim) if axis not in (*summed, *batch)]
        arranged.append((operand.transpose([*batch, *own, *summed]), len(own)))
    ((left, own_left), (right, own_right)), batch = arranged, len(dimension_numbers[1][0])
    left = np.expand_dims(left, tuple(range(batch + own_left, batch + own_left + own_right)))
    products = _each(_times, left, np.expand_dims(right, tuple(range(batch, batch + own_left))))
    return _reduce("sum", products, range(batch + own_left + own_right, products.ndim))


def _bind(equation: Any, operands: Sequence[Array]) -> list[Array]:
    shortcut = _IN_NUMPY.get(equation.primitive.name)
    with np.errstate(all="ignore"):
        if shortcut and (result := shortcut(*operands, **equation.params)) is not None:
            return [np.asarray(result)]
    result = equation.primitive.bind(*operands, **equation.params)
    return [np.asarray(part) for part in (result if equation.primitive.multiple_results else [result])]


def _moved(equation: Any, operands: Sequence[Array], count: int | None) -> list[Array]:
    """Run the operation on the values' serial numbers."""
    values, indices = operands[:count], operands[len(operands[:count]) :]
    pool = np.concatenate([*(_objects(value).ravel() for value in values), np.array([np.nan], object)])
    ends = np.cumsum([value.size for value in values])
    serial = [np.arange(end - v.size, end, dtype=float).reshape(v.shape) for v, end in zip(values, ends, strict=True)]
    found = [np.nan_to_num(part, nan=-1).astype(int) for part in _bind(equation, [*serial, *indices])]
    return [pool[part.ravel()].reshape(part.shape) for part in found]


def _scattered(equation: Any, target: Array, indices: Array, updates: Array) -> Array:
    """``x.at[i].set(v)`` and ``.add(v)``. The operation is linear in `v`, so its Jacobian says what goes where."""

    def scatter(values: Array) -> Array:
        return equation.primitive.bind(np.zeros(target.shape), indices, values, **equation.params)

    lands = np.asarray(jax.jacfwd(scatter)(np.zeros(updates.shape))).reshape(target.size, updates.size)
    result, values = _objects(target).flatten(), _objects(updates).ravel()
    for place, source in zip(*np.nonzero(lands), strict=True):
        result[place] = values[source] if equation.primitive.name == "scatter" else _plus(result[place], values[source])
    return result.reshape(target.shape)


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
    return [*carry, *(np.stack(part) for part in zip(*(steps[i] for i in range(length)), strict=True))]


def _symbolic(equation: Any, operands: Sequence[Array]) -> list[Array]:
    name, params = equation.primitive.name, equation.params
    if name == "div" and equation.outvars[0].aval.dtype.kind != "f":
        return [_each(lambda a, b: _truncated(a / b), *operands)]
    if name in _ELEMENTWISE:
        return [_each(_ELEMENTWISE[name], *operands)]
    if name in _MOVES and all(index.dtype != object for index in operands[_MOVES[name] or len(operands) :]):
        return _moved(equation, operands, _MOVES[name])
    if (
        name in ("gather", "dynamic_slice")
        and operands[0].ndim == 1
        and operands[1].size == equation.outvars[0].aval.size
    ):
        table = _objects(operands[0])
        found = _each(lambda i: _select(casadi.fmin(casadi.fmax(i, 0), len(table) - 1), *table), operands[1])
        return [found.reshape(equation.outvars[0].aval.shape)]
    if name in ("scatter", "scatter-add") and operands[1].dtype != object:
        return [_scattered(equation, *operands)]
    if name.startswith("reduce_") and name[7:] in _REDUCTIONS:
        return [_reduce(name[7:], operands[0], params["axes"])]
    if name == "cumsum" and not params["reverse"]:
        slices = np.moveaxis(operands[0], params["axis"], 0)
        sums = [_reduce("sum", slices[: i + 1], [0]) for i in range(len(slices))]
        return [np.stack(sums, params["axis"])]
    if name == "dot_general":
        return [_dot(operands[0], operands[1], params["dimension_numbers"])]
    if name == "integer_pow":
        return [_each(lambda x: casadi.constpow(x, params["y"]), operands[0])]
    if name == "convert_element_type":
        kind = np.dtype(params["new_dtype"]).kind
        return [_each({"f": lambda x: x, "b": lambda x: x != 0}.get(kind, _truncated), operands[0])]
    if name == "call_hi_primitive":  # newer JAX keeps functions such as searchsorted whole
        shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
        return _walk(jax.make_jaxpr(params["_prim"].expand)(*shapes), operands)
    if name == "scan":
        return _scan(equation, operands)
    if name == "cond":
        branches = [_walk(branch, operands[1:]) for branch in params["branches"]]
        return [_each(_select, operands[0], *cases) for cases in zip(*branches, strict=True)]
    raise StructureError(
        f"The controller cannot use the JAX operation {name!r} on a signal. Write the block with arithmetic, "
        "elementary functions, `where`, fixed indices and loops of a fixed length."
    )


def _walk(closed: Any, arguments: Sequence[Array]) -> list[Array]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", [])
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, constants), *arguments], strict=True))

    def read(atom: Any) -> Array:
        return np.asarray(atom.val, atom.aval.dtype) if hasattr(atom, "val") else values[atom]

    for equation in jaxpr.eqns:
        operands = [read(atom) for atom in equation.invars]
        if equation.primitive.name in _CALLS:
            results = _walk(equation.params.get("jaxpr") or equation.params["call_jaxpr"], operands)
        elif any(operand.dtype == object for operand in operands):
            results = _symbolic(equation, operands)
        else:
            results = _bind(equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


@float64
def lower(function: Callable[..., Any], *symbols: casadi.SX) -> list[casadi.SX]:
    """The results of `function` on column vectors of symbols, each flattened to a column."""
    arguments = [np.fromiter(symbol.nonzeros(), object, symbol.numel()) for symbol in symbols]
    closed = jax.make_jaxpr(function)(*(np.zeros(len(argument)) for argument in arguments))
    return [casadi.vertcat(casadi.SX(0, 1), *_objects(result).flat) for result in _walk(closed, arguments)]
