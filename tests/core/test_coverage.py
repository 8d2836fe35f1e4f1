"""A new stream says when its texts are not English."""

import warnings

import pytest

from askwise.service import ActiveLearner
from support.languages import ENGLISH, FRENCH, GERMAN, HINDI, JAPANESE


def said(learner, texts):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(20):
            learner.query(texts)
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("texts", [GERMAN, FRENCH, JAPANESE, HINDI, ENGLISH + FRENCH + JAPANESE])
def test_other_languages_are_told_of_once(texts):
    [message] = said(ActiveLearner(["a"]), texts)
    assert message.endswith('embedding="multilingual"')


def test_nothing_is_said_of_english_of_a_choice_or_later(tmp_path):
    assert not said(ActiveLearner(["a"]), ENGLISH * 2 + GERMAN[:1])
    assert not said(ActiveLearner(["a"], word_vectors=False), GERMAN)
    learner = ActiveLearner(["a"], "50%")
    assert said(learner, GERMAN)
    learner.save(tmp_path / "model")
    assert not said(ActiveLearner.load(tmp_path / "model"), GERMAN)
