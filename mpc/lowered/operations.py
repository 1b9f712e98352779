"""Scalar operations in CasADi that give JAX's values, with what is known of their singular points.

Booleans and integers are floats here. `casadi.if_else` is the one operation whose derivative discards a NaN, in forward
and in reverse mode: CasADi moves it outside the products of the chain rule. So all the care for slopes is written with
it.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np


@dataclass(frozen=True, eq=False)
class Operation:
    """A function of CasADi scalars. Its derivatives are finite wherever its operands and its value are."""

    build: Callable[..., Any]
    has_slope: bool = True
    is_linear: bool = False
    """Whether its derivatives are constants."""
    is_partial: bool = False
    """Whether finite operands of an ordinary size can give an infinite or NaN value."""
    absorbs: tuple[int, ...] = ()
    """The operands that can be infinite or NaN while the value is finite."""


def only_if(condition: Any, x: Any) -> Any:
    """`x` where the condition holds. Elsewhere zero, through which no derivative passes."""
    return casadi.if_else(condition, x, 0)


def is_finite(x: Any) -> Any:
    return casadi.fabs(x) < np.inf


def is_nan(x: Any) -> Any:
    return casadi.logic_not(x <= np.inf)  # CasADi would simplify x != x to 0


def _passing_nan(extreme: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """C's `fmax` and `fmin` skip a NaN, and JAX's maximum and minimum return it."""
    return lambda a, b: extreme(a, b) + only_if(is_nan(a), np.nan) + only_if(is_nan(b), np.nan)


def _without_slope(x: Any) -> Any:
    """`x`, as a constant. `floor` has no slope, and is exact on a float that has been scaled to a whole number."""
    scale = 2.0**970  # the largest that does not overflow below 2^53, from where all floats are whole
    return casadi.if_else(casadi.fabs(x) < 2.0**53, casadi.floor(x * scale) / scale, casadi.floor(x))


def _flat_at_zero(x: Any) -> Any:
    return only_if(x != 0, x)


def _flat_at_one(x: Any) -> Any:
    """`x`, with no slope at 1 and -1."""
    return casadi.if_else(casadi.fabs(x) == 1, casadi.sign(x), x)


def _power(base: Any, exponent: Any) -> Any:
    if exponent.is_constant():
        # Above 1 it is a higher derivative that is infinite at zero, and IPOPT takes the second.
        return (base if float(exponent).is_integer() else _flat_at_zero(base)) ** exponent
    base_varies = casadi.logic_or(base != 0, exponent == 1)
    power = only_if(base_varies, base) ** casadi.if_else(base > 0, exponent, _without_slope(exponent))
    return casadi.if_else(is_finite(base + exponent), power, _without_slope(power))  # inf^0 and 1^NaN are both 1


def _angle(y: Any, x: Any) -> Any:
    is_off_origin = casadi.logic_or(y != 0, x != 0)
    return casadi.atan2(only_if(is_off_origin, y), only_if(is_off_origin, x))


def _logistic(x: Any) -> Any:
    """Accurate in both tails, where it cannot overflow."""
    decay = casadi.exp(casadi.if_else(x < 0, x, -x))
    return casadi.if_else(x < 0, decay, 1) / (1 + decay)


def _truncated(x: Any) -> Any:
    return casadi.copysign(casadi.floor(casadi.fabs(x)), casadi.sign(x))


def _to_integer(x: Any, low: Any, high: Any) -> Any:
    """As XLA converts: towards zero, saturating, and NaN to 0."""
    return only_if(x <= np.inf, _truncated(casadi.fmin(casadi.fmax(x, low), high)))


def _wrapped(x: Any, low: Any, high: Any) -> Any:
    """An integer after overflow."""
    span = high - low + 1
    return x - span * casadi.floor((x - low) / span)


def _round_away(x: Any) -> Any:
    return _truncated(x) + casadi.sign(x) * (casadi.fabs(casadi.fmod(x, 1)) >= 0.5)


def _round_to_even(x: Any) -> Any:
    return _round_away(x) - casadi.sign(x) * (casadi.fabs(casadi.fmod(x, 2)) == 0.5)


def _step(build: Callable[..., Any]) -> Operation:
    return Operation(build, has_slope=False)


ELEMENTWISE: dict[str, Operation] = {
    "add": Operation(operator.add, is_linear=True),
    "sub": Operation(operator.sub, is_linear=True),
    "neg": Operation(operator.neg, is_linear=True),
    "mul": Operation(operator.mul),
    "div": Operation(operator.truediv, is_partial=True, absorbs=(1,)),
    "rem": Operation(casadi.fmod, is_partial=True, absorbs=(1,)),
    "abs": Operation(casadi.fabs),
    "max": Operation(_passing_nan(casadi.fmax), absorbs=(0, 1)),
    "min": Operation(_passing_nan(casadi.fmin), absorbs=(0, 1)),
    # Powers and logarithms.
    "square": Operation(lambda x: x * x),
    "one_minus_square": Operation(lambda x: (1 + x) * (1 - x)),
    "pow": Operation(_power, is_partial=True, absorbs=(0, 1)),
    "sqrt": Operation(lambda x: casadi.sqrt(_flat_at_zero(x)), is_partial=True),
    "rsqrt": Operation(lambda x: 1 / casadi.sqrt(x), is_partial=True, absorbs=(0,)),
    "cbrt": Operation(lambda x: casadi.sign(x) * _flat_at_zero(casadi.fabs(x)) ** (1 / 3)),
    "exp": Operation(casadi.exp, is_partial=True, absorbs=(0,)),
    "exp2": Operation(lambda x: 2**x, is_partial=True, absorbs=(0,)),
    "expm1": Operation(casadi.expm1, is_partial=True, absorbs=(0,)),
    "log": Operation(casadi.log, is_partial=True),
    "log2": Operation(lambda x: casadi.log(x) / np.log(2), is_partial=True),
    "log1p": Operation(casadi.log1p, is_partial=True),
    # Trigonometric and sigmoid functions.
    **{name: Operation(getattr(casadi, name)) for name in ("sin", "cos", "tan", "asinh")},
    **{name: Operation(getattr(casadi, name), is_partial=True) for name in ("sinh", "cosh", "atanh")},
    **{name: Operation(getattr(casadi, name), absorbs=(0,)) for name in ("atan", "tanh", "erf")},
    "asin": Operation(lambda x: casadi.asin(_flat_at_one(x)), is_partial=True),
    "acos": Operation(lambda x: casadi.acos(_flat_at_one(x)), is_partial=True),
    "acosh": Operation(lambda x: casadi.acosh(_flat_at_one(x)), is_partial=True),
    "atan2": Operation(_angle, absorbs=(0, 1)),
    "logistic": Operation(_logistic, absorbs=(0,)),
    # Steps and comparisons.
    **{name: _step(getattr(casadi, name)) for name in ("ceil", "floor", "sign")},
    **{name: _step(getattr(operator, name)) for name in ("eq", "ge", "gt", "le", "lt", "ne")},
    "is_finite": _step(is_finite),
    "stop_gradient": _step(_without_slope),
    # In the total order that sorting and searching use, NaN comes last.
    "eq_to": _step(lambda a, b: casadi.logic_or(a == b, casadi.logic_and(is_nan(a), is_nan(b)))),
    "le_to": _step(lambda a, b: casadi.logic_or(a <= b, is_nan(b))),
    "lt_to": _step(lambda a, b: casadi.logic_not(casadi.logic_or(b <= a, is_nan(a)))),
}
"""By the name of the JAX primitive."""

ON_BOOLEANS: dict[str, Operation] = {
    **dict.fromkeys(["and", "mul", "min"], _step(casadi.logic_and)),
    **dict.fromkeys(["or", "add", "max"], _step(casadi.logic_or)),
    "not": _step(casadi.logic_not),
    "xor": ELEMENTWISE["ne"],
}
ON_INTEGERS: dict[str, Operation] = {
    "div": _step(lambda a, b: casadi.if_else(b == 0, -1, _truncated(a / b))),
    "rem": _step(lambda a, b: casadi.if_else(b == 0, a, casadi.fmod(a, b))),
    "max": _step(casadi.fmax),
    "min": _step(casadi.fmin),
    "not": _step(lambda x: -1 - x),
}
ROUNDINGS = {"AWAY_FROM_ZERO": _step(_round_away), "TO_NEAREST_EVEN": _step(_round_to_even)}
TO_INTEGER, WRAP = _step(_to_integer), _step(_wrapped)
SELECT = Operation(casadi.if_else, is_linear=True, absorbs=(0, 1, 2))

# Special cases of the operations above, which need less care.
SCALE = Operation(operator.mul, is_linear=True)
"""A product with a finite constant."""
DIVIDE_BY_CONSTANT = Operation(operator.truediv, is_linear=True)
NATURAL_POWER = Operation(operator.pow)
ROOT_OF_POSITIVE = Operation(casadi.sqrt)
LIMIT = Operation(casadi.if_else, is_linear=True, absorbs=(0, 1))
"""``where(x < low, low, x)`` and the like, which pass on a NaN in `x`. Guards behind the limits on a state would
double the length of a step. An infinite `x` that is limited has no slope either way."""
