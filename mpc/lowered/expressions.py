"""From a graph of scalar operations to CasADi expressions that treat infinity and NaN as JAX does.

By the rule of `subnets.singular`, a value that is infinite or NaN contributes no slope. That matters only where the
results can be finite all the same, as for a branch that is not taken. Guarding every operation would make a step
several times longer, so the graph is searched for those that need it.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import casadi

from . import operations as ops
from .operations import ELEMENTWISE, Operation
from .scalars import Node, Scalar


def _ancestors(results: Sequence[Scalar]) -> list[Node]:
    """All nodes that the results depend on, with operands before their users."""
    found, waiting = set(), list(results)
    while waiting:
        if isinstance(node := waiting.pop(), Node) and node not in found:
            found.add(node)
            waiting += node.operands
    return sorted(found, key=attrgetter("serial"))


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


def _guarded(x: casadi.SX) -> casadi.SX:
    """`x`, with no slope where it is infinite or NaN. `floor` keeps such a value."""
    return casadi.if_else(ops.is_finite(x), x, casadi.floor(x))


def _opaque(x: casadi.SX) -> casadi.SX:
    """`x`, plus a zero that CasADi does not recognise."""
    return x + (x < -math.inf)


def _uncancelled(operation: Operation, operands: Sequence[casadi.SX]) -> casadi.SX:
    """The operation, kept from simplifications that lose a NaN.

    Such are ``x - x = 0``, ``x / x = 1``, ``sqrt(x)^2 = x`` and ``where(c, x, 0) * y = where(c, x * y, 0)``. CasADi
    makes them again whenever it copies an expression, so switching them off here would not help.
    """
    if operation.is_linear and operation not in (ELEMENTWISE["add"], ELEMENTWISE["sub"]):
        return operation.build(*operands)
    if operation in (ELEMENTWISE["mul"], ELEMENTWISE["div"]):
        operands = [_opaque(x) if x.is_op(casadi.OP_IF_ELSE_ZERO) else x for x in operands]
    result = operation.build(*operands)
    inner = {x.dep(i).element_hash() for x in operands for i in range(x.n_dep())}
    lost_root = operands[0].is_op(casadi.OP_IF_ELSE_ZERO) and operation in (ELEMENTWISE["square"], ops.NATURAL_POWER)
    if not (lost_root or result.is_constant() or result.element_hash() in inner):
        return result
    place = next((i for i, x in enumerate(operands) if not x.is_constant()), 0)
    return operation.build(*operands[:place], _opaque(operands[place]), *operands[place + 1 :])


def to_expressions(results: Sequence[Scalar]) -> list[casadi.SX]:
    """A CasADi scalar for each result."""
    nodes = _ancestors(results)
    guarded = _needing_guards(nodes, results)
    expressions: dict[Node, casadi.SX] = {}
    built: dict[tuple[Any, ...], casadi.SX] = {}
    guards: dict[tuple[Any, ...], casadi.SX] = {}

    def expression(x: Scalar) -> casadi.SX:
        return expressions[x] if isinstance(x, Node) else casadi.SX(x)

    for node in nodes:
        if not node.operation:
            expressions[node] = node.operands[0]
            continue
        # Equal nodes share one expression, so that `_uncancelled` sees all that CasADi could cancel later. They share
        # their guard too: in reverse mode, CasADi does not move a sum of two guards outside the chain rule's products.
        key = (node.operation, *((id(expressions[x]),) if isinstance(x, Node) else x for x in node.operands))
        if key not in built:
            built[key] = _uncancelled(node.operation, [expression(x) for x in node.operands])
        if node in guarded and key not in guards:
            guards[key] = _guarded(built[key])
        expressions[node] = guards[key] if node in guarded else built[key]
    return [expression(result) for result in results]
