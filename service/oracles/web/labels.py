"""The stream's labels as they are now, whichever a query was asked with."""

from collections.abc import Iterable, Mapping

from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement
from askwise.service.serialization.read_queries import QueryFields, as_object

Judged = dict[str, bool]  # by label name, whether it applies


def label_set(ledger: Ledger) -> Json:
    """As the page's forms offer them."""
    config = ledger.config
    labels = [
        {
            "name": name,
            "description": config.label_descriptions.get(name, ""),
            "keywords": config.label_keywords.get(name, ()),
        }
        for name in config.labels
    ]
    return {"labels": labels, "rules": _rules(ledger)}


def _rules(ledger: Ledger) -> list[Json]:
    return [rule.written._asdict() for rule in ledger.labels.current.rules.each]


class QueryLabels:
    """Without a ledger, or for a query that it does not know, they are the query's own."""

    def __init__(self, query: QueryFields, ledger: Ledger | None) -> None:
        self._query, self._ledger, self._asked_at = query, None, 0
        if ledger and (first := ledger.queries.get(query["id"])):
            is_repeat = (query.get("round") or 1) > 1 + ledger.erased.past_rounds(query["id"])
            asked = ledger.repeats.get(query["id"], first) if is_repeat else first
            self._ledger, self._asked_at = ledger, asked.asked.revision

    @property
    def revision(self) -> int | None:
        return self._ledger.revision if self._ledger else None

    @property
    def names(self) -> list[str]:
        return list(self._ledger.labels.current.names if self._ledger else self._query["label_set"])

    def query(self) -> QueryFields:
        """With the present labels, descriptions, keywords and rules."""
        if (ledger := self._ledger) is None:
            return self._query
        now = self.renames()
        suggested, odds = self._query.get("suggested"), as_object(self._query.get("probabilities"))
        suggested = suggested if isinstance(suggested, list) else []
        return self._query | {
            "label_set": self.names,
            "suggested": [now[name] for name in map(str, suggested) if name in now],
            "probabilities": {now[name]: p for name, p in odds.items() if name in now},
            "rules": _rules(ledger),
            "label_descriptions": ledger.config.label_descriptions,
            "label_keywords": {n: list(each) for n, each in ledger.config.label_keywords.items()},
        }

    def names_at(self, revision: int | None) -> list[str]:
        """None stands for the revision that the query was asked with."""
        if self._ledger is None:
            return self.names
        revisions = self._ledger.labels.revisions
        return list(revisions.get(revision or 0, revisions[self._asked_at]).names)

    def renames(self, revision: int | None = None) -> dict[str, str]:
        """The present name of each label of that revision that is not retired."""
        if self._ledger is None:
            return {name: name for name in self.names}
        history = self._ledger.labels
        then = history.revisions.get(revision or 0, history.revisions[self._asked_at])
        pairs = then.by_name.items()
        return {name: history.latest_names[n] for name, n in pairs if n in history.current.every}

    def judged(self, said: Iterable[str] | Mapping[str, bool] | None, at: int | None) -> Judged:
        """What an answer to the labels of revision `at` says of the present ones."""
        if said is None:
            return {}
        if not isinstance(said, Mapping):
            said = dict.fromkeys(self.names_at(at), False) | dict.fromkeys(said, True)
        now = self.renames(at)
        return {now[name]: applies for name, applies in said.items() if name in now}

    def named(self, judgement: Judgement) -> Judged:
        return self._ledger.labels.current.judged(judgement) if self._ledger else {}

    def is_whole(self, judged: Judged) -> bool:
        """Every label is judged, or follows from the rules."""
        if self._ledger is None or judged.keys() >= set(self.names):
            return judged.keys() >= set(self.names)
        labels = self._ledger.labels.current
        present = frozenset(labels.by_name[name] for name, applies in judged.items() if applies)
        completed = labels.rules.completed(
            present, frozenset(map(labels.by_name.__getitem__, judged))
        )
        return completed is not None and completed[1] >= labels.every
