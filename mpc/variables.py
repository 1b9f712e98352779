"""What a controller may move, and what it is to hold."""

import math
from dataclasses import dataclass

from ..plants.clock import duration
from ..subnets.errors import CalandriaError, finite, whole

_OPEN = (("low", -math.inf), ("high", math.inf), ("max_move", math.inf))
MAX_RANK = 100


@dataclass(frozen=True, kw_only=True)
class _Variable:
    low: float | None = None
    high: float | None = None
    scale: float | None = None
    """The amount that counts as one in the cost. By default, the standard deviation in the training data."""
    manual: bool = False
    """An input in manual is left where it is read. An output in manual has no setpoint and no limits."""

    def __post_init__(self) -> None:
        if self.manual not in (True, False):
            raise CalandriaError(f"manual must be True or False, not {self.manual!r}.")
        for name, value in vars(self).items():
            is_optional = value is None and getattr(type(self), name) is None
            if name in ("manual", "approach") or is_optional or (name, value) in _OPEN:
                continue
            if finite(value, name, positive=name in ("scale", "max_move")) < 0 and name.endswith("weight"):
                raise CalandriaError(f"{name} cannot be negative, and is {value}.")
        if self.limits[0] > self.limits[1]:
            raise CalandriaError(f"low={self.low} is above high={self.high}. Exchange them.")

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.low is None else float(self.low), math.inf if self.high is None else float(self.high)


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

    def __post_init__(self) -> None:
        super().__post_init__()
        whole(self.rank, "rank", 1, MAX_RANK)
        if duration(self.approach, "approach")[0] < 0:
            raise CalandriaError(f"approach cannot be negative, and is {self.approach}.")
