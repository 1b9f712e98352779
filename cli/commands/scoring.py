"""Commands that use a fitted model on a log: predict, horizons and compare."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from ...subnets.errors import CalandriaError
from .common import (
    AsJson,
    Force,
    Reading,
    reading_options,
    require_ending,
    require_free,
    say,
    show,
)
lazy from ...plants import Model, load, read_log
lazy from ...plants import compare as compared
lazy from ...plants.files import as_csv, write
lazy from ...plants.judging.validation import horizon_study
lazy from ..project.data import gather, prepared_for
lazy from ..project.file import is_for_tables, read_project
lazy from ..report import figures
lazy from ..report.text import in_units

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, or a fitted project file.")]
Logs = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[LOG]...", help="The files of one run. With a project file, by default its validation data."
    ),
]
Steps = Annotated[int | None, typer.Option(min=1, help="Predict this many samples ahead. By default, run free.")]
Warmup = Annotated[
    int | None, typer.Option(min=0, help="Rows whose readings start a free run. By default, the longest lag.")
]
Out = Annotated[Path | None, typer.Option(help="Write the table to this .csv file.")]
Picture = Annotated[Path | None, typer.Option(help="Draw it in this .png, .svg or .pdf file.")]


def _opened(
    paths: Sequence[Path], logs: Sequence[Path] | None, read: list[str] | None
) -> tuple[list[Model], list[pd.DataFrame]]:
    """The models, and records with every signal that any of them needs."""
    projects = {path: read_project(path) for path in paths if path.suffix.lower() == ".toml"}
    models = [projects[path].model() if path in projects else load(path) for path in paths]
    plants, project = [model.plant for model in models], next(iter(projects.values()), None)
    if logs:
        is_table = all(is_for_tables(plant) for plant in plants)
        reading = (
            dict[str, Any]({"time": False} if is_table else {})
            | (project.reading if project else {})
            | reading_options(read)
        )
        frames = [read_log(path, **reading) for path in logs]
        cuts = {key: value for key, value in (project.preparing if project else {}).items() if key != "exclude"}
        prepared = prepared_for(
            plants, frames, {}, is_table=is_table, **cuts | {"dt": plants[0].dt, "time_unit": plants[0].time_unit}
        )
        say([*(note for frame in frames for note in frame.attrs["notes"]), *prepared.notes])
        return models, list(prepared)
    if project is None:
        raise CalandriaError("Name a log, or give the project file in place of the model to use its validation data.")
    data = gather(project, plants)
    say([f"Using the {'validation' if data.validation else 'training'} data of {project.path}."])
    return models, data.judged


def _check_outputs(out: Path | None, plot: Path | None, force: bool) -> None:
    require_ending(out, "--out", ".csv")
    require_ending(plot, "--plot", ".png", ".svg", ".pdf")
    require_free([out] if out else [], force)  # it could be a log


def _keep(out: Path | None, table: pd.DataFrame, plot: Path | None, draw: Any) -> None:
    if out:
        say([f"Wrote {write(out, as_csv(table))}"])
    if plot:
        picture = io.BytesIO()
        draw(figures).savefig(picture, format=plot.suffix[1:].lower(), dpi=120)
        say([f"Wrote {write(plot, picture.getvalue())}"])


def predict(
    model_file: ModelFile,
    logs: Logs = None,
    steps: Steps = None,
    warmup: Warmup = None,
    out: Out = None,
    plot: Picture = None,
    read: Reading = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Predict the outputs over a log. Without --out, the rows are printed as CSV."""
    _check_outputs(out, plot, force)
    [model], records = _opened([model_file], logs, read)
    table = pd.concat(
        [model.predict(one, steps=steps) if steps else model.simulate(one, warmup=warmup) for one in records]
    )
    table.attrs["units"] = dict(model.units)
    label = f"{steps} step(s) ahead" if steps else "free run"
    _keep(out, table, plot, lambda figures: figures.predictions(records, {label: table}, model.outputs, model.units))
    if as_json:
        time = table.index.total_seconds() if isinstance(table.index, pd.TimedeltaIndex) else table.index
        show([], {"steps": steps, "time": list(time), "units": model.units, "signals": table.to_dict("list")}, True)
    elif not (out or plot):
        typer.echo(as_csv(table), nl=False)


def horizons(
    model_file: ModelFile,
    logs: Logs = None,
    up_to: Annotated[
        int | None, typer.Option(min=1, help="The longest horizon. By default 100, or half of a short log.")
    ] = None,
    out: Out = None,
    plot: Picture = None,
    read: Reading = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Show the RMSE of predictions against their horizon, beside holding the last value."""
    _check_outputs(out, plot, force)
    [model], records = _opened([model_file], logs, read)
    tables = horizon_study({"model": model}, records, up_to)
    table = tables["model"]
    table.attrs["units"] = dict(model.units)
    _keep(out, table, plot, lambda figures: figures.horizons(tables, model.units))
    chosen = [n for n in table.index if n in (1, 2, 5, 10, 20, 50, 100, 200, 500, len(table))]
    parts = [
        in_units(pd.DataFrame(one.loc[chosen]).T, model.units).rename_axis(columns="steps") for one in tables.values()
    ]
    titled = [part for name, one in zip(tables, parts, strict=True) for part in (f"RMSE, {name}", one)]
    show(
        titled,
        {"steps": list(table.index), "rmse": {name: one.to_dict("list") for name, one in tables.items()}},
        as_json,
    )


def compare(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL... [LOG]...", help="Model or project files, and the files of one run."),
    ],
    steps: Steps = None,
    warmup: Warmup = None,
    out: Out = None,
    plot: Picture = None,
    read: Reading = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Score several models on the same rows."""
    _check_outputs(out, plot, force)
    paths = [path for path in files if path.suffix.lower() in (".cal", ".toml")]
    if not paths:
        raise CalandriaError("Name at least one model (.cal) or project (.toml) file.")
    models, records = _opened(paths, [path for path in files if path not in paths], read)
    names = [path.stem if [other.stem for other in paths].count(path.stem) == 1 else str(path) for path in paths]
    result, units = (
        compared(dict(zip(names, models, strict=True)), records, steps=steps, warmup=warmup),
        models[0].units,
    )
    table = pd.concat([in_units(result.rmse, units), result.score.to_frame("scaled MSE").T]).rename_axis("signal")
    _keep(
        out,
        table,
        plot,
        lambda figures: figures.predictions(records, result.predictions, list(result.rmse.index), units),
    )
    title = f"RMSE, {f'{steps} step(s) ahead' if steps else 'free run'}"
    show(
        [title, table.rename_axis(None)],
        {"steps": steps, "rmse": result.rmse.to_dict(), "scaled_mse": result.score.to_dict()},
        as_json,
    )
