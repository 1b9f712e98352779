"""The report on closed-loop runs."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ...mpc import Loop
from ...mpc.events import OK, UNSOLVED, EventKind
from ...mpc.variables import settings_table
from . import figures
from .page import Plot, Table, render
from .text import exact, in_units, labelled

_MOST_EVENTS = 40


def performance(loops: Mapping[str, Loop], units: figures.Units) -> pd.DataFrame:
    """A column for each run."""

    def column(loop: Loop) -> pd.Series:
        table, milliseconds = loop.summary, 1000 * loop.steps["seconds"].to_numpy()
        values = {
            "cost": loop.cost,
            **{f"RMSE of {labelled(name, units)}": table.loc[name, "rmse"] for name in loop.cv},
            **{f"total movement of {labelled(name, units)}": table.loc[name, "movement"] for name in loop.mv},
            "samples outside a limit": int(table["samples_outside"].to_numpy().sum()),
            "steps not converged": loop.steps_with(*UNSOLVED),
            **{
                f"steps with {kind}": count
                for kind in EventKind
                if kind not in (*UNSOLVED, EventKind.NOTICE) and (count := loop.steps_with(kind))
            },
            "mean step time (ms)": milliseconds.mean(),
            "longest step time (ms)": milliseconds.max(),
        }
        return pd.Series(values, dtype=object).dropna()

    columns = {name: column(loop) for name, loop in loops.items()}
    rows = list(dict.fromkeys(row for one in columns.values() for row in one.index))
    return pd.DataFrame({name: one.reindex(rows, fill_value=0) for name, one in columns.items()})


def verdicts(loops: Mapping[str, Loop]) -> list[str]:
    """A sentence for each run, and what to do about an oscillation."""
    found = {name: loop.verdict for name, loop in loops.items()}
    lines = [f"Verdict, {name}: {verdict}" for name, verdict in found.items()]
    if any(verdict.oscillations for verdict in found.values()):
        lines.append("To calm it, raise move_weight or lower adaptation; on a limit, raise its softness or lower push.")
    return lines


def _events(loop: Loop) -> pd.DataFrame:
    """Each stretch of steps with one status, and the notes of its first."""
    steps = loop.steps.reset_index(drop=True).reset_index(names="from step")
    stretches = steps.groupby(steps["status"].ne(steps["status"].shift()).cumsum())
    table = stretches[["from step", "status", "notes"]].first().assign(steps=stretches.size())
    return table[table["status"] != OK].set_index("from step")[["steps", "status", "notes"]]


def loop_report(title: str, lead: Sequence[str], loops: Mapping[str, Loop], units: figures.Units) -> str:
    first = next(iter(loops.values()))
    settings = [settings_table(first.cv), settings_table(first.mv)]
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
    if len(events := _events(first)):
        caption = (
            f"The steps of {next(iter(loops))} whose status was not ok: the first {_MOST_EVENTS} stretches at most."
        )
        sections["Events"] = [Table(events.head(_MOST_EVENTS), caption)]
    return render(title, [*lead, *verdicts(loops)], sections)
