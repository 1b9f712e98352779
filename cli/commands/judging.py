"""Commands that fit many times to judge a plant: cross-validate and explain."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from ...subnets.errors import CalandriaError, listed
from .common import (
    DEFAULT_PROJECT,
    AsJson,
    Force,
    ProjectFile,
    Reading,
    columns_meant,
    reading_options,
    require_free,
    say,
    show,
)
from .workers import CORES, Scheduler, Workers, executor_for
lazy from ... import plants
lazy from ...plants import read_log
lazy from ...plants.files import write
lazy from ...plants.judging.crossvalidation import MODEL
lazy from ..project.data import gather
lazy from ..project.file import Project, read_project
lazy from ..project.starter import project_text
lazy from ..report import judging
lazy from ..report.page import write_page

_HIDDEN = 5


def cross_validate(
    project_file: ProjectFile = DEFAULT_PROJECT,
    folds: Annotated[
        int | None, typer.Option(min=2, help="By default one for each run, 5 in a log and 10 in a table.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Leave out one run at a time, score the project's plant and its rivals on it, and write a report."""
    project = read_project(project_file)
    if MODEL in project.rivals:
        raise CalandriaError(f"{MODEL!r} stands for the project's own plant. Give that rival another name.")
    named = {MODEL: project.plant, **project.rivals}
    data = gather(project, list(named.values()))
    say(data.notes)
    with executor_for(workers, scheduler, CORES) as executor:
        result = plants.cross_validate(
            {n: replace(p, dt=data.dt) for n, p in named.items()},
            data.runs,
            folds=folds,
            executor=executor,
            **project.fit,
        )
    units, lead = next(iter(result.models[MODEL].values())).units, judging.standings(result)
    sections = {"Left out": judging.cross_validation(result, units, is_table=project.is_table), "Data": [data.notes]}
    report = write_page(
        project.beside("-cross-validation.html"), f"Cross-validation: {project_file.stem}", lead, sections
    )
    by_fold = result.by_fold.rename_axis(["signal", "fold"]).reset_index().to_dict("records")
    summary = {"rmse": result.rmse.to_dict(), "by_fold": by_fold, "readings": result.readings.count().to_dict()}
    table = judging.folds_table(result, units).rename_axis(columns="RMSE")
    show([table, "\n".join(lead), f"Wrote {report}"], summary | {"report": report}, as_json)


def _table_project(
    path: Path, outputs: list[str], inputs: list[str] | None, read: list[str] | None, force: bool
) -> Project:
    out, reading = path.with_suffix(".toml"), reading_options(read)
    require_free([out, path.with_suffix(".cal")], force)
    table = read_log(path, **dict[str, Any](time=False) | reading)
    outputs = columns_meant(outputs, table.columns)
    numbers = table.select_dtypes("number").drop(columns=outputs, errors="ignore")
    # A column that counts the rows is a batch's number.
    usable = [
        name for name in numbers if numbers[name].nunique() > 1 and not (numbers[name].diff().iloc[1:] == 1).all()
    ]
    chosen = columns_meant(inputs, table.columns.drop(outputs)) if inputs else usable
    if not chosen:
        raise CalandriaError(f"{path} has no other column of numbers that vary.")
    if not inputs and (unused := [name for name in table if name not in (*chosen, *outputs)]):
        say([f"Left out, as text, constant or a row count: {listed(unused)}."])
    text = project_text("table", file=path.name, reading=reading, inputs=chosen, outputs=outputs, hidden=_HIDDEN)
    return read_project(write(out, text))


def explain(
    source: Annotated[
        Path, typer.Argument(help="A project file, or a table with a row for each batch.")
    ] = DEFAULT_PROJECT,
    outputs: Annotated[
        list[str] | None, typer.Option(metavar="NAME...", help="For a table: the columns to predict.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option(metavar="NAME...", help="For a table: by default, all other numbers.")
    ] = None,
    restarts: Annotated[
        int, typer.Option(min=1, help="Fits from different seeds, for the spread. A table uses its folds.")
    ] = 3,
    read: Reading = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Rank what each block reads, and find the one to swap.

    From a table, also write a project, and a model with its cross-validated error.
    """
    if (source.suffix.lower() == ".toml") == bool(outputs):
        raise CalandriaError("Give a project file alone, or a table with --outputs.")
    project = _table_project(source, outputs, inputs, read, force) if outputs else read_project(source)
    data, written = gather(project), [project.path] * bool(outputs)
    say(data.notes)
    if project.is_table:
        table = pd.concat([record for run in data.runs.values() for record in run], ignore_index=True)
        result = plants.explain(project.plant, table, **project.fit)
        if outputs:
            model = project.plant.fit(table, **project.fit)
            model.save(project.beside(".cal"))
            written.append(project.beside(".cal"))
            say(model.notes)
    else:
        options = {key: value for key, value in project.fit.items() if key != "restarts"} | {"stop": data.stop or None}
        result = plants.explain(project.model(), data.judged, training=data.train, restarts=restarts, **options)
    lead, sections, summary = (
        judging.advice(result),
        judging.explanation(result),
        {"blame": result.blame.to_dict("index")},
    )
    if validation := result.cross_validation:
        units = next(iter(data.runs.values()))[0].attrs.get("units", {})
        lead, summary = judging.standings(validation), {"rmse": validation.rmse.iloc[:, 0].to_dict()}
        sections["Cross-validation"] = judging.cross_validation(validation, units, is_table=True)
    written.append(write_page(project.beside("-explained.html"), f"Importance: {source.stem}", lead, sections))
    summary |= {name: getattr(result, name).reset_index().to_dict("records") for name in ("by_signal", "by_lag")}
    top = judging.flat(result.by_signal.groupby(level=0, sort=False).head(15))
    show(
        [top, judging.blame_table(result), "\n".join(lead), f"Wrote {', '.join(map(str, written))}"],
        summary | {"written": written},
        as_json,
    )
