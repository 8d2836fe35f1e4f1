"""askwise explain"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askwise.cli import options
from askwise.cli.console import counted, progress_bar
from askwise.cli.loading import load_model
from askwise.service.errors import InputError, printable

if TYPE_CHECKING:
    from askwise.service.settings import Settings


@options.on_stream
def explain(
    text: Annotated[
        str | None, Argument(metavar="[TEXT]", help="A text to explain.", show_default=False)
    ] = None,
    row: Annotated[
        str | None,
        Option(metavar="JSON", help="In place of TEXT: named values, a vector or an instance."),
    ] = None,
    id_: Annotated[
        str | None,
        Option("--id", help="In place of TEXT: an instance that was asked for or answered."),
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(help="A label to explain. It may be repeated.", show_default="those predicted"),
    ] = None,
    top: Annotated[int, Option(min=0, metavar="N", help="How many reasons for, and against.")] = 5,
    examples: Annotated[
        int, Option(min=0, metavar="N", help="How many similar answered examples.")
    ] = 3,
    model: Annotated[
        Path | None,
        Option(metavar="FILE", help="An exported model.", show_default="the stream's current one"),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Show the words or features behind a prediction, and the answers that are most alike."""
    if sum(each is not None for each in (text, row, id_)) != 1:
        raise InputError("give one of TEXT, --row JSON and --id ID")

    from askwise.service.core import explanation
    from askwise.service.learner.inputs import RowReader
    from askwise.service.operations.predict import check_alike

    with open_stream() as stream:
        given = {"text": text} if row is None else _parsed(row, stream.settings)
        ledger, trained, columns = load_model(model, stream)
    question = explanation.Question.of(trained, label, top, examples)
    if id_ is not None:
        instance = explanation.known_instance(ledger, id_)
    else:
        source = "TEXT" if row is None else "--row"
        try:
            instance = RowReader(columns).one(given, ledger)
        except InputError as error:
            cause = str(error).removeprefix("X[0]: ").replace("X ", "it ", 1)
            raise InputError(f"{source}: {cause}") from None
        check_alike([instance], ledger, trained, source)
    with progress_bar("Finding the reasons"):
        [found] = explanation.explain(trained, ledger, [instance], question, columns)
    if as_json:
        print(json.dumps(found, indent=2, ensure_ascii=False))
        return
    lines = [f"{id_}: {_content(instance.text, instance.features)}", ""] if id_ is not None else []
    for line in [*lines, *_lines(found, bool(examples), ledger.examples.labelled)]:
        print(printable(line))


def _parsed(row: str, settings: "Settings") -> object:
    from askwise.service.serialization.formats.json import parse_record
    from askwise.service.settings.fields import FieldMap

    try:
        value = parse_record(row.encode(errors="surrogateescape"))
    except InputError as error:
        raise InputError(f"--row: {error}") from None
    if not isinstance(value, dict | list):
        raise InputError("--row must be a JSON object, or a list of numbers")
    if isinstance(value, list) or settings.fields() == FieldMap():
        return value
    standard: Any = settings.fields().standard(value)
    return {key: item for key, item in standard.items() if item is not None}


def _lines(found: dict[str, Any], with_examples: bool, labelled: int) -> Iterator[str]:
    if not found["labels"]:
        yield "The model gives no probability for this instance."
    for each in found["labels"]:
        verdict = "predicted" if each["predicted"] else "not predicted"
        answer = {True: "; answered yes", False: "; answered no", None: ""}[each["answered"]]
        yield f"{each['label']}: {verdict}, probability {each['probability']:.3f}{answer}"
        rows = [(side, _name(r), r) for side in ("for", "against") for r in each[side]]
        width = max((len(name) for _, name, _ in rows), default=0)
        for side, name, reason in rows:
            effect = f"{reason['weight']:+.2f}  {reason['without']:.3f} without it"
            yield f"  {side:<7}  {name:<{width}}  {effect}"
        if not rows:
            yield "  No single word or feature is shown to change it."
        yield ""
    if not found["complete"]:
        yield "The instance is large, so only its most telling stretches were tried one by one."
    if with_examples:
        yield from _example_lines(found, labelled)


def _example_lines(found: dict[str, Any], labelled: int) -> Iterator[str]:
    among = counted(found["compared"], "answered example")
    among = f"the latest {among}" if found["compared"] < labelled else among
    if not found["compared"]:
        yield "This model holds no answered examples."
    else:
        yield f"Most alike among {among}:" if found["examples"] else f"None of {among} is alike."
    for each in found["examples"]:
        labels = ", ".join(each["labels"]) or "no label"
        content = _content(each["text"], each["features"])
        yield f"  {each['similarity']:.2f}  {each['id']}  [{labels}]  {content}".rstrip()


def _name(reason: dict[str, Any]) -> str:
    if "word" in reason:
        return _short(reason["word"], 40)
    name, value = reason.get("feature", f"column {reason.get('column')}"), reason["value"]
    shown = f"{value:.6g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
    return f"{_short(name, 40)} = {shown}"


def _content(text: str | None, features: object) -> str:
    named = json.dumps(features, ensure_ascii=False) if isinstance(features, dict) else ""
    return _short(f"{text or ''} {named}", 100)


def _short(text: str, most: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 3]}..."
