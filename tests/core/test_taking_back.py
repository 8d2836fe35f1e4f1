"""The fold of erasures and retractions."""

import random
from dataclasses import replace

import pytest

from askwise.service.core.state.entries import (
    Doubted,
    Erased,
    Excluded,
    Expired,
    Overdue,
    Probed,
    Readmitted,
    Resized,
    Retracted,
    decode_entry,
    encode_entry,
)
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.state.taking_back import id_digests
from support.journal import Folding, answered, asked, vector


def erased(*ids):
    return Erased(id_digests(ids))


def stream(**config):
    folding = Folding(**config)
    for at, (id_, by) in enumerate([("x1", "ann"), ("x2", "bob"), ("x3", "ann")], 1):
        folding.fold(asked(id_))
        folding.fold(answered(id_, "abc"[at - 1], at=at, by=by))
    return folding


def summary(ledger):
    examples = {
        id_: (e.votes, e.retracted, e.consensus) for id_, e in ledger.examples.by_id.items()
    }
    counts = ledger.generation, ledger.retracted, ledger.erased_queries, ledger.expired
    books = (
        list(ledger.queries.first),
        list(ledger.pending),
        [ledger.queries.of(id_).state for id_ in ledger.queries.first],
        ledger.queries.wanted,
    )
    return examples, counts, books, vars(ledger.account), vars(ledger.erased), ledger.progress


def test_an_erased_instance_leaves_only_its_cost():
    folding = stream(budget="4")
    ledger = folding.ledger
    assert folding.fold(erased("x2", "never")) is Outcome.ACCEPTED
    assert folding.labelled_set() == [[1, 0, 0], [0, 0, 1]]
    assert (ledger.account.spent, ledger.erased_queries, ledger.seen({})) == (3, 1, 1000)
    assert b"x2" not in b"".join(encode_entry(entry) for _, _, entry in ledger.accepted)
    late = [asked("x2"), asked("never"), answered("x2", "a", at=9, instance=vector("x2"))]
    assert {folding.fold(entry) for entry in late} == {Outcome.ERASED}
    assert folding.fold(erased("x2")) is Outcome.SUPERSEDED


def test_a_readmitted_id_takes_only_what_was_sent_since():
    folding = stream()
    folding.fold(erased("x2"))
    assert folding.fold(Readmitted(id_digests(["x1"])), 50) is Outcome.SUPERSEDED
    assert folding.fold(Readmitted(id_digests(["x2"])), 50) is Outcome.ACCEPTED
    assert folding.fold(asked("x2")) is Outcome.ERASED  # from a worker that was behind
    assert folding.fold(replace(asked("x2"), erasures=1)) is Outcome.ACCEPTED
    assert folding.fold(answered("x2", "a", at=49)) is Outcome.ERASED
    assert folding.fold(answered("x2", "a", at=50)) is Outcome.ACCEPTED


@pytest.mark.parametrize(
    "which", [{"annotators": ("bob",)}, {"since": 2, "until": 3}, {"digests": id_digests(["x2"])}]
)
def test_a_retraction_can_be_undone(which):
    folding = stream()
    before = folding.labelled_set()
    assert folding.fold(Retracted(**which)) is Outcome.ACCEPTED
    assert (folding.labelled_set(), folding.ledger.pending) == ([before[0], before[2]], {})
    assert folding.fold(Retracted(**which)) is Outcome.SUPERSEDED
    assert folding.fold(answered("x2", "b", at=2, by="bob")) is Outcome.SUPERSEDED  # read again
    assert folding.fold(Retracted(**which, undo=True)) is Outcome.ACCEPTED
    assert (folding.labelled_set(), folding.ledger.retracted) == (before, 0)


def test_retracting_a_correction_lets_the_earlier_answer_stand():
    folding = stream()
    before = folding.labelled_set()
    folding.fold(answered("x1", "c", at=7, by="ann"))
    folding.fold(Retracted(since=7))
    assert folding.labelled_set() == before


def test_what_names_a_row_follows_it_or_is_dropped():
    folding = stream()
    folding.fold(Probed(1, 2, 1, 0.5, 0.1))
    folding.fold(Excluded(2, 1, "too long"))
    folding.fold(erased("x1"))
    assert (folding.ledger.examples.set_aside(), folding.ledger.probes) == ({"x3": "too long"}, [])
    assert folding.fold(Excluded(0, 1, "found by the old model")) is Outcome.SUPERSEDED


@pytest.mark.parametrize("seed", range(20))
def test_the_accepted_entries_fold_to_the_same_ledger_and_nothing_else_is_lost(seed):
    rng, folding = random.Random(seed), Folding(second_opinions=0.5, max_pending=4, query_ttl=0.01)
    ledger, spent = folding.ledger, 0
    for time in range(1, 300):
        id_, by = f"x{rng.randrange(30)}", rng.choice(["ann", "bob", None])
        answer = answered(id_, rng.choice("abc"), at=time, by=by)
        kinds = [
            replace(
                asked(id_, round=ledger.queries.of(id_).next_repeat if ledger.knows(id_) else 1),
                erasures=ledger.erased.times(id_),
            ),
            answer,
            replace(answer, instance=vector(id_)),
            Doubted(id_),
            Expired(id_),
            erased(id_),
            Readmitted(id_digests([id_])),
            Retracted((by,), rng.randrange(time), undo=rng.random() < 0.4),
        ]
        [entry] = rng.choices(kinds, [10, 10, 1, 2, 4, 1, 2, 1])
        before = len(ledger.accepted), list(ledger.pending), dict(ledger.queries.wanted)
        if folding.fold(entry, time) is Outcome.ACCEPTED:
            spent += entry.type == "asked"
            if entry.type == "retracted":
                assert (
                    len(ledger.accepted) - 1,
                    list(ledger.pending),
                    ledger.queries.wanted,
                ) == before
    again = Ledger()
    for offset, time, entry in ledger.accepted:
        assert again.fold(offset, time, decode_entry(encode_entry(entry))) is Outcome.ACCEPTED
    assert summary(again) == summary(ledger)
    assert ledger.account.spent == spent


@pytest.mark.parametrize("seed", range(40))
def test_a_replay_that_puts_off_its_erasures_comes_to_the_same_ledger(seed):
    rng, config = random.Random(seed), {"max_pending": 3, "query_ttl": 0.01, "results": True}
    config |= {"second_opinions": 0.5, "result_wait": 0.004, "web_after": [None, "ann"][seed % 2]}
    live, replayed = Folding(**config), Folding(**config)
    ledger, entries = live.ledger, []
    for time in range(1, 400):
        id_, by = f"x{rng.randrange(5 + seed)}", rng.choice(["ann", "bob", None])
        answer, width = answered(id_, rng.choice("abc"), at=time, by=by), rng.choice([2, 2, 2, 3])
        round_ = ledger.queries.of(id_).next_repeat if ledger.knows(id_) else 1
        row = rng.randrange(ledger.examples.version + 2)
        kinds = {
            replace(answer, instance=vector(id_, width)): 2,
            answer: 30,
            Doubted(id_): 4,
            Expired(id_): 8,
            Overdue(): 6,
            Probed(row, row + 1, 1, 0.0, 0.0): 4,
            erased(id_): 8,
            Readmitted(id_digests(f"x{rng.randrange(5 + seed)}" for _ in range(9))): 6,
            Excluded(row, 1, "it raises", ledger.generation): 0.5,
            Retracted((by,), rng.randrange(time), undo=rng.random() < 0.4): 0.5,
            Resized(width): 0.3,
        }
        query = replace(asked(id_, width=width, round=round_), erasures=ledger.erased.times(id_))
        entries += rng.choices([*kinds, query], [*kinds.values(), 30])
        live.fold(entries[-1], time)
    with replayed.ledger.replaying():
        for time, entry in enumerate(entries, 1):
            replayed.fold(entry, time)
    again = replayed.ledger
    assert again.accepted == ledger.accepted and ledger.erased
    assert summary(again) == summary(ledger)
    assert replayed.labelled_set() == live.labelled_set()
    assert (again.width, again.results.waiting) == (ledger.width, ledger.results.waiting)


def test_a_replay_folds_each_answer_twice_however_many_erasures_follow(monkeypatch):
    folded, fold = [], Ledger.fold
    monkeypatch.setattr(Ledger, "fold", lambda *given: folded.append(given) or fold(*given))
    folding = Folding()
    with folding.ledger.replaying():
        for at in range(200):
            folding.fold(answered(f"x{at}", "a", at=at, instance=vector(f"x{at}")))
            if at > 50 and at % 7 == 0:
                folding.fold(erased(f"x{at // 2}"))
    assert len(folding.ledger.erased) == 21
    assert len(folded) <= 2 * folding.ledger.offset
