"""Queries as Label Studio's tasks, and its annotations as verdicts."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.core.state.answers import Annotation
from askwise.service.serialization.queries import (
    Key,
    QueryFields,
    as_object,
    is_single,
    key_of,
    leaves,
)

# Each task brings its own labels. So the project follows a change of labels, which Label Studio
# refuses once a label is in use, and none of a user's text is ever part of this markup.
LABELLING_CONFIG = """\
<View>
  <Header value="$note" size="5"/>
  <Text name="text" value="$text"/>
  <View style="color: gray; margin: 1em 0"><Text name="details" value="$details"/></View>
  <Choices name="labels" toName="text" choice="multiple" showInline="true" value="$choices"/>
</View>
"""
MODEL_VERSION = "askwise"  # a project shows the predictions of one version only

_MOST_DETAILS = 200
_TICK = "Tick every label that applies. If none does, submit with nothing ticked."
_NOTES = {"second-opinion": "A second opinion.", "review": "A review of an earlier answer."}


class Form(NamedTuple):
    """What a labelling config calls its choices, their object, and the task's field of text."""

    from_name: str = "labels"
    to_name: str = "text"
    text_field: str = "text"


OWN_FORM = Form()


def task_of(query: QueryFields, stream: str, form: Form = OWN_FORM) -> Json:
    """Its suggestions come as a prediction. An audit has none, so as to stay blind."""
    instance, names = as_object(query.get("instance")), query["label_set"]
    about = as_object(query.get("label_descriptions"))
    text = _shown(instance.get("text") or "") or _lines(instance.get("features"))
    features = _lines(instance.get("features")) if instance.get("text") else ""
    data = {
        **key_of(query)._asdict(),
        form.text_field: text,
        "details": "\n".join(filter(None, [features, _lines(instance.get("meta"))])),
        "note": _note(query),
        "choices": [choice_of(name, _shown(about.get(name) or "")) for name in names],
        "stream": stream,
        "asked_at": query.get("asked_at"),
        "expires_at": query.get("expires_at"),
        "not_for": query.get("not_for") or [],
    }
    hints = None if query.get("reason") == "audit" else query.get("suggested")
    if not (suggested := [name for name in names if isinstance(hints, list) and name in hints]):
        return {"data": data}
    place = {"from_name": form.from_name, "to_name": form.to_name}
    result = [{**place, "type": "choices", "value": {"choices": suggested}}]
    return {"data": data, "predictions": [{"model_version": MODEL_VERSION, "result": result}]}


def choice_of(name: str, description: str = "") -> dict[str, str]:
    """Label Studio reads `$word` in a value as a field of the task, but not in an alias."""
    choice = {"value": name.replace("$", "$\N{WORD JOINER}")}
    if "$" in name:
        choice["alias"] = name
    return choice | {"hint": description} if description else choice


def key_in(data: Mapping[str, Any]) -> Key | None:
    """The query behind a task's `data`, or None if `task_of` did not make it."""
    match data:
        case {"id": str(id_), "round": int(round_), "stream": str(), "choices": list()}:
            return Key(id_, round_)
    return None


def labels_in(data: Mapping[str, Any]) -> list[str]:
    """The label set of the query behind a task's `data`."""
    return [each.get("alias") or each["value"] for each in data["choices"]]


def verdict_of(annotation: Mapping[str, Any], form: Form = OWN_FORM) -> Annotation:
    """None for a skip. An annotation with nothing ticked says that no label applies."""
    if annotation.get("was_cancelled"):
        return None
    chosen: list[str] = []
    for item in annotation.get("result") or ():
        match item:
            case {"from_name": form.from_name, "value": {"choices": list(names)}}:
                chosen += [name for name in names if isinstance(name, str)]
    return list(dict.fromkeys(chosen))


def _note(query: QueryFields) -> str:
    others = ", ".join(map(_shown, query.get("not_for") or ()))
    parts = [
        _NOTES.get(str(query.get("reason"))),
        others and f"It is not for {others}.",
        "Choose the one label that fits best." if is_single(query) else _TICK,
    ]
    return " ".join(filter(None, parts))


def _lines(fields: object) -> str:
    if not isinstance(fields, dict):
        return _shown(fields) if fields else ""
    found = leaves(fields)
    lines = [f"{_shown(path)}: {_shown(each)}" for path, each in islice(found, _MOST_DETAILS)]
    if rest := sum(1 for _ in found):
        lines.append(f"… and {rest:,} more")
    return "\n".join(lines)


def _shown(value: object) -> str:
    """PostgreSQL, in which Label Studio may keep its tasks, cannot store a NUL."""
    text = value if isinstance(value, str) else to_json(value).decode()
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")
