"""The report on a study."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ...plants import Study
from .figures import COLOURS, GREY, Panels, short
from .page import Part, Plot, Table, write_page

_MOST_PANELS = 24
_LONG = 40  # rows of a table


def _label(key: object) -> str:
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def summary_table(result: Study) -> pd.DataFrame:
    table = result.summary
    if len(table) > _LONG and len(result.by) > 1 and "trainer" not in result.by:
        return table.iloc[:, 0].unstack(sort=False)
    counts = [
        name for name in ("iterations", "parameters", "samples outside limits", "unsolved steps") if name in table
    ]
    table[counts] = table[counts].map(lambda value: f"{value:g}")
    return table.rename(
        columns={"failed": "share failed", "seconds": "seconds" if "error" in table else "seconds a step"}
    )


def _plain_ticks(low: float, high: float) -> dict[str, Any]:
    steps = (1,) if high > 100 * low else (1, 2, 5) if high > 4 * low else tuple(range(1, 10))
    return {"major_locator": LogLocator(subs=steps), "major_formatter": "{x:g}", "minor_formatter": NullFormatter()}


def _logarithmic(axes: Axes, values: pd.Series) -> None:
    """A run that blew up would flatten all the others."""
    shown = values[np.isfinite(values) & (values > 0)]
    if len(shown):
        axes.set(yscale="log", ylim=(shown.min() / 1.3, 1.3 * min(shown.max(), 100 * shown.quantile(0.75))))
        axes.yaxis.set(**_plain_ticks(*axes.get_ylim()))


def _spreads(runs: pd.DataFrame, by: list[str], measure: str) -> Figure:
    """A dot for each seed, and a bar at the median."""
    *outer, compared = by
    runs = runs.assign(**{name: f"{name} " + runs[name].astype(str) for name in runs[outer].select_dtypes("number")})
    groups = {_label(key): rows for key, rows in runs.groupby(outer, sort=False)} if outer else {measure: runs}
    groups, names = dict(list(groups.items())[:_MOST_PANELS]), list(runs[compared].unique())
    is_named = not pd.api.types.is_numeric_dtype(runs[compared])
    panels = Panels(list(groups), {}, "" if is_named else compared, columns=2 if len(groups) == 4 else 3)
    for title, rows in groups.items():
        axes = panels.axes[title]
        for name, own in rows.groupby(compared, sort=False):
            place, values = names.index(name), own[measure]
            style = {"color": COLOURS[place * is_named % len(COLOURS)], "linestyle": "", "marker": "o", "markersize": 4}
            places = place + (np.linspace(-0.2, 0.2, len(values)) if len(values) > 1 else np.zeros(1))
            panels.line(title, str(name) if is_named else "a seed", places, values, alpha=0.75, **style)
            axes.hlines(values.median(), place - 0.35, place + 0.35, color="black", linewidth=1.2, zorder=3)
        labels = [short(str(name), 18) for name in names]
        axes.set_xticks(
            range(len(names)), labels if sum(map(len, labels)) < 130 / min(len(groups), 3) else [""] * len(names)
        )
        axes.set(xlim=(-0.6, len(names) - 0.4))
        _logarithmic(axes, rows[measure])
    return panels.done()


def _curves(rows: pd.DataFrame, panel: str, line: str, along: str, x: str) -> Figure:
    """Medians over the seeds, with bands between the quartiles."""
    groups = dict(list(rows.groupby(panel, sort=False))[:_MOST_PANELS])
    panels = Panels(list(groups), {}, x)
    for title, part in groups.items():
        for name, own in part.groupby(line, sort=False):
            places = own.groupby(along)[x].median()
            low, middle, high = (
                own.groupby(along)["error"].quantile(q, interpolation="nearest") for q in (0.25, 0.5, 0.75)
            )
            panels.line(title, str(name), places, middle, marker=".", linewidth=1.4)
            panels.axes[title].fill_between(
                places, low, high, color=panels.axes[title].lines[-1].get_color(), alpha=0.15, linewidth=0
            )
        _logarithmic(panels.axes[title], part["error"])
        if x == "seconds":
            panels.axes[title].set(xscale="log")
            panels.axes[title].xaxis.set(**_plain_ticks(*panels.axes[title].get_xlim()))
    return panels.done()


def _traces(rows: pd.DataFrame) -> Figure:
    groups = dict(list(rows.groupby("signal", sort=False))[:_MOST_PANELS])
    panels = Panels(list(groups), {}, "row", columns=2)
    for signal, part in groups.items():
        read = np.array(part["read"].iloc[0], float)
        panels.line(signal, "measured", range(len(read)), read, color=GREY, linestyle="", marker=".", markersize=2.5)
        for name, predicted in zip(part["model"], part["predicted"], strict=True):
            panels.line(signal, name, range(len(predicted)), predicted)
        if np.isfinite(read).any() and (room := 0.3 * (np.nanmax(read) - np.nanmin(read))):
            panels.axes[signal].set(ylim=(np.nanmin(read) - room, np.nanmax(read) + room))
    return panels.done()


def study_report(path: Path, question: str, about: str, result: Study) -> Path:
    runs, by, table = result.runs, list(result.by), summary_table(result)
    measure = "error" if "error" in runs else "cost"
    meaning = (
        "The error is the MSE of a free run over the validation rows, over the training variance."
        if measure == "error"
        else "The cost sums the squared errors and moves, with the weights of the project's controller."
    )
    meaning += " A run has failed if its error is over three times the least for its signal and recipe." * (
        "failed" in runs
    )
    sections: dict[str, list[Part]] = {}
    if "trainer" in runs:
        plot = Plot(
            _curves(runs, "recipe", "trainer", "budget", "seconds"),
            "The error, with a point for each budget of iterations: the median, between the quartiles. "
            "Compiling is left out.",
        )
    else:
        order = by[::-1] if result.name == "sweep" else by
        plot = Plot(
            _spreads(runs, order, measure),
            f"The {measure}, on a logarithmic scale: a dot for each seed, and a bar at their median. "
            "A run that blew up is off the top.",
        )
    sections["Results"] = [
        plot,
        Table(
            table.set_axis(list(map(_label, table.index))),
            f"By {', '.join(by)}. Medians over the seeds; runs.csv has each.",
        ),
    ]
    if len(horizons := result.tables.get("horizons", ())):
        sections["Horizons"] = [
            Plot(
                _curves(horizons, "signal", "model", "steps", "steps"),
                "Error against horizon: the median, between the quartiles.",
            )
        ]
    if len(traces := result.tables.get("traces", ())):
        sections["Free runs"] = [Plot(_traces(traces), "The first validation record, from the first seed.")]
    if len(result.failures):
        sections["Cases with no result"] = [
            Table(result.failures.astype(str), "They are tried again when the study is resumed.")
        ]
    return write_page(path, question, [f"{about} {meaning}"], sections)
