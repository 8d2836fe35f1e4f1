"""The answers by people that are nearest to a query, as examples for a prompt."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.oracles.llm.prompt import Precedent, item_of
from askwise.service.serialization.queries import QueryFields

_MOST_EXAMPLES = 2000  # the latest
_COMPARED_CHARACTERS = 1000


class Nearest:
    """People are all annotators but this one and those that are checked."""

    def __init__(self, annotator: str, count: int) -> None:
        self._annotator, self._count = annotator, count
        self._state: object = None
        self._known: dict[str, Precedent] = {}
        # Parts of words, since not every language puts spaces between them.
        self._vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))

    def to(self, query: QueryFields, ledger: Ledger) -> list[Precedent]:
        """The nearest last. What is erased or retracted has left the ledger, and so leaves here."""
        if (state := (ledger.generation, ledger.offset, len(ledger.accepted))) != self._state:
            known = dict(islice(self._answers(ledger), _MOST_EXAMPLES))
            if known and known != self._known:
                self._rows = self._vectorizer.fit_transform(_text(p.item) for p in known.values())
            self._state, self._known = state, known
        if not self._known:
            return []
        own = self._vectorizer.transform([_text(item_of(query.get("instance")))])
        order = np.argsort(-(self._rows @ own.T).toarray().ravel(), kind="stable")
        ids = list(self._known)
        others = [ids[at] for at in order[: self._count + 1] if ids[at] != query["id"]]
        return [self._known[id_] for id_ in reversed(others[: self._count])]

    def _answers(self, ledger: Ledger) -> Iterator[tuple[str, Precedent]]:
        examples = ledger.examples
        machines = examples.checked | {self._annotator}
        for id_, example in reversed(examples.by_id.items()):
            if example.votes.keys() - machines:
                said = ledger.forgetting.standing(examples.without(example, machines))
                if ledger.is_whole(said) and (item := item_of(example.instance.to_json())):
                    yield id_, Precedent(item, ledger.labels.current.named(said.present))


def _text(item: Json) -> str:
    return " ".join(map(str, item.values()))[:_COMPARED_CHARACTERS].strip() or "?"
