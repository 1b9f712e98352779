"""What a closed-loop run leaves."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ..events import EventKind
from ..variables import CV, MV
from .verdict import Verdict, verdict_on

_GRAZE = 1e-4  # of a scale: an output that rests on a soft limit lies this close to it


@dataclass(frozen=True, repr=False)
class Loop:
    """A closed-loop run. Each frame has a row for each sample, indexed by time."""

    signals: pd.DataFrame
    """The plant's inputs and its true outputs."""
    readings: pd.DataFrame
    """What the controller saw."""
    setpoints: pd.DataFrame
    moves: pd.DataFrame
    low: pd.DataFrame
    """Each variable's limits, as they were at the time."""
    high: pd.DataFrame
    steps: pd.DataFrame
    """Each step's status, iterations, seconds, notes and mode."""
    events: pd.DataFrame
    """A row for each event, with its step, kind, signal and text."""
    mv: Mapping[str, MV]
    cv: Mapping[str, CV]
    """As at the start, with their scales and weights."""
    changes: tuple[int, ...]
    """The steps at which the scenario changes something."""
    in_manual: tuple[str, ...]
    """The controlled outputs that end in manual."""

    @property
    def verdict(self) -> Verdict:
        """Whether it settles where it should, or goes on oscillating."""
        return verdict_on(self)

    def steps_with(self, *kinds: EventKind) -> int:
        """How many steps had an event of one of these kinds."""
        return int(self.events["step"][self.events["kind"].isin(kinds)].nunique())

    @property
    def _scales(self) -> pd.Series:
        return pd.Series({name: v.scale for name, v in {**self.cv, **self.mv}.items()})

    @property
    def summary(self) -> pd.DataFrame:
        """For each variable, in its own unit: its errors or its total movement, and its breaches of limits."""
        values = self.signals.loc[:, list(self.low)]
        excess, errors = (values - values.clip(self.low, self.high)).abs(), values - self.setpoints
        columns = {
            "rmse": (errors**2).mean() ** 0.5,
            "mean_abs_error": errors.abs().mean(),
            "movement": self.moves.abs().sum(),
            "samples_outside": (excess > _GRAZE * self._scales).sum(),
            "worst_excess": excess.max(),
        }
        return pd.DataFrame(columns, index=list(values))

    @property
    def residuals(self) -> pd.DataFrame:
        """Errors and moves, weighted as in the controller's cost, so that their squares add up to it."""
        errors = (self.signals.loc[:, list(self.cv)] - self.setpoints).fillna(0)
        weights = {name: v.weight for name, v in self.cv.items()} | {name: v.move_weight for name, v in self.mv.items()}
        return pd.concat([errors, self.moves], axis=1) * pd.Series(weights) ** 0.5 / self._scales

    @property
    def cost(self) -> float:
        return float((self.residuals**2).to_numpy().sum())

    def __repr__(self) -> str:
        table = self.summary.to_string(float_format="{:.4g}".format, na_rep="")
        statuses = "; ".join(f"{count} {status}" for status, count in self.steps["status"].value_counts().items())
        title = f"Closed loop: {statuses}; median step {1000 * self.steps['seconds'].median():.2f} ms"
        return f"{title}\n{table}\n{self.verdict}"
