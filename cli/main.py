"""The `askwise` command. Each command imports what is heavy late, so that --help is quick."""

import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from askwise.cli import (
    backup,
    checking,
    configure,
    demo,
    doctor,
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
from askwise.cli.help import Command, Group
from askwise.service.errors import AskwiseError

# Each command with its examples. Their flags are those that its help explains first.
_COMMANDS: dict[str, dict[Callable[..., None], list[str]]] = {
    "Label a file": {
        label.label: [
            'tickets.csv --labels billing,bug --until "f1>=0.9"',
            "mails.csv --labels sales,support,spam --single-label",
            "survey.xlsx --labels labels.txt --text-column Comment",
            "tickets.csv --budget 500 --out tagged.csv",
            "tickets.csv --llm MODEL --llm-url http://localhost:8080/v1",
        ],
    },
    "Try it": {
        demo.demo: ["", "--web", "tickets.csv --budget 150"],
        inspect.inspect: ["tickets.csv", "survey.csv --text-column Comment --label-columns 3-8"],
        simulate.simulate: ["scene.arff", "tickets.csv --strategy score-dev --budget 5%"],
        simulate.cost: [
            "--instances 1000 --labels 20 \\\n  --instance-cost 30 --label-cost 2 --decision-cost 1"
        ],
    },
    "Check it": {
        evaluate.evaluate: ["gold.csv", "gold.csv --model new.askwise --against old.askwise"],
        checking.review: ["", "--top 50 --send"],
        checking.dead_letters: ["", "--reason unknown_label --resend"],
    },
    "Take the results": {
        export.export: ["answers.csv", "--model tags.askwise", "--results final.csv"],
        predict.predict: ["new.csv --out tagged.csv", "new.csv --model tags.askwise"],
        explain.explain: ['"I was charged twice" --label billing', "--id t-1041"],
    },
    "Run a stream": {
        serve.serve: [
            "--labels billing,bug --budget 200/hour",
            "--name tickets --broker kafka-1:9092 --config askwise.toml",
        ],
        send.send: ["tickets.csv --rate 5", "answers.csv --labelled --annotator lead"],
        configure.configure: ["--budget 2%", "--add-label praise --rename-label bug=defect"],
        status.status: ["", "--name tickets --broker kafka-1:9092 --json"],
        doctor.doctor: [
            "--name tickets --broker kafka-1:9092 --labels billing,bug",
            "--config page.toml --role page",
            "--name tickets --print-setup",
        ],
    },
    "Take things back": {
        taking_back.erase: ["t-1041 t-1187", "--meta customer=8812"],
        taking_back.retract: ["--annotator bob --since 2h", "--annotator bob --undo"],
        taking_back.compact: ["--yes"],
    },
    "Back it up": {
        backup.backup: ["tickets.backup --broker askwise.db"],
        backup.restore: ["tickets.backup --broker restored.db"],
    },
}
_ORACLES: dict[Callable[..., None], list[str]] = {
    oracle_web.web: ["", "--http 127.0.0.1:8002 --after llm"],
    llm.llm: [
        "--llm MODEL --llm-url http://localhost:8080/v1 \\\n  --prices 0.15,0.60 --max-cost 20"
    ],
    oracles.call: ["tagger:answer --rate 60/minute"],
    oracles.label_studio: ["--url http://localhost:8080 --project Tickets"],
    oracles.replay: ["tickets.csv --delay 2s --noise 0.05"],
}


def _group(examples: str, **more: Any) -> typer.Typer:
    return typer.Typer(
        cls=Group, epilog=examples, no_args_is_help=True, rich_markup_mode=None, **more
    )


def _add(
    group: typer.Typer, path: str, commands: dict[Any, list[str]], panel: str | None = None
) -> None:
    for command, examples in commands.items():
        name = command.__name__.replace("_", "-")
        epilog = "\n".join(f"{path} {name} {each}".rstrip() for each in examples)
        group.command(name, cls=Command, epilog=epilog, rich_help_panel=panel)(command)


app = _group(
    "askwise demo\naskwise label tickets.csv --labels billing,bug",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in _COMMANDS.items():
    _add(app, "askwise", commands, panel)
oracle = _group("askwise oracle web", help="Answer queries.")
_add(oracle, "askwise oracle", _ORACLES)
app.add_typer(oracle, name="oracle", rich_help_panel="Run a stream")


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
        # this when it loads.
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
