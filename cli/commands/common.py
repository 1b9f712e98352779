"""Options and output that the commands share. Nothing heavy is imported until a command runs."""

import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

ProjectFile = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
Reading = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="KEY=VALUE",
        help="For an ambiguous log: dayfirst, decimal, separator, time, names, sheet or encoding, "
        "as in --read dayfirst=true.",
    ),
]
DEFAULT_PROJECT = Path("plant.toml")


def refuse(message: str) -> Exception:
    from ...subnets import CalandriaError

    return CalandriaError(message)


def pairs(words: Iterable[str] | None) -> dict[str, Any]:
    """KEY=VALUE, with the value as in a project file, or as bare text."""
    table = {}
    for word in words or ():
        key, sign, text = word.partition("=")
        if not sign:
            raise refuse(f"Write {word!r} as KEY=VALUE.")
        *outer, key = key.split(".", 1)
        place = table.setdefault(outer[0], {}) if outer else table
        try:
            place[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            place[key] = text.split(",") if key in ("names", "reads", "lags", "fixed") else text
    return table


def reading_options(words: Iterable[str] | None) -> dict[str, Any]:
    from ...plants.keywords import checked
    from ..project.file import READING

    return checked(pairs(words), READING, "--read")


def require_free(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        if path.exists() and not force:
            raise refuse(f"{path} exists already. Choose another --out, or replace it with --force.")


def require_ending(path: Path | None, option: str, *endings: str) -> None:
    if path is not None and path.suffix.lower() not in endings:
        raise refuse(f"The file for {option} must end in {' or '.join(endings)}, and {path} does not.")


def cache_compiled_code() -> None:
    import jax
    import platformdirs

    if jax.config.jax_compilation_cache_dir is None:  # pyright: ignore[reportAttributeAccessIssue]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("calandria"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def say(lines: Iterable[str]) -> None:
    """Remarks go to standard error, and leave standard output to the result."""
    for line in lines:
        typer.echo(line, err=True)


def show(parts: Sequence["str | pd.DataFrame"], result: Any, as_json: bool) -> None:
    from ...plants import files
    from ..report.text import table_text

    typer.echo(
        files.as_json(result)
        if as_json
        else "\n\n".join(p if isinstance(p, str) else table_text(p) for p in parts if len(p))
    )
