"""Predictions, queries and dead letters, as records that fit their topics."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from pydantic_core import to_json

from askwise.models import Prediction
from askwise.models.features import Bools
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Json
from askwise.service.core.poison import predict_around_refusals
from askwise.service.core.prediction.decider import unsure_table
from askwise.service.core.reports.annotations import Suspect
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.queries import Round
from askwise.service.core.state.revisions import texts_at, texts_bytes
from askwise.service.core.state.rules import rules_bytes
from askwise.service.core.training import Trained
from askwise.service.errors import quoted
from askwise.service.messages import DeadLetter
from askwise.service.serialization.faults import WHOLE_RECORD, Fault
from askwise.service.serialization.formats import summary
from askwise.service.serialization.predictions import prediction_texts, predictions_message
from askwise.service.settings import Topics
from askwise.service.transports.base import Outgoing, Oversized, Transport

log = logging.getLogger(__name__)

_ENVELOPE_BYTES = 12_000  # an id as key and field, ten probabilities, and the small fields
_PROGRESS_BYTES = 48  # for each partition
_ADVICE = {
    "wrong_width": "; if the stream's width is the wrong one, run `askwise configure --width N` "
    "and then `askwise dead-letters --reason wrong_width --resend`",
}


def _warn(fault: str) -> None:
    log.warning("%s", fault)


def room_within(limit: int, config: StreamConfig, partitions: int) -> int:
    """The largest instance that is sure to fit a record of so many bytes."""
    labels = (4 if config.unsure else 3) * len(to_json(config.labels)) + texts_bytes(config)
    labels += len(to_json(config.labels)) if config.single_label else rules_bytes(config.rules)
    return limit - _ENVELOPE_BYTES - labels - _PROGRESS_BYTES * partitions


def query_fields(query: Round, ledger: Ledger) -> Json:
    """A `messages.Query`, without the labels' descriptions and keywords."""
    asked, shown = query.asked, query.asked.reason == "strategy"
    label_set = ledger.labels.revisions[asked.revision].names
    message: Json = {
        "id": asked.instance.id,
        "instance": asked.instance.to_json(),
        "reason": asked.reason,
        "score": asked.score,
        "label_set": label_set,
        "suggested": [name for name in asked.published if shown and name in label_set],
        "probabilities": asked.probabilities if shown else {},
        "model_version": asked.model_version,
        "asked_at": rfc3339(query.time),
        "expires_at": None if query.expires is None else rfc3339(query.expires),
    }
    if (round_ := ledger.public_round(asked)) > 1:
        message |= {"round": round_, "not_for": asked.not_for}
    return message | _rules_at(ledger, asked.revision)


def label_fields(ledger: Ledger) -> Json:
    """What a query that was asked now would say of the labels."""
    names = {"label_set": list(ledger.labels.current.names)}
    return names | _rules_at(ledger, ledger.revision) | texts_at(ledger, ledger.revision)


def _rules_at(ledger: Ledger, revision: int) -> Json:
    rules = ledger.labels.revisions[revision].rules
    return {"rules": [rule.written._asdict() for rule in rules.each]} if rules else {}


class Outbox:
    def __init__(self, transport: Transport, topics: Topics, arrow: bool = False) -> None:
        """`arrow` is for the predictions."""
        self._topics, self._arrow = topics, arrow
        written = (topics.journal, topics.queries, topics.predictions, topics.dead_letters)
        self._limits = {topic: transport.max_record_bytes(topic) for topic in written}

    def instance_room(self, config: StreamConfig, partitions: int) -> int:
        """The largest instance that fits every record it may have to travel in."""
        topics = self._topics
        limit = min(self._limits[t] for t in (topics.journal, topics.queries, topics.predictions))
        return room_within(limit, config, partitions)

    def predictions(
        self, batch: Batch, trained: Trained, top: int, on_fault: Callable[[str], None] = _warn
    ) -> list[Outgoing]:
        if not len(batch):
            return []
        prediction, unsure = predicted_with_unsure(batch, trained, on_fault)
        return self._records(batch, trained.labels.names, prediction, unsure, top, trained.version)

    def blank_predictions(self, batch: Batch, config: StreamConfig) -> list[Outgoing]:
        """What a model that knows nothing would say, for when the model has failed."""
        if not len(batch):
            return []
        none = np.zeros((len(batch), len(config.labels)), dtype=bool)
        blank = Prediction(np.full(none.shape, np.nan), none)
        return self._records(batch, config.labels, blank, ~none if config.unsure else None)

    def query(self, query: Round, ledger: Ledger) -> Outgoing:
        asked, message = query.asked, query_fields(query, ledger)
        key = asked.instance.id.encode()
        value = to_json(message | texts_at(ledger, asked.revision))
        if len(key) + len(value) > self._limits[self._topics.queries]:
            value = to_json(message)  # the descriptions have grown since it was asked
        if len(key) + len(value) > self._limits[self._topics.queries]:
            # The topic's limit was lowered since. The id alone is still enough to answer by.
            value = to_json(message | {"instance": {"id": asked.instance.id, "text": ""}})
        return Outgoing(self._topics.queries, value, key)

    def dead_letter(self, fault: Fault) -> Outgoing:
        record, limit = fault.record, self._limits[self._topics.dead_letters]
        original: str | None
        stand_in = None
        if not (whole := fault.item is WHOLE_RECORD):
            original = _encodable(json.dumps(fault.item, ensure_ascii=False))
        elif record.value is None:
            original = None
        else:
            stand_in = summary(record.value)
            original = stand_in or record.value[:limit].decode(errors="replace")
        letter = DeadLetter(
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            id=fault.id,
            reason=fault.reason,
            error=_encodable(fault.error) + _ADVICE.get(fault.reason, ""),
            original=original,
            truncated=isinstance(record.value, Oversized)
            or (whole and (bool(stand_in) or not _is_utf8(record.value or b"")))
            or fault.reason == ("invalid_utf8" if whole else "too_deep"),
        )
        while len(value := to_json(letter)) > limit and letter.original:
            kept = letter.original[: len(letter.original) * limit // len(value) * 9 // 10]
            letter = letter.model_copy(update={"original": kept, "truncated": True})
        return Outgoing(self._topics.dead_letters, value)

    def _records(
        self,
        batch: Batch,
        names: Sequence[str],
        prediction: Prediction,
        unsure: Bools | None,
        top: int = 0,
        version: int = 0,
    ) -> list[Outgoing]:
        topic = self._topics.predictions
        if not self._arrow:
            texts = prediction_texts(batch.ids, batch.metas, names, prediction, unsure, top)
            return [Outgoing(topic, each) for each in _fitting(texts, version, self._limits[topic])]
        from askwise.service.serialization.formats.arrow_writing import in_records, prediction_table

        table = prediction_table(batch, names, prediction, unsure, top, version)
        return [Outgoing(topic, value) for value in in_records(table, self._limits[topic])]


def _fitting(texts: list[bytes], version: int, limit: int) -> Iterator[bytes]:
    """As few messages as hold the predictions."""
    ends, start = np.cumsum([0, *map(len, texts)]) + np.arange(len(texts) + 1), 0
    room = limit - len(predictions_message([], version))
    while start < len(texts):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + room, "right")) - 1)
        yield predictions_message(texts[start:stop], version)
        start = stop


def predicted_with_unsure(
    batch: Batch, trained: Trained, on_fault: Callable[[str], None] = _warn
) -> tuple[Prediction, Bools | None]:
    """With the labels that are unsure, if the stream tells those."""
    count = len(trained.labels.names)
    prediction, refused = predict_around_refusals(trained.predict, batch.features, count)
    if len(failed := np.flatnonzero(~np.isfinite(prediction.probabilities).all(axis=1))):
        first, cause = batch.ids[failed[0]], refused.get(failed[0], "it returned NaN or infinity")
        on_fault(
            f"the model failed on {len(failed)} instance(s), first on {quoted(first)}: {cause}"
        )
    if not trained.decider.unsure_odds:
        return prediction, None
    unsure = unsure_table(trained.decider, prediction) > 0
    unsure[failed] = True
    return prediction, unsure


def suspect_rows(suspects: Sequence[Suspect]) -> list[Json]:
    return [
        each._asdict() | {"since": rfc3339(each.since), "worse": round(each.worse, 3)}
        for each in suspects
    ]


def rfc3339(milliseconds: int) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _is_utf8(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return False
    return True
