"""askwise review and askwise dead-letters"""

import json
from collections import Counter, deque
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from askwise.cli import options
from askwise.cli.console import progress_bar
from askwise.cli.loading import read_all_answers, warn_of_budget
from askwise.service.errors import REASONS, AskwiseError, InputError, printable

if TYPE_CHECKING:
    from askwise.service.core.instance import Instance
    from askwise.service.core.state.ledger import Ledger
    from askwise.service.operations.dead_letters import Letter
    from askwise.service.operations.review import Doubt, Guess
    from askwise.service.stream import Stream


_TEXT_SHOWN = 90


@options.on_stream
def review(
    top: Annotated[int, Option(min=1, metavar="N", help="How many of each kind.")] = 20,
    send: Annotated[
        bool, Option("--send", help="Ask for them again, as the budget allows.")
    ] = False,
    to_others: Annotated[
        bool, Option("--to-others", help="With --send: not to those who have answered them.")
    ] = False,
    unanswered: Annotated[
        bool, Option("--unanswered", help="Only the unanswered rows, which --json otherwise omits.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """List the answers and the unanswered rows that are likeliest wrong."""
    from askwise.service.operations.review import most_doubted
    from askwise.service.pipeline.building import allowed_modules, build_pipeline

    if to_others and not send:
        raise InputError("--to-others says who is asked again, so it needs --send")
    if unanswered and send:
        raise InputError("--send asks again about answers, so it cannot go with --unanswered")
    with open_stream.or_folder() as stream:
        ledger = read_all_answers(stream)
        if not unanswered:
            with progress_bar("Reviewing"):
                pipeline = build_pipeline(ledger.config, allowed_modules(stream.settings))
                doubts = most_doubted(ledger, pipeline, top)
            for doubt in doubts:
                print(_as_json(doubt) if as_json else _described(doubt))
        if send:
            echo(_ask_again(doubts, stream, to_others), err=True)
            warn_of_budget(stream)
        elif unanswered or not as_json:
            _list_unanswered(stream, ledger, top, as_json, alone=unanswered)


def _list_unanswered(
    stream: "Stream", ledger: "Ledger", top: int, as_json: bool, alone: bool
) -> None:
    from askwise.service.labelling.folder import batches_in_file
    from askwise.service.operations.current_model import stream_model
    from askwise.service.operations.review import backlog, likeliest_wrong

    held = stream.transport, stream.settings, ledger
    try:
        with progress_bar("Reading the unanswered rows"):
            batches = chain(batches_in_file(*held), backlog(*held))
            guesses = likeliest_wrong(batches, *stream_model(ledger, stream.settings), top)
    except AskwiseError as error:  # the answers' review needs neither this model nor those rights
        if alone:
            raise
        echo(f"The unanswered rows are not listed: {error}", err=True)
        return
    if alone and not guesses:
        echo("No unanswered row waits in a backlog.", err=True)
    if guesses and not as_json:
        print("\n" * (not alone) + "Unanswered rows, by the chance that their labels are right:")
    for guess in guesses:
        about = f"{guess.instance.id!r}: given {guess.labels}, unsure of {_shares(guess.closest)}"
        line = _with_text(f"{guess.confidence:5.0%}  {about}", guess.instance)
        print(_as_json(guess) if as_json else line)


def _as_json(found: "Doubt | Guess") -> str:
    instance = found.instance
    return json.dumps({"id": instance.id, **found._asdict(), "instance": instance.to_json()})


def _ask_again(doubts: list["Doubt"], stream: "Stream", to_others: bool) -> str:
    from askwise.service.core.state.entries import Doubted
    from askwise.service.core.state.ledger import Outcome

    entries = [Doubted(doubt.instance.id, for_others=to_others) for doubt in doubts]
    outcomes = stream.journal.propose(entries)
    said = f"{outcomes.count(Outcome.ACCEPTED)} will be asked for again as the budget allows"
    said += ", from other annotators" * to_others
    if already := outcomes.count(Outcome.SUPERSEDED):
        said += f"; {already} were waiting or reviewed already"
    if unrecorded := outcomes.count(Outcome.UNKNOWN_ID):
        said += f"; {unrecorded} can be sent only after a worker has recorded their answers"
    return f"{said}."


def _described(doubt: "Doubt") -> str:
    expected = _shares(doubt.expected)
    given = [f"answered {doubt.labels}"] if doubt.labels or not doubt.tied else []
    given += [f"tied on {doubt.tied}"] if doubt.tied else []
    line = f"{doubt.doubt:5.1f}  {doubt.instance.id!r}: {', '.join(given)}, expected {expected}"
    line += "".join(f"\n       breaks: {rule}" for rule in doubt.breaks)
    return _with_text(line, doubt.instance)


def _shares(probabilities: dict[str, float]) -> str:
    return ", ".join(f"{label!r} {p:.0%}" for label, p in probabilities.items())


def _with_text(line: str, instance: "Instance") -> str:
    return f"{line}\n       {instance.text[:_TEXT_SHOWN]!r}" if instance.text else line


@options.on_stream
def dead_letters(
    number: Annotated[list[str] | None, Option(help="Only the letter with this number.")] = None,
    id_: Annotated[list[str] | None, Option("--id", help="Only those with this id.")] = None,
    reason: Annotated[list[str] | None, Option(help="Only those with this reason.")] = None,
    resend: Annotated[bool, Option("--resend", help="Send the chosen ones again.")] = False,
    every: Annotated[bool, Option("--all", help="List or send all of them.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print them whole, one a line.")] = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """List the instances and answers that could not be used, or send them again.

    Sending again helps once the cause is gone, as when a missing label has been added.
    """
    from askwise.service.operations import dead_letters as store

    if unknown := set(reason or ()) - set(REASONS):
        raise InputError(f"--reason {min(unknown)!r} is none of {', '.join(REASONS)}")
    if resend and not (number or id_ or reason or every):
        raise InputError("--resend needs to know which: give --number, --id, --reason or --all")
    with open_stream() as stream:
        transport, settings, ledger = stream.transport, stream.settings, stream.recorded()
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
