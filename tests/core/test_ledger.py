import json

import pytest

from askwise.service.core.state.entries import (
    Configured,
    Expired,
    FutureFormat,
    decode_entry,
    encode_entry,
)
from askwise.service.core.state.ledger import Ledger, Outcome
from support.journal import Folding, answered, asked, configured, vector


@pytest.fixture
def folding():
    folding = Folding()
    folding.fold(asked("x"))
    return folding


def test_an_id_is_asked_for_once(folding):
    folding.fold(answered("seed", instance=vector("seed")))
    assert folding.fold(asked("x")) is Outcome.SUPERSEDED
    assert folding.fold(asked("seed")) is Outcome.SUPERSEDED
    assert folding.ledger.account.spent == 1


def test_a_list_denies_the_rest_and_an_object_judges_only_its_own(folding):
    folding.fold(answered("x", ["a"]))
    folding.fold(answered("y", ["a"], absent=("b",), instance=vector("y")))
    assert folding.labelled_set() == [[1, 0, 0], [1, 0, None]]
    assert not folding.ledger.pending


def test_rule_3_a_replayed_answer_does_not_undo_a_correction(folding):
    first, correction = answered("x", ["a"], at=1), answered("x", ["b"], at=2)
    outcomes = [folding.fold(entry) for entry in (first, correction, first, correction)]
    assert outcomes == [Outcome.ACCEPTED] * 2 + [Outcome.SUPERSEDED] * 2
    assert folding.labelled_set() == [[0, 1, 0]]
    assert folding.ledger.examples.version == 2


def test_an_answer_sent_twice_is_learned_once(folding):
    folding.fold(answered("x", ["a"], at=1))
    folding.fold(answered("x", ["a"], at=2))
    assert folding.ledger.examples.version == 1


def test_a_skip_withdraws_the_annotators_answer(folding):
    folding.fold(answered("x", ["a"], at=1))
    folding.fold(answered("x", absent=(), at=2))
    assert folding.labelled_set() == []


def test_annotators_vote_by_label_and_weight(folding):
    folding.fold(answered("x", ["a", "b"], by="llm"))
    folding.fold(answered("x", ["a"], by="team"))
    assert folding.labelled_set() == [[1, None, 0]]
    folding.fold(configured(2, annotator_weights={"llm": 0.5}))
    assert folding.labelled_set() == [[1, 0, 0]]


def test_a_label_added_later_is_unknown_for_older_queries(folding):
    folding.fold(configured(2, labels=("d", "a", "b")))
    folding.fold(answered("x", ["a", "c"], revision=1))
    assert folding.labelled_set() == [[None, 1, 0]]


def test_a_label_keeps_its_answers_through_a_rename_and_a_retirement(folding):
    folding.fold(answered("x", ["a"]))
    folding.fold(configured(2, labels=("z", "c"), renames={"a": "z"}))
    assert folding.labelled_set() == [[1, 0]]
    folding.fold(configured(3, labels=("a", "b", "z")))
    assert folding.labelled_set() == [[None, 0, 1]]


def test_rule_5_only_a_higher_revision_wins(folding):
    assert folding.fold(configured(3, budget="5")) is Outcome.ACCEPTED
    assert folding.fold(configured(3, budget="9")) is Outcome.SUPERSEDED
    assert folding.fold(configured(2, budget="9")) is Outcome.SUPERSEDED
    assert folding.ledger.config.budget == ("5",)


def test_rule_5_a_format_from_the_future_halts():
    with pytest.raises(FutureFormat, match="upgrade askwise"):
        decode_entry(b'{"v": 99, "type": "anything"}')


def test_rule_6_time_never_steps_back():
    folding = Folding(budget="1/second", query_ttl=1)
    folding.fold(Expired("nothing"), time=5000)
    folding.fold(asked("x"), time=0)
    assert folding.fold(asked("y"), time=5999) is Outcome.OVER_BUDGET
    assert folding.fold(Expired("x"), time=5999) is Outcome.NOT_DUE
    assert folding.fold(Expired("x"), time=6000) is Outcome.ACCEPTED


def test_a_new_query_ttl_reaches_pending_queries():
    folding = Folding()
    folding.fold(asked("x"), time=5000)
    config = folding.ledger.config.model_copy(update={"query_ttl": 2.0})
    entry = decode_entry(encode_entry(Configured(2, config)))
    folding.fold(entry, time=6000)
    assert folding.ledger.pending["x"].expires == folding.ledger.queries.first["x"].expires == 7000
    assert folding.fold(Expired("x"), time=7000) is Outcome.ACCEPTED


def test_a_late_answer_is_still_learned():
    folding = Folding(query_ttl=0)
    for entry in (asked("x"), Expired("x"), answered("x", ["c"])):
        assert folding.fold(entry) is Outcome.ACCEPTED
    assert folding.labelled_set() == [[0, 0, 1]]


def test_rule_10_a_wrong_width_is_ignored(folding):
    assert folding.fold(asked("y", width=3)) is Outcome.WRONG_WIDTH
    assert folding.fold(answered("y", instance=vector("y", 3))) is Outcome.WRONG_WIDTH


@pytest.mark.parametrize("features", [[1, float("nan")], [1, 1e300], {"a": float("inf")}, ["1"]])
def test_rule_10_unusable_features_are_ignored(folding, features):
    entry = json.loads(encode_entry(asked("y")))
    entry["instance"]["features"] = features
    assert folding.fold(decode_entry(json.dumps(entry).encode())) is Outcome.UNREADABLE


@pytest.mark.parametrize("record", [None, b"", b"\xff", b"[]", b'{"v": 1}', b'{"type": "asked"}'])
def test_a_foreign_record_is_passed_over(folding, record):
    assert folding.fold(decode_entry(record)) is Outcome.UNREADABLE
    assert folding.ledger.offset == 3


def test_nothing_is_accepted_before_a_configuration():
    assert Ledger().fold(0, 0, asked("x")) is Outcome.UNKNOWN_REVISION
