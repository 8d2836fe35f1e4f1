"""An oracle that answers from labels known in advance, as slowly and wrongly as you ask."""

import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from pydantic_core import to_json

from askwise.service.core.state.answers import Annotation
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files import Dataset, OnProgress, ReadOptions, open_table
from askwise.service.files.summary import Labelling
from askwise.service.files.table import Labels
from askwise.service.messages import Answer
from askwise.service.oracles.loop import SessionOracle
from askwise.service.oracles.session import Session
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import QueryFields, key_of
from askwise.service.settings import Topics
from askwise.service.transports.base import Transport

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnswerKey:
    """The true labels that a `ReplayOracle` answers with.

    Args:
        label_names: Every label that the key knows.
        by_id: For each id, the names that apply, or a map of only the judged labels, or None.

    >>> AnswerKey(["billing", "bug"], {"a": ["bug"], "b": {"billing": True}}).by_id["a"]
    ['bug']
    """

    label_names: Sequence[str]
    by_id: Mapping[str, Labels | None]

    @staticmethod
    def read(
        path: Path | str, options: ReadOptions | None = None, progress: OnProgress | None = None
    ) -> "AnswerKey":
        """From a file, read as by `open_table`. Keeps only ids and labels in memory."""
        with open_table(path, options, progress) as table:
            labelling = Labelling(table)
            labelled = sum(row.labels is not None for row in labelling.rows())
        if not labelled or not labelling.names:
            raise InputError(f"{path} has no labels to answer with")
        return AnswerKey(labelling.names, labelling.by_id)

    @staticmethod
    def of(dataset: Dataset) -> "AnswerKey":
        """From a data set that `load_dataset` has read."""
        names = dataset.label_names
        by_id: dict[str, Labels | None] = {}
        for id, row in zip(dataset.ids, dataset.Y, strict=True):
            judged = (row >= 0).nonzero()[0]
            if len(judged) == len(names):
                by_id[id] = [names[column] for column in row.nonzero()[0]]
            else:
                by_id[id] = {names[column]: bool(row[column]) for column in judged} or None
        return AnswerKey(names, by_id)


class ReplayOracle(SessionOracle):
    """Answers queries from labels known in advance. `run_oracle` drives it.

    Args:
        transport: The broker, from `connect`.
        topics: The stream's topics.
        answers: The true labels. A query whose id is not among them is skipped.
        delay: The seconds that each answer takes.
        noise: The chance that each judgement is flipped.
        seed: Fixes which judgements are flipped.
        annotator: The name on the answers.

    >>> from tempfile import TemporaryDirectory
    >>> from threading import Event
    >>> from askwise.service.oracles import run_oracle
    >>> from askwise.service.settings import Settings, Topics
    >>> from askwise.service.transports import Outgoing, connect
    >>> folder = TemporaryDirectory()
    >>> settings = Settings(broker=f"{folder.name}/log.db")
    >>> transport, topics = connect(settings), Topics.of(settings)
    >>> transport.ensure_topics(topics.specs())
    >>> query = b'{"id": "a", "label_set": ["billing", "bug"]}'
    >>> _ = transport.publish([Outgoing(topics.queries, query)])
    >>> key = AnswerKey(["billing", "bug"], {"a": ["bug"]})
    >>> with ReplayOracle(transport, topics, key) as oracle:
    ...     run_oracle(oracle, Event(), idle_exit=0)
    >>> oracle.answered, oracle.skipped
    (1, 0)
    >>> transport.close()
    >>> folder.cleanup()
    """

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        answers: AnswerKey,
        *,
        delay: float = 0.0,
        noise: float = 0.0,
        seed: int = 0,
        annotator: str = "replay",
    ) -> None:
        if not 0 <= noise <= 1:
            raise InputError("--noise is a probability, between 0 and 1")
        self._session = Session(transport, topics, annotator)
        self._answers = answers
        self._known = frozenset(map(label_key, answers.label_names))
        self._delay = delay
        self._noise = noise
        self._seed = seed
        self._waiting: deque[tuple[float, Answer]] = deque()
        self._warned: set[str] = set()

    def step(self, timeout: float = 0.0) -> int:
        """Wait up to `timeout` for queries. Returns how many answers and skips were published."""
        before = self.answered + self.skipped
        if self._waiting:
            timeout = min(timeout, max(0.0, self._waiting[0][0] - time.monotonic()))
        queries = self._session.collect(timeout)
        due = time.monotonic() + self._delay
        self._waiting.extend((due, answer_to(key_of(each), self._judge(each))) for each in queries)
        ready = []
        while self._waiting and self._waiting[0][0] <= time.monotonic():
            ready.append(self._waiting.popleft()[1])
        self._session.publish(ready)
        return self.answered + self.skipped - before

    def _judge(self, query: QueryFields) -> Annotation:
        id = query["id"]
        if (labels := self._answers.by_id.get(id)) is None:
            logger.warning("Skipping %s: the file has no labelled row with this id", quoted(id))
            return None
        if isinstance(labels, list):
            truth = dict.fromkeys(self._known, False) | dict.fromkeys(map(label_key, labels), True)
        else:
            truth = {label_key(name): applies for name, applies in labels.items()}
        judged = {}
        for name in query["label_set"]:
            if (key := label_key(name)) in truth:
                judged[name] = truth[key] != self._flips(id, key)
            elif key not in self._known and key not in self._warned:
                self._warned.add(key)
                logger.warning("The file has no label %s, so it is not judged", quoted(name))
        if judged and len(judged) == len(query["label_set"]):
            return [name for name, applies in judged.items() if applies]
        return judged or None

    def _flips(self, id: str, label: str) -> bool:
        """The same whatever the order of the queries or of the labels."""
        if not self._noise:
            return False
        digest = blake2b(to_json([self._seed, id, label]), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48 < self._noise
