"""A stream's answers, model and budget, for the commands that need no worker."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from typer import echo

from askwise.cli.console import counted, progress_bar

if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger
    from askwise.service.core.training import Trained
    from askwise.service.stream import Stream
    from askwise.service.view import Waiting


def read_all_answers(stream: "Stream") -> "Ledger":
    """The stream's ledger with the waiting answers in it, which the user is told."""

    with progress_bar("Reading the journal") as bar:
        ledger, waiting = stream.view(bar)
    for note in _notes(waiting):
        echo(note, err=True)
    return ledger


def load_model(path: Path | None, stream: "Stream") -> tuple["Ledger", "Trained", list[str] | None]:
    """The file's, or else the stream's. Also its columns, if it learned from a DataFrame."""
    from askwise.service.operations.current_model import saved_model, stream_model
    from askwise.service.storage.without_data import WithoutData, read_model

    if path is None:
        ledger = read_all_answers(stream)
        with progress_bar("Training the model"):
            return *stream_model(ledger, stream.settings), None
    with progress_bar("Loading the model"):
        saved = read_model(path)
        columns = saved.columns if isinstance(saved, WithoutData) else saved.notes.get("columns")
        return *saved_model(saved, path, stream.settings), columns


def warn_of_budget(stream: "Stream") -> None:
    """After a command has had instances asked for again."""
    from askwise.service.operations.status import budget_left
    from askwise.service.transports.base import BrokerRefusal

    ledger = stream.journal.ledger
    with suppress(BrokerRefusal):  # it is only advice, and the login may not see the workers' group
        left = budget_left(stream.transport, stream.topics, ledger)
        if note := lack_of_budget(len(ledger.queries.wanted), left):
            echo(f"Warning: {note}.", err=True)


def lack_of_budget(to_ask_again: int, left: int) -> str | None:
    if to_ask_again <= left:
        return None
    state = f"has room for only {left:,} now" if left else "is spent"
    held = counted(to_ask_again - left, "instance waits", "instances wait")
    return f"{held} for the budget, which {state}; `askwise configure --budget` raises it"


def _notes(waiting: "Waiting") -> Iterator[str]:
    if waiting.answers:
        yield f"Including {counted(waiting.answers, 'answer')} that no worker has recorded yet."
    if waiting.unusable:
        yield (
            f"Leaving out {counted(waiting.unusable, 'answer')} that cannot be used; "
            "once a worker has run, `askwise dead-letters` says why."
        )
    if waiting.refusal:
        yield f"Answers that no worker has recorded yet may be missing: {waiting.refusal}"
