"""How each tag of a run was sampled: on a clock, by a historian that compresses, or by an analyser that holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...subnets.errors import listed
from . import holding
from .compression import archive_step, compressed, is_piecewise_linear
from .grid import Grid, Readings, usual_step


def marked_if_compressed(tags: Mapping[str, Readings]) -> dict[str, Readings]:
    """The `tags`, with those that a historian compressed marked as such."""
    found = compressed(list(tags.values()))
    return {
        name: replace(tag, is_compressed=True, is_linear=is_piecewise_linear(tag))
        if any(tag is one for one in found)
        else tag
        for name, tag in tags.items()
    }


def sample_time(tags: Sequence[Readings]) -> float:
    """In seconds. One of the `tags` must have two readings."""
    return usual_step(tags) or archive_step([tag for tag in tags if len(tag.time) > 1 and not tag.is_text])


def results_only(
    tags: Mapping[str, Readings],
    suspects: Sequence[str],
    stated: Sequence[str] | None,
    notes: list[str],
    *,
    are_outputs: bool,
) -> dict[str, Readings]:
    """The new results of the tags that hold their value: those `stated`, or else those found among the `suspects`.

    Unless the suspects `are_outputs` by the user's word, they may be the steps of a test, and must also drift.
    """

    def is_analyser(tag: Readings) -> bool:
        return not tag.is_text and holding.is_held(tag.values) and (are_outputs or holding.drifts(tag.values))

    found = {}
    for name in [name for name in suspects if is_analyser(tags[name])] if stated is None else stated:
        if name in tags and len(tags[name].time) and not tags[name].is_text:
            rows = holding.results(tags[name].values)
            found[name] = Readings(tags[name].time[rows], tags[name].values[rows])
    if found:
        advice = " If it is no analyser, set analysers=[]." if stated is None else ""
        notes.append(
            f"{_each(list(found))} holds its value between results, and only new results are readings.{advice}"
        )
    return found


def _each(names: Sequence[str]) -> str:
    return listed(names) if len(names) == 1 else f"Each of {listed(names, 6)}"


def resampling_notes(tags: Mapping[str, Readings], grid: Grid) -> list[str]:
    """One note for each way in which tags are brought onto the `grid`."""
    groups: dict[str, list[str]] = {}
    for name, tag in tags.items():
        offsets = np.abs((tag.time - grid.origin + grid.dt / 2) % grid.dt - grid.dt / 2)
        if not len(tag.time):
            how = "has no readings"
        elif tag.is_compressed:
            between = "runs straight from one reading to the next" if tag.is_linear else "is held"
            how = f"is stored only where it moves: an input {between}, and an output stays sparse"
        elif tag.step < 0.75 * grid.dt:
            how = "is logged faster than dt: an input is averaged, and an output takes its nearest reading"
        elif tag.step > 1.5 * grid.dt:
            how = "is logged more slowly than dt: an input is held, and an output stays sparse"
        elif offsets.max() > 1e-4 * grid.dt:
            how = "is off the grid, and each reading moves to the nearest row"
        elif len(tag.time) < len(grid.rows):
            how = "lacks some readings: an input is held over short gaps, and an output is left empty"
        else:
            continue
        groups.setdefault(how, []).append(name)
    return [f"{_each(names)} {how}." for how, names in groups.items()]
