"""Commands that train: fit and swap."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
lazy import pandas as pd

from ...subnets.errors import require_known
from .common import (
    DEFAULT_PROJECT,
    AsJson,
    Force,
    ProjectFile,
    pairs,
    require_ending,
    require_free,
    say,
    show,
)
from .workers import Scheduler, Workers, executor_for
lazy from ...plants import Model, compare, fitness, validate
lazy from ...plants.files import write
lazy from ...plants.judging.comparison import BASELINE
lazy from ...plants.kinds import block_from, table_of
lazy from ...plants.plant import outputs_of
lazy from ..project.data import Data, gather
lazy from ..project.file import Project, read_project
lazy from ..report.model import estimates_table, model_report, verdict
lazy from ..report.text import in_units


def _finish(model: Model, project: Project, data: Data, path: Path, as_json: bool, before: Model | None = None) -> None:
    """Save the model first: it is what took the time."""
    model.save(path)
    result = validate(model, data.judged, training=data.train)
    mv, cv = (project.controller[group] for group in ("mv", "cv"))
    aims = pd.DataFrame(
        {name: [v.low, v.high, getattr(v, "setpoint", None)] for name, v in {**mv, **cv}.items()}, dtype=float
    )
    # A table and a batch have no step responses to speak of, unless one is to be controlled.
    is_steady = model.system.graph.memory and model.inputs and (mv or not model.sparse)
    control = (
        None
        if not is_steady
        else fitness(
            model,
            data.train,
            inputs=[name for name in mv if name in model.inputs],
            outputs=[name for name in cv if name in model.outputs],
            others={"the validation rows": data.judged, "the controller's limits and setpoints": aims},
        )
    )
    report = write(
        path.with_name(f"{path.stem}-report.html"), model_report(f"Model: {path.stem}", model, data, result, control)
    )
    scores = result.free_run if before is None else compare({"before": before, "after": model}, data.judged)
    findings = [*model.notes, *verdict(result, bool(data.validation), control)]
    summary = {
        "model": path,
        "report": report,
        "held_out": bool(data.validation),
        "free_run_rmse": scores.rmse.to_dict(),
        "scaled_mse": scores.score.to_dict(),
        "parameters": model.parameters,
        "estimates": model.estimates().to_dict("index"),
        "gains": model.gains.reset_index().to_dict("records") if control else [],
        "control": control and {"horizon": control.horizon, "findings": control.findings},
        "notes": [*data.notes, *findings],
    }
    table = in_units(scores.rmse, model.units).rename_axis(columns="Free-run RMSE")
    if not result.horizons:
        table = table.rename(columns={BASELINE: "training mean"}).rename_axis(columns="RMSE")
    show([table, estimates_table(model), "\n".join(findings), f"Wrote {path} and {report}"], summary, as_json)


def fit(
    project_file: ProjectFile = DEFAULT_PROJECT,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Train a project's plant, and write the model and its report beside the project file."""
    project = read_project(project_file)
    data = gather(project)
    say(data.notes)
    with executor_for(workers, scheduler) as executor:
        model = replace(project.plant, dt=data.dt).fit(
            data.train, stop=data.stop or None, executor=executor, **project.fit
        )
    _finish(model, project, data, project.beside(".cal"), as_json)


def swap(
    project_file: ProjectFile,
    signal: Annotated[str, typer.Argument(help="The signal whose block to replace.")],
    block: Annotated[
        list[str],
        typer.Argument(
            metavar="KEY=VALUE...",
            help="The new block, with the keys of a block in the project file: kind=ARX, "
            'or equation="k * (u - y)" params.k=1. A net or ARX without reads keeps the old reads and lags.',
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="The new model file. By default, PROJECT-swapped.cal.")] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Replace one block of the fitted model, train it inside the graph, and save the result as another model."""
    project = read_project(project_file)
    model, keys, out = project.model(), pairs(block), out or project.beside("-swapped.cal")
    require_ending(out, "--out", ".cal")
    require_free([out], force)
    require_known([signal], model.outputs, "an output of the model")
    key = next(key for key in model.plant.blocks if signal in outputs_of(key))
    old = table_of(model.plant.blocks[key])
    if "reads" not in keys and "equation" not in keys and old.get("reads"):
        kept = {"reads": list(old["reads"]) if "lags" in keys else old["reads"]}
        if "feedback" in old and "lags" not in keys and str(keys.get("kind")).lower() != "statespace":
            kept["feedback"] = old["feedback"]
        keys = kept | keys
    swapped = model.swap(key, block_from(keys, "the new block"))
    data = gather(project, [model.plant, swapped.plant])
    say(data.notes)
    _finish(swapped.fit(data.train, stop=data.stop or None, **project.fit), project, data, out, as_json, before=model)
