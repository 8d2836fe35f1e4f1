"""askwise oracle replay, call and label-studio"""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from askwise.cli import file_options, options
from askwise.cli.console import counted, progress_bar
from askwise.cli.options import Command, flag, with_flags
from askwise.service.errors import InputError

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions
    from askwise.service.oracles.call.caller import Function, Service
    from askwise.service.stream import Stream


_EXIT_GRACE_SECONDS = 2.0


@file_options.reads_files
@options.on_stream
def replay(
    file: file_options.File,
    delay: Annotated[
        str, Option(metavar="DURATION", help="How long each answer takes: 250ms, 2s, 5m.")
    ] = "0s",
    noise: Annotated[float, Option(help="The chance that each judgement is flipped.")] = 0.0,
    seed: Annotated[int, Option(min=0, help="Fixes which judgements are flipped.")] = 0,
    annotator: Annotated[str, Option(help="The name on this oracle's answers.")] = "replay",
    idle_exit: Annotated[
        str, Option(metavar="DURATION", help="Stop after this long with nothing to answer.")
    ] = "never",
    *,
    reading: "ReadOptions",
    open_stream: options.OpenStream,
) -> None:
    """Answer queries from the labels in a file."""
    from askwise.service.oracles import AnswerKey, ReplayOracle, run_oracle
    from askwise.service.process import stop_on_signals

    stream = open_stream()
    settings, topics = stream.settings, stream.topics
    wait, patience = _duration("--delay", delay), _duration("--idle-exit", idle_exit)
    if wait is None:
        raise InputError("--delay: 'never' would answer nothing; give a duration such as 2s")
    reading = file_options.with_stream_labels(
        reading, settings, file_options.journal_note(settings)
    )
    with progress_bar(f"Reading {file.name}") as update:
        answers = AnswerKey.read(file, reading, update)
    with (
        stream,
        ReplayOracle(
            stream.connect(create=True),
            topics,
            answers,
            delay=wait,
            noise=noise,
            seed=seed,
            annotator=annotator,
        ) as oracle,
    ):
        stop = stop_on_signals()
        echo(f"Answering {topics.queries} on {settings.broker} from {file}.", err=True)
        run_oracle(oracle, stop, patience)
    echo(f"Answered {oracle.answered:,} and skipped {oracle.skipped:,} from {topics.queries}.")


def _duration(flag: str, text: str) -> float | None:
    from askwise.service.core.state.settings import seconds

    try:
        value = seconds(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    return value if isinstance(value, float) else None


def takes_call_flags(annotator: str, *only: str) -> Callable[[Command], Command]:
    """Hands the flags that were given to the command as `calling`. With `only`, just those."""
    flags = {
        "annotator": Annotated[str | None, flag("NAME", annotator, "The name on the answers.")],
        "concurrency": Annotated[int | None, flag("N", "4", "Queries worked on at once.")],
        "rate": Annotated[str | None, flag("N/UNIT", "off", "The most calls, as in 60/minute.")],
        "timeout": Annotated[str | None, flag("DURATION", "60s", "A longer call has failed.")],
        "retries": Annotated[int | None, flag("N", "4", "More tries before a dead letter.")],
        "backoff": Annotated[
            str | None, flag("DURATION", "2s", "The pause before the first retry; it doubles.")
        ],
        "http": Annotated[str | None, flag("HOST:PORT", "off", "Where to serve /metrics.")],
        "idle_exit": Annotated[
            str | None, flag("DURATION", "never", "Stop after this long with nothing to do.")
        ],
        "skip_answered": Annotated[
            bool | None,
            Option("--skip-answered", help="Make no call for what others have answered."),
        ],
    }
    flags = {name: flags[name] for name in only or flags}
    return lambda command: with_flags(command, flags, "calling", lambda _, **given: given)


@options.on_stream
@takes_call_flags("call")
def call(
    function: Annotated[
        str, Argument(metavar="MODULE:FUNCTION", help="Looked for in the current folder too.")
    ],
    *,
    calling: dict[str, Any],
    open_stream: options.OpenStream,
) -> None:
    """Answer queries with a function, such as rules or a vendor's API.

    The function, plain or async, takes the query as a dict.
    It returns a list of label names, a dict of the labels it judged, or None to skip.
    """
    from askwise.service.process import start_logging
    from askwise.service.settings.plugins import load_callable

    stream = open_stream(call=calling)
    start_logging(stream.settings)
    answer = load_callable(function)
    with stream:
        answer_with(answer, function, stream)


def answer_with(function: "Function | Service", name: str, stream: "Stream") -> None:
    from askwise.service.http import listen, serving
    from askwise.service.oracles import run_oracle
    from askwise.service.oracles.call import CallOracle
    from askwise.service.oracles.call.failures import Halt
    from askwise.service.process import stop_on_signals

    settings, topics, halt = stream.settings, stream.topics, None
    with ExitStack() as last, ExitStack() as stack:
        transport = stream.connect(create=True)
        oracle = stack.enter_context(CallOracle(transport, topics, function, settings.call))
        last.push(
            lambda error, *_: exit_soon(1 if error or halt else 0) if oracle.may_have_hung else None
        )
        if settings.call.http != "off":
            url = stack.enter_context(serving(oracle.metrics.app(), listen(settings.call.http)))
            echo(f"Metrics are at {url}/metrics", err=True)
        stop = stop_on_signals()
        echo(f"Answering {topics.queries} on {settings.broker} with {name}.", err=True)
        try:
            run_oracle(oracle, stop, settings.call.idle_exit)
        except Halt as error:
            halt = error
        oracle.finish()
    skipped = oracle.skipped - oracle.failed
    echo(f"Answered {oracle.answered:,}, skipped {skipped:,} and gave up on {oracle.failed:,}.")
    if oracle.passed_over:
        echo(f"Passed over {oracle.passed_over:,} that others had answered.")
    if oracle.failed:
        echo("`askwise dead-letters --reason oracle_failed` says why; add --resend to try again.")
    if halt:
        raise halt


def exit_soon(code: int) -> None:
    """Python's exit waits for every thread pool, and a hung call may sit in one."""
    timer = threading.Timer(_EXIT_GRACE_SECONDS, os._exit, [code])
    timer.daemon = True
    timer.start()


@options.on_stream
def label_studio(
    url: Annotated[
        str | None,
        Option(
            "--url",
            metavar="URL",
            help="Label Studio's address. Put its token in ASKWISE_LABEL_STUDIO__TOKEN.",
        ),
    ] = None,
    project: Annotated[
        str | None,
        flag(
            "ID|TITLE", "NAME.queries", "The project. A title that no project has gets a new one."
        ),
    ] = None,
    poll: Annotated[
        str | None, flag("DURATION", "3s", "How often to look for annotations.")
    ] = None,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Send queries to Label Studio as tasks, and bring its annotations back as answers."""
    from askwise.service.oracles import run_oracle
    from askwise.service.oracles.label_studio.api import Api
    from askwise.service.oracles.label_studio.oracle import LabelStudioOracle
    from askwise.service.process import start_logging, stop_on_signals

    flags = {"url": url, "project": project, "poll": poll}
    given = {key: value for key, value in flags.items() if value is not None}
    stream = open_stream(label_studio=given)
    studio, topics = stream.settings.label_studio, stream.topics
    if studio.url is None:
        raise InputError("give Label Studio's address with --url")
    if studio.token is None:
        raise InputError(
            "set ASKWISE_LABEL_STUDIO__TOKEN to a token from Label Studio's Account & Settings"
        )
    api = Api(studio.url, studio.token)
    start_logging(stream.settings)
    with (
        stream,
        LabelStudioOracle(
            stream.connect(create=True), topics, api, studio.project, studio.poll
        ) as oracle,
    ):
        run_oracle(oracle, stop_on_signals())
    made = counted(oracle.tasks_made, "task")
    echo(f"Made {made}; answered {oracle.answered:,} and skipped {oracle.skipped:,}.")
