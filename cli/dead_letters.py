"""askwise dead-letters"""

import json
from collections import Counter, deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import Option

from askwise.cli import options
from askwise.service.errors import REASONS, InputError, printable

if TYPE_CHECKING:
    from askwise.service.operations.dead_letters import Letter


def dead_letters(
    number: Annotated[list[str] | None, Option(help="Only the letter with this number.")] = None,
    id_: Annotated[list[str] | None, Option("--id", help="Only those with this id.")] = None,
    reason: Annotated[list[str] | None, Option(help="Only those with this reason.")] = None,
    resend: Annotated[bool, Option("--resend", help="Send the chosen ones again.")] = False,
    every: Annotated[bool, Option("--all", help="List or send all of them.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print them whole, one a line.")] = False,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """List the instances and answers that could not be used, or send them again.

    Sending again helps once the cause is gone, as when a missing label has been added.
    """
    from askwise.service.operations import dead_letters as store
    from askwise.service.settings import Topics, load_settings
    from askwise.service.storage.journal import read_ledger
    from askwise.service.transports import connect

    if unknown := set(reason or ()) - set(REASONS):
        raise InputError(f"--reason {min(unknown)!r} is none of {', '.join(REASONS)}")
    if resend and not (number or id_ or reason or every):
        raise InputError("--resend needs to know which: give --number, --id, --reason or --all")
    settings = load_settings(config, name=name, broker=broker)
    with connect(settings, create=False) as transport:
        ledger = read_ledger(transport, Topics.of(settings))
        letters = (
            letter
            for letter in store.standing_letters(transport, settings, ledger)
            if (not number or letter.number in number)
            and (not id_ or letter.message.id in id_)
            and (not reason or letter.message.reason in reason)
        )
        if resend:
            chosen = list(letters)
            refusals = store.resend_fit(transport, settings, ledger, chosen)
            for refused, cause in refusals.items():
                print(f"Not sending {refused}: {cause}.")
            print(f"Sent {len(chosen) - len(refusals):,} of {len(chosen):,} again.")
        elif as_json:
            for letter in letters:
                print(json.dumps({"number": letter.number, **letter.message.model_dump()}))
        else:
            _print_list(letters, None if every else 50)


def _print_list(letters: Iterable["Letter"], most: int | None) -> None:
    from askwise.service.serialization.write import rfc3339

    reasons, lines = Counter[str](), deque[str](maxlen=most)
    for letter in letters:
        message = letter.message
        reasons[message.reason] += 1
        place = f"{message.topic}[{message.partition}]@{message.offset}"
        about = "" if message.id is None else f" id {message.id!r}"
        lines.append(f"{letter.number:>6}  {rfc3339(letter.time)}  {place}{about}: {message.error}")
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    shown = f" The last {len(lines)} are shown; --all shows all." * (len(lines) < reasons.total())
    for line in [*lines, f"Dead letters: {counts or 'none'}.{shown}"]:
        print(printable(line))
