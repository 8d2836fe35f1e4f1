"""What becomes of a query once someone replies: it closes, goes on to people, or is asked again.

This is a part of `Ledger.fold`, and nothing else may call it.
"""

from typing import TYPE_CHECKING
from zlib import crc32

from askwise.service.core.state.entries import Answered, Check, Reason
from askwise.service.core.state.queries import Event, Query
from askwise.service.core.state.routing import Route, route
from askwise.service.core.state.votes import NOTHING, Judgement

if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger


def check_in_force(ledger: "Ledger") -> Check | None:
    first = ledger.config.web_after
    return Check(first, ledger.config.web_after_share) if first else None


def take_reply(ledger: "Ledger", entry: Answered, judgement: Judgement) -> None:
    """To the latest round of its query. The vote has been counted."""
    query = _replied(ledger, ledger.queries.of(entry.id), entry, judgement)
    ledger.queries.put(entry.id, _with_second_opinion(ledger, entry.id, query))


def close_whole(ledger: "Ledger") -> None:
    """A half-judged query may lack nothing any more, by a new rule or a retired label."""
    for id_, query in list(ledger.queries.unanswered()):
        if query.is_half_judged:
            heard, judged = ledger.examples.by_id[id_].heard, NOTHING
            for annotator in query.steps.keys() & heard.keys():
                judged = heard[annotator].judgement.only(query.steps[annotator]).over(judged)
            if ledger.is_whole(judged):
                ledger.queries.put(id_, _with_second_opinion(ledger, id_, query.after(Event.CLOSE)))


def route_earlier_answers(ledger: "Ledger", first: str) -> None:
    """It makes no difference whether the first annotator or people are started first."""
    for id_, example in ledger.examples.by_id.items():
        query = ledger.queries.of(id_)
        if query.steps.keys() == {first} and not query.check and first in example.heard:
            ledger.queries.put(id_, _routed(ledger, query, example.heard[first].judgement))


def _replied(ledger: "Ledger", query: Query, entry: Answered, judgement: Judgement) -> Query:
    if entry.annotator == ledger.config.web_after and check_in_force(ledger):
        return _routed(ledger, query, judgement) if query.is_unanswered else query
    judged = judgement.judged
    if entry.stepped is not None:
        judged &= {ledger.labels.number(name, entry.revision) for name in entry.stepped}
    event, expires = Event.CLOSE, query.rounds[-1].expires
    if entry.unfinished:
        event = Event.STEP if expires is None or ledger.time < expires else Event.LATE_STEP
    return query.after(event, {**query.steps, entry.annotator: judged})


def _routed(ledger: "Ledger", query: Query, answer: Judgement) -> Query:
    """After the first annotator's answer. What people have begun stays theirs."""
    first, share = ledger.config.web_after, ledger.config.web_after_share
    steps = {name: judged for name, judged in query.steps.items() if name != first}
    query = query._replace(steps=steps, check=query.check or check_in_force(ledger))
    if not steps and route(query.rounds[-1].asked, answer, ledger.labels, share) is Route.TRUSTED:
        return query.after(Event.CLOSE)
    return query.after(Event.REFER)._replace(again=_unless_second_opinion(query))


def _with_second_opinion(ledger: "Ledger", id_: str, query: Query) -> Query:
    """One is wanted for a share of the first rounds that close with a single opinion."""
    if not (query.again or ledger.config.second_opinions):
        return query
    if query.is_unanswered:
        return query._replace(again=_unless_second_opinion(query))
    if query.repeat or not ledger.config.second_opinions:
        return query
    votes = ledger.examples.by_id[id_].heard.values()
    is_alone = sum(bool(vote.judgement.judged) for vote in votes) == 1
    if is_alone and crc32(id_.encode()) < ledger.config.second_opinions * 2**32:
        return query._replace(again=query.again or "second-opinion")
    return query._replace(again=_unless_second_opinion(query))


def _unless_second_opinion(query: Query) -> Reason | None:
    return None if query.again == "second-opinion" else query.again
