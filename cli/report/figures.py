"""Plots of logs, predictions, errors and closed loops. They use no global Matplotlib state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...mpc import Loop
from .axis import TimeAxis
from .text import labelled

# Okabe and Ito's colours, which stay apart under colour blindness. Dashes back them up.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", (0, (4, 1.5)), "-", (0, (1, 1)), (0, (4, 1, 1, 1)), "-", "-")
_MARKERS = "osD^vPX"
GREY = "#8a8a8a"
WIDTH = 11.0
_MOST_DOTS, _MOST_FOLDS, _MOST_BARS = 1000, 9, 20

Units = Mapping[str, str]


def plain(text: str) -> str:
    """Keep Matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def short(text: str, most: int = 50) -> str:
    return plain(text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}")


class Panels:
    """One small plot for each signal, with a common x axis and one legend above them all."""

    def __init__(
        self, signals: Sequence[str], units: Units, x: str, order: Sequence[str] = (), columns: int = 3
    ) -> None:
        columns = min(columns, len(signals))
        rows = -(-len(signals) // columns)
        height = (1.85 if rows > 1 else 2.6) * rows + 0.9
        # Fixed margins: an automatic layout would take longer than drawing.
        self.figure = Figure(figsize=(WIDTH, height))
        margins = {"left": 0.06, "right": 0.985, "top": 1 - 0.65 / height, "bottom": 0.5 / height}
        grid = self.figure.add_gridspec(rows, columns, wspace=0.065 * columns, hspace=0.42, **margins)
        self.axes: dict[str, Axes] = {signal: self.figure.add_subplot(grid[i]) for i, signal in enumerate(signals)}
        for i, (signal, axes) in enumerate(self.axes.items()):
            axes.set(xlabel=x if i + columns >= len(signals) else "", xmargin=0)
            # Above the plot, where a long tag has room.
            title = short(labelled(signal, units), 170 // columns)
            axes.set_title(title, loc="left", fontsize=min(10, 1150 / columns / len(title)), y=1, pad=3)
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

    def over_time(self, signal: str, name: str, axis: TimeAxis, values: Any, **style: Any) -> None:
        self.line(signal, name, *axis.points(values), **style)
        axis.format(self.axes[signal])

    def done(self) -> Figure:
        if len(self._legend) > 1:
            names = [short(name, 40) for name in self._legend]
            self.figure.legend(self._legend.values(), names, loc="upper center", ncols=6, frameon=False, fontsize=9)
        return self.figure


def _look(values: Any) -> dict[str, Any]:
    """A line would hide readings that have no neighbour."""
    return {"linestyle": "", "marker": ".", "markersize": 5} if values.isna().mean() > 0.3 else {"linewidth": 0.7}


def series(
    logs: Sequence[pd.DataFrame],
    inputs: Sequence[str],
    units: Units,
    held_out: int = 0,
    output: str = "measured output",
) -> Figure:
    """The last `held_out` records are shaded."""
    axis, log = TimeAxis(logs), pd.concat(logs)
    panels = Panels(list(log), units, axis.label)
    for signal in log:
        if signal in inputs:
            panels.over_time(signal, "input", axis, log[signal], color=COLOURS[1], drawstyle="steps-post")
        else:
            panels.over_time(signal, output, axis, log[signal], color=COLOURS[0], **_look(log[signal]))
        for span in axis.spans[len(logs) - held_out :]:
            panels.axes[signal].axvspan(*span, color="#ececec", zorder=0)
    return panels.done()


def predictions(
    logs: Sequence[pd.DataFrame],
    runs: Mapping[str, pd.DataFrame],
    signals: Sequence[str],
    units: Units,
    order: Sequence[str] = (),
) -> Figure:
    axis, log = TimeAxis(logs), pd.concat(logs).reindex(columns=signals)
    panels = Panels(signals, units, axis.label, order, columns=2)
    for signal in signals:
        dots = (
            {"linestyle": "", "marker": ".", "markersize": 2.5}
            if len(log) < 600 and log[signal].notna().mean() > 0.7
            else _look(log[signal])
        )
        panels.over_time(signal, "measured", axis, log[signal], color=GREY, **dots)
        for name, run in runs.items():
            if signal in run:
                panels.over_time(signal, name, axis, run[signal])
    return panels.done()


def parity(readings: pd.DataFrame, runs: Mapping[str, pd.DataFrame], signals: Sequence[str], units: Units) -> Figure:
    panels = Panels(signals, units, "measured")
    for signal, axes in panels.axes.items():
        shown = np.flatnonzero(readings[signal].notna())
        shown = shown[:: -(-len(shown) // _MOST_DOTS)]
        for i, (name, run) in enumerate(runs.items()):
            dots = {"linestyle": "", "marker": _MARKERS[i % len(_MARKERS)], "markersize": 3.5, "alpha": 0.7}
            panels.line(signal, name, readings[signal].iloc[shown], run[signal].iloc[shown], **dots)
        low, high = readings[signal].min(), readings[signal].max()
        ends = low - 0.15 * (high - low or 1), high + 0.15 * (high - low or 1)
        axes.plot(ends, ends, color=GREY, linewidth=0.8, zorder=0)
        axes.set(ylabel="predicted", ylim=ends)
    return panels.done()


def left_out(readings: pd.DataFrame, runs: Mapping[str, pd.DataFrame], units: Units) -> Figure:
    """A panel for each signal in each fold. The frames are indexed by fold, and then by time."""
    folds = list(readings.index.unique(0))[:_MOST_FOLDS]
    titles = {(signal, fold): f"{labelled(signal, units)}, {fold}" for signal in readings for fold in folds}
    times = {fold: TimeAxis([_elapsed(readings.loc[fold])]) for fold in folds}
    panels = Panels(list(titles.values()), {}, times[folds[0]].label)
    for (signal, fold), title in titles.items():
        for name, run in runs.items():
            panels.over_time(title, name, times[fold], run.loc[fold, signal])
        values = readings.loc[fold, signal]
        panels.over_time(
            title,
            "measured",
            times[fold],
            values,
            color="black" if values.isna().mean() > 0.3 else GREY,
            **_look(values),
        )
    return panels.done()


def _elapsed(log: pd.DataFrame) -> pd.DataFrame:
    return log.set_axis(log.index - log.index[0]) if isinstance(log.index, pd.DatetimeIndex) else log


def neurons(table: pd.DataFrame) -> Figure:
    """Those that see the same signal share a panel, and so do those of the instants."""
    axis, titles = (
        TimeAxis([table]),
        {name: "instants" if name.startswith("t − ") or name == "t" else name.rsplit(" (", 1)[0] for name in table},
    )
    panels = Panels(list(dict.fromkeys(titles.values())), {}, axis.label, columns=5)
    for name, title in titles.items():
        own = [other for other in titles if titles[other] == title]
        panels.over_time(
            title, "", axis, table[name], color=COLOURS[own.index(name) % len(COLOURS)], label=short(name, 20)
        )
        panels.axes[title].set(ylim=(-1.05, 1.05))
    if "instants" in panels.axes:
        panels.axes["instants"].legend(
            fontsize=7,
            ncols=3,
            frameon=False,
            loc="lower right",
            bbox_to_anchor=(1.05, 1.08),
            handlelength=0.8,
            columnspacing=0.6,
        )
    return panels.done()


def importance(table: pd.DataFrame) -> Figure:
    """A row of two panels for each output. `table` is an explanation's, by signal."""
    parts = {name: table.loc[name].head(_MOST_BARS) for name in table.index.unique(0)}
    heights = [len(part) + 3 for part in parts.values()]
    figure = Figure(figsize=(WIDTH, 0.22 * sum(heights) + 0.5), layout="constrained")
    grid = figure.subplots(len(parts), 2, squeeze=False, sharey="row", height_ratios=heights)
    for (name, part), (left, right) in zip(parts.items(), grid, strict=True):
        for axes, column, label in (
            (left, "shuffled", "RMSE added by shuffling (standard deviations)"),
            (right, "weight", "connection weight"),
        ):
            colours = np.where(part[column] < 0, COLOURS[1], COLOURS[0])
            axes.barh(
                range(len(part)),
                part[column].fillna(0),
                xerr=part[f"{column} ±"].fillna(0),
                color=colours,
                error_kw={"linewidth": 0.8},
            )
            axes.axvline(0, color=GREY, linewidth=0.8)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8)
            axes.set_title(f"{short(name, 25)}: {label}", loc="left", fontsize=9)
        left.set_yticks(range(len(part)), [short(read, 40) for read in part.index])
        left.set(ylim=(len(part) - 0.4, -0.6))
    return figure


def correlations(table: pd.DataFrame, band: pd.Series) -> Figure:
    """For each output, its residual's correlation with its own past and with the input that it follows most."""
    panels = Panels(list(band.index), {}, "lag (samples)")
    for signal, axes in panels.axes.items():
        own = table.loc[:, signal]
        panels.line(signal, "with its own past", own.index[1:], own[signal].iloc[1:])
        if len(inputs := own.drop(columns=signal).abs().max().dropna()):
            panels.line(signal, "with the input that it follows most", own.index, own[inputs.idxmax()])
        axes.axhspan(-band[signal], band[signal], color="#e4e4e4", zorder=0)
        axes.set(ylim=(-1, 1))
    return panels.done()


def horizons(tables: Mapping[str, pd.DataFrame], units: Units, order: Sequence[str] = ()) -> Figure:
    first = next(iter(tables.values()))
    panels = Panels(list(first), units, "steps ahead", order)
    for signal, axes in panels.axes.items():
        for name, table in tables.items():
            if signal in table:
                panels.line(signal, name, table.index, table[signal], linewidth=1.5)
        # A poor baseline may run off the top, rather than flatten the first model's curve.
        top = 5 * first[signal].replace(np.inf, np.nan).max()
        axes.set(ylabel="RMSE", ylim=(0, 1.05 * np.fmin(axes.get_ylim()[1], top or np.nan)))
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
    axis, variables = TimeAxis([first.signals]), {**first.cv, **first.mv}
    panels = Panels(list(variables), units, axis.label, columns=2)
    for signal in variables:
        for name, loop in loops.items():
            drawn = "steps-post" if signal in first.mv else "default"
            panels.over_time(signal, name, axis, loop.signals[signal], drawstyle=drawn)
        if signal in first.cv:
            target = {"color": "black", "linewidth": 0.7, "drawstyle": "steps-post"}
            panels.over_time(signal, "setpoint", axis, first.setpoints[signal], **target)
        low, high = panels.axes[signal].get_ylim()
        for limit in (first.low[signal], first.high[signal]):
            # A limit that is far away would flatten the picture.
            if (is_near := limit.between(low - 0.25 * (high - low), high + 0.25 * (high - low))).any():
                panels.over_time(signal, "limit", axis, limit.where(is_near), color=GREY, linestyle=":")
    return panels.done()
