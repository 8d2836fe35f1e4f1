"""The records of the results topic: making them, and reading those that still count."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from pydantic import ValidationError
from pydantic_core import to_json

from askwise.models import Prediction
from askwise.service.core.instance import Instance, Json
from askwise.service.core.prediction.final import final_labels
from askwise.service.core.prediction.rules import keeper_of
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.results import Origin, example_of, origin_of
from askwise.service.messages import Result
from askwise.service.transports.base import Outgoing, Record


def result(id_: str, labels: list[str], source: Origin, revision: int, meta: Json | None) -> Json:
    """A `messages.Result`."""
    fields: Json = {"id": id_, "labels": labels, "source": source, "revision": revision}
    return fields if meta is None else fields | {"meta": meta}


def journalled_results(
    instances: Sequence[Instance], guesses: Prediction, ledger: Ledger
) -> Iterator[Json]:
    """What the answers leave open is as the model had it when it asked, or else as in `guesses`."""
    labels, examples = ledger.labels.current, {}
    guesses = Prediction(np.nan_to_num(guesses.probabilities), guesses.decisions.copy())
    for row, instance in enumerate(instances):
        if example := example_of(instance.id, ledger):
            examples[row] = example
        if asked := ledger.first_query(instance.id):
            given = ledger.predicted(asked)
            shown = ledger.labels.revisions[asked.revision].numbered(asked.probabilities)
            guesses.decisions[row] = [number in given for number in labels.numbers]
            guesses.probabilities[row] = [shown.get(number, 0) for number in labels.numbers]
    keeper = keeper_of(ledger.config.rules, labels.names, labels.is_single)
    final = final_labels(guesses, labels, keeper, examples, {})
    for row, instance in enumerate(instances):
        names = [labels.names[column] for column in np.flatnonzero(final.labels[row])]
        revision = ledger.results.revision(instance.id, ledger)
        fields = result(instance.id, names, origin_of(examples.get(row)), revision, instance.meta)
        yield fields | {"partial": True} if final.sources[row] == "mixed" else fields


def result_records(results: Iterable[Json], topic: str, limit: int) -> Iterator[Outgoing]:
    """A topic with a lower limit than the others costs a large instance its `meta`."""
    for fields in results:
        key, value = fields["id"].encode(), to_json(fields)
        fits = len(key) + len(value) <= limit
        yield Outgoing(topic, value if fits else to_json(fields | {"meta": None}), key)


def read_results(records: Iterable[Record], ledger: Ledger) -> Iterator[tuple[Result, Record]]:
    """It leaves out those of erased instances, but not the notes that they were erased."""
    for record in records:
        with suppress(ValidationError):  # a compaction leaves empty records
            found = Result.model_validate_json(record.value or b"")
            if found.source == "erased" or found.revision >= ledger.erased.offset_of(found.id):
                yield found, record
