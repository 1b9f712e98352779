"""Which readings a fit leaves out.

Gross excursions are set aside before the first fit, which they would ruin. Then the fitted model judges: a reading that
it explains comes back, an excursion of its errors goes, and if that changes anything the model is fitted again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...subnets import Tap
from ...subnets.arrays import Flags, Floats, bridged
from ...subnets.graph.system import System
from ...subnets.graph.tape import Record, length
from ...subnets.training.stage import tapes
from ..regression import residuals, standardised, table
from .causes import answers_pulses, follows_extremes
from .excursions import excursions, spans

_OWN_LAGS = 3  # of the ARX models that judge an input
_BETTER = 0.01  # the relative fall in their error variance for which an input's excursions are taken to be false
# A model will meet an input's small glitches in use too, so it may learn them. In standard deviations of the other
# readings: without its glitches of up to 6, the winding record's free-run error grows from 0.23 to 0.27.
_GROSS = 8


def _gross_only(raw: Sequence[Record], name: str, sizes: Floats) -> Floats:
    """Of an input's excursions, those that are very large, or that read exactly zero as a failed transmitter does."""
    readings = np.concatenate([record[name] for record in raw])
    return sizes * ((np.abs(sizes) > _GROSS * np.nanstd(readings[sizes == 0])) | (readings == 0))


@dataclass(frozen=True, eq=False)
class Outliers:
    raw: Sequence[Record]
    taps: Mapping[str, Sequence[Tap]]
    """For each output that is examined, the taps of the inputs that could explain it."""
    sizes: Mapping[str, Floats]
    """By signal, over the rows of all records: how far out each bad reading is. The others have zero."""
    real: Mapping[str, Flags]
    """The outputs' peaks that follow the inputs too regularly to be bad readings, whatever a model makes of them."""

    @classmethod
    def suspected(cls, raw: Sequence[Record], taps: Mapping[str, Sequence[Tap]]) -> Outliers:
        """Those that stand out with no model."""
        inputs = dict.fromkeys(tap.signal for reads in taps.values() for tap in reads)
        gross = {name: np.concatenate(excursions([record[name] for record in raw])) for name in (*taps, *inputs)}
        # A failed link spoils the same rows of inputs and outputs. That is no cause and effect.
        failures = {(span.start, span.stop) for source in inputs for span in spans(gross[source] != 0)}
        sizes, real = {}, {}
        for name, reads in taps.items():
            own = gross[name].copy()
            for span in spans(own != 0):
                own[span] *= (span.start, span.stop) not in failures
            sizes[name] = gross[name]
            if reads and own.any():
                real[name] = follows_extremes(raw, reads, own)
                sizes[name] = gross[name] * ~(real[name] | answers_pulses(raw, reads, own))
        result, doubted = cls(raw, taps, sizes, real), {name: _gross_only(raw, name, gross[name]) for name in inputs}
        for name in inputs:
            if doubted[name].any():
                result = result._with_false_inputs(name, doubted)
        return result

    def _with_false_inputs(self, name: str, gross: Mapping[str, Floats]) -> Outliers:
        """An input's `gross` excursions are false if the outputs fit better without them.

        The largest are also tried on their own, since a log may have real pulses beside them.
        """
        others, sizes = {**gross, **self.sizes}, np.abs(gross[name])
        decades = 10 ** np.unique(np.floor(np.log10(sizes[sizes > 0])))
        choices = [gross[name] * (sizes >= least) for least in (np.inf, *decades)]
        misfits = [replace(self, sizes=others | {name: choice})._misfit() for choice in choices]
        best = int(np.argmin(misfits))
        return replace(self, sizes={**self.sizes, name: choices[best * (misfits[best] < misfits[0] - _BETTER)]})

    def _misfit(self) -> float:
        """The sum of the logarithms of the outputs' error variances, under least-squares ARX models."""
        records = standardised([{name: bridged(series) for name, series in one.items()} for one in self.cleaned])
        total = 0.0
        for output, reads in self.taps.items():
            rows = table(records, [*(Tap(output, lag) for lag in range(_OWN_LAGS + 1)), *reads])
            if len(rows) > 2 * rows.shape[1]:
                total += float(np.log(residuals(rows[:, 0], rows[:, 1:]).var() + 1e-12))
        return total

    def _by_record(self, series: Floats) -> list[Floats]:
        return np.split(series, np.cumsum([length(record) for record in self.raw])[:-1])

    @cached_property
    def cleaned(self) -> list[Record]:
        """An output's bad readings become no reading. A straight line stands in for an input's."""
        records = [dict(record) for record in self.raw]
        for name, sizes in self.sizes.items():
            for record, own in zip(records, self._by_record(sizes), strict=True):
                if own.any():
                    without = np.where(own == 0, record[name], np.nan)
                    record[name] = without if name in self.taps else bridged(without)
        return list(records)

    def judged_by(self, system: System) -> Outliers | None:
        """By a model of the `cleaned` records. None if it agrees with them."""
        if not self.taps:
            return None
        graph, judged, sizes = system.graph, tapes(system, self.cleaned), dict(self.sizes)
        with np.errstate(all="ignore"):
            free = [tape.play(system, graph.warmup).rows[tape.lead :] for tape in judged]
            for name in self.taps:
                column = graph.row.index(name)
                found = excursions([record[name] for record in self.cleaned], [rows[:, column] for rows in free])
                sizes[name] = np.concatenate(found) * np.logical_not(self.real.get(name, False))
            if any(self.sizes[name].any() for name in self.taps):
                # Across a gap, the model goes on from the readings before it.
                filled = np.concatenate([tape.play(system, None).rows[tape.lead :] for tape in judged])
                for name in self.taps:
                    errors = np.concatenate([record[name] for record in self.raw]) - filled[:, graph.row.index(name)]
                    sizes[name] += self.sizes[name] * ~(np.abs(errors) < np.abs(self.sizes[name]) / 2)
        is_same = all(np.array_equal(sizes[name] != 0, self.sizes[name] != 0) for name in self.taps)
        return None if is_same else replace(self, sizes=sizes)

    def spans(self) -> Iterator[tuple[str, int, slice]]:
        """The signal, the record and the rows of each run of bad readings."""
        for name, sizes in self.sizes.items():
            for i, own in enumerate(self._by_record(sizes) if sizes.any() else ()):
                yield from ((name, i, span) for span in spans(own != 0))
