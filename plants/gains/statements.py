"""What a user knows about a gain."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import scipy

from ...subnets import CalandriaError
from ...subnets.errors import finite
from ...subnets.frozen import Frozen

Stated = Mapping[str, Mapping[str, str | float | Sequence[float]]]
"""By output and then by input: "+", "-", a value, or a range, in the output's units per unit of the input."""
_SIGNS = {"+": (0, math.inf), "positive": (0, math.inf), "-": (-math.inf, 0), "negative": (-math.inf, 0)}


class Range(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, statement: object, what: str) -> Range:
        if isinstance(statement, str) and statement.strip().lower() in _SIGNS:
            return cls(*_SIGNS[statement.strip().lower()])
        ends = [statement] * 2 if isinstance(statement, int | float) else statement
        if isinstance(ends, str) or not isinstance(ends, Sequence) or len(ends) != 2:
            raise CalandriaError(f'State {what} as "+", "-", a number, or a range such as [0.5, 2], not {statement!r}.')
        return cls(*sorted(finite(end, f"Each end of {what}") for end in ends))

    @property
    def is_sign(self) -> bool:
        return math.isinf(self.high - self.low)

    def scaled(self, factor: float) -> Range:
        return Range(self.low * factor, self.high * factor)

    def distance(self, gain: float) -> float:
        return max(self.low - gain, gain - self.high, 0)

    def likeliest(self, gain: float, error: float) -> float:
        """The mean of what is left of a normal estimate within the range."""
        if self.low == self.high or math.isinf(error):
            return (self.low + self.high) / 2
        return float(scipy.stats.truncnorm.mean((self.low - gain) / error, (self.high - gain) / error, gain, error))


def gain_of(output: str, source: str) -> str:
    return f"the gain from {source!r} to {output!r}"


def ranges(stated: Stated) -> dict[tuple[str, str], Range]:
    if not isinstance(stated, Mapping) or not all(isinstance(row, Mapping) for row in stated.values()):
        raise CalandriaError('Give gains by output and then by input, as in {"level": {"valve": "-"}}.')
    return {(y, u): Range.of(value, gain_of(y, u)) for y, row in stated.items() for u, value in row.items()}


def frozen(stated: Stated) -> Stated:
    """Checked, and in one spelling."""
    table: dict[str, dict[str, str | Range]] = {}
    for (output, source), known in ranges(stated).items():
        table.setdefault(output, {})[source] = ("+" if known.high > 0 else "-") if known.is_sign else known
    return Frozen(
        {
            output: Frozen({u: v if isinstance(v, str) else tuple(v) for u, v in row.items()})
            for output, row in table.items()
        }
    )
