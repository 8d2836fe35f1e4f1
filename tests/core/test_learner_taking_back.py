import zipfile
from datetime import datetime, timedelta

import numpy as np
import pytest

from askwise.service import ActiveLearner
from askwise.service.errors import InputError
from askwise.service.pipeline.embedding import Embedder, text_key

TEXTS = [f"{'it crashes' if n % 2 else 'wrong invoice'} word{n}" for n in range(40)]
LABELS = [["bug" if n % 2 else "billing"] for n in range(40)]


def taught(rows, **settings):
    learner = ActiveLearner(
        ["billing", "bug"], budget=3, strategy="conf-avg", word_vectors=False, **settings
    )
    learner.teach(rows, [LABELS[n] for n in rows], [TEXTS[n] for n in rows], annotator="ann")
    return learner


def assert_same(one, other):
    np.testing.assert_allclose(one.predict_proba(TEXTS), other.predict_proba(TEXTS), atol=1e-6)


@pytest.mark.parametrize("model", ["kernel", "svm"])
def test_the_model_is_the_one_that_never_had_them(model):
    learner, without = taught(range(30), model=model), taught(range(3, 30), model=model)
    assert learner.retract([0, 1, 2]) == 3
    assert_same(learner, without)
    assert learner.retract(annotator="ann", undo=True) == 3
    assert_same(learner, taught(range(30), model=model))
    learner.erase([0, 1, 2])
    assert_same(learner, without)


def test_a_saved_learner_holds_nothing_of_what_was_erased(tmp_path):
    learner, path = taught(range(10)), tmp_path / "saved.askwise"
    asked = learner.query(TEXTS[10:], ids=range(10, 40))
    gone = [3, asked[0], min(set(range(10, 40)) - set(asked))]
    learner.erase(gone)
    learner.retract([4])
    assert learner.query([TEXTS[n] for n in gone], ids=gone) == []
    learner.save(path)
    with zipfile.ZipFile(path) as file:
        saved = file.read("askwise.json").decode()
    assert [n for n in range(40) if f'word{n}"' not in saved] == sorted(gone)
    loaded = ActiveLearner.load(path)
    assert_same(loaded, learner)
    assert (loaded.pending, loaded.retract(undo=True)) == (asked[1:], 1)
    with pytest.raises(InputError, match="was erased"):
        loaded.teach([3], [["bug"]], ["edited"])
    loaded.erase([3], allow_again=True)
    loaded.teach([3], [["bug"]], ["edited"])
    assert loaded.model_version == 10


def test_the_embedder_lets_go_of_an_erased_text():
    learner = taught(range(4))
    embedder = Embedder(lambda texts: np.ones((len(texts), 2), np.float32))
    pipeline = learner._trained.pipeline._replace(embedder=embedder)
    pipeline.lessons(learner._ledger).features(np.arange(4))
    learner.erase([1])
    pipeline.forget_erased(learner._ledger)
    assert set(map(bytes, embedder.state()["keys"])) == {text_key(TEXTS[n]) for n in (0, 2, 3)}


def test_retracting_by_time_and_with_no_condition():
    learner, later = taught(range(4)), datetime.now() + timedelta(hours=1)
    assert (learner.retract(since=later), learner.retract(until=later)) == (0, 4)
    with pytest.raises(InputError, match="needs ids"):
        learner.retract()
