"""From a graph of scalar operations to CasADi expressions that treat infinity and NaN as JAX does.

Two things would make a step several times longer if they were done everywhere, so the graph is searched for the places
that need them:

- C's `fmax` and `fmin` skip a NaN, and JAX's return it.
- By the rule of `subnets.singular`, a value that is infinite or NaN contributes no slope. That matters where the
  results can be finite all the same, as for a branch that is not taken.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import casadi

from . import operations as ops
from .operations import ELEMENTWISE, Operation
from .scalars import Node, Scalar

_EXTREMES = ELEMENTWISE["max"], ELEMENTWISE["min"]
_SUMS = (*(ELEMENTWISE[name] for name in ("add", "sub", "neg")), ops.SCALE, ops.DIVIDE_BY_CONSTANT)


def _ancestors(results: Sequence[Scalar]) -> list[Node]:
    """All nodes that the results depend on, with operands before their users."""
    found, waiting = set(), list(results)
    while waiting:
        if isinstance(node := waiting.pop(), Node) and node not in found:
            found.add(node)
            waiting += node.operands
    return sorted(found, key=attrgetter("serial"))


def _nan_checks(nodes: Sequence[Node], results: Sequence[Scalar]) -> dict[Node, list[Scalar]]:
    """For each maximum and minimum, the operands whose NaN would not reach all the same results by another way."""
    # As sets of bits: the results that depend on a node, and those that are sure to be NaN if it is.
    reaches, spoils, checks = defaultdict(int), defaultdict(int), {}

    def spread(start: Scalar, bits: int) -> None:
        waiting = [start]
        while waiting:
            if isinstance(node := waiting.pop(), Node) and bits & ~spoils[node]:
                spoils[node] |= bits
                waiting += checks.get(node) or _passing_nan(node)

    for i, result in enumerate(results):
        reaches[result] |= 1 << i
        spread(result, 1 << i)
    for node in reversed(nodes):
        for operand in node.operands if node.operation else ():
            reaches[operand] |= reaches[node]
        if node.operation in _EXTREMES:
            checks[node] = [x for x in node.operands if not _is_covered(x, reaches[node], spoils)]
            for operand in checks[node]:
                spread(operand, spoils[node])
    return checks


def _passing_nan(node: Node) -> Sequence[Scalar]:
    """The operands whose NaN makes the node NaN."""
    if node.operation is ops.LIMIT:
        return node.operands[2:]
    return node.operands if node.operation and node.operation.passes_nan else ()


def _is_covered(x: Scalar, results: int, spoils: Mapping[Scalar, int]) -> bool:
    """Whether the `results` are NaN whenever `x` is. For a sum it is enough that this holds for each of its terms."""
    waiting, seen = [x], set()
    while waiting:
        term = waiting.pop()
        if not isinstance(term, Node):
            if math.isnan(term) or (math.isinf(term) and term is not x):
                return False
        elif term not in seen and results & ~spoils[term]:
            if term.operation not in _SUMS:
                return False
            seen.add(term)
            waiting += term.operands
    return True


def _needing_guards(nodes: Sequence[Node], results: Sequence[Scalar]) -> set[Node]:
    """The nonlinear nodes that can be infinite or NaN while the inputs and the results are finite."""
    # An exposed node passes such a value on to a result. It may be taken as finite, since slopes are else of no use.
    exposed, differentiated = set(results), set(results)
    for node in reversed(nodes):
        if node.operation and node.operation.has_slope and node in differentiated:
            differentiated.update(node.operands)
            if node in exposed:
                exposed.update(x for i, x in enumerate(node.operands) if i not in node.operation.absorbs)

    doubtful, guarded = set(), set()
    for node in nodes:
        if not node.operation or node in exposed:
            continue
        if node.can_fail or any(x in doubtful if isinstance(x, Node) else not math.isfinite(x) for x in node.operands):
            doubtful.add(node)
            if node in differentiated and node.operation.has_slope and not node.operation.is_linear:
                guarded.add(node)
    return guarded


def _opaque(x: casadi.SX) -> casadi.SX:
    """`x`, plus a zero that CasADi does not recognise."""
    return x + (x < -math.inf)


def _uncancelled(operation: Operation, operands: Sequence[casadi.SX]) -> casadi.SX:
    """The operation, kept from simplifications that lose a NaN.

    Such are ``x / x = 1``, ``sqrt(x)^2 = x``, ``(x == x) = 1`` and ``where(c, x, 0) * y = where(c, x * y, 0)``. CasADi
    makes them again whenever it copies an expression, so switching them off here would not help.
    """
    if operation.is_linear:
        return operation.build(*operands)
    if operation in (ELEMENTWISE["mul"], ELEMENTWISE["div"]):
        operands = [_opaque(x) if x.is_op(casadi.OP_IF_ELSE_ZERO) else x for x in operands]
    result = operation.build(*operands)
    inner = (x.dep(i) for x in operands for i in range(x.n_dep()))
    lost_root = operands[0].is_op(casadi.OP_IF_ELSE_ZERO) and operation in (ELEMENTWISE["square"], ops.NATURAL_POWER)
    if not (lost_root or result.is_constant() or any(casadi.is_equal(result, x) for x in inner)):
        return result
    place = next((i for i, x in enumerate(operands) if not x.is_constant()), 0)
    return operation.build(*operands[:place], _opaque(operands[place]), *operands[place + 1 :])


def to_expressions(results: Sequence[Scalar]) -> list[casadi.SX]:
    """A CasADi scalar for each result."""
    nodes = _ancestors(results)
    checks, guarded = _nan_checks(nodes, results), _needing_guards(nodes, results)
    expressions: dict[Node, casadi.SX] = {}
    built: dict[tuple[Any, ...], casadi.SX] = {}

    def expression(x: Scalar) -> casadi.SX:
        return expressions[x] if isinstance(x, Node) else casadi.SX(x)

    for node in nodes:
        if not node.operation:
            expressions[node] = node.operands[0]
            continue
        # Equal nodes share one expression, so that `_uncancelled` sees all that CasADi could cancel later.
        key = (node.operation, *((id(expressions[x]),) if isinstance(x, Node) else x for x in node.operands))
        if key not in built:
            built[key] = _uncancelled(node.operation, [expression(x) for x in node.operands])
        value = built[key]
        for operand in checks.get(node, ()):
            value = value + ops.only_if(ops.is_nan(expression(operand)), math.nan)
        if node in guarded:
            value = casadi.if_else(ops.is_finite(value), value, casadi.floor(value))  # floor keeps inf and NaN
        expressions[node] = value
    return [expression(result) for result in results]
