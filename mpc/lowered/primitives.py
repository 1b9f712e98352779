"""JAX's primitives on arrays of scalars.

A value is either a NumPy array of numbers, or one of objects that are floats and `Node`s. Each rule takes a jaxpr
equation and its operands.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import numpy as np

from ...subnets import StructureError
from ...subnets.arrays import Array
from . import operations as ops
from .operations import ELEMENTWISE, Operation
from .scalars import Scalar, apply

_COMBINATIONS = {"sum": "add", "prod": "mul", **{name: name for name in ("max", "min", "and", "or", "xor")}}
_SCATTERS = {"scatter": None, **{f"scatter-{name}": name for name in ("add", "sub", "mul", "min", "max")}}
# Primitives that only move values about, with how many of their operands are values rather than indices.
_MOVES: dict[str, int | None] = {
    **dict.fromkeys(["concatenate", "pad", "stack"]),
    **dict.fromkeys(["broadcast_in_dim", "copy", "copy_p", "dynamic_slice", "gather", "reshape", "rev", "slice"], 1),
    **dict.fromkeys(["split", "squeeze", "tile", "transpose", "unstack"], 1),
    "dynamic_update_slice": 2,
}


def refusal(equation: Any, detail: str = "on a signal") -> StructureError:
    return StructureError(
        f"The controller cannot use the JAX operation {equation.primitive.name!r} {detail}. Write the block with "
        "arithmetic, elementary functions, `where`, fixed indices and loops of a fixed length."
    )


def _broadcast(x: Array, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Array:
    return np.broadcast_to(np.expand_dims(x, tuple(set(range(len(shape))) - set(broadcast_dimensions))), shape)


def _slice(x: Array, *, start_indices: Any, limit_indices: Any, strides: Any) -> Array:
    return x[(*map(slice, start_indices, limit_indices, strides or [None] * x.ndim, strict=True), ...)]


def _gather(x: Array, indices: Array, *, dimension_numbers: Any, mode: Any, **_: Any) -> Array:
    """Only ``x[indices]`` on a vector."""
    is_plain = x.ndim == indices.shape[-1] == 1 and not dimension_numbers.offset_dims
    return x.take(indices[..., 0], mode="clip") if is_plain and mode.name == "PROMISE_IN_BOUNDS" else None


def _cast(x: Array, *, new_dtype: Any, **_: Any) -> Array:
    """NumPy and XLA differ on a float that no integer holds."""
    return None if x.dtype.kind == "f" and np.dtype(new_dtype).kind in "iu" else x.astype(new_dtype)


# The commonest operations on numbers, which JAX would compile for every shape. None leaves one to JAX after all.
_IN_NUMPY: dict[str, Callable[..., Array]] = {
    "convert_element_type": _cast,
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


def on_numbers(equation: Any, operands: Sequence[Array], **changes: Any) -> list[Array]:
    """Evaluate an equation, with `changes` to its parameters."""
    params, shortcut = equation.params | changes, _IN_NUMPY.get(equation.primitive.name)
    with np.errstate(all="ignore"):
        if shortcut and (result := shortcut(*operands, **params)) is not None:
            return [np.asarray(result)]
    result = equation.primitive.bind(*operands, **params)
    return [np.asarray(part) for part in (result if equation.primitive.multiple_results else [result])]


def objects(value: Array) -> Array:
    """`value` as an array of Python floats and nodes."""
    return value if value.dtype == object else value.astype(float).astype(object)


def each(function: Callable[..., Scalar], *operands: Any) -> Array:
    """Apply a function of scalars to arrays or numbers, with broadcasting."""
    arrays = np.broadcast_arrays(*(objects(np.asarray(operand)) for operand in operands))
    result = np.empty(arrays[0].size, object)
    for i, arguments in enumerate(zip(*(array.flat for array in arrays), strict=True)):
        result[i] = function(*arguments)
    return result.reshape(arrays[0].shape)


def _map(operation: Operation, *operands: Any) -> Array:
    return each(partial(apply, operation), *operands)


def _dtype(equation: Any) -> np.dtype:
    return equation.outvars[0].aval.dtype


def _operation(equation: Any, name: str) -> Operation:
    """The operation `name`, for the type of the equation's result."""
    special = {"b": ops.ON_BOOLEANS, "i": ops.ON_INTEGERS, "u": ops.ON_INTEGERS}.get(_dtype(equation).kind, {})
    if operation := special.get(name) or ELEMENTWISE.get(name):
        return operation
    raise refusal(equation, f"on a signal of type {_dtype(equation)}")


def choose(which: Scalar, *cases: Scalar) -> Scalar:
    """``cases[which]``, or the first case if there is no such one."""
    result = cases[0]
    for i, case in enumerate(cases[1:], 1):
        result = apply(ops.SELECT, apply(ELEMENTWISE["eq"], which, float(i)), case, result)
    return result


def _select(equation: Any, which: Array, *cases: Array) -> Array:
    if equation.invars[0].aval.dtype == bool:
        return _map(ops.SELECT, which, cases[-1], cases[0])
    return each(choose, which, *cases)


def _clamp(equation: Any, low: Array, x: Array, high: Array) -> Array:
    return _map(_operation(equation, "min"), _map(_operation(equation, "max"), x, low), high)


def _convert(equation: Any, x: Array) -> Array:
    old, new = equation.invars[0].aval.dtype, _dtype(equation)
    if new.kind == "b":
        return _map(ELEMENTWISE["ne"], x, 0)
    if new.kind in "iu" and old.kind == "f":
        return _map(ops.TO_INTEGER, x, float(np.iinfo(new).min), float(np.iinfo(new).max))
    return x


def _polynomial(_: Any, x: Array, *coefficients: Array) -> Array:
    """By Horner's rule. The constant term comes first."""
    add, multiply = partial(_map, ELEMENTWISE["add"]), partial(_map, ELEMENTWISE["mul"])
    highest = np.broadcast_arrays(coefficients[-1], x)[0]
    return reduce(lambda total, coefficient: add(multiply(total, x), coefficient), coefficients[-2::-1], highest)


def _reduced(equation: Any, name: str, operand: Array, axes: Sequence[int]) -> Array:
    moved = np.moveaxis(operand, list(axes), list(range(len(axes))))
    parts = [moved[(*index, ...)] for index in np.ndindex(moved.shape[: len(axes)])]
    if not parts:
        return np.full(moved.shape[len(axes) :], name in ("mul", "and"), _dtype(equation))
    return reduce(partial(_map, _operation(equation, name)), parts)


def _reduce(name: str, equation: Any, operand: Array) -> Array:
    return _reduced(equation, name, operand, equation.params["axes"])


def _accumulate(name: str, equation: Any, operand: Array) -> Array:
    result = operand.copy()
    slices = np.moveaxis(result, equation.params["axis"], 0)[:: -1 if equation.params["reverse"] else 1]
    for i in range(1, len(slices)):
        slices[i, ...] = _map(_operation(equation, name), slices[i - 1, ...], slices[i, ...])
    return result


def _position_of_extreme(comparison: str, equation: Any, operand: Array) -> Array:
    """`argmax` or `argmin`: the first of equal extremes, or the first NaN."""
    slices = np.moveaxis(operand, equation.params["axes"][0], 0)
    best, position = slices[0, ...], np.zeros(slices.shape[1:])
    for i in range(1, len(slices)):
        is_nan = _map(ELEMENTWISE["ne"], best, best)
        stays = _map(ops.ON_BOOLEANS["or"], is_nan, _map(ELEMENTWISE[comparison], best, slices[i, ...]))
        best, position = _map(ops.SELECT, stays, best, slices[i, ...]), _map(ops.SELECT, stays, position, i)
    return position


def _dot(equation: Any, left: Array, right: Array) -> Array:
    """Lay both out as [batch, left's own, right's own, contracted], multiply, and add up."""
    arranged, dimension_numbers = [], equation.params["dimension_numbers"]
    for operand, summed, batch in zip((left, right), *dimension_numbers, strict=True):
        own = [axis for axis in range(operand.ndim) if axis not in (*summed, *batch)]
        arranged.append((operand.transpose([*batch, *own, *summed]), len(own)))
    ((left, own_left), (right, own_right)), batch = arranged, len(dimension_numbers[1][0])
    left = np.expand_dims(left, tuple(range(batch + own_left, batch + own_left + own_right)))
    right = np.expand_dims(right, tuple(range(batch, batch + own_left)))
    products = _map(_operation(equation, "mul"), left, right)
    return _reduced(equation, "add", products, range(batch + own_left + own_right, products.ndim))


def _moved(equation: Any, values: Sequence[Array], indices: Sequence[Array]) -> list[Array]:
    """Run the primitive on the values' serial numbers. A gather's fill value has the number -1."""
    fill = equation.params.get("fill_value")
    pool = np.concatenate([*(objects(value).ravel() for value in values), objects(np.array([fill], float))])
    ends = np.cumsum([value.size for value in values])
    serial = [np.arange(end - v.size, end, dtype=float).reshape(v.shape) for v, end in zip(values, ends, strict=True)]
    found = on_numbers(equation, [*serial, *indices], **({} if fill is None else {"fill_value": -1.0}))
    return [pool[part.astype(int).ravel()].reshape(part.shape) for part in found]


def _chosen_within(which: Array, cases: Sequence[Array]) -> Array:
    """``cases[which]``, with the index clipped to its range."""
    return each(choose, _map(ops.ON_INTEGERS["min"], which, len(cases) - 1), *cases)


def _dynamic_slice(equation: Any, table: Array, *starts: Array) -> Array:
    for axis, (start, size) in enumerate(zip(starts, equation.params["slice_sizes"], strict=True)):
        firsts = range(table.shape[axis] - size + 1)
        table = _chosen_within(start, [table.take(np.arange(first, first + size), axis) for first in firsts])
    return table


def _lookup(equation: Any, table: Array, indices: Array, component: int = 0) -> Array:
    """A gather whose indices depend on signals: a choice among the results for every value of each `component`."""
    if component == indices.shape[-1]:
        return _moved(equation, [table], [indices.astype(equation.invars[1].aval.dtype)])[0]
    dimensions = equation.params["dimension_numbers"]
    margin = int(equation.params["mode"].name == "FILL_OR_DROP")  # one place past each end, for the fill value
    cases, fixed = [], indices.copy()
    for position in range(-margin, table.shape[dimensions.start_index_map[component]] + margin):
        fixed[..., component] = position
        cases.append(_lookup(equation, table, fixed, component + 1))
    which = _map(ELEMENTWISE["add"], indices[..., component], margin)
    return _chosen_within(np.expand_dims(which, dimensions.offset_dims), cases)


def _scatter(name: str | None, equation: Any, target: Array, indices: Array, updates: Array) -> Array:
    """``x.at[i].set(v)``, or with `name` such as ``.add(v)``. The Jacobian of adding says what goes where."""
    params = equation.params
    if indices.dtype == object:
        raise refusal(equation, "with a signal for an index")
    if name is None and params["update_jaxpr"] is not None:
        raise refusal(equation, "to apply a function")

    def added(values: Array) -> Array:
        zeros = np.zeros(target.shape)
        return jax.lax.scatter_add(zeros, indices, values, params["dimension_numbers"], mode=params["mode"])

    lands = np.asarray(jax.jacfwd(added)(np.zeros(updates.shape))).reshape(target.size, updates.size)
    result, values = objects(target).flatten(), objects(updates).ravel()
    for place, source in zip(*np.nonzero(lands), strict=True):
        result[place] = apply(_operation(equation, name), result[place], values[source]) if name else values[source]
    return result.reshape(target.shape)


_RULES: dict[str, Callable[..., Array]] = {
    "add_any": lambda equation, a, b: _map(_operation(equation, "add"), a, b),
    "argmax": partial(_position_of_extreme, "ge"),
    "argmin": partial(_position_of_extreme, "le"),
    "clamp": _clamp,
    "convert_element_type": _convert,
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _lookup,
    "integer_pow": lambda equation, x: _map(ELEMENTWISE["pow"], x, equation.params["y"]),
    "polynomial": _polynomial,
    "round": lambda equation, x: _map(ops.ROUNDINGS[equation.params["rounding_method"].name], x),
    "select_n": _select,
    **{f"reduce_{kind}": partial(_reduce, name) for kind, name in _COMBINATIONS.items()},
    **{f"cum{kind}": partial(_accumulate, name) for kind, name in _COMBINATIONS.items()},
    **{primitive: partial(_scatter, name) for primitive, name in _SCATTERS.items()},
}


def _is_representable(dtype: Any) -> bool:
    """Whether double precision can stand in for a type. It does for single precision, which it only improves on."""
    return isinstance(dtype, np.dtype) and (dtype.kind in "biu" or dtype in (np.float32, np.float64))


def on_signals(equation: Any, operands: Sequence[Array]) -> list[Array]:
    """Apply an equation to operands of which some depend on signals, or refuse it by name."""
    name = equation.primitive.name
    for atom in (*equation.invars, *equation.outvars):
        if not _is_representable(dtype := getattr(atom.aval, "dtype", None)):
            raise refusal(equation, f"on a signal of type {dtype}")
    if name in _MOVES:
        count = _MOVES[name] or len(operands)
        if all(index.dtype != object for index in operands[count:]):
            return _moved(equation, operands[:count], operands[count:])
    if name in _RULES:
        result = _RULES[name](equation, *operands)
    elif name in ELEMENTWISE or name in ops.ON_BOOLEANS:
        result = _map(_operation(equation, name), *operands)
    else:
        raise refusal(equation)
    dtype = _dtype(equation)
    if dtype.kind == "u" or (dtype.kind == "i" and dtype.itemsize < 4):  # these overflow at ordinary sizes
        result = _map(ops.WRAP, result, float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    return [result]
