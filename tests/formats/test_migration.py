"""An old journal folds to what its own release made of it."""

import json
from dataclasses import replace

import pytest

from askwise.service.core.instance import Instance
from askwise.service.core.state.entries import (
    FORMAT_VERSION,
    Excluded,
    Expired,
    Probed,
    encode_entry,
)
from askwise.service.core.state.ledger import Accepted, Ledger, Outcome
from askwise.service.storage.dump import dump_text, fold_dump
from askwise.service.storage.migration import read_entry
from support.journal import answered, asked, configured

EARLY, LATER = {}, {"edition": 2}  # the settings of formats 1 to 3, and of format 4


def settings(revision, **config):
    config = {"labels": ["a"], "budget": ["9"], **config}
    return json.dumps(
        {"v": 1, "type": "configured", "revision": revision, "config": config}
    ).encode()


def old(entry):
    return json.dumps(json.loads(encode_entry(entry)) | {"v": 1}).encode()


def fold(ledger, record, time=0):
    return ledger.fold(ledger.offset, time, read_entry(record, time, ledger))


def compacted(ledger):
    fold_dump(dump_text(ledger.accepted, ledger.offset, ledger.time), fresh := Ledger())
    assert len(fresh.accepted) == len(ledger.accepted)
    return fresh


@pytest.mark.parametrize(
    ("config", "write", "outcome"),
    [
        (EARLY, old, Outcome.ACCEPTED),
        (EARLY, encode_entry, Outcome.REUSED_ID),
        (EARLY | {"label_drift": True}, old, Outcome.REUSED_ID),
        (LATER, old, Outcome.REUSED_ID),
    ],
)
def test_an_answer_with_other_content_counts_only_where_it_once_did(config, write, outcome):
    ledger = Ledger()
    fold(ledger, settings(1, **config))
    fold(ledger, write(answered("x", instance=Instance("x", text="one"))))
    ledger = compacted(ledger)
    assert fold(ledger, write(answered("x", at=2, instance=Instance("x", text="two")))) is outcome
    assert compacted(ledger).instance_of("x").text == "one"


@pytest.mark.parametrize("later_ttl", [60, None])
@pytest.mark.parametrize(("config", "expired"), [(EARLY, 1), (LATER, 0)])
def test_a_query_expired_by_the_time_limit_that_it_was_asked_under(config, expired, later_ttl):
    ledger = Ledger()
    fold(ledger, settings(1, query_ttl=2, max_pending=1, **config))
    fold(ledger, old(asked("x")))
    fold(ledger, settings(2, query_ttl=later_ttl, max_pending=1, **config))
    assert fold(ledger, old(Expired("x")), 1999) is Outcome.NOT_DUE
    fold(ledger, old(Expired("x")), 2000)
    fold(ledger, old(asked("y")), 2000)
    ledger = compacted(ledger)
    assert (ledger.expired, ledger.account.spent) == (expired, 1 + expired)


def test_an_early_stream_gets_the_word_vectors_of_a_new_one_and_a_later_keeps_its_choice():
    for config, expected in (EARLY, configured().config.word_vectors), (LATER, None):
        fold(ledger := Ledger(), settings(1, word_vectors=None, **config))
        assert compacted(ledger).config.word_vectors == expected


def test_a_stored_measurement_may_be_refused_but_no_answer():
    def stored(*entries):
        return dump_text([Accepted(n, 0, each) for n, each in enumerate(entries)], 9, 0)

    fold_dump(
        stored(configured(), Probed(1, 5, 1, 0, 0), Excluded(3, 1, "why")), ledger := Ledger()
    )
    assert (len(ledger.accepted), ledger.offset) == (1, 9)
    with pytest.raises(ValueError, match="entry 1 is not accepted: unknown_id"):
        fold_dump(stored(configured(), answered("x")), Ledger())


def test_every_entry_is_written_in_todays_format():
    for entry in configured(), replace(asked("x"), topic_id="7"), answered("x"), Expired("x"):
        assert json.loads(encode_entry(entry))["v"] == FORMAT_VERSION
