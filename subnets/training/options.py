"""The keywords of `fit`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from ..errors import require_known, whole
from .objectives.objective import Objective, Point
from .trainers.levenberg import levenberg_marquardt
lazy from .trainers import descent


@dataclass(frozen=True, kw_only=True)
class Training:
    seed: int = 0
    restarts: int = 2
    """Random starts of each net, of which held-out error picks one; or the most tries at a poor fit of physics."""
    trainer: Literal["levenberg", "adam", "conjugate"] = "levenberg"
    iterations: int | None = None
    """The most for any one stage: by default 100 for Levenberg–Marquardt and 2000 for the others."""
    joint: bool = True
    """After the blocks have been trained one by one, train them together."""
    window: int | None = 128
    """Rows in each long free run. None runs each record whole, with no short runs beside it. 1 is teacher forcing."""
    stable: bool = True
    """Keep the whole graph stable. A graph with rate equations is left to its physics."""
    hold_out: bool = True
    """Without `stop`, set a fifth of the rows aside to stop on. False trains on all of them, until it converges."""
    clean: bool = True
    """Leave out bad readings, and guard against a log made under feedback. False trains on the log as it is."""
    executor: Executor | None = None
    """Where to run the blocks and restarts. The result does not depend on it."""

    def __post_init__(self) -> None:
        require_known([self.trainer], ["levenberg", "adam", "conjugate"], "a trainer")
        whole(self.seed, "seed", 0)
        whole(self.restarts, "restarts", 1, 1000)
        for name, low in (("iterations", 0), ("window", 1)):
            if getattr(self, name) is not None:
                whole(getattr(self, name), name, low, 1_000_000)

    def points(self, objective: Objective, start: Point) -> tuple[Iterator[Point], int]:
        """The chosen trainer's path, and the most points that it can have."""
        if self.trainer == "levenberg":
            most = self.iterations or 100
            return islice(levenberg_marquardt(objective, start), most), most
        steps = self.iterations or 2000
        return getattr(descent, self.trainer)(objective, start, steps), -(-steps // descent.STEPS_PER_POINT)
