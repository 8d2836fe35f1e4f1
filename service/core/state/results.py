"""Which revision of its result each id in the journal has, and whose result still waits.

A revision is the offset of the entry that last changed the result, so it only rises, and every
worker comes to the same. An instance that was passed over is in no entry: see `revision`.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, Literal, TypeAlias

from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import (
    Answered,
    Asked,
    Configured,
    Entry,
    Expired,
    Overdue,
    Retracted,
)
from askwise.service.core.state.examples import Example
from askwise.service.core.state.queries import PENDING, State
from askwise.service.core.state.taking_back import changed_by

if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger

Origin: TypeAlias = Literal["model", "oracle", "person", "no-budget", "no-answer", "erased"]


class Results:
    """The fold calls it after each accepted entry. It stays empty while the stream has none."""

    def __init__(self) -> None:
        self.is_on = self.was_on = False
        self.waiting: dict[str, int] = {}  # when each was asked for, oldest first
        self._latest: dict[str, tuple[int, object]] = {}  # a revision, and what it says
        self._changes: list[tuple[int, str]] = []
        self._config = StreamConfig()

    def revision(self, id_: str, ledger: "Ledger") -> int:
        """That of one that was passed over is 0, or else where its id was readmitted."""
        return self._latest[id_][0] if id_ in self._latest else ledger.erased.offset_of(id_)

    def changed_since(self, offset: int) -> list[str]:
        later = self._changes[bisect_left(self._changes, (offset, "")) :]
        return list(dict.fromkeys(id_ for _, id_ in later))

    def overdue(self, now: int, wait: float | None) -> list[str]:
        if wait is None or not self.waiting:
            return []
        return list(takewhile(lambda id_: self.waiting[id_] + 1000 * wait <= now, self.waiting))

    def follow(self, entry: Entry, ledger: "Ledger") -> None:
        if isinstance(entry, Configured):
            self._configure(ledger)
        if not self.is_on:
            return
        match entry:
            case Asked() if (id_ := entry.instance.id) not in self._latest:
                self.waiting[id_] = ledger.time
            case Answered() | Expired():
                self._revise([entry.id], ledger)
            case Overdue():
                self._release(self.overdue(ledger.time, ledger.config.result_wait), ledger)
            case Retracted():
                # The past was rewritten, so it no longer tells what these results were before.
                tests = changed_by(entry), changed_by(replace(entry, undo=not entry.undo))
                answers = (e for _, _, e in ledger.accepted if isinstance(e, Answered))
                self._release([e.id for e in answers if any(test(e) for test in tests)], ledger)

    def _configure(self, ledger: "Ledger") -> None:
        """Other names, weights or rules may change any result."""
        config = ledger.config
        was_on, self.is_on = self.is_on, config.results or config.agreement is not None
        self.was_on |= self.is_on
        if not was_on:
            self._latest = {}
            self.waiting = {id_: first.time for id_, first in ledger.queries.first.items()}
        before, self._config = self._config, config
        if not self.is_on:
            self.waiting, self._changes = {}, []
            return
        ruled_alike = (before.rules, before.single_label) == (config.rules, config.single_label)
        if not ruled_alike or not {*before.labels} <= {*config.labels}:
            # The journal does not tell which labels the model filled in.
            for id_, example in ledger.examples.by_id.items():
                if not ledger.is_whole(example.consensus):
                    self._latest.pop(id_, None)
        self._revise([*ledger.queries.first, *ledger.examples.by_id], ledger)

    def _release(self, ids: Iterable[str], ledger: "Ledger") -> None:
        for id_ in ids:
            self.waiting.pop(id_, None)
            self._latest.pop(id_, None)
        self._revise(ids, ledger)

    def _revise(self, ids: Iterable[str], ledger: "Ledger") -> None:
        for id_ in ids:
            example, labels = example_of(id_, ledger), ledger.labels.current
            if id_ in self.waiting:
                # People who are to check a whole answer do not hold it up. They may revise it.
                state = ledger.queries.of(id_).state
                is_whole = example and ledger.is_whole(example.consensus)
                if state in PENDING and not (is_whole and state is State.REFERRED):
                    continue
                del self.waiting[id_]
            first = ledger.first_query(id_)
            present, judged = example.consensus if example else (frozenset[int](),) * 2
            guessed = ledger.predicted(first) - judged if first else frozenset()
            says = origin_of(example), labels.named(present | guessed), judged
            if id_ not in self._latest or self._latest[id_][1] != says:
                self._latest[id_] = ledger.offset - 1, says
                self._changes.append((ledger.offset - 1, id_))


def example_of(id_: str, ledger: "Ledger") -> Example | None:
    """Answers about a vector of another width are not learned, but they still stand."""
    example = ledger.examples.by_id.get(id_)
    if example and not ledger.fits(example.instance):
        return replace(example, consensus=ledger.examples.voting.consensus(example.votes))
    return example


def origin_of(example: Example | None) -> Origin:
    """Of an id in the journal. Only people sit at a desk, check or overrule."""
    if example is None or not example.consensus.judged:
        return "no-answer"
    votes = (vote for vote in example.votes.values() if vote.judgement.judged)
    return "person" if any(v.at_desk or v.checks or v.overrules for v in votes) else "oracle"
