"""Commands that start from logs: inspect, init and trial."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ...subnets.errors import CalandriaError
from .common import (
    DEFAULT_PROJECT,
    AsJson,
    Force,
    Reading,
    columns_meant,
    reading_options,
    require_ending,
    require_free,
    say,
    show,
    with_hint,
)
from .workers import Scheduler, Workers, executor_for
lazy from ...plants import inspect_log, read_log
lazy from ...plants.files import write
lazy from ...plants.gains.statements import gain_of
lazy from ...plants.logs.findings import by_source
lazy from ..project.references import trial_files
lazy from ..project.starter import candidates, starter
lazy from ..report.text import exact


def inspect(
    log: Annotated[Path, typer.Argument(help="CSV, TSV, a table, Excel, Parquet or MATLAB.")],
    read: Reading = None,
    as_json: AsJson = False,
) -> None:
    """Show what was read from a log: signals, units, sampling, gaps, what was left out, and suspect signals."""
    frame = read_log(log, **reading_options(read))
    found = inspect_log(frame)
    result = {"sampling": found.sampling, "signals": found.signals.to_dict("index"), "notes": found.notes}
    result["left_out"] = frame.attrs["left_out"]
    show([found.sampling, exact(found.signals), "\n".join(map(with_hint, found.notes))], result, as_json)


def init(
    logs: Annotated[list[Path], typer.Argument(help="One log or several.")],
    inputs: Annotated[list[str], typer.Option(metavar="NAME...", help="The signals that drive the plant.")],
    outputs: Annotated[list[str], typer.Option(metavar="NAME...", help="The signals to predict.")],
    dt: Annotated[
        str | None, typer.Option(help='The sample time, such as 30 or "5min". By default, the log\'s.')
    ] = None,
    keep: Annotated[str | None, typer.Option(help='A condition for the rows to use, such as "feed > 5".')] = None,
    loops: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=TAG...", help="For an input that a controller moved, the tag of its setpoint."),
    ] = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND...", help="Try only these of ARX, StateSpace and Dense. ARX alone is quickest."),
    ] = None,
    nonlinear: Annotated[bool, typer.Option("--nonlinear/--linear", help="Whether to try nets.")] = True,
    control: Annotated[
        bool, typer.Option(help="Whether to add a controller. Without one, it is a soft sensor or a forecast model.")
    ] = True,
    seed: Annotated[int, typer.Option(min=0, help="For the nets' starting weights.")] = 0,
    out: Annotated[Path, typer.Option(help="The project file to write.")] = DEFAULT_PROJECT,
    workers: Workers = None,
    scheduler: Scheduler = None,
    read: Reading = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Find a plant's structure from its logs, and write it as a commented project file to fit and to edit."""
    require_ending(out, "--out", ".toml")
    require_free([out], force)
    reading, frames = reading_options(read), {}
    for path in logs:
        # On Windows, a file on another drive has no relative path.
        near = os.path.relpath(path, out.parent) if path.resolve().drive == out.resolve().drive else path.resolve()
        frames[Path(near).as_posix()] = read_log(path, **reading)
    say(
        by_source(((note, Path(path).name) for path, log in frames.items() for note in log.attrs["notes"]), len(frames))
    )
    # A column that was left out is known too, so that asking for it gives the reason.
    columns = dict.fromkeys(name for log in frames.values() for name in (*log, *log.attrs["left_out"]))
    inputs, outputs = columns_meant(inputs, columns), columns_meant(outputs, columns)
    if not inputs or not outputs:
        raise CalandriaError("Name at least one input and one output.")
    if not all("=" in word for word in loops or ()):
        raise CalandriaError("Write each of --loops as INPUT=TAG, as in --loops valve=TIC-101.SP.")
    tags = {
        columns_meant([a], inputs)[0]: columns_meant([b], columns)[0]
        for a, b in (word.split("=", 1) for word in loops or ())
    }
    search = {
        "loops": tags,
        "nonlinear": nonlinear,
        "seed": seed,
        **({"kinds": ",".join(kinds).split(",")} if kinds else {}),
    }
    with executor_for(workers, scheduler) as executor:
        search["executor"] = executor
        text, model, done = starter(frames, inputs, outputs, reading, search, control=control, dt=dt, keep=keep)
    say(done)
    require_free([out], force)  # again, since the search takes a while
    write(out, text)
    structure, tried = model.plant.structure, candidates(model)
    notes = [
        *model.notes,
        *(f"Not identified: {gain_of(*pair)}, since {v.reason}." for pair, v in model.doubts.items()),
    ]
    result = {"structure": structure, "candidates": tried}
    result = {name: table.reset_index().to_dict("records") for name, table in result.items()}
    title = "Cross-validated free-run RMSE, in standard deviations. A tie goes to the simpler block."
    show(
        [title, tried, structure, "\n".join(notes), f"Wrote {out}. Look it over, then run: calandria fit {out}"],
        {"project": out, "inputs": model.inputs, "outputs": outputs, **result, "notes": notes},
        as_json,
    )


def trial(
    plant: Annotated[
        str,
        typer.Argument(
            help="evaporator, evaporator-milk, wide-milk, newell-lee, van-de-vusse, quadruple-tank, "
            "cephalosporin, zymomonas, phenol or purification."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the logs and the project file.")] = Path("calandria-trial"),
    seed: Annotated[int, typer.Option(min=0, help="For the inputs and the noise.")] = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Excite a simulated reference plant, and write its logs and a project file."""
    require_free([out / DEFAULT_PROJECT], force)
    texts = {out / name: text for name, text in trial_files(plant, seed, DEFAULT_PROJECT.name).items()}
    require_free(texts, force)
    *logs, project = (write(path, text) for path, text in texts.items())
    show(
        [f"Wrote {len(logs)} simulated log(s) and {project}. Next: calandria fit {project}"],
        {"project": project, "logs": logs},
        as_json,
    )
