"""A stream's answers and model, for the commands that need no worker."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from typer import echo

from askwise.cli.console import counted, progress_bar

if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger
    from askwise.service.core.training import Trained
    from askwise.service.operations.waiting_answers import Waiting
    from askwise.service.stream import Stream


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
