"""askwise review"""

import json
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from askwise.cli import options
from askwise.cli.loading import read_all_answers
from askwise.cli.progress import progress_bar
from askwise.service.errors import InputError

if TYPE_CHECKING:
    from askwise.service.operations.review import Doubt
    from askwise.service.settings import Settings

_TEXT_SHOWN = 90


def review(
    top: Annotated[int, Option(min=1, help="How many answers.")] = 20,
    send: Annotated[
        bool, Option("--send", help="Ask for them again, as the budget allows.")
    ] = False,
    to_others: Annotated[
        bool, Option("--to-others", help="With --send: not to those who have answered them.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """List the answers that the model doubts most, and optionally have them checked."""
    from askwise.service.operations.review import most_doubted
    from askwise.service.pipeline.by_name import allowed_modules, build_recipe
    from askwise.service.settings import load_settings

    if to_others and not send:
        raise InputError("--to-others says who is asked again, so it needs --send")
    settings = load_settings(config, name=name, broker=broker)
    ledger = read_all_answers(settings)
    with progress_bar("Reviewing"):
        doubts = most_doubted(ledger, build_recipe(ledger.config, allowed_modules(settings)), top)
    for doubt in doubts:
        fields = doubt._asdict() | {"instance": doubt.instance.to_json()}
        print(json.dumps({"id": doubt.instance.id, **fields}) if as_json else _described(doubt))
    if send:
        echo(_ask_again(doubts, settings, to_others), err=True)


def _ask_again(doubts: list["Doubt"], settings: "Settings", to_others: bool) -> str:
    from askwise.service.core.state.entries import Doubted
    from askwise.service.core.state.ledger import Outcome
    from askwise.service.settings import Topics
    from askwise.service.storage.journal import Journal
    from askwise.service.transports import connect

    with (
        connect(settings, create=False) as transport,
        closing(Journal(transport, Topics.of(settings).journal)) as journal,
    ):
        outcomes = journal.propose(
            [Doubted(doubt.instance.id, for_others=to_others) for doubt in doubts]
        )
    said = f"{outcomes.count(Outcome.ACCEPTED)} will be asked for again as the budget allows"
    said += ", from other annotators" * to_others
    if already := outcomes.count(Outcome.SUPERSEDED):
        said += f"; {already} were waiting or reviewed already"
    if unrecorded := outcomes.count(Outcome.UNKNOWN_ID):
        said += f"; {unrecorded} can be sent only after a worker has recorded their answers"
    return f"{said}."


def _described(doubt: "Doubt") -> str:
    expected = ", ".join(f"{label!r} {p:.0%}" for label, p in doubt.expected.items())
    line = (
        f"{doubt.doubt:5.1f}  {doubt.instance.id!r}: answered {doubt.labels}, expected {expected}"
    )
    line += "".join(f"\n       breaks: {rule}" for rule in doubt.breaks)
    return f"{line}\n       {text[:_TEXT_SHOWN]!r}" if (text := doubt.instance.text) else line
