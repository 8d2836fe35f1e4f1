"""All that is known of one query: its present labels, and what each person has said of it."""

from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Vote
from askwise.service.oracles.history import Said
from askwise.service.oracles.session import Session
from askwise.service.oracles.web.labels import Judged, QueryLabels
from askwise.service.serialization.read_queries import (
    QueryFields,
    is_asked_again,
    key_of,
    may_answer,
)
from askwise.service.serialization.write_replies import Reply


class Sheet:
    """The ledger has the last word, except on replies that no worker has recorded yet."""

    def __init__(self, query: QueryFields, session: Session, ledger: Ledger | None) -> None:
        self.key, self.labels = key_of(query), QueryLabels(query, ledger)
        self._query, self._session = query, session
        self._ledger = ledger if self.labels.revision else None
        self._said = {
            annotator: [said for said in replies if not session.erasures.is_erased(said.key)]
            for annotator, replies in session.said_of(self.key.id).items()
        }

    @property
    def was_asked_again(self) -> bool:
        """Then a plain skip takes nothing back."""
        rounds = {said.key.round for replies in self._said.values() for said in replies}
        repeated = self._ledger is not None and self.key.id in self._ledger.repeats
        return is_asked_again(self._query) or repeated or len(rounds) > 1

    @property
    def is_overruled(self) -> bool:
        """The stream has closed it by a ruling from elsewhere, such as a correction in History."""
        ledger, id_ = self._ledger, self.key.id
        if ledger is None or id_ in ledger.pending or id_ in ledger.half_judged:
            return False
        asked_at = ledger.repeats.get(id_, ledger.queries[id_]).time
        example = ledger.examples.by_id.get(id_)
        return any(
            vote.overrules
            and vote.source.timestamp >= asked_at
            and all(said.offset != vote.source.offset for said in self._said.get(name or "", ()))
            for name, vote in (example.votes if example else {}).items()
        )

    def is_for(self, annotator: str) -> bool:
        """A second opinion is not for one who has joined the first since it was asked for."""
        joined = self._query.get("reason") == "second-opinion" and any(
            said.verdict is not None and said.key.round < self.key.round
            for said in self._said.get(annotator, ())
        )
        return may_answer(self._query, annotator) and not joined

    def standing(self, annotator: str) -> Judged:
        """The person's answer for the instance, from whichever round or source."""
        replies, vote = self._said.get(annotator, []), self._vote(annotator)
        for said in reversed(replies):
            if vote and _is_recorded(said, vote, replies):
                break
            declines = said.verdict is None and not said.withdraws and self.was_asked_again
            if not declines:
                return self.labels.judged(said.verdict, said.revision)
        counted = self._ledger.examples.by_id[self.key.id].votes if self._ledger and vote else {}
        return self.labels.named(counted[annotator].judgement) if annotator in counted else {}

    def overrules(self, annotator: str) -> bool:
        vote = self._vote(annotator)
        return vote is not None and vote.overrules

    def own(self, annotator: str) -> Judged:
        """The part of their standing answer that they gave for this query."""
        if (said := self.latest(annotator)) is None:
            return {}
        standing = self.standing(annotator)
        given = said.verdict if said.stepped is None else dict.fromkeys(said.stepped, True)
        names = self.labels.judged(given, said.revision)
        return {name: standing[name] for name in names if name in standing}

    def judged(self, but: str | None = None) -> Judged:
        """For this query, by everyone or everyone else."""
        given = [self.own(annotator) for annotator in self._said if annotator != but]
        return {name: applies for each in given for name, applies in each.items()}

    def latest(self, annotator: str) -> Said | None:
        replies = reversed(self._said.get(annotator, []))
        return next((said for said in replies if said.key == self.key), None)

    def has(self, reply: Reply) -> bool:
        """Whether the reply says only what its annotator has said already."""
        annotator = reply.annotator or ""
        if (said := self.latest(annotator)) is None:
            return False
        if reply.verdict is None or said.verdict is None:
            return reply.verdict == said.verdict
        given = self.labels.judged(reply.verdict, reply.revision)
        return given == self.standing(annotator) and self.own(annotator).keys() == set(
            reply.stepped or given
        )

    def _vote(self, annotator: str) -> Vote | None:
        example = self._ledger.examples.by_id.get(self.key.id) if self._ledger else None
        return example.heard.get(annotator) if example else None


def _is_recorded(said: Said, vote: Vote, replies: list[Said]) -> bool:
    """Or replaced. The page's replies for an id share a partition, so those need no clock."""
    if any(each.offset == vote.source.offset for each in replies):
        return vote.source.offset >= said.offset
    return vote.source.timestamp >= said.timestamp
