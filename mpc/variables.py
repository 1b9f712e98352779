"""What a controller may move, and what it is to hold."""

import math
from dataclasses import dataclass

from ..subnets.errors import CalandriaError, finite


@dataclass(frozen=True, kw_only=True)
class _Variable:
    low: float | None = None
    high: float | None = None
    scale: float | None = None
    """The amount that counts as one in the cost. By default, the standard deviation in the training data."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and (name, value) not in (
                ("low", -math.inf),
                ("high", math.inf),
                ("max_move", math.inf),
            ):
                finite(value, name, positive=name in ("scale", "max_move"))
                if name.endswith("weight") and value < 0:
                    raise CalandriaError(f"{name} cannot be negative, and is {value}.")
        if self.limits[0] > self.limits[1]:
            raise CalandriaError(f"low={self.low} is above high={self.high}. Exchange them.")

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high


@dataclass(frozen=True, kw_only=True)
class MV(_Variable):
    """A manipulated variable. Its bounds and its move limit are hard."""

    max_move: float | None = None
    """The largest change from one sample to the next."""
    move_weight: float = 1.0
    """Of (move / scale)² in the cost. More gives gentler control."""


@dataclass(frozen=True, kw_only=True)
class CV(_Variable):
    """A controlled variable, with a setpoint, limits or both. Its limits are soft, and come before setpoints."""

    setpoint: float | None = None
    weight: float = 1.0
    """Of (error / scale)² in the cost."""
