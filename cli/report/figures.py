"""Plots of logs, predictions, errors and closed loops. They use no global Matplotlib state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...mpc import Loop

# Okabe and Ito's colours, which stay apart under colour blindness. Dashes back them up.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", (0, (4, 1.5)), "-", (0, (1, 1)), (0, (4, 1, 1, 1)), "-", "-")
_MARKERS = "osD^vPX"
GREY = "#8a8a8a"
WIDTH = 11.0

Units = Mapping[str, str]


def plain(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def _label(signal: str, units: Units) -> str:
    return plain(f"{signal} ({units[signal]})" if units.get(signal) else signal)


def _time(index: pd.Index) -> tuple[np.ndarray, str]:
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return np.asarray(index), "time (s)" if pd.api.types.is_float_dtype(index) else "row"
    seconds = np.asarray((index - index[0]) / pd.Timedelta(seconds=1))
    scales = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
    unit, size = next((unit, size) for unit, size in scales if seconds[-1] >= 5 * size or size == 1)
    return seconds / size, f"time ({unit})"


class Panels:
    """One small plot for each signal, with a common x axis and one legend above them all."""

    def __init__(
        self, signals: Sequence[str], units: Units, x: str, order: Sequence[str] = (), columns: int = 3
    ) -> None:
        columns = min(columns, len(signals))
        rows = -(-len(signals) // columns)
        height = (1.75 if rows > 1 else 2.6) * rows + 0.9
        # Fixed margins: an automatic layout would take longer than drawing.
        self.figure = Figure(figsize=(WIDTH, height))
        margins = {"left": 0.07, "right": 0.985, "top": 1 - 0.45 / height, "bottom": 0.5 / height}
        grid = self.figure.add_gridspec(rows, columns, wspace=0.095 * columns, hspace=0.25, **margins)
        self.axes: dict[str, Axes] = {signal: self.figure.add_subplot(grid[i]) for i, signal in enumerate(signals)}
        for i, (signal, axes) in enumerate(self.axes.items()):
            axes.set(ylabel=_label(signal, units), xlabel=x if i + columns >= len(signals) else "", xmargin=0)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8)
            axes.grid(color="#eeeeee")
        self._order, self._legend = list(order), {}

    def line(self, signal: str, name: str, x: Any, y: Any, **style: Any) -> None:
        """A name keeps its look in every panel, and in every figure with the same order."""
        if "color" not in style:
            self._order += [name] * (name not in self._order)
            i = self._order.index(name) % len(COLOURS)
            style = {"color": COLOURS[i], "linestyle": _DASHES[i], **style}
        [self._legend[name]] = self.axes[signal].plot(x, np.asarray(y), **{"linewidth": 1.1, **style})

    def done(self) -> Figure:
        if len(self._legend) > 1:
            names = [plain(name) for name in self._legend]
            self.figure.legend(self._legend.values(), names, loc="upper center", ncols=6, frameon=False, fontsize=9)
        return self.figure


def series(log: pd.DataFrame, inputs: Sequence[str], units: Units) -> Figure:
    time, label = _time(log.index)
    panels = Panels(list(log), units, label)
    for signal in log:
        if signal in inputs:
            panels.line(signal, "input", time, log[signal], color=COLOURS[1], drawstyle="steps-post")
        else:
            panels.line(signal, "measured output", time, log[signal], color=COLOURS[0], linewidth=0.7)
    return panels.done()


def free_runs(
    log: pd.DataFrame, runs: Mapping[str, pd.DataFrame], signals: Sequence[str], units: Units, order: Sequence[str] = ()
) -> Figure:
    time, label = _time(log.index)
    panels = Panels(signals, units, label, order, columns=2)
    for signal in signals:
        panels.line(signal, "measured", time, log[signal], color=GREY, linestyle="", marker=".", markersize=2.5)
        for name, run in runs.items():
            panels.line(signal, name, time, run[signal])
    return panels.done()


def horizons(tables: Mapping[str, pd.DataFrame], units: Units, order: Sequence[str] = ()) -> Figure:
    signals = list(next(iter(tables.values())))
    panels = Panels(signals, units, "steps ahead", order)
    for signal, axes in panels.axes.items():
        for name, table in tables.items():
            panels.line(signal, name, table.index, table[signal], linewidth=1.5)
        axes.set(ylabel=f"RMSE of {axes.get_ylabel()}", ylim=(0, 1.05 * axes.get_ylim()[1]))
    return panels.done()


def errors(scaled_mse: pd.DataFrame) -> Figure:
    """Each model's error on each signal. The axis is logarithmic, so they are dots and not bars."""
    figure = Figure(figsize=(WIDTH, 4.2), layout="constrained")
    axes, places = figure.add_subplot(), np.arange(len(scaled_mse))
    for i, name in enumerate(scaled_mse):
        shift, look = 0.6 * (i + 0.5) / scaled_mse.shape[1] - 0.3, i % len(COLOURS)
        axes.plot(places + shift, scaled_mse[name], _MARKERS[look], color=COLOURS[look], label=plain(name))
    for place in places[::2]:
        axes.axvspan(place - 0.5, place + 0.5, color="#f4f4f4", zorder=0)
    axes.set(yscale="log", ylabel="MSE / training variance", xlim=(-0.5, len(places) - 0.5))
    axes.set_xticks(places, [plain(name) for name in scaled_mse.index])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize=9, handletextpad=0, columnspacing=1)
    return figure


def closed_loops(loops: Mapping[str, Loop], units: Units) -> Figure:
    first = next(iter(loops.values()))
    time, label = _time(first.signals.index)
    variables = {**first.cv, **first.mv}
    panels = Panels(list(variables), units, label, columns=2)
    for signal, variable in variables.items():
        for name, loop in loops.items():
            panels.line(
                signal, name, time, loop.signals[signal], drawstyle="steps-post" if signal in first.mv else "default"
            )
        if signal in first.cv:
            panels.line(
                signal, "setpoint", time, first.setpoints[signal], color="black", linewidth=0.7, drawstyle="steps-post"
            )
        low, high = panels.axes[signal].get_ylim()
        for limit in variable.limits:
            # A limit that is far away would flatten the picture.
            if low - 0.25 * (high - low) < limit < high + 0.25 * (high - low):
                panels.line(signal, "limit", time[[0, -1]], [limit] * 2, color=GREY, linestyle=":")
    return panels.done()
