"""What the kernel model knows before it is taught, and how answers correct it."""

import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askwise.models import Lessons
from askwise.models.features import WORD_VECTORS
from askwise.models.features.hashing import hash_rows, name_as_words, whole_words
from askwise.models.features.label_priors import LabelText, Meaning
from askwise.models.features.word_vectors import TokenTable, WordVectors
from askwise.models.kernel import KernelModel
from askwise.models.kernel.priors import fit_prior
from askwise.service import ActiveLearner
from support.data import ROOT

TOPICS = {"refund": "reimburse", "crash": "freeze", "delivery": "parcel"}


def texts(*rows):
    return hash_rows([None] * len(rows), rows)


def built_in_meaning(*labels):
    return ActiveLearner(labels)._trained.lessons.meaning


def tickets():
    with (ROOT / "evaluation" / "tickets.csv").open(encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("late_delivery", "late delivery"),
        ("late-delivery", "late delivery"),
        ("lateDelivery", "late Delivery"),
        ("HTTPError", "HTTP Error"),
        ("URLs", "URLs"),
        ("退款", "退款"),
    ],
)
def test_a_name_is_split_into_words(name, words):
    assert name_as_words(name) == words


@settings(derandomize=True, max_examples=200)
@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_is_cut_into_the_words_that_stored_models_know(text):
    assert whole_words(text) == re.findall(r"\w+|[?!]", text.lower())


def test_the_label_priors_tell_the_name_itself_from_a_word_that_means_the_same():
    rows = texts("slow delivery", "slow shipping", "the sky is blue", "...")
    named, near, topical = built_in_meaning("delivery").read(rows)[1][:, :, 0]
    assert named.tolist() == [1, 0, 0, 0]
    assert near[0] > 0.99 > near[1] > 0.1 > near[2] == near[3] == 0
    assert topical[0] > topical[1] > topical[2] == topical[3] == 0


def test_half_of_a_keyword_phrase_says_little_and_needs_no_word_vectors():
    meaning = Meaning((LabelText("c1", keywords=("credit card", "退款")), LabelText("?")))
    _, keywords = meaning.read(texts("my credit card", "my card", "我要退款", "hello"))[1]
    assert keywords.T.tolist() == [[1, 0.125, 1, 0], [0, 0, 0, 0]]


def test_a_rows_label_priors_are_exactly_the_same_in_any_company():
    meaning, rows = built_in_meaning(*TOPICS), tickets()[:40]
    together = meaning.read(texts(*rows))[1]
    alone = np.concatenate([meaning.read(texts(row))[1] for row in rows], axis=1)
    np.testing.assert_array_equal(together, alone)


def test_the_prior_trusts_a_label_prior_that_holds_and_drops_one_that_misleads():
    rng = np.random.default_rng(0)
    label_prior = (rng.random((2000, 3)) < 0.3).astype(float)
    residuals = label_prior * [0.8, 0.8, -0.5] + rng.normal(0, 0.1, label_prior.shape)
    [weights] = fit_prior(residuals, label_prior[None], usual=np.array([0.25])).weights
    assert weights == pytest.approx([0.8, 0.8, 0], abs=0.03)


def topical_rows(count, shift=0):
    """Tickets with one telling word added, and their labels, moved along by `shift`."""
    rng, words = np.random.default_rng(0), list(TOPICS)
    chosen = rng.integers(len(words), size=count)
    rows = [f"{text} {words[at]}" for text, at in zip(tickets(), chosen, strict=False)]
    return rows, np.eye(len(words))[(chosen + shift) % len(words)]


def test_answers_overrule_names_that_are_wrong():
    rows, targets = topical_rows(300, shift=1)
    learner = ActiveLearner(TOPICS)
    learner.teach(range(100), targets[:100], rows[:100])
    assert (learner.predict(rows[100:]) == targets[100:]).mean() > 0.95


@pytest.mark.parametrize("landmarks", [768, 16], ids=["exact", "nystrom"])
def test_rule_9_label_priors_do_not_depend_on_how_the_log_was_cut_or_saved(landmarks):
    rows, targets = topical_rows(60)
    targets[::3, 0] = targets[:40, 2] = np.nan
    replaces = np.where(np.arange(60) == 57, 4, -1)
    lessons = Lessons.of(texts(*rows), targets, replaces=replaces)
    lessons = replace(lessons, meaning=built_in_meaning(*TOPICS))
    at_once = stepwise = KernelModel(landmarks)
    for length in (0, 1, 2, 30, 55, 56, 59, 60):
        stepwise = stepwise.learn(lessons.first(length))
    restored = at_once.restore(stepwise.state(), lessons)
    unseen = texts(*TOPICS.values(), *tickets()[200:220])
    expected = at_once.learn(lessons).predict(unseen).probabilities
    for model in (stepwise, restored):
        np.testing.assert_allclose(model.predict(unseen).probabilities, expected, atol=1e-4)


def test_word_vectors_that_say_nothing_are_turned_down():
    rng = np.random.default_rng(0)
    rows = [f"{'ab'[n % 2] * 3} x{rng.integers(20)} y{rng.integers(10**6)}" for n in range(200)]
    noise = rng.normal(size=(1000, 4)).astype(np.float32)
    table = TokenTable(noise, lambda word: [int(word[1:]) % 1000] if word[0] == "y" else [])
    meaning = Meaning((LabelText("c1"), LabelText("c2")), WordVectors(lambda: table))
    lessons = replace(Lessons.of(texts(*rows), np.tile(np.eye(2), (100, 1))), meaning=meaning)
    assert KernelModel().learn(lessons)._fit.retune.scaler.weights[WORD_VECTORS] == 0


def test_rows_without_text_may_come_before_between_and_after_texts():
    learner = ActiveLearner(["refund", "crash"], "100%")
    numbers = [{"amount": n} for n in range(9)]
    learner.teach(range(9), [["crash"] * (n % 2) for n in range(9)], numbers)
    first = learner.predict_proba(["refund me", "hello", {"amount": 3}])
    assert first[0, 0] > 2 * first[1, 0]
    learner.teach(range(9, 13), [["refund"], [], ["crash"], []], ["refund", "", "a crash", "?"])
    assert np.isfinite(learner.predict_proba([*numbers, "refund me", ""])).all()
    assert np.isfinite(learner.predict_proba(numbers)).all()
