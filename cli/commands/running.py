"""The command that runs a controller or a soft sensor: live, or along a log."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ...subnets.errors import CalandriaError, finite
from .common import (
    DEFAULT_PROJECT,
    Force,
    OtherModel,
    ProjectFile,
    Reading,
    pairs,
    reading_options,
    require_ending,
    require_free,
    say,
)
lazy from ...mpc import Controller, SoftSensor, advise
lazy from ...plants import files, load, read_log
lazy from ..live import serve
lazy from ..project.data import prepared_for
lazy from ..project.file import read_project


def run(
    project_file: ProjectFile = DEFAULT_PROJECT,
    logs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[LOG]...", help="The files of one run. Without any, rows come on standard input."),
    ] = None,
    model_file: OtherModel = None,
    constants: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A constant of this run.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the advice. By default, standard output.")] = None,
    state: Annotated[
        Path | None,
        typer.Option(help="When live: a file that is written after each row, and resumed from if it exists."),
    ] = None,
    read: Reading = None,
    force: Force = False,
    as_json: Annotated[bool, typer.Option("--json", help="A JSON object on each line, in place of CSV.")] = False,
) -> None:
    """Answer each row of readings with the inputs to apply, the estimates and a status.

    A project with no [mv] and no [cv] runs as a soft sensor.
    """
    if (state and logs) or (out and not logs):
        raise CalandriaError("--state is for a live run, and --out for advice on a log. Leave one out.")
    require_ending(out, "--out", ".csv")
    require_free([out] if out else [], force)
    project = read_project(project_file)
    model = load(model_file) if model_file else project.model()
    if project.controller["mv"] or project.controller["cv"]:
        project.require_variables()
        controller = Controller(model, **project.controller)
    else:
        controller = SoftSensor(model, **project.soft_sensor)
    given = {name: finite(value, name) for name, value in pairs(constants).items()}
    for name in given.keys() & model.outputs:
        raise CalandriaError(
            f"{name!r} is predicted, and is no constant. Give its first value as a reading in the first row."
        )
    if not logs:
        names = ", ".join([*controller.inputs, *controller.outputs])
        say([f"Ready for a row every {controller.seconds:g} s, with {names}."])
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")  # pyright: ignore[reportAttributeAccessIssue]
        for line in serve(controller, sys.stdin, as_json, given, state, project.reading.get("decimal")):
            typer.echo(line)
        return

    frames = [read_log(log, **project.reading | reading_options(read)) for log in logs]
    options = {key: value for key, value in project.preparing.items() if key != "exclude"} | {"dt": model.plant.dt}
    records = prepared_for([model.plant], frames, given, strict=False, is_table=False, **options)
    advice = advise(controller, records) if isinstance(controller, Controller) else controller.run(records)
    advice.attrs["units"] = {name: model.units.get(name.removeprefix("estimate of "), "") for name in advice}
    counts = "; ".join(f"{count} {status}" for status, count in advice["status"].value_counts().items())
    say([*records.notes, f"Answered {len(advice)} rows: {counts}."])
    if out:
        say([f"Wrote {files.write(out, files.as_csv(advice))}"])
    elif as_json:
        typer.echo(advice.reset_index().to_json(orient="records", lines=True, date_format="iso"), nl=False)
    else:
        typer.echo(files.as_csv(advice), nl=False)
