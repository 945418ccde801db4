"""The commands, and the one place where an error becomes a line and an exit code."""

import itertools
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import fleetbench
from fleetbench.cli import (
    decisions,
    doctor,
    import_results,
    incidents,
    kernels,
    links,
    operations,
    prune,
    queries,
    reports,
    submit,
    wheels,
)
from fleetbench.cli.help import with_plain_help
from fleetbench.cli.options import with_options
from fleetbench.cli.output import say
from fleetbench.jobs.options import declared
from fleetbench.plumbing.errors import FleetbenchError, InputError, RunError, describe

reports.app.command()(links.links)
reports.app.command()(incidents.incidents)


def create_app() -> typer.Typer:
    """Built on each call, so that it has the flags of every operation registered by then."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_root)
    cluster, local = declared(is_cluster=True).values(), declared(is_cluster=False).values()
    app.command()(with_options(submit.submit, cluster))
    app.command()(with_options(submit.run, local))
    app.command()(with_options(submit.schedule, (o for o in cluster if o.name != "resume")))
    app.command()(with_options(doctor.doctor, (o for o in cluster if o.name in doctor.OPTIONS)))
    app.command()(operations.gate)
    app.command()(operations.drain)
    app.command()(queries.query)
    app.command()(queries.runs)
    app.command()(queries.compare)
    app.command()(decisions.accept)
    app.command()(decisions.retire)
    app.command()(decisions.undo)
    app.command()(prune.prune)
    app.command()(queries.views)
    app.command("import")(with_options(import_results.import_, import_results.OPTIONS))
    app.command()(wheels.wheels)
    app.add_typer(reports.app, name="report")
    app.add_typer(kernels.app, name="kernels")
    return with_plain_help(app)


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show an error's traceback.")] = False,
) -> None:
    """Verify and time every GPU of a Ray cluster, and report from Parquet.

    Exit codes: 0 all is well, 1 a finding, 2 bad usage or input, 3 could not run at all.
    """
    if version:
        typer.echo(f"fleetbench {fleetbench.__version__}")
        raise typer.Exit
    if not context.invoked_subcommand:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(InputError.exit_code)


def main(arguments: Sequence[str] | None = None) -> int:
    given = list(sys.argv[1:] if arguments is None else arguments)
    debug = "--debug" in given  # anywhere, since people add it to the end of what just failed
    # A scheduler's SIGTERM ends a run as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "skipped ")  # commands name damaged files themselves
            return _invoke([argument for argument in given if argument != "--debug"])
    except Exception as error:
        if debug:
            traceback.print_exc()
        message, exit_code = _explain(error, debug)
        say(f"fleetbench: {message}")
        return exit_code
    finally:
        signal.signal(signal.SIGTERM, previous)


def _invoke(arguments: list[str]) -> int:
    _note_repeated_store(arguments)
    command = typer.main.get_command(create_app())
    exit_code = command.main(arguments, "fleetbench", standalone_mode=False, max_content_width=100)
    if exit_code == 128 + signal.SIGINT:  # what Typer makes of Ctrl-C
        raise RunError("interrupted")
    return int(exit_code or 0)


def _note_repeated_store(arguments: list[str]) -> None:
    """Click keeps the last. Someone who gives two may think that both are read."""
    words = [
        part for word in arguments for part in re.sub("^--store=", "--store\0", word).split("\0")
    ]
    stores = [value for flag, value in itertools.pairwise(words) if flag == "--store"]
    if len(set(stores)) > 1:
        say("note: --store was given more than once, and only the last is used")


def _explain(error: Exception, debug: bool) -> tuple[str, int]:
    if isinstance(error, FleetbenchError):
        return describe(error), error.exit_code
    # A usage error. Its class is Click's in some versions of Typer, and a private one in others.
    if format_message := getattr(error, "format_message", None):
        context = getattr(error, "ctx", None)
        path = context.command_path if context else "fleetbench"
        message = " ".join(format_message().replace("Value error, ", "").split())
        if message.startswith("Usage:"):  # a group's whole help, for want of a command
            message = "Missing command."
        stop = "" if message.endswith((".", "?")) else "."
        return f"{message}{stop} See `{path} --help`.", InputError.exit_code
    return describe(error) + ("" if debug else "; --debug shows where"), RunError.exit_code
