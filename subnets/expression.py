"""Equations as text. They are parsed against a whitelist of syntax and never given to `eval`."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import jax.numpy as jnp

from .arrays import Array
from .errors import StructureError, suggestion

MAX_LENGTH = 10_000
MAX_DEPTH = 200

_Evaluate = Callable[[Mapping[str, Array]], Array]

# Name: the function, and how many arguments it takes (None for two or more).
FUNCTIONS: dict[str, tuple[Callable[..., Array], int | None]] = {
    **{name: (getattr(jnp, name), 1) for name in ["abs", "cos", "exp", "log", "log10", "sin", "sqrt", "tan", "tanh"]},
    "clip": (jnp.clip, 3),
    "max": (lambda *values: functools.reduce(jnp.maximum, values), None),
    "min": (lambda *values: functools.reduce(jnp.minimum, values), None),
    "where": (jnp.where, 3),
}

_OPERATORS: dict[type, Callable[..., Array]] = {
    ast.Add: jnp.add,
    ast.Sub: jnp.subtract,
    ast.Mult: jnp.multiply,
    ast.Div: jnp.divide,
    ast.Pow: jnp.power,
    ast.USub: jnp.negative,
    ast.UAdd: operator.pos,
    ast.Lt: lambda a, b: jnp.where(a < b, 1.0, 0.0),
    ast.LtE: lambda a, b: jnp.where(a <= b, 1.0, 0.0),
    ast.Gt: lambda a, b: jnp.where(a > b, 1.0, 0.0),
    ast.GtE: lambda a, b: jnp.where(a >= b, 1.0, 0.0),
}

# A name between backticks, or a bare one. The look-behind leaves the exponent of 1e-3 alone.
_NAME = re.compile(r"`([^`]+)`|(?<![\w.])([^\W\d]\w*)(?!\w|\s*\()")


@dataclass(frozen=True)
class Expression:
    """Arithmetic on named values, such as ``"k * (T1 - `TI-102.PV`)^2"``."""

    text: str
    names: tuple[str, ...] = field(init=False, compare=False)
    _evaluate: _Evaluate = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if len(self.text) > MAX_LENGTH:
            raise StructureError(f"An equation may have {MAX_LENGTH} characters. Split it into several blocks.")
        aliases: dict[str, str] = {}

        # Aliases let any tag, and words that Python reserves such as `lambda`, be names.
        def alias(match: re.Match[str]) -> str:
            if match[2] in ("and", "or", "not", "if", "else"):
                return match[2]
            return aliases.setdefault(match[1] or match[2], f"_{len(aliases)}")

        source = " ".join(_NAME.sub(alias, self.text).replace("^", "**").split())
        try:
            tree = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refusal("it is not valid arithmetic. Put unusual tags between backticks") from None
        object.__setattr__(self, "names", tuple(aliases))
        object.__setattr__(self, "_evaluate", self._build(tree, {v: k for k, v in aliases.items()}, 0))

    def __call__(self, values: Mapping[str, Array]) -> Array:
        return self._evaluate(values)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Expression, (self.text,)

    def _refusal(self, reason: str) -> StructureError:
        return StructureError(f"Cannot read the equation {self.text[:200]!r}: {reason}.")

    def _build(self, node: ast.expr, names: Mapping[str, str], depth: int) -> _Evaluate:
        if depth > MAX_DEPTH:
            raise self._refusal(f"it nests more than {MAX_DEPTH} deep. Split it into several blocks")

        def applied(function: Callable[..., Array], *arguments: ast.expr) -> _Evaluate:
            parts = [self._build(argument, names, depth + 1) for argument in arguments]
            return lambda values: function(*[part(values) for part in parts])

        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                return lambda _: float(number)
            case ast.Name(id=name) if name in names:
                return lambda values: values[names[name]]
            case ast.BinOp(left, ast.Pow(), ast.Constant(value=int() as power)) if power < 100:
                return applied(lambda base: jnp.asarray(base) ** power, left)  # smooth at and below zero
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return applied(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return applied(_OPERATORS[type(op)], operand)
            case ast.Call(ast.Name(id=name), arguments, []):
                name = names.get(name, name)
                if name not in FUNCTIONS:
                    raise self._refusal(f"{name!r} is not a function. {suggestion(name, FUNCTIONS)[:-1]}")
                function, count = FUNCTIONS[name]
                if len(arguments) != (count or max(len(arguments), 2)):
                    raise self._refusal(f"{name} takes {count or 'two or more'} argument(s)")
                return applied(function, *arguments)
            case _:
                raise self._refusal("use only numbers, names, + - * / ^, one comparison and functions")
