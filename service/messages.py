"""The public messages. `python -m askwise.service.messages FOLDER` writes their JSON Schemas."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from askwise.service.core import instance as core

__all__ = [
    "Answer",
    "DeadLetter",
    "Instance",
    "Instances",
    "Prediction",
    "Predictions",
    "Query",
    "Result",
]

Id = Annotated[StrictStr, Field(min_length=1, max_length=core.MAX_ID_LENGTH)] | StrictInt
Probabilities = Annotated[dict[str, float], Field(description="The most probable labels first.")]


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


_OrNone = WrapValidator(_or_none)  # another oracle may have a field of its own by that name


def _summarised(schema: dict[str, Any]) -> None:
    """The rest of a docstring is for Python's users."""
    schema["description"] = schema["description"].partition("\n\n")[0]


def _with_content(schema: dict[str, Any]) -> None:
    _summarised(schema)
    schema["anyOf"] = [{"required": ["features"]}, {"required": ["text"]}]


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=(), json_schema_extra=_summarised)


class Instance(_Message):
    """One thing to be labelled. It needs `features`, `text` or both; `id` and `meta` are optional.

    >>> Instance(id="t-1", text="I was charged twice").model_dump_json(exclude_none=True)
    '{"id":"t-1","text":"I was charged twice"}'
    """

    model_config = ConfigDict(json_schema_extra=_with_content)

    id: Id | None = Field(default=None, description="If missing, made from the record's position.")
    features: list[float | bool | None] | dict[str, Any] | None = Field(
        default=None, description="A vector, or names and their values. Null is a missing value."
    )
    text: str | None = None
    meta: dict[str, Any] | None = Field(default=None, description="Passed on, never learned from.")

    @model_validator(mode="after")
    def _passes_the_workers_check(self) -> Self:
        core.Instance.from_json(json.loads(self.model_dump_json()), default_id="any")
        return self


class Instances(_Message):
    """Several `instances` in one record, which is much faster than a record for each.

    >>> len(Instances(instances=[{"text": "It crashes"}, {"text": "Thanks!"}]).instances)
    2
    """

    instances: list[Instance]


class LabelRule(_Message):
    """Which labels go together."""

    kind: Literal["implies", "at_most_one", "exactly_one"]
    labels: list[str] = Field(description="The group, or a label and then the one it implies.")


class Query(_Message):
    """A request for one instance's labels. It may be repeated, with the same `id`.

    It holds the `instance`, the `reason` for asking and the strategy's `score`. `label_set` names
    the labels to choose from, and `suggested` and `probabilities` are the guess of the model at
    `model_version`. It stands from `asked_at` until `expires_at`. `round`, `not_for` and `resent`
    tell why an id comes again. `label_descriptions` and `label_keywords` say what labels mean,
    and `rules` which of them go together.

    >>> record = '''{"id": "t-1", "instance": {"id": "t-1", "text": "It crashes"}, "score": 0.4,
    ...     "reason": "strategy", "label_set": ["billing", "bug"], "suggested": ["bug"],
    ...     "probabilities": {"bug": 0.8}, "model_version": 12,
    ...     "asked_at": "2026-01-05T09:00:00Z", "expires_at": null}'''
    >>> Query.model_validate_json(record).suggested
    ['bug']
    """

    id: str
    instance: Instance
    reason: Literal["strategy", "audit", "second-opinion", "review"]
    score: float = Field(description="Higher is more worth asking; 0 for an audit.")
    label_set: list[str]
    suggested: list[str] = Field(description="Empty for an audit.")
    probabilities: Probabilities
    model_version: int
    asked_at: datetime
    expires_at: datetime | None
    round: int = Field(default=1, description="Higher when the id is asked for again on purpose.")
    not_for: list[str] = Field(default=[], description="Annotators who should leave it to others.")
    resent: bool = Field(default=False, description="Sent again after an oracle gave up on it.")
    label_descriptions: dict[str, str] = Field(default={}, description="Of labels that have one.")
    label_keywords: dict[str, list[str]] = Field(default={}, description="Of labels that have any.")
    rules: list[LabelRule] = Field(default=[], description="Those that an answer should obey.")


class Check(_Message):
    """The annotator after whom an answer was given, and how that annotator's work is sampled."""

    annotator: Annotated[StrictStr, Field(min_length=1, max_length=200)]
    share: float = Field(default=0.0, ge=0, le=1, description="Of ids, drawn by their hash.")


class Answer(_Message):
    """An oracle's `labels` for the query with this `id`, or a `skip`, from an `annotator`.

    With an `instance`, it is an example that was not asked for. If it `overrules`, it is no vote
    among others, but settles the labels that it judges. If it `checks` an annotator, it overrules
    only that one. The built-in oracles add `round`, `desk`, `open`, `labels_revision`, `stepped`
    and `failed_at`.

    >>> Answer(id="t-1", labels=["bug"], annotator="ann").model_dump_json(exclude_defaults=True)
    '{"id":"t-1","labels":["bug"],"annotator":"ann"}'
    """

    id: Id | None = Field(default=None, description="May be left out if `instance` has one.")
    labels: list[StrictStr] | dict[str, StrictBool | Literal[0, 1] | None] | None = Field(
        default=None,
        description="A list names all labels that apply. An object judges only those in it.",
    )
    skip: StrictBool | None = False
    annotator: Annotated[StrictStr, Field(max_length=200)] | None = None
    instance: Instance | None = Field(default=None, description="Needed if it was not asked for.")
    overrules: StrictBool | None = Field(
        default=False, description="It settles the labels that it judges, whatever others answer."
    )
    checks: Check | None = Field(
        default=None, description="It overrules this annotator alone, and is a vote among the rest."
    )
    round: Annotated[StrictInt | None, _OrNone] = Field(
        default=None, description="The query's, if above 1."
    )
    desk: Annotated[StrictStr | None, _OrNone] = Field(
        default=None, description="The oracle that several annotators share."
    )
    open: Annotated[StrictBool | None, _OrNone] = Field(
        default=None, description="The query still needs an answer."
    )
    labels_revision: Annotated[StrictInt | None, _OrNone] = Field(
        default=None, description="Of the settings whose labels were on show."
    )
    stepped: Annotated[list[StrictStr] | None, _OrNone] = Field(
        default=None, description="The labels judged for this round, if others only still stand."
    )
    failed_at: Annotated[StrictInt | None, _OrNone] = Field(
        default=None, description="The offset of a query that the oracle gave up on."
    )

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.skip and self.labels:
            raise ValueError("an answer has labels or skip, not both")
        if not self.skip and self.labels is None:
            raise ValueError('an answer needs "labels" ([] if none applies) or "skip": true')
        return self


class Prediction(_Message):
    """The `labels` and `probabilities` of the instance with this `id`, and its own `meta`.

    With the stream's setting of that name, `unsure` lists the labels that are too close to act on.

    >>> Prediction(id="t-1", labels=["bug"], probabilities={"bug": 0.8}).labels
    ['bug']
    """

    id: str
    labels: list[str]
    probabilities: Probabilities
    meta: dict[str, Any] | None = None
    unsure: list[str] | None = Field(default=None, description="Labels too close to act on.")


class Predictions(_Message):
    """One record of the predictions topic: some `predictions`, all made at one `model_version`.

    >>> Predictions.model_validate_json('{"predictions": [], "model_version": 3}').model_version
    3
    """

    predictions: list[Prediction]
    model_version: int = Field(description="How many answers and corrections have been learned.")


class Result(_Message):
    """The final `labels` of the instance with this `id`. Of several, the highest `revision` holds.

    `source` says who gave them, and `partial` that the model filled in what an answer left open.
    `meta` is the instance's own.

    >>> Result(id="t-1", labels=["bug"], source="oracle", revision=41).source
    'oracle'
    """

    id: str
    labels: list[str]
    source: Literal["model", "oracle", "person", "no-budget", "no-answer", "erased"] = Field(
        description="With no-budget and no-answer they are the model's. With erased, drop the id."
    )
    revision: int = Field(description="It only rises for an id, though not by ones.")
    meta: dict[str, Any] | None = None
    partial: bool = Field(default=False, description="The model gave those that nobody judged.")


class DeadLetter(_Message):
    """An instance or answer that could not be used, and the record that it stood in.

    `topic`, `partition` and `offset` place the record, and `id` is the instance's, if it had one.
    `reason` and `error` say what is wrong. `original` is what was sent, unless it is `truncated`.

    >>> DeadLetter(topic="askwise.labels", partition=0, offset=7, id=None, reason="invalid_json",
    ...     error="the record is empty", original="", truncated=False).reason
    'invalid_json'
    """

    topic: str
    partition: int
    offset: int
    id: str | None
    reason: str = Field(description="One of a few fixed words, as in the metrics.")
    error: str = Field(description="What is wrong, and where.")
    original: str | None = Field(description="The bad instance, or else the record, as text.")
    truncated: bool = Field(description="Whether `original` was cut, or lost broken bytes.")


def schemas() -> dict[str, dict[str, Any]]:
    """By topic."""
    messages: dict[str, Any] = {
        "instances": Instances | list[Instance] | Instance,
        "queries": Query,
        "labels": Answer,
        "predictions": Predictions,
        "results": Result,
        "dead-letters": DeadLetter,
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {topic: dialect | TypeAdapter(kind).json_schema() for topic, kind in messages.items()}


if __name__ == "__main__":
    for topic, schema in schemas().items():
        Path(sys.argv[1], f"{topic}.json").write_text(json.dumps(schema, indent=2) + "\n")
