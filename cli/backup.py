"""askwise backup and askwise restore"""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from askwise.cli import options
from askwise.cli.console import counted, progress_bar
from askwise.cli.taking_back import ids_unknown_warning, unreadable_records

if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger


@options.on_stream
def backup(
    file: Annotated[Path, Argument(help="Where to write it. It replaces this stream's older one.")],
    backlog: Annotated[
        bool, Option(help="Include the instances that were passed over, and may yet be asked for.")
    ] = True,
    force: options.Force = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Write the whole stream to one file. Workers and oracles can keep running."""
    from askwise.service.operations.backup import back_up

    with open_stream() as stream, progress_bar("Backing up") as bar:
        done = back_up(stream.transport, stream.settings, file, backlog, bar, force)
    print(
        f"Backed up stream {stream.settings.name!r} to {file}: {_contents(done.ledger)}, and "
        f"{counted(done.instance_records, 'record')} of instances."
    )
    if done.waiting.answers:
        print(f"That includes {counted(done.waiting.answers, 'answer')} that no worker has read.")
    for each in unreadable_records(done.unreadable):
        print(f"Left out {each}.")
    if done.oversized:
        print(f"Left out {counted(done.oversized, 'record')} too large to be read.")
    if done.ids_unknown:
        print(ids_unknown_warning(stream.topics.instances))


@options.on_stream
def restore(
    file: Annotated[Path, Argument(help="A file from `askwise backup`.")],
    *,
    open_stream: options.OpenStream,
) -> None:
    """Make a stream from a backup, on any broker. The stream must be empty or new."""
    from askwise.service.operations.backup import folder_for, restore_stream
    from askwise.service.serialization.write import rfc3339
    from askwise.service.storage.backup_file import Backup

    with open_stream() as stream, progress_bar("Restoring"):
        settings = stream.settings
        saved = Backup(file)
        if folder := folder_for(settings, saved):
            with suppress(OSError):  # then the log cannot be opened, which says why
                folder.mkdir(exist_ok=True)
        too_large = restore_stream(stream.connect(create=True), settings, saved)
    print(
        f"Restored the backup of {saved.manifest.stream!r} from {rfc3339(saved.manifest.time)}: "
        f"{_contents(saved.ledger)}."
    )
    if too_large:
        print(f"Left out {counted(too_large, 'record')} over the size limit of the new topics.")
    print("If you erased instances after that time, they are back: erase them again.")
    flags = ["--config", str(open_stream.config)] if open_stream.config else []
    if folder:
        print(f"Carry on with `askwise label FILE {shlex.join([*flags, '--state', str(folder)])}`.")
        return
    if saved.is_of_folder:
        print(
            "Left out the labelling folder's notes, so `askwise label` cannot go on here. "
            "For that, restore with --broker FILE.labelling/askwise.db."
        )
    flags += ["--name", settings.name, "--broker", settings.broker]
    print(f"Carry on with `askwise serve {shlex.join(flags)}`.")


def _contents(ledger: "Ledger") -> str:
    return (
        f"{counted(ledger.examples.labelled, 'labelled instance')}, "
        f"{ledger.account.spent:,} asked, {len(ledger.pending):,} pending"
    )
