"""The `calandria` command. JAX and CasADi are imported inside the commands, so that --help is quick."""

import re
from typing import Annotated
lazy from importlib.metadata import version

import typer

from ..subnets.errors import CalandriaError
from . import process
from .commands import control, data, judging, planning, running, scoring, studying, training
from .commands.common import ListingCommand, with_hint

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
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


for command in (
    control.demo,
    data.trial,
    data.inspect,
    data.init,
    training.fit,
    scoring.predict,
    scoring.horizons,
    scoring.compare,
    judging.cross_validate,
    judging.explain,
    training.swap,
    planning.plan,
    control.loop,
    running.run,
    studying.study,
):
    app.command(cls=ListingCommand, short_help=str(command.__doc__).splitlines()[0])(command)


def main() -> None:
    process.set_up()
    try:
        app()
    except (CalandriaError, OSError) as error:
        typer.secho(with_hint(re.sub(r"\[Errno \d+\] ", "", f"Error: {error}")), err=True, fg="red")
        raise SystemExit(1) from None
