"""The command that plans a plant test."""

from typing import Annotated

import typer

from ...subnets.errors import CalandriaError
from .common import DEFAULT_PROJECT, AsJson, ProjectFile, show
lazy from ... import mpc
lazy from ...plants.files import as_csv, write
lazy from ..project.file import read_project
lazy from ..report import figures
lazy from ..report.page import Plot, Table, write_page
lazy from ..report.text import exact

_SHOWN = 12  # changes


def plan(
    project_file: ProjectFile = DEFAULT_PROJECT,
    inputs: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help="The inputs to test. By default those with a gain in doubt, or else all."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Its length in samples. By default, enough.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For another pattern.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write a step test that supplies what the logs lack, inside the project's limits."""
    project = read_project(project_file)
    if not (mv := project.controller["mv"]):
        raise CalandriaError(
            f"{project_file} needs an [mv.NAME] table, with low and high, for each input that may be moved."
        )
    model = project.model()
    test = mpc.plan(model, mv=mv, cv=project.controller["cv"], inputs=inputs, steps=steps, seed=seed)
    units = {**model.units, **test.moves.attrs["units"]}
    changes = exact(test.changes).rename(index=lambda time: str(time).removeprefix("0 days ")).rename_axis(None)
    picture = figures.series([test.moves.join(test.predicted)], list(test.moves), units, output="predicted output")
    sections = {
        "Plan": [Plot(picture, "What to set, and the outputs as far as the model knows them.")],
        "Changes": [Table(changes, "The times from the start at which something is set anew.")],
    }
    table = write(project.beside("-plan.csv"), as_csv(test.moves))
    page = write_page(project.beside("-plan.html"), f"Step test: {project_file.stem}", [list(test.notes)], sections)
    more = f"and {len(changes) - _SHOWN} more changes" * (len(changes) > _SHOWN)
    result = {"notes": test.notes, "plan": table, "report": page, "rows": len(test.moves), "columns": list(test.moves)}
    show(["\n".join(test.notes), changes.head(_SHOWN), more, f"Wrote {table} and {page}"], result, as_json)
