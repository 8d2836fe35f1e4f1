"""What commands show on a terminal, and ask of it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option, confirm

from askwise.service.errors import InputError

Yes = Annotated[bool, Option("--yes", "-y", help="Do it without asking.")]


SINGLE_LABEL_HINT = (
    "Every labelled row has exactly one label. If that holds for all rows, give --single-label"
)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


@contextmanager
def progress_bar(
    description: str, total: int | None = None
) -> Iterator[Callable[[int, int | None], None]]:
    """Yields `update(done, total)`. A total of None keeps the last one; without any, it pulses."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
    from rich.progress import TimeRemainingColumn as TimeLeft

    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeLeft(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bars.add_task(description, total=total)
    with bars:
        yield lambda done, total: bars.update(task, completed=done, total=total)


def require_consent(question: str, yes: bool) -> None:
    if not yes and not (sys.stdin.isatty() and confirm(question)):
        raise InputError("nothing was changed; give --yes to go ahead")
