"""What a model says of the instruments that it reads: how far, and how fast, each signal can really move."""

from collections.abc import Mapping

import numpy as np

from ...plants.gains.responses import LONGEST_HORIZON
from ..validation.readings import Instrument
from ..variables import CV, MV, OPEN, Range, default_valid
from .operating_point import OperatingPoint

_LARGEST_LOAD = 10  # spreads of the output that it moves
_LEAST_LEAP = 3  # spreads. A load may have a quicker path to an output than any input has
_INPUT_GATE = 8  # spreads. Nothing predicts an input, and it may step across its whole range
_PATIENCE = 5  # the fewest repeats of a reading that can be frozen


def input_instrument(point: OperatingPoint, name: str, valid: Range | None) -> Instrument:
    seen, spread = point.seen(name), point.spread(name)
    gate = max(_INPUT_GATE * spread, 0 if seen == OPEN else 2 * (seen[1] - seen[0]))
    return Instrument(valid or OPEN, valid or default_valid(seen), seen, spread, gate=gate, reach=gate, is_input=True)


def output_instrument(
    point: OperatingPoint,
    name: str,
    valid: Range | None,
    variable: CV | None,
    mv: Mapping[str, MV],
    settling: float,
) -> Instrument:
    """`settling` is in samples.

    The largest load is taken to move the output by ten spreads, or by as much as an input can between its bounds. It
    acts no faster than the model's quickest input.
    """
    seen, spread, row = point.seen(name), point.spread(name), point.graph.row.index(name)
    curves = np.pad(point.responses[:LONGEST_HORIZON, row], [(2, 0), (0, 0)])
    peaks, steps = np.abs(curves).max(0), np.abs(curves[2:] - curves[:-2]).max(0)
    spans = np.array([_span(mv[source]) if source in mv else 0 for source in point.graph.inputs])
    strengths = peaks * point.spreads(point.graph.inputs)
    matters = strengths > 0.1 * strengths.max(initial=0)
    share = (steps[matters] / peaks[matters]).max() if matters.any() else 1
    return Instrument(
        valid=valid or OPEN,
        plausible=valid or default_valid(seen, variable),
        seen=seen,
        spread=spread,
        noise=float(point.noise[point.measured.index(name)]),
        gate=spread,
        reach=float((peaks * spans).max(initial=_LARGEST_LOAD * spread)),
        leap=float((steps * spans).max(initial=max(share * _LARGEST_LOAD, _LEAST_LEAP) * spread)),
        patience=max(_PATIENCE, int(settling / 6)),
    )


def _span(variable: MV) -> float:
    """Zero where a bound is open."""
    return float(np.nan_to_num(variable.limits[1] - variable.limits[0], posinf=0))
