"""People who check a function: the vote, the live quality and the function's accuracy."""

import pytest

from askwise.cli.status import accuracy_lines
from askwise.service.core.instance import Instance
from askwise.service.core.reports.accuracy import accuracy
from askwise.service.core.reports.annotations import agreement
from askwise.service.core.reports.quality import quality
from askwise.service.core.selection.repeats import propose_repeats
from askwise.service.core.state.answers import propose_answer
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import (
    Asked,
    Check,
    Configured,
    Doubted,
    Source,
    decode_entry,
    encode_entry,
)
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.routing import is_sampled
from askwise.service.oracles.web.history import disputed
from askwise.service.storage.archive import join_entries, split_entries

CHECK = Check("call", 0.25)


class Stream:
    def __init__(self, **settings):
        self.ledger = Ledger()
        self.fold(
            Configured(1, StreamConfig(labels=["a", "b"], budget=["9999"], drift=False, **settings))
        )

    def fold(self, entry):
        stored = decode_entry(encode_entry(entry))
        assert self.ledger.fold(self.ledger.offset, 0, stored) == "accepted"

    def ask(self, id, reason="strategy"):
        self.fold(Asked(Instance(id, text=id), reason, 0, 0, {}, 1, 1, ("a",), {"a": 0.6}, 1))

    def answer(self, id, said, annotator="call"):
        source, checks = Source(0, 0, self.ledger.offset), None if annotator == "call" else CHECK
        self.fold(propose_answer(self.ledger, id, said, annotator, source, checks=checks))

    def verdict(self, id):
        return self.ledger.labels.current.judged(self.ledger.examples.by_id[id].consensus)


def test_people_overrule_the_function_and_vote_among_themselves():
    stream = Stream(annotator_weights={"call": 5})
    stream.ask("x")
    stream.answer("x", ["a", "b"])
    stream.answer("x", {"a": False}, "ann")
    assert stream.verdict("x") == {"a": False, "b": True}
    stream.answer("x", ["a"], "bob")
    assert stream.verdict("x") == {"b": False}  # the function breaks no tie
    stream.answer("x", ["b"])
    assert stream.verdict("x") == {"b": False}
    assert {name: row["pairs"] for name, row in agreement(stream.ledger).items()} == {"a": 1}
    stream.answer("x", None, "bob")
    assert stream.verdict("x") == {"a": False, "b": True}
    instances = []
    table = split_entries(stream.ledger.accepted, instances)
    assert list(join_entries(table, instances)) == stream.ledger.accepted


def test_a_check_is_no_dispute_and_stays_one_when_it_is_corrected():
    stream = Stream()
    stream.ask("x")
    stream.answer("x", ["a"])
    stream.answer("x", ["b"], "ann")
    stream.fold(propose_answer(stream.ledger, "x", [], "ann", Source(1, 0, 0)))
    assert stream.verdict("x") == {"a": False, "b": False}
    assert not disputed(stream.ledger, stream.ledger.examples.by_id["x"])


def test_quality_leaves_out_the_audits_that_only_the_function_answered():
    stream = Stream()
    for id in map(str, range(80)):
        stream.ask(id, "audit")
        stream.answer(id, ["b"])
        if int(id) % 2:
            stream.answer(id, ["a"], "ann")
    found = quality(stream.ledger)
    assert (found["audits"], found["micro_f1"]["estimate"]) == (40, 1)


def test_accuracy_weighs_audits_and_the_share_and_ignores_what_was_doubted():
    stream = Stream()
    for n in range(1000):
        id, is_audit, is_wrong = str(n), n < 200, n >= 200 and n % 2
        stream.ask(id, "audit" if is_audit else "strategy")
        stream.answer(id, ["a", "b"] if is_wrong else ["a"])
        if is_audit or is_wrong or is_sampled(id, CHECK.share):
            stream.answer(id, ["a"], "ann")
    found = accuracy(stream.ledger)
    worst, best = found["call"]["labels"].items()
    assert (worst[0], best[1]["accuracy"]["estimate"]) == ("b", 1)
    assert worst[1]["accuracy"]["estimate"] == pytest.approx(0.6, abs=0.05)
    assert list(accuracy_lines(found))[2][1].startswith("b  accuracy 0.")


def test_what_another_has_answered_waits_for_nobody():
    stream = Stream(web_after="call", web_after_share=1)
    stream.ask("x")
    assert stream.ledger.awaits_first_annotator(stream.ledger.queries.of("x"))
    stream.answer("x", ["a"], "ann")
    stream.answer("x", ["b"])
    assert (stream.ledger.pending, stream.verdict("x")) == ({}, {"a": True, "b": False})


@pytest.mark.parametrize(("for_others", "not_for"), [(False, ()), (True, ("call",))])
def test_a_review_can_go_to_others(for_others, not_for):
    stream = Stream()
    stream.ask("x")
    stream.answer("x", ["a"])
    stream.fold(Doubted("x", for_others=for_others))
    [review] = propose_repeats(stream.ledger, 1, 0, {})
    assert (review.reason, review.not_for) == ("review", not_for)
