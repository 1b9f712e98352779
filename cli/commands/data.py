"""Commands that start from logs: inspect, init and trial."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .common import (
    DEFAULT_PROJECT,
    AsJson,
    Force,
    Reading,
    cache_compiled_code,
    reading_options,
    refuse,
    require_ending,
    require_free,
    show,
)


def inspect(
    log: Annotated[Path, typer.Argument(help="CSV, TSV, a table, Excel or Parquet.")],
    read: Reading = None,
    as_json: AsJson = False,
) -> None:
    """Show what was read from a log: signals, units, sampling, gaps, and stuck or collinear signals."""
    from ...plants import inspect_log, read_log
    from ..report.text import exact

    found = inspect_log(read_log(log, **reading_options(read)))
    result = {"sampling": found.sampling, "signals": found.signals.to_dict("index"), "notes": found.notes}
    show([found.sampling, exact(found.signals), "\n".join(found.notes)], result, as_json)


class ListingCommand(TyperCommand):
    """Lets --inputs and --outputs each take all the words that follow, up to the next option or file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt, option = [], None
        for word in args:
            if word.startswith("--") or (Path(word).suffix and os.path.isfile(word)):
                option = word if word in ("--inputs", "--outputs") else None
            elif option and spelt[-1] != option:
                spelt.append(option)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def _columns(words: Iterable[str], columns: Collection[str]) -> list[str]:
    """The columns meant by words as people type them: with commas, in another case, or with the unit."""
    from ...plants.logs.layout import split_unit
    from ...subnets.errors import require_known

    def meant(word: str) -> str:
        alike = [name for name in columns if name.casefold() in (word.casefold(), split_unit(word)[0].casefold())]
        return alike[0] if word not in columns and len(alike) == 1 else word

    names = [
        meant(part.strip())
        for word in words
        for part in ([word] if meant(word) in columns else word.split(","))
        if part.strip()
    ]
    require_known(names, columns, "a column of the log")
    return list(dict.fromkeys(names))


def init(
    logs: Annotated[list[Path], typer.Argument(help="One log or several.")],
    inputs: Annotated[list[str], typer.Option(metavar="NAME...", help="The signals that drive the plant.")],
    outputs: Annotated[list[str], typer.Option(metavar="NAME...", help="The signals to predict.")],
    dt: Annotated[
        str | None, typer.Option(help='The sample time, such as 30 or "5min". By default, the log\'s.')
    ] = None,
    keep: Annotated[str | None, typer.Option(help='A condition for the rows to use, such as "feed > 5".')] = None,
    out: Annotated[Path, typer.Option(help="The project file to write.")] = DEFAULT_PROJECT,
    read: Reading = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented project file, ready to fit and to edit."""
    from ...plants import read_log
    from ...plants.files import write
    from ...subnets.errors import listed
    from ..project.starter import starter

    require_ending(out, "--out", ".toml")
    require_free([out], force)
    reading, frames = reading_options(read), {}
    for path in logs:
        # On Windows, a file on another drive has no relative path.
        near = os.path.relpath(path, out.parent) if path.resolve().drive == out.resolve().drive else path.resolve()
        frames[Path(near).as_posix()] = read_log(path, **reading)
    columns = dict.fromkeys(name for frame in frames.values() for name in frame)
    inputs, outputs = _columns(inputs, columns), _columns(outputs, columns)
    if both := set(inputs) & set(outputs):
        raise refuse(f"{listed(both)} is given as both an input and an output. Choose one.")
    if not inputs or not outputs:
        raise refuse("Name at least one input and one output.")
    write(out, starter(frames, inputs, outputs, reading, dt=dt, keep=keep))
    show(
        [f"Wrote {out}. Look it over, then run: calandria fit {out}"],
        {"project": out, "inputs": inputs, "outputs": outputs},
        as_json,
    )


def trial(
    plant: Annotated[str, typer.Argument(help="evaporator, or evaporator-milk.")],
    out: Annotated[Path, typer.Option(help="The folder for the logs and the project file.")] = Path("calandria-trial"),
    seed: Annotated[int, typer.Option(min=0, help="For the inputs and the noise.")] = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Excite a simulated reference plant, and write its logs and a project file."""
    from ...plants.files import as_csv, write
    from ...plants.reference import REFERENCES
    from ...plants.reference.subnets import READS
    from ...subnets.errors import require_known
    from ..project.starter import control_tables, project_text

    require_known([plant], REFERENCES, "a reference plant")
    uses, project = ("train", "stop", "validation"), out / DEFAULT_PROJECT
    require_free([project, *(out / f"{use}.csv" for use in uses)], force)
    cache_compiled_code()
    reference = REFERENCES[plant]()
    logs = dict(zip(uses, (one.log for one in reference.trials(seed=seed)), strict=True))
    written = [write(out / f"{use}.csv", as_csv(log)) for use, log in logs.items()]
    text = project_text(
        plant=plant,
        runs=[{"files": [f"{use}.csv"], "use": use} for use in uses],
        dt=reference.model.plant.dt,
        blocks={name: {"kind": "Local", "reads": reads, "lags": 3} for name, reads in READS.items()},
        **control_tables(logs["train"], list(reference.excitation), ["T2", "L2", "Q0", "L1", "L3"]),
    )
    write(project, text)
    show(
        [f"Wrote three simulated logs and {project}. Next: calandria fit {project}"],
        {"project": project, "logs": written},
        as_json,
    )
