"""Failures that the user can mend, and the checks that raise them."""

import difflib
import math
import sys
from collections.abc import Iterable
from numbers import Integral, Real


class CalandriaError(ValueError):
    """A mistake in what was given. The message names the cause and the remedy."""


class StructureError(CalandriaError):
    """A block, an equation or a graph that cannot be built."""


class DataError(CalandriaError):
    """A log that does not suit the plant."""


class FitError(CalandriaError):
    """Training that could not reach a usable model."""


def listed(names: Iterable[object], most: int = 20) -> str:
    """Quote names for a message."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def suggestion(name: object, choices: Iterable[object]) -> str:
    """A sentence offering the nearest of `choices`, or all of them."""
    folded = {str(choice).casefold(): choice for choice in choices}
    if near := difflib.get_close_matches(str(name).casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    return f"Choose from {listed(folded.values())}." if folded else "There are none."


def require_known(names: Iterable[object], choices: Iterable[object], what: str) -> None:
    """Refuse the first name that is not among `choices`; `what` completes "is not ..."."""
    known = dict.fromkeys(choices)
    for name in names:
        if name not in known:
            raise CalandriaError(f"{name!r} is not {what}. {suggestion(name, known)}")


def whole(value: object, name: str, low: int, high: float = math.inf) -> int:
    """`value` as an integer within its limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if math.isinf(high) else f"from {low} to {high}"
        raise CalandriaError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def finite(value: object, name: str, *, positive: bool = False) -> float:
    """`value` as a finite float."""
    if not isinstance(value, Real) or not abs(value) <= sys.float_info.max or (positive and value <= 0):  # pyright: ignore[reportOperatorIssue]
        raise CalandriaError(f"{name} must be a {'positive' if positive else 'finite'} number, not {value!r}.")
    return float(value)
