"""How well the readings pin down the physics parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from ...subnets import CalandriaError
from ...subnets.compiling import float64
from ...subnets.errors import finite, listed
from ...subnets.graph.system import System, declared
from ...subnets.graph.tape import Record
from ...subnets.threads import one_blas_thread
from ...subnets.training.data import measured_share
from ...subnets.training.objectives.calibration import Calibration
from ...subnets.training.options import Training
from ...subnets.training.stage import LOOSE, Stage, tapes
from ..gains.evidence import IDENTIFIED, STATED, UNKNOWN

_WIDE = 0.5  # of its value: a 95 % interval that reaches further leaves a parameter unknown
_ALIKE = 0.9  # a correlation


class Doubt(NamedTuple):
    error: float
    """The standard error."""
    freedom: float
    partners: tuple[str, ...]
    """The parameters, and the signals of nets, that can make up for a change in it."""
    has_slopes: bool = True
    """Whether the derivatives from which the error comes are finite."""

    @classmethod
    def of(cls, error: float | None, freedom: float, partners: Sequence[str], has_slopes: bool = True) -> Doubt:
        error = np.inf if error is None else finite(error, "error")
        return cls(error, finite(freedom, "freedom", positive=True), tuple(map(str, partners)), bool(has_slopes))

    def stored(self) -> dict[str, Any]:
        """The keywords of `of`. `has_slopes` is left out when true, since 0.1.0 would refuse a file with it."""
        return {key: value for key, value in self._asdict().items() if not (key == "has_slopes" and value)}

    def reach(self, coverage: float) -> float:
        return self.error * float(scipy.special.stdtrit(self.freedom, (1 + coverage) / 2))


def _reason(value: float, doubt: Doubt, bounds: tuple[float, float]) -> str:
    if not doubt.has_slopes:
        return "the slopes of the fit are not finite"
    if value in bounds:
        return f"it lies on its {'lower' if value == bounds[0] else 'upper'} bound"
    if doubt.reach(0.95) < _WIDE * abs(value):
        return ""
    if doubt.partners:
        return f"a change in {listed(doubt.partners, 4)} makes up for a change in it"
    return "no reading depends on it" if np.isinf(doubt.error) else "its effect is small beside the noise"


@dataclass(frozen=True, repr=False)
class Estimates:
    """They are worked out when first asked for, or else `known`."""

    system: System | None = None
    records: Sequence[Record] = ()
    known: Mapping[str, Doubt] | None = None

    @cached_property
    @float64
    def doubts(self) -> Mapping[str, Doubt]:
        if not (self.system and self.records):
            return self.known or {}
        system, graph = self.system, self.system.graph
        # A net that no reading holds can stand in for a constant, so its weights are doubted too.
        hidden = [
            b
            for b in graph.blocks
            if not any(name in graph.outputs and measured_share(name, self.records) for name in b)
        ]
        keys = [
            key for key, p in system.parameters.items() if p.trained and (not key[0] or key in declared(graph, hidden))
        ]
        if all(owner for owner, _ in keys):
            return {}
        stage = Stage.of(system, keys, self.records, (), Training())
        with one_blas_thread(), np.errstate(all="ignore"):
            spread = Calibration(
                system, keys, tapes(system, stage.train), stage.options.window, looseness=LOOSE
            ).spread()
        owners = [keys[i] for i in system.free(keys).arrays]
        names = np.array([owner[0] if owner else name for owner, name in owners], object)
        if spread is None:
            return {name: Doubt(np.inf, 1, (), has_slopes=False) for owner, name in keys if not owner}
        doubts = {}
        for i in (i for i, (owner, _) in enumerate(owners) if not owner):
            # Of a net, it is the weights together that make up for it.
            likeness = pd.Series(spread.correlations[i] ** 2, names).drop(names[i]).groupby(level=0).sum()
            partners = likeness[likeness > _ALIKE**2].sort_values(ascending=False).index
            doubts[names[i]] = Doubt(float(spread.errors[i]), float(spread.freedom), tuple(partners))
        return doubts

    def table(self, system: System, coverage: float) -> pd.DataFrame:
        if not 0 < finite(coverage, "coverage") < 1:
            raise CalandriaError(f"coverage must lie between 0 and 1, as 0.95 does, not at {coverage!r}.")
        rows = {}
        for (owner, name), parameter in system.parameters.items():
            if not owner:
                value, low, high, status, reason = float(system.values[owner, name]), np.nan, np.nan, STATED, ""
                if doubt := self.doubts.get(name):
                    low, high = np.clip(
                        [value - doubt.reach(coverage), value + doubt.reach(coverage)], *parameter.bounds
                    )
                    reason = _reason(value, doubt, parameter.bounds)
                    status = UNKNOWN if reason else IDENTIFIED
                rows[name] = value, low, high, status, reason
        return pd.DataFrame(list(rows.values()), list(rows), ["value", "low", "high", "status", "reason"])
