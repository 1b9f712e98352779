"""What a controller may move, and what it is to hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from ..plants.clock import duration
from ..subnets.errors import CalandriaError, finite, require_known, whole

Range = tuple[float, float]
OPEN: Range = (-math.inf, math.inf)
MAX_RANK = 100
_WIDER = 5  # spans on either side of the data, in a default valid range
BRIDGE = 5
"""The samples for which control goes on without a good reading."""


def valid_range(given: Any, what: str) -> Range:
    """An instrument's range, checked. Either end may be infinite."""
    if isinstance(given, str) or not isinstance(given, Sequence) or len(given) != 2:
        raise CalandriaError(f"Give {what} as its low and high ends, as in (0, 100), not {given!r}.")
    low, high = (end if value in (None, end) else finite(value, what) for value, end in zip(given, OPEN, strict=True))
    if low >= high:
        raise CalandriaError(f"Of {what}, {low:g} is not below {high:g}. Exchange them.")
    return low, high


def _require_switch(value: object, name: str) -> None:
    if value not in (True, False):
        raise CalandriaError(f"{name} must be True or False, not {value!r}.")


def _require_not_negative(value: object, name: str) -> None:
    if finite(value, name) < 0:
        raise CalandriaError(f"{name} cannot be negative, and is {value}.")


@dataclass(frozen=True, kw_only=True)
class _Variable:
    low: float | None = None
    high: float | None = None
    valid: Range | None = None
    """The instrument's range. A reading outside it is bad, and settings cannot leave it."""
    scale: float | None = None
    """The amount that counts as one in the cost. By default, the standard deviation in the training data."""
    manual: bool = False
    """An input in manual is not written. An output in manual has no setpoint and no limits."""

    def __post_init__(self) -> None:
        _require_switch(self.manual, "manual")
        for name, open_end in zip(("low", "high"), OPEN, strict=True):
            if getattr(self, name) not in (None, open_end):
                finite(getattr(self, name), name)
        if self.limits[0] > self.limits[1]:
            raise CalandriaError(f"low={self.low} is above high={self.high}. Exchange them.")
        if self.scale is not None:
            finite(self.scale, "scale", positive=True)
        if self.valid is not None:
            object.__setattr__(self, "valid", valid_range(self.valid, "valid"))
        for name, value in self.levels.items():
            self.require_valid(name, finite(value, name))

    @property
    def limits(self) -> Range:
        return -math.inf if self.low is None else float(self.low), math.inf if self.high is None else float(self.high)

    @property
    def levels(self) -> dict[str, float]:
        """The settings that are values of the signal itself, and so must lie in its valid range."""
        values = {name: getattr(self, name, None) for name in ("low", "high", "setpoint", "rest")}
        return {name: value for name, value in values.items() if value not in (None, *OPEN)}

    def require_valid(self, name: str, value: float) -> None:
        low, high = self.valid or OPEN
        if not low <= value <= high:
            raise CalandriaError(
                f"{name}={value:g} is outside the valid range, {low:g} to {high:g}. If the instrument does reach so "
                "far, state its range as valid."
            )


@dataclass(frozen=True, kw_only=True)
class MV(_Variable):
    """A manipulated variable. Its bounds and its move limit are hard."""

    max_move: float | None = None
    """The largest change from one sample to the next."""
    move_weight: float | None = None
    """Of (move / scale)² in the cost. More gives gentler control. By default, from the model's step responses."""
    rest: float | None = None
    """Where it is to settle, as far as the limits and setpoints leave it free."""
    price: float | None = None
    """What one unit of it adds to the economic cost."""
    wound_up: Literal["low", "high", "both", False] = False
    """The direction in which the loop below it can go no further. It is not moved that way."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_move not in (None, math.inf):
            finite(self.max_move, "max_move", positive=True)
        if self.move_weight is not None:
            _require_not_negative(self.move_weight, "move_weight")
        if self.price is not None:
            finite(self.price, "price")
        if self.wound_up:
            require_known([str(self.wound_up)], ["low", "high", "both"], "a direction for wound_up")

    @property
    def move_limit(self) -> float:
        return self.max_move or math.inf


@dataclass(frozen=True, kw_only=True)
class CV(_Variable):
    """A controlled variable, with a setpoint, a zone between limits, or both. Limits are soft, and beat setpoints."""

    setpoint: float | None = None
    weight: float = 1.0
    """Of (error / scale)² in the cost."""
    approach: float | str = 0
    """The time constant with which it is to approach a new setpoint: seconds, or a text such as "5min"."""
    rank: int = 1
    """Where limits conflict, those with the larger number give way."""
    softness: float | Range | None = None
    """The unforeseen breach of a limit that is corrected as hard as an error of one scale from a setpoint. A pair is
    for the low and the high limit. By default, from the robustness criterion; 0 corrects as fast as the inputs can."""
    backoff: float | Range = 0
    """How far inside its limits it is kept. A pair is for the low and the high limit."""
    critical: bool = False
    """Whether the whole controller goes to standby when its reading is lost."""
    bridge: int = BRIDGE
    """The samples for which the model stands in for its reading, before the inputs that act on it are held."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_not_negative(self.weight, "weight")
        _require_switch(self.critical, "critical")
        whole(self.rank, "rank", 1, MAX_RANK)
        whole(self.bridge, "bridge", 0)
        if duration(self.approach, "approach")[0] < 0:
            raise CalandriaError(f"approach cannot be negative, and is {self.approach}.")
        for name, value in (("softness", self.softness or 0), ("backoff", self.backoff)):
            if isinstance(value, list | tuple):
                if len(value) != 2:
                    raise CalandriaError(f"Give {name} as one number, or one for each limit, not {value!r}.")
                object.__setattr__(self, name, tuple(value))
            for side in by_side(value):
                _require_not_negative(side, name)


def by_side(value: float | Range) -> Range:
    """A setting of the limits, for the low one and for the high one."""
    return tuple(value) if isinstance(value, list | tuple) else (value, value)  # pyright: ignore[reportReturnType]


def default_valid(seen: Range, variable: MV | CV | None = None) -> Range:
    """A range that any instrument for this signal lies well within, and that a slipped decimal point does not.

    It covers the range `seen` in training and the variable's own settings. Either side has five times their span to
    spare, and at least their magnitude, so that zero and twice the usual value are inside.
    """
    ends = [end for end in (*seen, *(variable.levels.values() if variable else ())) if math.isfinite(end)]
    is_bounded = isinstance(variable, MV) and math.isfinite(variable.limits[1] - variable.limits[0])
    if not (is_bounded or math.isfinite(seen[1] - seen[0])) or min(ends) == max(ends):
        return OPEN
    spare = max(_WIDER * (max(ends) - min(ends)), *map(abs, ends))
    unit = 10 ** math.floor(math.log10(spare) - 1)
    low, high = math.floor((min(ends) - spare) / unit), math.ceil((max(ends) + spare) / unit)
    return float(f"{low * unit:.12g}"), float(f"{high * unit:.12g}")


def require_variables(mv: Mapping[str, MV], cv: Mapping[str, CV]) -> None:
    for name, variables, kind in (("mv", mv, MV), ("cv", cv, CV)):
        if not (isinstance(variables, Mapping) and variables and all(isinstance(v, kind) for v in variables.values())):
            raise CalandriaError(
                f'{name} must map at least one signal to its settings, as in {{"tag": {kind.__name__}(...)}}.'
            )


def settings_table(variables: Mapping[str, MV] | Mapping[str, CV]) -> pd.DataFrame:
    """A row for each variable, without the settings that all of them leave at the default."""

    def shown(value: Any) -> Any:
        return ", ".join(f"{side:.4g}" for side in value) if isinstance(value, tuple) else value

    keys = {key for v in variables.values() for key, value in vars(v).items() if value != getattr(type(v), key)}
    rows = {name: {key: shown(value) for key, value in vars(v).items() if key in keys} for name, v in variables.items()}
    return pd.DataFrame(list(rows.values()), list(rows))
