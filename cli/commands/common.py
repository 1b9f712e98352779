"""Options and output that the commands share. Nothing heavy is imported until a command runs."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand
lazy import pandas as pd

from ...subnets.errors import CalandriaError, require_known
lazy from ...plants import files
lazy from ...plants.keywords import checked
lazy from ...plants.logs.layout import split_unit
lazy from ...plants.logs.reading import READING
lazy from ..report.text import table_text

# The keywords of read_log, which is too slow to import for --help.
_LISTS = ("names", "columns", "quality", "sentinels")
_READING_KEYS = ("dayfirst", "decimal", "separator", "time", "sheet", "encoding", *_LISTS)

ProjectFile = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project file.")]
OtherModel = Annotated[Path | None, typer.Option("--model", help="A model file to use in place of the project's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
Reading = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="KEY=VALUE",
        help=f"An option for reading a log, as in --read dayfirst=true: {', '.join(_READING_KEYS)}.",
    ),
]
DEFAULT_PROJECT = Path("plant.toml")


class ListingCommand(TyperCommand):
    """Lets an option such as --inputs take all the words that follow, up to the next option or file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt, option = [], None
        for word in args:
            if word.startswith("--") or (Path(word).suffix and os.path.isfile(word)):
                option = (
                    word if word in ("--inputs", "--outputs", "--loops", "--kinds", "--signals", "--over") else None
                )
            elif option and spelt[-1] != option:
                spelt.append(option)
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def columns_meant(words: Iterable[str], columns: Collection[str]) -> list[str]:
    """The columns meant by words as people type them: with commas, in another case, or with the unit."""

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


def pairs(words: Iterable[str] | None) -> dict[str, Any]:
    """KEY=VALUE, with the value as in a project file, or as bare text."""
    table = {}
    for word in words or ():
        key, sign, text = word.partition("=")
        if not sign:
            raise CalandriaError(f"Write {word!r} as KEY=VALUE.")
        *outer, key = key.split(".", 1)
        place = table.setdefault(outer[0], {}) if outer else table
        try:
            place[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            place[key] = text.split(",") if key in (*_LISTS, "reads", "lags", "fixed") else text
    return table


def reading_options(words: Iterable[str] | None) -> dict[str, Any]:
    options = pairs(words)
    for key in _LISTS:  # of one item
        if isinstance(options.get(key), str | int | float) and not isinstance(options[key], bool):
            options[key] = [options[key] if key == "sentinels" else str(options[key])]
    return checked(options, READING, "--read")


def require_free(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise CalandriaError(f"{path} exists already. Choose another --out, or replace it with --force.")


def require_ending(path: Path | None, option: str, *endings: str) -> None:
    if path is not None and path.suffix.lower() not in endings:
        raise CalandriaError(f"The file for {option} must end in {' or '.join(endings)}, and {path} does not.")


def with_hint(message: str) -> str:
    """The library's messages name a reading option as a keyword."""
    option = re.search(rf"\b[Ss]et ({'|'.join(_READING_KEYS)})=", message)
    return f"{message} (Give it as --read {option[1]}=..., or under [data] in the project.)" if option else message


def say(lines: Iterable[str]) -> None:
    """Remarks go to standard error, and leave standard output to the result."""
    for line in lines:
        typer.echo(with_hint(line), err=True)


def show(parts: Sequence[str | pd.DataFrame], result: Any, as_json: bool) -> None:
    typer.echo(
        files.as_json(result)
        if as_json
        else "\n\n".join(p if isinstance(p, str) else table_text(p) for p in parts if len(p))
    )
