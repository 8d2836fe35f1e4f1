"""askwise retract"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, echo

from askwise.cli import options
from askwise.cli.confirming import Yes, require_consent
from askwise.cli.progress import progress_bar
from askwise.cli.wording import counted
from askwise.service.errors import InputError, did_you_mean, quoted

if TYPE_CHECKING:
    from askwise.service.core.state.entries import Answered

_ANNOTATORS_SHOWN = 10


def retract(
    annotator: Annotated[
        list[str] | None, Option(metavar="NAME", help='Whose answers; "" for those with no name.')
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="From a time (2026-03-01T14:00), or 2h ago (2h).")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Before this time.")] = None,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="ID", help="The answers for this instance.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Put retracted answers back.")] = False,
    again: Annotated[
        bool, Option("--ask-again", help="Ask for what is left unanswered, as the budget allows.")
    ] = False,
    yes: Yes = False,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Take the answers that meet every condition out of the model and the exports."""
    from askwise.service.core.state.taking_back import retraction_of
    from askwise.service.operations.retract import Retraction, ask_again
    from askwise.service.settings import Topics, load_settings
    from askwise.service.storage.journal import Journal
    from askwise.service.transports import connect

    if not (annotator or since or until or ids or undo):
        raise BadParameter("give --annotator, --since, --until or --id")
    if undo and again:
        raise BadParameter("--ask-again does not go with --undo")
    entry = retraction_of(annotator, _time("--since", since), _time("--until", until), ids, undo)
    settings = load_settings(config, name=name, broker=broker)
    with (
        connect(settings, create=False) as transport,
        closing(Journal(transport, Topics.of(settings).journal)) as journal,
    ):
        with progress_bar("Reading the journal") as update:
            plan = Retraction(transport, settings, entry, update)
        if plan.refusal:
            echo(f"Answers that no worker has recorded yet may be missed: {plan.refusal}", err=True)
        for each in annotator or ():
            if each and each not in plan.annotators:
                hint = did_you_mean(each, [known for known in plan.annotators if known])
                raise InputError(f"no answer is by {quoted(each)}{hint}")
        if not plan.answers:
            echo(
                f"No {'retracted' if undo else 'standing'} answer matches, so nothing was changed."
            )
            return
        echo("\n".join(_plan("put back" if undo else "retract", plan.answers)))
        require_consent("Put them back?" if undo else "Retract them?", yes)
        changed = counted(plan.carry_out(journal), "answer")
        echo(f"Put back {changed}." if undo else f"Retracted {changed}; --undo puts them back.")
        if again:
            waiting = counted(ask_again(journal, plan.answers), "instance")
            echo(f"{waiting} will be asked for again as the budget allows.")


def _time(flag: str, given: str | None) -> float | None:
    from askwise.service.core.state.setting_types import seconds

    if given is None:
        return None
    try:
        ago = seconds(given) if given[-1:] in "smhd" else None
        if isinstance(ago, float):
            return time.time() - ago
        return datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError, OSError):
        forms = "2026-03-01, 2026-03-01T14:00, 2026-03-01T13:00Z or, for so long ago, 90m, 2h or 7d"
        raise BadParameter(f"{flag} {quoted(given)} is not a time: write {forms}") from None


def _plan(verb: str, answers: Sequence["Answered"]) -> Iterator[str]:
    from askwise.service.serialization.write import rfc3339

    instances = counted(len({each.id for each in answers}), "instance")
    times = [each.source.timestamp for each in answers]
    yield f"To {verb}: {counted(len(answers), 'answer')} for {instances},"
    yield f"given from {rfc3339(min(times))} to {rfc3339(max(times))}."
    counts = Counter(each.annotator for each in answers)
    for annotator, count in counts.most_common(_ANNOTATORS_SHOWN):
        yield f"  {count:,} by {quoted(annotator) if annotator else 'no named annotator'}"
    if len(counts) > _ANNOTATORS_SHOWN:
        yield f"  and those of {counted(len(counts) - _ANNOTATORS_SHOWN, 'more annotator')}"
