"""Whether a model is fit to control with. A small free-run error does not settle that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...subnets.errors import listed, require_known
from ..clock import spelt
from ..gains.excitation import FEW_CHANGES, independent_changes
from ..gains.responses import LONGEST_HORIZON, Responses, responses
from ..gains.statements import gain_of
from ..logs.records import Logs, frames
from ..model import Model
from ..regression import residuals
from .comparison import logged

MEAN = "mean"
_POINTS, _INWARD = 4, 0.8  # other operating points, and how far out they lie towards the log's extremes
_MATTERS = 0.05  # of an output's standard deviation, for one of the input
_ILL = 30  # a condition number
_VARIES = 3  # a ratio of gains
_LITTLE_OWN, _FEW_SETTLINGS = 0.05, 3
_BEYOND = 0.1  # of the training range


def _operating_points(inputs: pd.DataFrame) -> dict[str, dict[str, float]]:
    """The mean, and logged combinations of the inputs that lie far from it and from each other."""
    centre, rows = inputs.mean(), inputs.dropna()
    scaled = ((rows - centre) / rows.std(ddof=0).replace(0, 1)).clip(-3, 3)
    points, nearest = {MEAN: centre.to_dict()}, (scaled**2).sum(axis=1).to_numpy()
    while len(points) <= _POINTS and nearest.max(initial=0) > 0.01:
        far = scaled.iloc[int(nearest.argmax())]
        points[f"point {len(points)}"] = (centre + _INWARD * far * rows.std(ddof=0)).to_dict()
        nearest = np.minimum(nearest, ((scaled - far) ** 2).sum(axis=1).to_numpy())
    return points


@dataclass(frozen=True, repr=False)
class Fitness:
    model: Model
    inputs: Sequence[str]
    outputs: Sequence[str]
    training: pd.DataFrame
    others: Mapping[str, pd.DataFrame]
    """Values to check against the training range, by what they are."""

    @cached_property
    def points(self) -> pd.DataFrame:
        """The inputs at each operating point."""
        return pd.DataFrame(_operating_points(self.training[list(self.model.inputs)])).T

    @cached_property
    def responses(self) -> dict[str, Responses]:
        found = {
            str(name): responses(self.model.system, self.outputs, point.to_dict())
            for name, point in self.points.iterrows()
        }
        return {name: one.of(self.inputs) for name, one in found.items()}

    @cached_property
    def is_known(self) -> pd.DataFrame:
        """A row for each output, and a column for each input."""
        return self._matrix([[(y, u) not in self.model.doubts for u in self.inputs] for y in self.outputs])

    def _matrix(self, values: object) -> pd.DataFrame:
        return pd.DataFrame(values, list(self.outputs), list(self.inputs))

    @cached_property
    def _matters(self) -> pd.DataFrame:
        return (
            self._matrix(np.max([one.strengths for one in self.responses.values()], axis=0) > _MATTERS) & self.is_known
        )

    @cached_property
    def gains(self) -> pd.DataFrame:
        """A row for each output and input, and a column for each operating point. NaN is not identified."""
        return pd.DataFrame(
            {name: self._matrix(one.gains).where(self.is_known).stack() for name, one in self.responses.items()}
        )

    @cached_property
    def reversals(self) -> list[tuple[str, str]]:
        """The outputs and inputs whose gain has a clear sign at one operating point, and the other at another."""
        signs = np.array([np.sign(one.gains) * (one.lasting > _MATTERS) for one in self.responses.values()])
        turns = (self._matrix((signs > 0).any(0) & (signs < 0).any(0)) & self.is_known).stack()
        return list(turns.index[turns])

    @cached_property
    def condition(self) -> pd.Series:
        """Of the gains in standard deviations, at each point. A ramp counts with its rise over the horizon."""
        if not self.is_known.all(axis=None) or min(self.is_known.shape) < 2:
            return pd.Series(dtype=float)
        scaled = {
            name: one.gains * np.where(one.integrates, self.horizon, 1) / one.sizes
            for name, one in self.responses.items()
        }
        return pd.Series(
            {name: np.linalg.cond(matrix) if np.isfinite(matrix).all() else np.inf for name, matrix in scaled.items()}
        )

    @cached_property
    def settling(self) -> float:
        """The rows in which the slowest response that matters comes within 5 % of its end, at the mean."""
        found = self.responses[MEAN]
        rows = np.where(found.integrates, np.minimum(found.spans, LONGEST_HORIZON), found.spans)
        return float(rows[self._matters.to_numpy()].max(initial=0))

    @property
    def horizon(self) -> int:
        """The control horizon to use."""
        paces = [min(4 * verdict.pace, LONGEST_HORIZON) for verdict in self.model.doubts.values() if verdict.pace]
        return int(max([self.responses[MEAN].horizon(self._matters.to_numpy()), *paces]))

    @cached_property
    def excitation(self) -> pd.DataFrame:
        """For each input: how often it takes a new level, and the share of its variance that no other input shares."""
        table, rows = self.training[list(self.model.inputs)].dropna(), {}
        for name in self.inputs:
            series = table[name].to_numpy()
            own = residuals(
                series, ((table - table.mean()) / table.std().replace(0, 1)).drop(columns=name).to_numpy()
            ).var()
            rows[name] = {
                "independent changes": independent_changes(series),
                "own share": own / series.var() if np.ptp(series) else 0,
            }
        return pd.DataFrame(rows).T

    @cached_property
    def outside(self) -> pd.DataFrame:
        """The signals that leave the training range: in what share of their values, and by what share of that range."""
        rows = {}
        for label, table in self.others.items():
            for name, values in table.items():
                scale, values = self.model.system.scales[str(name)], values.dropna()
                beyond = np.maximum(scale.low - values, values - scale.high) / (scale.high - scale.low or scale.spread)
                if beyond.max() > _BEYOND:
                    rows[name, label] = {"share of values": (beyond > 0).mean(), "share of the range": beyond.max()}
        return pd.DataFrame(rows, ["share of values", "share of the range"]).T

    @cached_property
    def findings(self) -> list[str]:
        """What stands in the way of control, in words."""
        found, doubts = [], self.model.doubts
        for source in self.inputs:
            if unknown := [name for name in self.outputs if (name, source) in doubts]:
                found.append(
                    f"The gain from {source!r} to {listed(unknown)} is not identified: "
                    f"{doubts[unknown[0], source].reason}."
                )
        if found:
            found.append(
                "No controller will use such a gain until you state it, or test the plant as `calandria plan` says."
            )
        found += [
            f"The sign of {gain_of(*pair)} reverses between operating points. Check that the plant's does."
            for pair in self.reversals
        ]
        sizes = self.gains.abs()
        varies = sizes.index[(sizes.max(axis=1) > _VARIES * sizes.min(axis=1)) & self._matters.stack()].difference(
            self.reversals
        )
        if len(varies):
            found.append(
                f"Gains that vary more than {_VARIES}-fold: {', '.join(f'{u} to {y}' for y, u in varies[:8])}."
            )
        if (worst := self.condition.max()) > _ILL:
            found.append(
                f"The gains are ill-conditioned ({worst:.3g}). The outputs cannot be set apart from each other without "
                "large moves, and a small error in a gain can reverse them. Give fewer of them a setpoint."
            )
        if len(unmoved := self._matters.index[~(self._matters | ~self.is_known).any(axis=1)]):
            found.append(f"No input has much effect on {listed(unmoved)}.")
        if ramps := [
            name
            for name, row in zip(self.outputs, self.responses[MEAN].integrates & self._matters.to_numpy(), strict=True)
            if row.any()
        ]:
            found.append(f"Integrating, or too slow to tell, and so with gains for each sample: {listed(ramps)}.")
        poor = self.excitation[
            (self.excitation["independent changes"] < FEW_CHANGES) | (self.excitation["own share"] < _LITTLE_OWN)
        ]
        if len(poor):
            found.append(f"The gains from {listed(poor.index)} are rough, for lack of excitation.")
        if len(self.training) < _FEW_SETTLINGS * self.settling:
            found.append(
                f"The log covers fewer than {_FEW_SETTLINGS} settling times, so the steady gains are extrapolated."
            )
        for (name, label), row in self.outside.iterrows():  # pyright: ignore[reportGeneralTypeIssues]
            found.append(
                f"In {label}, {name!r} leaves the training range by up to {row['share of the range']:.0%} of it."
            )
        if self.settling > LONGEST_HORIZON:
            longer = spelt(self.model.plant.clock.seconds * np.ceil(self.settling / 60))
            found.append(
                f"The plant takes {self.settling:.0f} samples to settle. A dt of about {longer} would suit control "
                "better."
            )
        return found

    def __repr__(self) -> str:
        table = self.gains.to_string(float_format="{:.3g}".format, na_rep="unknown")
        return "\n".join([f"Gains\n{table}", *self.findings, f"Recommended horizon: {self.horizon} samples."])


def fitness(
    model: Model,
    training: Logs,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    others: Mapping[str, Logs] | None = None,
) -> Fitness:
    """For moving `inputs` to hold `outputs`; by default all. `others` are further logs by name, to check for range."""
    inputs, outputs = list(inputs or model.inputs), list(outputs or model.measured)
    require_known(inputs, model.inputs, "an input of the model")
    require_known(outputs, model.outputs, "an output of the model")

    def joined(logs: Logs) -> pd.DataFrame:
        return pd.concat(
            [logged(model, log, [*model.inputs, *model.measured]) for log in frames(logs).values()], ignore_index=True
        )

    return Fitness(
        model, inputs, outputs, joined(training), {name: joined(logs) for name, logs in (others or {}).items()}
    )
