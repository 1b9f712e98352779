"""A graph of scalar operations, with bounds on its values. `expressions` translates it to CasADi."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import casadi

from . import operations as ops
from .operations import ELEMENTWISE, Operation

_ADD, _MUL, _DIV, _POW, _SQRT = (ELEMENTWISE[name] for name in ("add", "mul", "div", "pow", "sqrt"))
_STRICT_COMPARISONS = ELEMENTWISE["lt"], ELEMENTWISE["gt"]
_LARGE = 1e100  # stands for any finite size, and leaves room for products
_UNBOUNDED = (-_LARGE, _LARGE)
# Monotonic in each operand, so that their extremes lie at the corners of their operands' bounds.
_MONOTONIC: dict[Operation | None, Callable[..., float]] = {
    **{ELEMENTWISE[name]: getattr(operator, name) for name in ("add", "sub", "neg", "mul")},
    **{ELEMENTWISE[name]: getattr(math, name) for name in ("exp", "log", "log1p", "sqrt", "tanh")},
    **{_DIV: operator.truediv, ops.DIVIDE_BY_CONSTANT: operator.truediv, ops.SCALE: operator.mul},
    **{ELEMENTWISE["max"]: max, ELEMENTWISE["min"]: min, ops.ROOT_OF_POSITIVE: math.sqrt},
}
_serials = itertools.count()


class Node:
    """An operation on numbers and other nodes; or with no operation, a CasADi scalar that the caller gave."""

    __slots__ = ("bounds", "can_fail", "operands", "operation", "serial")

    def __init__(self, operation: Operation | None, *operands: Any) -> None:
        self.operation, self.operands = operation, operands
        self.serial = next(_serials)  # operands come before the nodes that use them
        bounds = _result_bounds(operation, operands)
        self.bounds: tuple[float, float] = bounds or _UNBOUNDED
        self.can_fail = bool(operation and operation.is_partial and not bounds)
        """Whether finite operands can make it infinite or NaN."""


Scalar = Node | float


def _bounds(x: Scalar) -> tuple[float, float]:
    return x.bounds if isinstance(x, Node) else (x, x)


def _result_bounds(operation: Operation | None, operands: Sequence[Scalar]) -> tuple[float, float] | None:
    """By interval arithmetic. None if they are not known, or if the operands can leave the operation's domain."""
    if operation not in _MONOTONIC:
        return None
    intervals = [_bounds(x) for x in operands]
    if operation is _DIV and intervals[1][0] <= 0 <= intervals[1][1]:
        return None
    try:
        corners = list(itertools.starmap(_MONOTONIC[operation], itertools.product(*intervals)))
    except OverflowError, ValueError:
        return None
    return (max(min(corners), -_LARGE), min(max(corners), _LARGE)) if math.isfinite(sum(corners)) else None


def _is_finite_number(x: Scalar) -> bool:
    return not isinstance(x, Node) and math.isfinite(x)


def apply(operation: Operation, *operands: Any) -> Scalar:
    """The result of an operation: a number if it is known already, and else a node."""
    first, last = operands[0], operands[-1]
    # Most products are with a masked weight. They and their sums leave no trace.
    if operation is _ADD and (first == 0 or last == 0):
        return first if last == 0 else last
    if not any(isinstance(operand, Node) for operand in operands):
        return float(operation.build(*map(casadi.DM, operands)))
    if operation is _MUL and (first == 0 or last == 0):
        return 0.0
    if operation is ops.SELECT and not isinstance(first, Node):
        return operands[1] if first else last
    return Node(_special_case(operation, first, last), *operands)


def _special_case(operation: Operation, first: Any, last: Any) -> Operation:
    """A simpler operation that is equal to `operation` on these operands, if there is one."""
    if operation is _MUL and (_is_finite_number(first) or _is_finite_number(last)):
        return ops.SCALE
    if operation is _DIV and _is_finite_number(last) and last != 0:
        return ops.DIVIDE_BY_CONSTANT
    if operation is _POW and _is_finite_number(last) and last > 0 and last % 1 == 0:
        return ops.NATURAL_POWER
    if operation is _SQRT and _bounds(first)[0] > 0:
        return ops.ROOT_OF_POSITIVE
    if operation is ops.SELECT and first.operation in _STRICT_COMPARISONS and last in first.operands:
        return ops.LIMIT
    return operation
