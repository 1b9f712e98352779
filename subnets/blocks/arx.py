"""The linear block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats
from ..errors import DataError
from .block import Outputs, Tap
from .lagged import Lagged


@dataclass(frozen=True, kw_only=True)
class ARX(Lagged):
    """y[t] = intercept + the sum of a coefficient times each tap, by one-step least squares."""

    refine: bool = False
    """Go on from least squares to minimise the free-run error, as the nets do."""

    @property
    def has_linear_path(self) -> bool:
        return True

    @property
    def is_trained(self) -> bool:
        return self.refine

    def connections(self, taps: Sequence[Tap]) -> Flags:
        return np.zeros((0, len(taps)), bool)

    def start(self, outputs: Outputs, x: Floats, y: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        for name, target in zip(outputs, y.T, strict=True):
            complete = int((np.isfinite(x).all(1) & np.isfinite(target)).sum())
            if not self.refine and complete <= x.shape[1]:
                raise DataError(
                    f"Least squares for {name!r} needs {x.shape[1] + 1} rows in which it and all that it reads "
                    f"are measured; there are {complete}. Give more data, or use ARX(..., refine=True), "
                    "which trains across missing readings."
                )
        return super().start(outputs, x, y, rng)
