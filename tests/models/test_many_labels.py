"""What keeps a model of many labels small must not change what it predicts."""

import numpy as np
import pytest

from askwise.service import ActiveLearner, Predictor


def predictions(landmarks, file):
    rng, labels = np.random.default_rng(0), [f"t{number}" for number in range(70)]
    chosen = rng.integers(len(labels), size=(190, 2))
    X = [f"{labels[a]} w{rng.integers(40)} {labels[b]}" for a, b in chosen]
    Y = np.eye(len(labels))[chosen].max(axis=1)
    Y[::7, 3:20] = np.nan
    learner = ActiveLearner(labels, model_params={"landmarks": landmarks})
    learner.teach(range(150), Y[:150], X[:150])
    learner.save_without_data(file)
    return learner.predict_proba(X[150:]), Predictor(file).predict_proba(X[150:])


@pytest.mark.parametrize("landmarks", [768, 32], ids=["exact", "nystrom"])
def test_working_in_parts_gives_the_same(monkeypatch, tmp_path, landmarks):
    whole = predictions(landmarks, tmp_path / "whole")
    monkeypatch.setattr("askwise.models.linalg._CELLS_AT_ONCE", 1)
    monkeypatch.setattr("askwise.models.kernel.calibration._DENSE_CELLS", 1)
    monkeypatch.setattr("askwise.models.kernel.fit._LABEL_CELLS", 1)
    monkeypatch.setattr("askwise.models.kernel.fit._FEWEST_ROWS", 16)
    np.testing.assert_allclose(predictions(landmarks, tmp_path / "parts"), whole, atol=1e-4)
