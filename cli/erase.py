"""askwise erase"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, echo

from askwise.cli import options
from askwise.cli.confirming import Yes, require_consent
from askwise.cli.progress import progress_bar
from askwise.cli.wording import counted
from askwise.service.errors import InputError, quoted

if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger

_SHOWN = 10


def erase(
    ids: Annotated[list[str] | None, Argument(metavar="ID", help="Instances' ids.")] = None,
    meta: Annotated[
        list[str] | None,
        Option(metavar="FIELD=VALUE", help="Those with this in `meta`. Repeat it, and all hold."),
    ] = None,
    allow_again: Annotated[
        bool, Option("--allow-again", help="Let the ids be used for what is sent from now on.")
    ] = False,
    yes: Yes = False,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Make a stream forget instances, with their queries and answers. This cannot be undone."""
    from askwise.service.core.instance import read_id
    from askwise.service.operations.erase import (
        erase_ids,
        ids_with_meta,
        readmit_ids,
        with_wordings,
    )
    from askwise.service.settings import Topics, load_settings
    from askwise.service.storage.journal import Journal, require_stream
    from askwise.service.transports import connect
    from askwise.service.worker.snapshots import remove_local_snapshots

    named, wanted = list(map(read_id, ids or ())), _conditions(meta or ())
    if not named and not wanted:
        raise BadParameter("give ids, or --meta FIELD=VALUE")
    settings = load_settings(config, name=name, broker=broker)
    topics = Topics.of(settings)
    with (
        connect(settings, create=False) as transport,
        closing(Journal(transport, topics.journal)) as journal,
    ):
        require_stream(transport, topics)
        with progress_bar("Reading the stream") as update:
            journal.catch_up(update)
            found = ids_with_meta(transport, settings, journal.ledger, wanted) if wanted else []
            every = with_wordings(transport, settings, journal.ledger, [*named, *found])
        if wanted and not found:
            cause = "no instance in the journal or the topics has that in its `meta`"
            raise InputError(f"{cause}, so nothing was changed")
        new = [id_ for id_ in every if not journal.ledger.erased.bars(id_)]
        if already := len(every) - len(new):
            echo(f"Erased already: {counted(already, 'id')}.")
        if new:
            echo("\n".join(_plan(journal.ledger, new)))
            require_consent("Erase them for good?", yes)
            erase_ids(journal, new)
            remove_local_snapshots(settings)
            echo(f"Erased {counted(len(new), 'id')}. The budget is not refunded.")
            echo("The broker holds their bytes until you run `askwise compact`.")
        if allow_again:
            readmit_ids(journal, every)
            echo(f"{counted(len(every), 'id')} can be used for what is sent from now on.")


def _conditions(pairs: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for field, equals, value in (pair.partition("=") for pair in pairs):
        if not (field and equals):
            raise BadParameter(f"--meta {quoted(field + equals + value)} must be FIELD=VALUE")
        if found.setdefault(field, value) != value:
            raise BadParameter(f"--meta names {quoted(field)} twice; erase one value at a time")
    return found


def _plan(ledger: "Ledger", ids: Sequence[str]) -> Iterator[str]:
    from askwise.service.operations.erase import loss_of

    loss = loss_of(ledger, ids)
    queries, answers = counted(loss.queries, "query", "queries"), counted(loss.answers, "answer")
    yield f"To erase: {counted(len(ids), 'id')}, with {queries} and {answers}."
    for id_ in ids[:_SHOWN]:
        instance = ledger.instance_of(id_)
        what = quoted(instance.text) if instance and instance.text else "in the journal"
        yield f"  {quoted(id_)}: {what if instance else 'not asked for or answered so far'}"
    if len(ids) > _SHOWN:
        yield f"  and {len(ids) - _SHOWN:,} more"
