"""The state of each id's query: one record, which changes only by the table of transitions.

An id is asked for in rounds: first by the strategy or as an audit, and perhaps again for a second
opinion or a review. Each round spends one unit of the budget. The state is that of the latest.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from enum import StrEnum, auto
from typing import NamedTuple, TypeAlias

from askwise.service.core.state.entries import Asked, Check, Reason


class State(StrEnum):
    UNASKED = auto()
    OPEN = auto()
    HALF_JUDGED = auto()  # some labels have been judged, and the others are still wanted
    REFERRED = auto()  # the annotator who answers first has replied, and people are to follow
    EXPIRED = auto()  # it holds no slot any more, but its answer is still learned
    CLOSED = auto()


class Event(StrEnum):
    ASK = auto()
    STEP = auto()  # an answer that leaves labels to be judged, also after an undo
    LATE_STEP = auto()  # the same, past the round's time limit
    REFER = auto()
    EXPIRE = auto()
    CLOSE = auto()  # by an answer or a skip, or because nothing is left to judge


_S, _E = State, Event
_ALWAYS = {_E.ASK: _S.OPEN, _E.STEP: _S.HALF_JUDGED, _E.CLOSE: _S.CLOSED}
# An event that a state does not list leaves it as it is.
TRANSITIONS: Mapping[State, Mapping[Event, State]] = {
    _S.UNASKED: {_E.ASK: _S.OPEN},
    _S.OPEN: _ALWAYS | {_E.LATE_STEP: _S.HALF_JUDGED, _E.REFER: _S.REFERRED, _E.EXPIRE: _S.EXPIRED},
    _S.HALF_JUDGED: _ALWAYS | {_E.EXPIRE: _S.EXPIRED},
    _S.REFERRED: _ALWAYS | {_E.LATE_STEP: _S.EXPIRED},
    _S.EXPIRED: _ALWAYS | {_E.REFER: _S.REFERRED},
    _S.CLOSED: _ALWAYS | {_E.LATE_STEP: _S.EXPIRED, _E.REFER: _S.REFERRED},
}
PENDING = frozenset({State.OPEN, State.HALF_JUDGED, State.REFERRED})


# Who has replied to a round, with the numbers of the labels that they judged for it.
Steps: TypeAlias = Mapping[str | None, frozenset[int]]
_NO_STEPS: Steps = {}


class Round(NamedTuple):
    asked: Asked
    offset: int
    time: int
    expires: int | None


class Query(NamedTuple):
    """Retracting an answer changes none of this, or it could refund the rounds that followed."""

    state: State = State.UNASKED
    rounds: tuple[Round, ...] = ()
    steps: Steps = _NO_STEPS
    again: Reason | None = None  # why another round is wanted
    for_others: bool = False  # a review is not for those who have answered
    check: Check | None = None  # who answered first, once it is decided whether people follow

    @property
    def first(self) -> Round | None:
        """An example that came unasked has none, even if it was reviewed."""
        return self.rounds[0] if self.rounds and self.rounds[0].asked.round == 1 else None

    @property
    def repeat(self) -> Round | None:
        """The latest round, if it asks again."""
        return self.rounds[-1] if self.rounds and self.rounds[-1].asked.round > 1 else None

    @property
    def next_repeat(self) -> int:
        return self.rounds[-1].asked.round + 1 if self.rounds else 2

    @property
    def is_unanswered(self) -> bool:
        return self.state in PENDING or self.state is State.EXPIRED

    @property
    def is_half_judged(self) -> bool:
        return self.is_unanswered and any(self.steps.values())

    def round_for(self, annotator: str | None) -> Round | None:
        """The one that an answer is for, if it does not say."""
        repeat = self.repeat
        return repeat if repeat and annotator not in repeat.asked.not_for else self.first

    def after(self, event: Event, steps: Steps | None = None) -> "Query":
        state = TRANSITIONS[self.state].get(event, self.state)
        return Query(state, self.rounds, self.steps if steps is None else steps, *self[3:])

    def asked(self, round_: Round) -> "Query":
        state = TRANSITIONS[self.state][Event.ASK]
        return Query(state, (*self.rounds, round_), _NO_STEPS, None, *self[4:])


_UNASKED = Query()


class Queries:
    """The records, and indexes that `put` keeps in step with them. Each is oldest first."""

    def __init__(self) -> None:
        self._by_id: dict[str, Query] = {}
        self.first: dict[str, Round] = {}
        self.pending: dict[str, Round] = {}
        self.expired: dict[str, Round] = {}
        self.wanted: dict[str, Reason] = {}
        self.untouched = 0  # the open ones, which alone count towards `max_pending`
        self.replies = Counter[tuple[str | None, bool]]()  # by annotator, and if they judged any

    def of(self, id_: str) -> Query:
        return self._by_id.get(id_, _UNASKED)

    def unanswered(self) -> Iterator[tuple[str, Query]]:
        """The expired ones come last."""
        return ((id_, self._by_id[id_]) for ids in (self.pending, self.expired) for id_ in ids)

    def put(self, id_: str, query: Query) -> None:
        before, self._by_id[id_] = self._by_id.get(id_, _UNASKED), query
        state = query.state
        self.untouched += (state is State.OPEN) - (before.state is State.OPEN)
        if query.rounds is not before.rounds and (first := query.first):
            self.first[id_] = first
        if state in PENDING:
            self.pending[id_] = query.rounds[-1]
        else:
            self.pending.pop(id_, None)
        if state is State.EXPIRED:
            self.expired[id_] = query.rounds[-1]
        elif self.expired:
            self.expired.pop(id_, None)
        if query.again:
            self.wanted[id_] = query.again
        elif before.again:
            del self.wanted[id_]
        if len(query.rounds) == len(before.rounds):
            for annotator, judged in before.steps.items():
                self.replies[annotator, bool(judged)] -= 1
            for annotator, judged in query.steps.items():
                self.replies[annotator, bool(judged)] += 1

    def drop(self, id_: str) -> None:
        self.put(id_, _UNASKED)
        self.first.pop(id_, None)

    def copy(self) -> "Queries":
        twin = Queries()
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        return twin
