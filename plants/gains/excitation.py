"""Inputs that move too little, or too much alike, for their gains to be learned."""

from collections.abc import Sequence

import numpy as np
import scipy

from ...subnets import Tap
from ...subnets.arrays import Floats
from ...subnets.errors import listed
from ...subnets.graph.tape import Record, length
from ..regression import MOST_ROWS, residuals, table

_LEFT = 0.01  # of an input's variance: with less that is its own, its effect cannot be told apart
_LEAST_ROWS = 20
FEW_CHANGES = 5


def independent_changes(series: Floats) -> float:
    """The rows over the time in which the signal forgets itself."""
    centred = np.nan_to_num(series - np.nanmean(series))
    spectrum = np.abs(np.fft.rfft(centred, 2 * len(centred))) ** 2
    memory = np.fft.irfft(spectrum)[: len(centred)]
    return len(series) / (2 * np.argmax(memory < memory[0] / np.e)) if memory[0] else 0


def _left(series: Floats, *shapes: Floats) -> float:
    return float(residuals(series, np.column_stack(shapes)).var() / series.var())


def _is_sine(series: Floats) -> bool:
    time, size = np.arange(len(series)), 4 * len(series)
    peak = np.abs(np.fft.rfft(series - series.mean(), size)).argmax() * 2 * np.pi / size

    def left(rate: float) -> float:
        return _left(series, np.sin(rate * time), np.cos(rate * time))

    if left(peak) > 0.5:
        return False
    return (
        scipy.optimize.minimize_scalar(
            left, bounds=(peak - 8 / size, peak + 8 / size), options={"xatol": 0.01 / size}
        ).fun
        < _LEFT
    )


def _shape(records: Sequence[Record], name: str) -> str | None:
    if not np.ptp(np.concatenate([record[name] for record in records])):
        return f"{name!r} never moves"
    series = records[0][name]
    # Several records differ in level, and so tell more than any one of them. Rows far apart could alias.
    if len(records) > 1 or not _LEAST_ROWS <= len(series) <= 10 * MOST_ROWS:
        return None
    if _left(series, np.linspace(-1, 1, len(series))) < _LEFT:
        return f"{name!r} is a single ramp, which looks like any drift"
    return f"{name!r} is a single sine, which shows the response at one frequency only" if _is_sine(series) else None


def flaws(records: Sequence[Record], inputs: Sequence[str]) -> dict[str, str]:
    """Why, for each such input of standardised records."""
    found = {name: shape for name in inputs if (shape := _shape(records, name))}
    moving = [name for name in inputs if np.ptp(np.concatenate([record[name] for record in records]))]
    if len(moving) < 2 or sum(map(length, records)) < max(_LEAST_ROWS, 2 * len(moving)):
        return found
    rows = table(records, [Tap(name, 0) for name in moving])
    precision = np.linalg.inv(rows.T @ rows / len(rows) + 1e-9 * np.eye(len(moving)))
    for name, own, row in zip(moving, precision.diagonal(), precision, strict=True):
        if 1 / own < _LEFT:
            others = [
                other for other, weight in zip(moving, row / own, strict=True) if other != name and abs(weight) > 0.1
            ]
            found[name] = f"{name!r} moves together with {listed(others or [n for n in moving if n != name])}"
    return found
