import json

import numpy as np
import pytest

from askwise.service import ActiveLearner
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance
from askwise.service.core.selection.word_counter import WordCounter
from askwise.service.core.state.entries import Surveyed, Unreadable, decode_entry, encode_entry
from askwise.service.core.state.ledger import Outcome
from askwise.service.storage.archive import read_archive
from support.chat import LABELS, comments
from support.journal import Folding, asked, configured

GOOD = {"v": 2, "type": "surveyed", "texts": 9, "words": [4, 7], "counts": [2, 9]}
GOOD["lengths"] = [1.5, 2.0]


def pool(texts):
    return Batch.of([Instance(str(row), text=text) for row, text in enumerate(texts)])


def test_small_pools_are_counted_together_and_a_word_of_one_text_is_left_out():
    counter, ledger = WordCounter(), Folding(survey=True).ledger
    due = [counter.propose(pool([f"hello number{n}"]), ledger) for n in range(256)]
    [survey] = due.pop()
    assert not any(due)
    assert (survey.texts, survey.counts, survey.lengths) == (256, (256,), (round(np.log(4), 3),))


def test_a_stream_without_text_has_no_survey():
    vectors = Batch.of_vectors(list(map(str, range(300))), np.ones((300, 2)))
    assert WordCounter().propose(vectors, Folding(survey=True).ledger) == []


@pytest.mark.parametrize("survey", [True, False])
def test_a_saved_learner_holds_counted_words_only_if_it_surveys(tmp_path, survey):
    texts, path = comments(400)[0], tmp_path / "learner"
    ActiveLearner(LABELS, survey=survey).save(path)
    learner = ActiveLearner.load(path)
    learner.query(texts[:300])
    learner.query(texts[300:])
    learner.save(path)
    saved = read_archive(path)
    counted = saved.ledger.surveyed_texts, saved.notes["surveyor"]["texts"]
    assert counted == ((300, 100) if survey else (0, 0))


def test_surveys_grow_and_then_end():
    counter, folding, some = WordCounter(), Folding(survey=True), pool(comments(300)[0])
    for _ in range(200):
        for entry in counter.propose(some, folding.ledger):
            assert folding.fold(entry) is Outcome.ACCEPTED
    assert len(folding.ledger.surveys) < 25
    assert 32_768 <= folding.ledger.surveyed_texts < 42_000
    assert folding.fold(entry) is Outcome.NOT_DUE


def test_the_fold_bounds_the_surveys_of_a_faulty_writer():
    folding = Folding(survey=True)
    outcomes = [folding.fold(Surveyed(1, (), (), ())) for _ in range(100)]
    assert outcomes.count(Outcome.ACCEPTED) == 64


@pytest.mark.parametrize("room", [None, 20_000, 500])
def test_rule_1_a_survey_fits_its_room(room):
    wordy = " ".join(f"w{number}" for number in range(5000))
    [entry] = WordCounter().propose(pool([wordy] * 256), Folding(survey=True).ledger, room)
    assert entry.words and len(encode_entry(entry)) <= (room or 100_000)
    assert decode_entry(encode_entry(entry)) == entry


@pytest.mark.parametrize(
    "fault",
    [
        {"texts": 0},
        {"words": [4]},
        {"words": [4, 4]},
        {"words": [-1, 7]},
        {"words": [4, 2**22]},
        {"counts": [0, 9]},
        {"counts": [2, 10**30]},
        {"lengths": [1.5, float("nan")]},
        {"words": list(range(5000)), "counts": [2] * 5000, "lengths": [1] * 5000},
    ],
    ids=lambda fault: str(fault)[:30],
)
def test_rule_10_a_faulty_survey_is_unreadable(fault):
    assert isinstance(decode_entry(json.dumps(GOOD).encode()), Surveyed)
    assert isinstance(decode_entry(json.dumps(GOOD | fault).encode()), Unreadable)


def test_only_a_survey_and_turning_surveys_off_need_later_formats():
    first = {"edition": 1, "word_vectors": "off", "label_drift": False}
    on, off = (configured(survey=survey, **first) for survey in (True, False))
    entries = [on, asked("x"), Surveyed(1, (), (), ()), off]
    assert [json.loads(encode_entry(entry))["v"] for entry in entries] == [1, 1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 40])
def test_a_saved_learner_goes_on_as_one_that_never_stopped(tmp_path, window):
    texts, Y = comments(900)
    steady, resumed = (ActiveLearner(LABELS, 0.1, window=window, survey=True) for _ in range(2))
    for start in range(0, len(texts), 100):
        ids = steady.query(texts[start : start + 100])
        assert resumed.query(texts[start : start + 100]) == ids
        for learner in (steady, resumed):
            learner.teach(ids, Y[ids])
        resumed.save(tmp_path / "learner")
        resumed = ActiveLearner.load(tmp_path / "learner")
    assert len(resumed._ledger.surveys) == 3
    np.testing.assert_allclose(resumed.predict_proba(texts), steady.predict_proba(texts), atol=1e-4)
