"""Commands that close the loop: loop and demo."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np
lazy import pandas as pd

from .common import DEFAULT_PROJECT, AsJson, OtherModel, ProjectFile, say, show
lazy from ...mpc import Controller, closed_loop, mismatch
lazy from ...plants import Model, load
lazy from ...plants.files import as_csv, write
lazy from ..demo.page import summary, write_results
lazy from ..demo.study import study
lazy from ..project.file import read_project
lazy from ..report.loop import loop_report, performance, verdicts

_OWN_MODEL = (
    "The plant here is the controller's own model, so the first run is the best case and does not show how the real "
    "plant will behave. The other runs make all its gains 30 % lower, then higher, and then add dead time."
)


def loop(
    project_file: ProjectFile = DEFAULT_PROJECT,
    model_file: OtherModel = None,
    plant: Annotated[
        str | None, typer.Option(help="A reference plant or a model file to control. By default, the scenario's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate the project's controller through its scenario, and write a report beside the project file."""
    project = read_project(project_file)
    project.require_variables()
    model, scenario = load(model_file) if model_file else project.model(), dict(project.scenario)
    named, target = plant or scenario.get("plant"), project.target(plant) or model
    scenario.pop("plant", None)
    controller = Controller(model, **project.controller)
    if isinstance(target, Model) and np.array_equal(target.system.theta, model.system.theta):
        lead, loops = _OWN_MODEL, mismatch(controller, **scenario)
    else:
        lead, loops = (
            f"The controller is simulated against {named}.",
            {str(named): closed_loop(controller, target, **scenario)},
        )

    page = loop_report(f"Closed loop: {project_file.stem}", [lead], loops, model.units)
    rows = pd.concat(
        [
            run.signals.join(run.setpoints.add_prefix("setpoint of "))
            .join(run.steps[["status", "notes"]].add_suffix(" of the step"))
            .assign(**{"run of the loop": name})
            for name, run in loops.items()
        ]
    )
    rows.attrs["units"] = dict(model.units)
    report, csv = write(project.beside("-loop.html"), page), write(project.beside("-loop.csv"), as_csv(rows))
    table = performance(loops, model.units)
    result = {"own_model": lead == _OWN_MODEL, "runs": table.to_dict(), "report": report, "signals": csv}
    result["verdicts"] = {name: str(run.verdict) for name, run in loops.items()}
    show([lead, table, f"Wrote {report} and {csv}", "\n".join(verdicts(loops))], result, as_json)


class Product(StrEnum):
    water = "water"
    milk = "milk"


def demo(
    out: Annotated[Path, typer.Option(help="Folder for report.html and results.json.")] = Path("calandria-demo"),
    product: Annotated[Product, typer.Option(help="What the evaporator concentrates.")] = Product.water,
    seed: Annotated[int, typer.Option(min=0, help="For the trials, the noise and the starting weights.")] = 0,
) -> None:
    """Model and control a simulated three-effect evaporator, and write a report."""
    out.mkdir(parents=True, exist_ok=True)  # fail now, not after the study
    results = study(product.value, seed, lambda text: say([text]))
    report = write_results(results, out)
    typer.echo(f"\n{summary(results)}\n\nOpen {report}")
