"""The `calandria` command. JAX and CasADi are imported inside the commands, so that --help is quick."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from .commands import control, data, judging, planning, running, scoring, studying, training

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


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
    """From a process plant's logged data to a nonlinear model-predictive controller.

    With your own log, run inspect, init, fit and loop, in that order.
    """


app.command()(control.demo)
app.command()(data.trial)
app.command()(data.inspect)
app.command(cls=data.ListingCommand)(data.init)
app.command()(training.fit)
app.command()(scoring.predict)
app.command()(scoring.horizons)
app.command()(scoring.compare)
app.command()(judging.cross_validate)
app.command(cls=data.ListingCommand)(judging.explain)
app.command()(training.swap)
app.command(cls=data.ListingCommand)(planning.plan)
app.command()(control.loop)
app.command()(running.run)
app.command(cls=data.ListingCommand)(studying.study)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # a console may lack a letter of some tag
        stream.reconfigure(errors="replace")  # pyright: ignore[reportAttributeAccessIssue]
    try:
        app()
    except (ValueError, OSError) as error:
        from ..subnets import CalandriaError

        if not isinstance(error, CalandriaError | OSError):
            raise
        typer.secho(f"Error: {error}", err=True, fg="red")
        raise SystemExit(1) from None
