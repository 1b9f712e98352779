"""Equations as text. They are parsed against a whitelist of syntax and never given to `eval`."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np

from .arrays import Array
from .errors import StructureError, suggestion

MAX_LENGTH = 10_000
MAX_DEPTH = 200
_ALLOWED = "use only numbers, names, + - * / ^, comparisons, and, or, not, and functions"

_Evaluate = Callable[[Mapping[str, Array]], Array]

Functions = Mapping[str, tuple[Callable[..., Array], int | None]]
"""By name: the function, and how many arguments it takes (None for two or more)."""


def _pairwise(function: Callable[[Array, Array], Array], values: Sequence[Array]) -> Array:
    """An associative `function` of all `values`, as a balanced tree. A long chain overflows the compiler's stack."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return function(_pairwise(function, values[:half]), _pairwise(function, values[half:]))


def _functions(xp: Any) -> Functions:
    return {
        **{
            name: (getattr(xp, name), 1) for name in ["abs", "cos", "exp", "log", "log10", "sin", "sqrt", "tan", "tanh"]
        },
        "clip": (xp.clip, 3),
        "max": (lambda *values: _pairwise(xp.maximum, values), None),
        "min": (lambda *values: _pairwise(xp.minimum, values), None),
        "where": (xp.where, 3),
    }


_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_LOGIC = {
    **{ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal", ast.Eq: "equal"},
    **{ast.NotEq: "not_equal", ast.And: "logical_and", ast.Or: "logical_or", ast.Not: "logical_not"},
}

# A name between backticks, a word in quotation marks, or a bare name. The look-behind leaves 1e-3 alone.
_NAME = re.compile(r"""`([^`]+)`|"([^"]*)"|'([^']*)'|(?<![\w.])((?i:and|or|not)\b|[^\W\d]\w*(?!\w|\s*\())""")


@dataclass(frozen=True)
class Expression:
    """Arithmetic on named values, such as ``"k * (T1 - `TI-102.PV`)^2"``."""

    text: str
    on_logs: Functions | None = field(default=None, compare=False, repr=False)
    """Further functions, for an expression that NumPy evaluates on whole columns. It may also quote states."""
    names: tuple[str, ...] = field(init=False, compare=False)
    _evaluate: _Evaluate = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if len(self.text) > MAX_LENGTH:
            raise StructureError(f"An equation may have {MAX_LENGTH} characters. Split it into several blocks.")
        aliases: dict[str, str] = {}

        # Aliases let any tag, and words that Python reserves such as `lambda`, be names.
        def alias(match: re.Match[str]) -> str:
            if match[4] and match[4].lower() in ("and", "or", "not"):
                return match[4].lower()
            if not (match[1] or match[4]) and self.on_logs is None:
                raise self._refusal("it cannot hold text. Put unusual tags between backticks")
            return aliases.setdefault(match[1] or match[4] or f'"{match[2] or match[3] or ""}"', f"_{len(aliases)}")

        source = " ".join(_NAME.sub(alias, self.text).replace("^", "**").split())
        try:
            tree = ast.parse(source, mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self._refusal(
                "it is not valid arithmetic. Put unusual tags between backticks, and compare with =="
            ) from None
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

        xp = jnp if self.on_logs is None else np
        functions = {**_functions(xp), **(self.on_logs or {})}

        def operation(op: ast.AST) -> Callable[..., Array]:
            if type(op) in _ARITHMETIC:
                return getattr(xp, _ARITHMETIC[type(op)])
            if type(op) not in _LOGIC:
                raise self._refusal(_ALLOWED)
            return lambda *values: xp.where(getattr(xp, _LOGIC[type(op)])(*values), 1.0, 0.0)

        def applied(function: Callable[..., Array], *arguments: ast.expr) -> _Evaluate:
            parts = [self._build(argument, names, depth + 1) for argument in arguments]
            return lambda values: function(*[part(values) for part in parts])

        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                return lambda _: float(number)
            case ast.Name(id=name) if name in names:
                return lambda values: values[names[name]]
            case ast.BinOp(left, ast.Pow(), ast.Constant(value=int() as power)) if power < 100:
                return applied(lambda base: xp.asarray(base) ** power, left)  # smooth at and below zero
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return applied(operation(op), left, right)
            case ast.Compare(left, ops, rest):
                tests = list(map(operation, ops))

                def chain(*values: Array) -> Array:
                    return _pairwise(xp.multiply, [test(*values[i : i + 2]) for i, test in enumerate(tests)])

                return applied(chain, left, *rest)
            case ast.BoolOp(op, operands):
                return applied(lambda *values: _pairwise(operation(op), values), *operands)
            case ast.UnaryOp(op, operand):
                return applied(operation(op), operand)
            case ast.Call(ast.Name(id=name), arguments, []):
                name = names.get(name, name)
                if name not in functions:
                    raise self._refusal(f"{name!r} is not a function. {suggestion(name, functions)[:-1]}")
                function, count = functions[name]
                if len(arguments) != (count or max(len(arguments), 2)):
                    raise self._refusal(f"{name} takes {count or 'two or more'} argument(s)")
                return applied(function, *arguments)
            case _:
                raise self._refusal(_ALLOWED)
