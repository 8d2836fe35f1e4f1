import numpy as np
import pytest

from askwise.models import Features, Lessons
from askwise.models.kernel import KernelModel
from askwise.service import ActiveLearner

THREATS = [
    f"I will {harm} you {when}"
    for when in ("tonight", "soon", "for this")
    for harm in ("kill", "hurt", "beat", "stab", "shoot")
]
OTHERS = [
    f"{who} {what}"
    for what in ("was great fun", "needs a fix", "will be late", "looks nice", "made you laugh")
    for who in ("The game", "My cat", "This film", "Our bus", "Her song", "That shop", "His talk")
]


@pytest.mark.parametrize(("others", "judged"), [(0, 0), (3, 1), (15, 1), (15, 0)])
def test_examples_alone_predict_a_label_for_texts_like_them_only(others, judged):
    learner = ActiveLearner(["alpha", "beta"])
    for text in OTHERS[: 2 * others : 2]:
        answer = {"beta": "fun" in text} | ({"alpha": False} if judged else {})
        learner.teach([text], [answer], X=[text])
    learner.teach(range(11), [{"alpha": True}] * 11, X=THREATS[:11])
    assert not learner.predict(OTHERS[1::2])[:, 0].any()
    assert learner.predict(["I will hurt you", "I will kill you tonight for this"])[:, 0].all()


@pytest.mark.parametrize("denials", [1, 4])
def test_a_few_denials_do_not_make_the_examples_a_base_rate(denials):
    learner = ActiveLearner(["alpha", "beta"])
    learner.teach(range(11), [{"alpha": True}] * 11, X=THREATS[:11])
    learner.teach(OTHERS[:denials], [{"alpha": False}] * denials, X=OTHERS[:denials])
    assert not learner.predict(OTHERS[8:])[:, 0].any()


def late_label(denied=0):
    """Sixty answers that do not judge the first label, and then eleven examples of it."""
    X = np.random.default_rng(0).normal(size=(271, 4))
    X[60:71] = 3 + X[60:71] / 2
    Y = np.column_stack([np.full(71, np.nan), X[:71, 0] > 0])
    Y[60:], Y[:denied, 0] = [1, np.nan], 0
    Y[:denied, 1] = np.nan
    return Lessons.of(Features.of(X[:71]), Y), Features.of(np.vstack([X[71:], [3] * 4]))


@pytest.mark.parametrize("landmarks", [16, 768])
def test_examples_count_alike_in_steps_and_after_a_restore(landmarks):
    lessons, unseen = late_label()
    model = KernelModel(landmarks).learn(lessons)
    expected = model.predict(unseen)
    assert np.flatnonzero(expected.decisions[:, 0]).tolist() == [200]
    stepped = KernelModel(landmarks).learn(lessons.first(65)).learn(lessons)
    for other in (stepped, KernelModel(landmarks).restore(model.state(), lessons)):
        np.testing.assert_allclose(
            other.predict(unseen).probabilities, expected.probabilities, atol=1e-4
        )


def test_a_label_that_is_judged_on_its_own_has_no_biased_positives():
    counts = KernelModel().learn(late_label(denied=20)[0]).learned().counts
    assert counts.partial[0].any() and not counts.biased().any()
