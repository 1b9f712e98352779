"""The report on closed-loop runs."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ...mpc import Loop
from . import figures
from .page import Plot, Table, render
from .text import exact, in_units, labelled


def performance(loops: Mapping[str, Loop], units: figures.Units) -> pd.DataFrame:
    """A column for each run."""

    def column(loop: Loop) -> pd.Series:
        table, milliseconds = loop.summary, 1000 * loop.steps["seconds"].to_numpy()
        values = {
            "cost": loop.cost,
            **{f"RMSE of {labelled(name, units)}": table.loc[name, "rmse"] for name in loop.cv},
            **{f"total movement of {labelled(name, units)}": table.loc[name, "movement"] for name in loop.mv},
            "samples outside a limit": int(table["samples_outside"].to_numpy().sum()),
            "steps not converged": sum(status != "ok" for status in loop.steps["status"]),
            "mean step time (ms)": milliseconds.mean(),
            "longest step time (ms)": milliseconds.max(),
        }
        return pd.Series(values, dtype=object).dropna()

    return pd.DataFrame({name: column(loop) for name, loop in loops.items()})


def loop_report(title: str, lead: Sequence[str], loops: Mapping[str, Loop], units: figures.Units) -> str:
    first = next(iter(loops.values()))
    settings = [
        pd.DataFrame({name: vars(v) | {"scale": first.scales[name]} for name, v in group.items()}, dtype=float).T
        for group in (first.cv, first.mv)
    ]
    sections = {
        "Response": [
            Plot(figures.closed_loops(loops, units), "The plant's outputs without noise, and the inputs applied.")
        ],
        "Performance": [
            Table(
                performance(loops, units), "The cost adds up squared errors and moves, as the controller weighs them."
            )
        ],
        "Settings": [
            Table(exact(in_units(settings[0], units)), "The controlled variables."),
            Table(exact(in_units(settings[1], units)), "The manipulated variables."),
        ],
    }
    return render(title, lead, sections)
