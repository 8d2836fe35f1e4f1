"""The `askwise` command. Each command imports what is heavy late, so that --help is quick."""

import io
import os
import sys
from typing import Annotated

import typer

from askwise.cli import (
    backup,
    checking,
    configure,
    demo,
    evaluate,
    explain,
    export,
    inspect,
    label,
    llm,
    oracle_web,
    oracles,
    predict,
    send,
    serve,
    simulate,
    status,
    taking_back,
)
from askwise.cli.options import Command
from askwise.service.errors import AskwiseError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
oracle = typer.Typer(no_args_is_help=True, help="Answer queries.")

_PANELS: dict[str, tuple[Command, ...]] = {
    "Label a file": (label.label,),
    "Try it": (demo.demo, inspect.inspect, simulate.simulate, simulate.cost),
    "Run a stream": (serve.serve, send.send, configure.configure, status.status),
    "Check it": (evaluate.evaluate, checking.review, checking.dead_letters),
    "Take things back": (taking_back.erase, taking_back.retract, taking_back.compact),
    "Take the results": (export.export, predict.predict, explain.explain),
    "Back it up": (backup.backup, backup.restore),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(oracle, name="oracle", rich_help_panel="Run a stream")
oracle.command()(oracles.replay)
oracle.command()(oracle_web.web)
oracle.command()(llm.llm)
oracle.command()(oracles.call)
oracle.command()(oracles.label_studio)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"askwise {version('askwise')}")
        raise typer.Exit


@app.callback()
def askwise(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Streaming multi-label active learning: spend a labelling budget where it teaches most."""
    if context.invoked_subcommand in ("serve", "label"):
        # More threads only spin on a worker's small products, and starve its loop. NumPy reads
        # this when it loads, and reading a command's flags loads it already.
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        # Windows gives a file or a pipe its code page, which lacks most of the world's letters.
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app()
    except AskwiseError as error:
        sys.exit(f"askwise: error: {error}")
