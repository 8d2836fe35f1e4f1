import numpy as np

from askwise.models.base import Prediction
from askwise.service import ActiveLearner
from askwise.service.core.prediction.final import final_labels
from askwise.service.core.prediction.rules import keeper_of
from askwise.service.core.state.votes import Judgement
from askwise.service.storage.archive import read_archive


def test_the_file_comes_before_answers_and_the_model_fits_both(tmp_path):
    learner = ActiveLearner(["a", "b", "c"], rules=["exactly one of a, b"])
    learner.teach(["whole", "also written"], [["a"], ["a"]], X=["one", "two"])
    learner.teach(["part"], [{"a": True}], X=["three"])
    learner.teach(["corrected"], [["a", "c"]], X=["four"], overrule=True)
    learner.save(tmp_path / "saved")
    ledger = read_archive(tmp_path / "saved").ledger
    ids = ["whole", "also written", "part", "corrected"]
    examples = {row: ledger.examples.by_id[id_] for row, id_ in enumerate(ids)}
    only_b = Judgement(frozenset({1}), frozenset({0, 1, 2}))
    written = {1: only_b, 3: only_b, 4: Judgement(frozenset(), frozenset({1}))}
    probabilities = np.tile([0.2, 0.9, 0.8], (6, 1))
    rules = keeper_of(ledger.config.rules, ledger.config.labels)

    prediction = Prediction(probabilities, probabilities > 0.5)
    final = final_labels(prediction, ledger.labels.current, rules, examples, written)

    found = ["".join(np.array(["a", "b", "c"])[row]) for row in final.labels]
    assert found == ["a", "b", "ac", "ac", "ac", "bc"]
    assert final.sources.tolist() == ["answer", "file", "mixed", "answer", "mixed", "model"]
    assert final.judged[[0, 4, 5]].sum(axis=1).tolist() == [3, 1, 0]
