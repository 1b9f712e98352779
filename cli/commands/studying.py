"""The command that runs a study."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ...subnets.errors import CalandriaError, require_known
from .common import AsJson, pairs, say, show
from .workers import CORES, Scheduler, Workers, executor_for
lazy from ... import mpc, plants
lazy from ...plants.files import as_csv, write
lazy from ...plants.studies.designs import DESIGNS
lazy from ..project.data import gather
lazy from ..project.file import read_project
lazy from ..report.study import study_report, summary_table

_LOOPS = {"monte-carlo": "Closed loops under noise, mismatch and disturbances", "sweep": "Closed loops over the tuning"}


def study(
    name: Annotated[
        str,
        typer.Argument(help="connections, modules, models, hidden, training, solids, trainers, monte-carlo or sweep."),
    ],
    project_file: Annotated[
        Path | None,
        typer.Argument(metavar="[PROJECT]", help="Without one, the paper's nets on the simulated evaporator."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="By default 10; 20 for monte-carlo and 5 for sweep.")] = None,
    signals: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="The blocks to vary.")] = None,
    over: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES...", help="For sweep, as in horizon=10,20,40 move_weight=0.3,1,3."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the results. By default, study-NAME.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Answer one question over many seeds, and write a report. Run it again to resume it."""
    questions = {key: design.question for key, design in DESIGNS.items()} | _LOOPS
    require_known([name := name.lower()], questions, "a study")
    if (over and name != "sweep") or (signals and name in _LOOPS):
        raise CalandriaError("--over is for sweep, and --signals for the studies of models. Leave it out.")
    if name in _LOOPS and not project_file:
        raise CalandriaError(f"Name a fitted project, as in: calandria study {name} plant.toml")
    project = project_file and read_project(project_file)
    out = out or (project_file.parent if project_file else Path()) / f"study-{name}"
    options: dict[str, Any] = {"folder": out / "cases"} | ({"seeds": seeds} if seeds else {})
    if project and name in _LOOPS:
        project.require_variables()
        scenario = {key: value for key, value in project.scenario.items() if key not in ("plant", "seed")}
        lists = pairs(word if "[" in word else word.replace("=", "=[", 1) + "]" * ("=" in word) for word in over or ())
        function, options = (mpc.sweep, options | {"over": lists}) if name == "sweep" else (mpc.monte_carlo, options)
        arguments, options = (
            (mpc.Controller(project.model(), **project.controller), project.target()),
            options | scenario,
        )
        about = f"The plant is {project.scenario.get('plant', 'the model itself')}, in simulation."
    elif project:
        data = gather(project, [project.plant, *project.rivals.values()])
        if not data.validation:
            raise CalandriaError(
                "A study needs validation rows. Set validation above 0 under [data], or mark a run for it."
            )
        say(data.notes)
        function, arguments = plants.study, (name, replace(project.plant, dt=data.dt), data.train, data.validation)
        options |= {key: value for key, value in project.fit.items() if key != "seed"} | {"signals": signals or ()}
        options |= {"stop": data.stop or None, "rivals": {n: replace(p, dt=data.dt) for n, p in project.rivals.items()}}
        about = f"The data is that of {project.path.name}."
    else:
        function, arguments, about = plants.study, (name,), "The data is from the simulated evaporator."
        options["signals"] = signals or ()
    (out / "cases").mkdir(parents=True, exist_ok=True)  # fail now, not after the first case
    with executor_for(workers, scheduler, CORES) as executor:
        result = function(*arguments, executor=executor, **options)  # pyright: ignore
    table = write(out / "runs.csv", as_csv(result.runs))
    report = study_report(out / "report.html", questions[name], about, result)
    remarks = [f"{result.resumed} finished case(s) were read from {out / 'cases'}."] * bool(result.resumed)
    if len(result.failures):
        remarks.append(
            f"{len(result.failures)} case(s) gave no result, the first because: {result.failures['failure'][0]}"
        )
    summary = {"summary": result.summary.reset_index(), "runs": result.runs, "failures": result.failures}
    summary = {key: frame.to_dict("records") for key, frame in summary.items()}
    parts = [
        f"{questions[name]}. {about}",
        summary_table(result).filter(regex="^(?!movement of)"),
        "\n".join(remarks),
        f"Wrote {report} and {table}",
    ]
    show(parts, summary | {"resumed": result.resumed, "report": report}, as_json)
