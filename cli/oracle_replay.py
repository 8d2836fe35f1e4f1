"""askwise oracle replay"""

from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from askwise.cli import file_options, options
from askwise.cli.progress import progress_bar
from askwise.service.errors import InputError

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions


@file_options.reads_files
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
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Answer queries from the labels in a file."""
    from askwise.service.oracles import AnswerKey, ReplayOracle, run_oracle
    from askwise.service.process import stop_on_signals
    from askwise.service.settings import Topics, load_settings
    from askwise.service.transports import connect

    settings = load_settings(config, name=name, broker=broker)
    topics = Topics.of(settings)
    wait, patience = _duration("--delay", delay), _duration("--idle-exit", idle_exit)
    if wait is None:
        raise InputError("--delay: 'never' would answer nothing; give a duration such as 2s")
    reading = file_options.with_stream_labels(
        reading, settings, file_options.journal_note(settings)
    )
    with progress_bar(f"Reading {file.name}") as update:
        answers = AnswerKey.read(file, reading, update)
    with (
        connect(settings) as transport,
        ReplayOracle(
            transport, topics, answers, delay=wait, noise=noise, seed=seed, annotator=annotator
        ) as oracle,
    ):
        stop = stop_on_signals()
        echo(f"Answering {topics.queries} on {settings.broker} from {file}.", err=True)
        run_oracle(oracle, stop, patience)
    echo(f"Answered {oracle.answered:,} and skipped {oracle.skipped:,} from {topics.queries}.")


def _duration(flag: str, text: str) -> float | None:
    from askwise.service.core.state.setting_types import seconds

    try:
        value = seconds(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    return value if isinstance(value, float) else None
