"""The report's section on fitness for control."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...plants import Fitness
from ...plants.clock import SECONDS_IN, spelt
from ...plants.judging.fitness import MEAN
from .figures import COLOURS, GREY, WIDTH, short
from .page import Part, Plot, Table
from .text import exact, labelled, number

_MOST_INPUTS, _MOST_OUTPUTS = 6, 14


def step_responses(result: Fitness) -> Figure:
    """A row for each output and a column for each input, with a line for each operating point."""
    inputs, outputs, units = result.inputs[:_MOST_INPUTS], result.outputs[:_MOST_OUTPUTS], result.model.units
    height = (1.45 if len(outputs) > 2 else 2.3) * len(outputs) + 1.3
    figure = Figure(figsize=(WIDTH, height))
    margins = {"left": 0.09, "right": 0.985, "top": 1 - 0.7 / height, "bottom": 0.55 / height}
    grid = figure.subplots(
        len(outputs),
        len(inputs),
        squeeze=False,
        sharex=True,
        gridspec_kw={"wspace": 0.08 * len(inputs), "hspace": 0.18, **margins},
    )
    rows, seconds = int(1.5 * max(result.horizon, result.settling)), result.model.plant.clock.seconds
    unit = next(unit for unit in ("d", "h", "min", "s") if rows * seconds >= 5 * SECONDS_IN[unit] or unit == "s")
    lines = {}
    for i, k in product(range(len(outputs)), range(len(inputs))):
        axes = grid[i, k]
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=7.5)
        axes.set(xmargin=0, xlabel=f"time ({unit})" if i == len(outputs) - 1 else "")
        if not i:
            axes.set_title(
                short(f"+1 {units.get(inputs[k], '')} in {inputs[k]}".replace("  ", " "), 130 // len(inputs)),
                fontsize=9,
            )
        if not k:
            axes.set_ylabel(short(labelled(outputs[i], units), 22), fontsize=9)
        if not result.is_known.iloc[i, k]:
            axes.text(0.5, 0.5, "not identified", ha="center", va="center", color=GREY, transform=axes.transAxes)
            axes.set_yticks([])
            continue
        axes.axhline(0, color="#dddddd", linewidth=0.8)
        for j, (name, found) in enumerate(result.responses.items()):
            curve = found.curves[:, i, k].take(np.arange(rows + 1), mode="clip")
            look = {"color": "black", "zorder": 3} if name == MEAN else {"color": COLOURS[j - 1], "linewidth": 0.9}
            [lines[name]] = axes.plot(np.arange(rows + 1) * seconds / SECONDS_IN[unit], curve, **look)
        # A gain that is next to nothing should look it.
        least, (low, high) = 0.1 * result.responses[MEAN].sizes[i, k], axes.get_ylim()
        if high - low < least:
            axes.set_ylim(-least, least)
    if lines:
        figure.legend(lines.values(), lines, loc="upper center", ncols=6, frameon=False, fontsize=9)
    return figure


def _gains(result: Fitness) -> pd.DataFrame:
    found, status = result.responses[MEAN], result.model.gains["status"]
    times = {"dead time": found.dead_times.ravel(), "settles in": found.settling.ravel()}
    table = result.gains.join(
        pd.DataFrame(times, result.gains.index).map(lambda rows: "ramp" if np.isnan(rows) else f"{rows:.0f}")
    )
    table = table.map(number).where(result.is_known.stack(), "", axis=0).assign(status=status)
    return table.set_axis([f"{source} → {output}" for output, source in table.index]).fillna("")


def section(result: Fitness) -> list[Part]:
    seconds, units = result.model.plant.clock.seconds, result.model.units
    shown = (
        ""
        if len(result.inputs) <= _MOST_INPUTS and len(result.outputs) <= _MOST_OUTPUTS
        else " Only the first signals are drawn."
    )
    parts: list[Part] = [
        f"The recommended control horizon is {result.horizon} samples ({spelt(result.horizon * seconds)}).",
        result.findings
        or ["No gain is in doubt or reverses, every input is well excited, and the data stays in range."],
        Plot(step_responses(result), f"Step responses from rest, for a small step scaled to one unit.{shown}"),
        Table(
            _gains(result),
            "Steady gains in the output's units for one of the input's. Times are in samples, at the mean.",
        ),
        Table(
            exact(result.points.rename(columns=lambda name: labelled(name, units))),
            "The operating points, from the training log.",
        ),
        Table(
            result.excitation,
            "Excitation. The own share is the part of an input's variance that no other input explains.",
        ),
    ]
    if len(result.condition):
        caption = "Of the gains in standard deviations. Above 30, they are ill-conditioned."
        parts.append(Table(result.condition.to_frame("condition number").T, caption))
    return parts
