"""The command's entry point. Commands import the library when they run, so help stays quick."""

import atexit
import gc
import signal
import sys
import warnings
from types import FrameType
from typing import Annotated

import typer

import uqrl
from uqrl.cli import campaigns, diagnosis, games, labeling, listing, models, runs, solving, studies

app = typer.Typer(
    help="Reinforcement learning, active learning and optimisation, driven by uncertainty.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    runs.train,
    runs.resume,
    runs.evaluate,
    solving.solve,
    games.selfplay,
    games.exploit,
    games.play,
    studies.study,
    studies.report,
    models.fit,
    models.predict,
    diagnosis.compare,
    diagnosis.assess,
    diagnosis.outliers,
    diagnosis.audit,
    diagnosis.explain,
):
    app.command()(command)
app.add_typer(labeling.app, name="label")
app.add_typer(campaigns.app, name="optimize")
app.command("list")(listing.list_)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"uqrl {uqrl.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Do as Ctrl-C does, even in a background job, which a shell tells to ignore Ctrl-C."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(number, frame)


def main() -> None:
    signal.signal(signal.SIGTERM, _interrupt)  # a scheduler's signal saves the run
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    gc.set_threshold(50_000)  # with torch loaded, each full collection takes a tenth of a second
    atexit.register(gc.freeze)  # and those at exit free nothing that the system would not
    try:
        app()
    except uqrl.UqrlError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
