"""What other annotators have answered, so that the function is not paid for it again."""

from askwise.service.core.state.answers import Annotation
from askwise.service.core.state.settings import label_key
from askwise.service.oracles.history import LabelsReader
from askwise.service.serialization.answers import annotation_of, key_answered
from askwise.service.serialization.queries import Key, QueryFields, key_of
from askwise.service.timer import Timer
from askwise.service.transports.base import Transport

_FRESH_SECONDS = 0.25  # since a look costs a round trip, and a function may be quick


class OthersAnswers:
    """Read from the labels topic, so that an answer counts before a worker has recorded it."""

    def __init__(self, transport: Transport, topic: str, own_name: str) -> None:
        self._reader, self._own_name = LabelsReader(transport, topic), own_name
        self._latest: dict[Key, dict[str | None, Annotation]] = {}  # by annotator; None for a skip
        self._looks = Timer(_FRESH_SECONDS)

    def have_judged(self, query: QueryFields) -> bool:
        """Whether they have judged all of its labels. An answer with an unknown label is void."""
        for answer in self._reader.read_on() if self._looks.is_due() else ():
            if answer.annotator != self._own_name:
                latest = self._latest.setdefault(key_answered(answer), {})
                latest[answer.annotator] = annotation_of(answer)
        wanted, judged = set(map(_key, query["label_set"])), set[str]()
        for said in self._latest.get(key_of(query), {}).values():
            if said is not None and wanted.issuperset(map(_key, said)):
                if isinstance(said, list):
                    return True
                judged.update(map(_key, said))
        return judged >= wanted


def _key(name: object) -> str:
    return label_key(str(name))
