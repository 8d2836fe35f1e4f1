"""askwise doctor"""

from textwrap import TextWrapper
from typing import Annotated, Any

from typer import Exit, Option

from askwise.cli import options
from askwise.cli.console import counted
from askwise.cli.stream_options import takes_stream_flags
from askwise.service.errors import printable

_ROLE = "Whose login this is: worker, sender, importer, function, replay, page or operator."
_SETUP = "Check nothing, and print a script that creates the topics and every role's rights."


@options.on_stream
@takes_stream_flags
def doctor(
    *,
    stream: dict[str, Any],
    role: Annotated[str | None, Option(help=_ROLE, show_default="worker")] = None,
    print_setup: Annotated[bool, Option("--print-setup", help=_SETUP)] = False,
    open_stream: options.OpenStream,
) -> None:
    """Check a broker and the settings before a worker starts.

    It says what to change, and writes nothing to the broker. Give it a worker's settings. The
    exit status is 1 if a check fails.
    """
    from askwise.service.settings.rights import ROLES
    from askwise.service.transports.kafka.setup_script import setup_script
    from askwise.service.worker.doctor import Doctor

    failures = 0
    lines = TextWrapper(100, "", " " * 21, break_on_hyphens=False, break_long_words=False)
    with open_stream(**stream) as opened:
        if print_setup:
            print(*setup_script(opened.settings, [role] if role else ROLES), sep="\n")
            return
        for check, level, text in Doctor(opened, role or "worker").findings():
            failures += level == "FAILED"
            lines.initial_indent = f"{level:<9}{check:<12}"
            print(lines.fill(printable(text)), flush=True)
    print(f"\n{counted(failures, 'failure')}." if failures else "\nNothing failed.")
    raise Exit(1 if failures else 0)
