"""Exporting the labelled set with its provenance, and a model that holds no instance."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from askwise.models.features import VECTOR, Features
from askwise.models.kernel.milestones import sample
from askwise.service.core.instance import Json
from askwise.service.core.state.examples import Example
from askwise.service.core.state.labels import LabelSet
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained
from askwise.service.files.columns.names import LABEL_PREFIX, PROVENANCE_PREFIX
from askwise.service.files.writing import is_nested, write_lines, write_table, written_columns
from askwise.service.serialization.checkpoint import first_offsets
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.write import rfc3339
from askwise.service.settings import Settings, Topics
from askwise.service.storage.output import Kind, Output
from askwise.service.storage.without_data import WithoutData, write_without_data
from askwise.service.transports.base import BrokerRefusal, Transport
from askwise.service.transports.reading import scan

_PROVENANCE = {
    "reason": str,
    "score": float,
    "model_version": int,
    "asked_at": str,
    "answered_at": str,
    "answers": str,
}
_INSTANCE = ("id", "text", "features", "meta")
_FEWEST_ROWS, _MOST_ROWS, _MOST_RECORDS = 50, 2000, 20_000


def _is_export(path: Path) -> bool:
    """A column that the user has added makes it theirs."""
    names, ours = written_columns(path), (LABEL_PREFIX, "provenance")
    others = {name for name in names if not name.startswith(ours)} - {*_INSTANCE, "labels"}
    return not others and any(f"provenance{sign}answers" in names for sign in ":.")


LABELLED_SET = Kind("an earlier export of answers", _is_export)


def export_examples(ledger: Ledger, output: Output | None, with_ties: bool = False) -> int:
    """Every instance with a verdict on one of the present labels. Returns how many.

    `with_ties` adds those that have only ties, and gives each row its tied labels.
    """
    labels = ledger.labels.current
    ties = tied_labels(ledger) if with_ties else {}
    examples = [
        example
        for id_, example in ledger.examples.by_id.items()
        if example.consensus.judged & labels.every or id_ in ties
    ]

    def provenance(example: Example) -> Json:
        more = {"tied": ties.get(example.instance.id, [])} if with_ties else {}
        if labels.rules:
            more["breaks"] = labels.rules.broken(*example.consensus)
        return _provenance(example, ledger) | more

    if output is None or is_nested(output):
        write_lines(output, (_nested(each, labels, provenance(each)) for each in examples))
    else:
        columns = dict.fromkeys(_INSTANCE, str) | {
            **{LABEL_PREFIX + name: int for name in labels.names},
            **{PROVENANCE_PREFIX + name: kind for name, kind in _PROVENANCE.items()},
            **({PROVENANCE_PREFIX + "tied": str} if with_ties else {}),
            **({PROVENANCE_PREFIX + "breaks": str} if labels.rules else {}),
        }
        write_table(
            output, columns, (dict(_flat(each, labels, provenance(each))) for each in examples)
        )
    return len(examples)


def tied_labels(ledger: Ledger) -> dict[str, list[str]]:
    """The ids on which annotators are tied, each with those labels."""
    labels, voting = ledger.labels.current, ledger.examples.voting
    examples = ledger.examples.by_id.items()
    return {id_: names for id_, e in examples if (names := labels.named(voting.tied(e.votes)))}


def count_ties(ledger: Ledger) -> tuple[int, int]:
    """How many instances have only ties, and how many have a verdict beside them."""
    ties, examples, every = tied_labels(ledger), ledger.examples.by_id, ledger.labels.current.every
    partly = sum(bool(examples[id_].consensus.judged & every) for id_ in ties)
    return len(ties) - partly, partly


def _nested(example: Example, labels: LabelSet, provenance: Json) -> Json:
    return example.instance.to_json() | {
        "labels": _as_answer(example.consensus, labels),
        "provenance": provenance,
    }


def _flat(example: Example, labels: LabelSet, provenance: Json) -> Iterator[tuple[str, object]]:
    def cell(value: object) -> object:
        return to_json(value).decode() if isinstance(value, dict | list) else value

    yield from ((name, cell(value)) for name, value in example.instance.to_json().items())
    for name, applies in labels.judged(example.consensus).items():
        yield LABEL_PREFIX + name, int(applies)
    for name, value in provenance.items():
        yield PROVENANCE_PREFIX + name, cell(value)


def _provenance(example: Example, ledger: Ledger) -> Json:
    query, labels = ledger.queries.first.get(example.instance.id), ledger.labels.current
    return {
        "reason": query.asked.reason if query else "unasked",
        "score": query.asked.score if query else None,
        "model_version": query.asked.model_version if query else None,
        "asked_at": rfc3339(query.time) if query else None,
        "answered_at": rfc3339(max(vote.source.timestamp for vote in example.votes.values())),
        "answers": [
            {"annotator": annotator, "labels": _as_answer(vote.judgement, labels)}
            | ({"overrules": True} if vote.overrules else {})
            | ({"checks": vote.checks.annotator} if vote.checks else {})
            | ({"breaks": broken} if (broken := labels.rules.broken(*vote.judgement)) else {})
            for annotator, vote in example.votes.items()
            if vote.judgement.judged
        ],
    }


def _as_answer(judgement: Judgement, labels: LabelSet) -> list[str] | dict[str, bool]:
    judged = labels.judged(judgement)
    if len(judged) < len(labels.names):
        return judged
    return [name for name, applies in judged.items() if applies]


def export_without_data(
    ledger: Ledger, trained: Trained, output: Output, transport: Transport, settings: Settings
) -> dict[str, Any]:
    """Returns its likeness to the full model, on unanswered instances if there are enough."""
    saved, rows = WithoutData.of(ledger, trained), _unanswered(ledger, transport, settings)
    if answered := len(rows) < _FEWEST_ROWS:
        rows = trained.lessons.features(sample(trained.lessons, _MOST_ROWS))
    likeness = saved.likeness(trained, rows)
    write_without_data(output, saved)
    return likeness | {"answered": answered}


def _unanswered(ledger: Ledger, transport: Transport, settings: Settings) -> Features:
    reader = InstanceReader.of(settings)
    topic, parts, count = Topics.of(settings).instances, [], 0
    with (
        suppress(BrokerRefusal),  # exporting needs no rights on the instances
        closing(
            scan(transport, topic, first_offsets(ledger, transport.topic_id(topic)))
        ) as records,
    ):
        for record in islice(records, _MOST_RECORDS):
            batch, _ = reader.instances([record], ledger.width)
            fresh = np.flatnonzero([id_ not in ledger.examples.by_id for id_ in batch.ids])
            if ledger.width is not None or VECTOR not in batch.features.blocks:
                parts.append(batch.features.take(fresh[: _MOST_ROWS - count]))
                if (count := count + len(parts[-1])) == _MOST_ROWS:
                    break
    return Features.concat(parts)
