"""askwise oracle llm, and what `askwise label --llm` shares with it"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from askwise.cli import options, oracles
from askwise.cli.console import counted
from askwise.cli.options import Command, flag, with_flags
from askwise.cli.stream_options import parameters
from askwise.service.errors import InputError, printable

if TYPE_CHECKING:
    from askwise.service.core.instance import Json
    from askwise.service.core.state.ledger import Ledger
    from askwise.service.files import ReadOptions
    from askwise.service.oracles.llm.endpoint import Endpoint
    from askwise.service.oracles.llm.model import LanguageModel
    from askwise.service.settings import Settings
    from askwise.service.storage.journal import Journal
    from askwise.service.transports.base import Transport

_PANEL = "Language model"
_TYPICAL_REPLY_TOKENS, _ROWS_TO_MEASURE = 15, 200
_COUNTS = {
    "unsure": "was unsure of {}",
    "refused": "refused {}",
    "shortened": "saw only the start and end of {}",
}


def _flag(kind: Any, metavar: str, default: str | bool, meaning: str) -> Any:
    return Annotated[kind | None, flag(metavar, default, meaning, _PANEL)]


_FLAGS = {
    "llm": _flag(str, "MODEL", False, "The language model that answers."),
    "llm_url": _flag(
        str, "URL", False, "Its OpenAI-compatible endpoint. Put the key in ASKWISE_LLM__KEY."
    ),
    "instructions": _flag(str, "TEXT|@FILE", False, "Your guidelines, for the prompt."),
    "examples": _flag(int, "N", "0", "Show it this many of the nearest answers by people."),
    "allow_unsure": _flag(bool, "", "yes", "Let it pass a query on to people."),
    "prices": _flag(str, "IN,OUT", False, "Of a million input and output tokens."),
    "max_cost": _flag(float, "AMOUNT", "off", "The most money, over all runs."),
    "max_tokens": _flag(int, "N", "off", "The most tokens, over all runs."),
    "max_characters": _flag(int, "N", "20000", "A longer text loses its middle."),
    "reply_tokens": _flag(int, "N", "1000", "The limit of one reply, with its thinking."),
    "llm_param": _flag(list[str], "NAME=VALUE", False, "A further field of each request."),
}
DryRun = Annotated[
    bool,
    Option(
        "--dry-run",
        help="Show one prompt and the expected tokens, and send nothing.",
        rich_help_panel=_PANEL,
    ),
]


def takes_llm_flags(command: Command) -> Command:
    """Hands the flags that were given to the command as `asking`, named as their settings."""
    return with_flags(command, _FLAGS, "asking", _as_settings)


def _as_settings(_config: Path | None, **flags: Any) -> dict[str, Any]:
    flags["params"] = parameters(flags.pop("llm_param", None))
    names = {"llm": "model", "llm_url": "url"}
    return {names.get(name, name): value for name, value in flags.items() if value is not None}


@options.on_stream
@takes_llm_flags
@oracles.takes_call_flags("llm")
def llm(
    dry_run: DryRun = False,
    *,
    calling: dict[str, Any],
    asking: dict[str, Any],
    open_stream: options.OpenStream,
) -> None:
    """Answer queries with a language model, at any OpenAI-compatible endpoint."""
    from askwise.service.oracles.llm.endpoint import Endpoint
    from askwise.service.process import start_logging

    stream = open_stream(call=calling, llm=asking)
    settings = stream.settings = as_annotator(stream.settings)
    start_logging(settings)
    with stream:
        if dry_run:
            ledger, _ = stream.view()
            waiting = [query.rounds[-1].asked.instance for _, query in ledger.queries.unanswered()]
            shown = waiting or [each.asked.instance for each in ledger.queries.first.values()]
            show_prompt(
                settings, ledger, [each.to_json() for each in shown[:_ROWS_TO_MEASURE]], 1000
            )
            return
        endpoint = Endpoint(settings.llm, settings.call.timeout)
        with language_model(endpoint, stream.connect(create=True), settings) as model:
            model.greet()
            oracles.answer_with(model, f"{settings.llm.model} at {endpoint.url}", stream)


def as_annotator(settings: "Settings") -> "Settings":
    """The model answers as `llm`, unless it is given a name."""
    if not settings.llm.model:
        raise InputError("name the language model with --llm")
    named = {} if "annotator" in settings.call.model_fields_set else {"annotator": "llm"}
    return settings.model_copy(update={"call": settings.call.model_copy(update=named)})


@contextmanager
def language_model(
    endpoint: "Endpoint",
    transport: "Transport",
    settings: "Settings",
    journal: "Journal | None" = None,
) -> Iterator["LanguageModel"]:
    """Says at the end what it used."""
    from askwise.service.oracles.llm.model import LanguageModel

    with ExitStack() as stack:
        stack.callback(endpoint.close)
        view = None
        if settings.llm.examples:
            from askwise.service.view import View

            view = View(transport, settings, journal=journal)
            if journal is None:
                stack.callback(view.close)
        model = stack.enter_context(closing(LanguageModel(endpoint, transport, settings, view)))
        try:
            yield model
        finally:
            counts = {key: counted(n, "row") for key, n in model.counts.items() if n}
            if notes := [_COUNTS[key].format(rows) for key, rows in counts.items()]:
                echo(f"The language model {', and '.join(notes)}.")
            if any(used := model.meter.used):
                in_all = model.meter.in_all
                echo(f"Used {used}." + f" With other runs: {in_all}." * (in_all != used))


def for_sitting(settings: "Settings", ledger: "Ledger", check: bool | None) -> "Settings":
    """People check the model, unless a flag or an earlier sitting with it says otherwise.

    With nobody to pass a row on to, the model's best guess is worth more than its doubt.
    """
    name, llm = settings.call.annotator, settings.llm
    if check is None:
        has_answered = any(name in each.heard for each in ledger.examples.by_id.values())
        recorded = ledger.config.web_after if has_answered else name
        check = bool(settings.stream_changes().get("web_after", recorded))
    if not check and "allow_unsure" not in llm.model_fields_set:
        llm = llm.model_copy(update={"allow_unsure": False})
    return settings.model_copy(update={"web_after": name if check else None, "llm": llm})


def preview(settings: "Settings", ledger: "Ledger", file: Path, reading: "ReadOptions") -> None:
    """For a sitting on the file, whose settings are in `ledger`."""
    from askwise.service.files import open_table

    with open_table(file, reading) as table:
        unlabelled = (row.instance for row in table.rows if row.labels is None)
        shown = list(islice(unlabelled, _ROWS_TO_MEASURE))
        rows = len(shown) + sum(1 for _ in unlabelled)
    calls = ledger.account.lasting(rows) + ledger.queries.untouched
    show_prompt(settings, ledger, shown, int(min(rows, calls)))


def show_prompt(
    settings: "Settings", ledger: "Ledger", instances: Sequence["Json"], calls: int
) -> None:
    """The first instance's prompt, and what so many calls for such instances would use."""
    from askwise.service.oracles.llm.meter import Usage
    from askwise.service.oracles.llm.nearest import Nearest
    from askwise.service.oracles.llm.prompt import prompt_for
    from askwise.service.serialization.write import label_fields

    llm, prompts = settings.llm, []
    nearest = Nearest(settings.call.annotator, llm.examples)
    for instance in instances or [{"id": "", "text": "(the text of an instance)"}]:
        query = {"id": instance["id"], "instance": instance, **label_fields(ledger)}
        examples = nearest.to(query, ledger) if llm.examples else []
        prompts.append(prompt_for(query, llm, llm.max_characters, examples))
    for message in prompts[0].messages:
        lines = map(printable, message["content"].splitlines())
        echo("\n".join([f"--- {message['role']}", *lines, ""]))
    read = sum(each.likely_tokens for each in prompts) // len(prompts)
    for count in dict.fromkeys([1, calls]):
        usage = Usage.of(count * read, count * _TYPICAL_REPLY_TOKENS, llm)
        echo(f"For {counted(count, 'call')}, expect about {usage}.")
    echo("That is at four bytes a token, and a model that thinks writes more. Nothing was sent.")
