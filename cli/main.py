"""The `calandria` command. JAX and CasADi are imported inside the commands, so that --help is quick."""

from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class Product(StrEnum):
    water = "water"
    milk = "milk"


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"calandria {version('calandria')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a process plant's logged data to a nonlinear model-predictive controller."""


def _cache_compiled_code() -> None:
    import jax
    import platformdirs

    if jax.config.jax_compilation_cache_dir is None:  # pyright: ignore[reportAttributeAccessIssue]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("calandria"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Folder for report.html and results.json.")] = Path("calandria-demo"),
    product: Annotated[Product, typer.Option(help="What the evaporator concentrates.")] = Product.water,
    seed: Annotated[int, typer.Option(min=0, help="For the trials, the noise and the starting weights.")] = 0,
) -> None:
    """Model and control a simulated three-effect evaporator, and write a report."""
    out.mkdir(parents=True, exist_ok=True)  # fail now, not after the study
    _cache_compiled_code()
    from .demo.page import summary, write_results
    from .demo.study import study

    results = study(product.value, seed, lambda text: typer.echo(text, err=True))
    report = write_results(results, out)
    typer.echo(f"\n{summary(results)}\n\nOpen {report}")


def main() -> None:
    try:
        app()
    except (ValueError, OSError) as error:
        from ..subnets import CalandriaError

        if not isinstance(error, CalandriaError | OSError):
            raise
        typer.secho(f"Error: {error}", err=True, fg="red")
        raise SystemExit(1) from None
