import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from askwise.service import ActiveLearner
from askwise.service.core.state.settings import DEFAULT_WORD_VECTORS
from askwise.service.errors import InputError
from askwise.service.pipeline.word_tables import word_vectors
from support.hub import CUT, HANG_UP, mock_hub
from support.word_tables import GERMAN, VOCABULARY, german_table

LABELS = ["Rechnung", "Fehler"]


def test_a_table_of_ones_own_serves_another_language(tmp_path):
    learner = ActiveLearner(LABELS, word_vectors=german_table(tmp_path), predict_from_names=True)
    probabilities = learner.predict_proba(GERMAN)
    assert probabilities.argmax(axis=1).tolist() == [0, 1]
    without = ActiveLearner(LABELS, word_vectors=False).predict_proba(GERMAN)
    assert np.ptp(without) == 0 and probabilities.max(axis=1).min() > 2 * without.max()


def test_tokens_are_mapped_and_weighted_and_unknown_ones_left_out(tmp_path):
    rows, weights = np.array([[9, 9], [1, 0], [0, 1]], np.int8), np.arange(1.0, 6.0)
    german_table(tmp_path, embeddings=rows, mapping=np.array([0, 1, 1, 2, 2]), weights=weights)
    read = word_vectors(str(tmp_path)).read(["Zahlung Absturz unbekannt"])
    assert read.vectors[read.words.numbers].tolist() == [[3, 0], [0, 5], [0, 0]]


def test_a_unigram_tokenizers_unknown_token_is_left_out(tmp_path):
    file = german_table(tmp_path) / "tokenizer.json"
    model = {"type": "Unigram", "unk_id": 0, "vocab": [[token, -1.0] for token in VOCABULARY]}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model": model}))
    read = word_vectors(str(tmp_path)).read(["Zahlung xyz"])
    assert read.vectors[read.words.numbers].any(axis=1).tolist() == [True, False]


def test_a_static_model_of_sentence_transformers_is_read(tmp_path):
    folder = german_table(tmp_path / "0_StaticEmbedding")
    save_file({"embedding.weight": np.eye(5)}, folder / "model.safetensors")
    assert word_vectors(str(tmp_path)).read(["Zahlung"]).directions.tolist() == [[0, 0, 1, 0, 0]]


def test_all_of_a_sentence_without_spaces_counts():
    opening = "いつもお世話になっております" * 3
    read = word_vectors(DEFAULT_WORD_VECTORS).read([opening + "返金", opening + "故障"])
    assert not np.allclose(*read.directions)


def test_a_table_on_hugging_face_is_found_by_name_and_revision(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--someone--german", "a" * 40
    german_table(repository / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    learner = ActiveLearner(LABELS, word_vectors=f"someone/german@{commit}")
    assert learner.predict_proba(GERMAN).argmax(axis=1).tolist() == [0, 1]
    with pytest.raises(InputError, match="'someone/other' could not be fetched"):
        ActiveLearner(LABELS, word_vectors="someone/other")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    yield from mock_hub(tmp_path / "cache", monkeypatch)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (503, "could not be fetched .* answered 503. Try again"),
        (429, "could not be fetched .* answered 429. Try again"),
        (401, "could not be fetched .* refused .* HF_TOKEN"),
        (403, "could not be fetched .* refused .* HF_TOKEN"),
        (HANG_UP, "could not be fetched .* Try again"),
        (CUT, "could not be fetched .* Try again"),
        (404, "that has model.safetensors and tokenizer.json"),  # a mirror's, with no error code
    ],
)
def test_a_failed_download_is_told_from_an_absent_file(tmp_path, hub, failure, message):
    hub.serve(german_table(tmp_path / "table"))
    hub.failures["tokenizer.json"] = failure
    with pytest.raises(InputError, match=message):
        ActiveLearner(LABELS, word_vectors="someone/german")
    hub.failures.clear()
    learner = ActiveLearner(LABELS, word_vectors="someone/german")
    assert learner.predict_proba(GERMAN).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"encoder.weight": np.eye(5)}, "not a model2vec model"),
        ({"embeddings": np.eye(3)}, "5 tokens, but 3 vectors"),
        ({"embeddings": np.full((5, 2), np.nan)}, "NaN"),
        ({"embeddings": np.eye(5), "mapping": np.arange(3, 8)}, "cannot be loaded"),
    ],
)
def test_a_bad_table_is_refused_at_once(tmp_path, tensors, message):
    save_file(tensors, german_table(tmp_path) / "model.safetensors")
    with pytest.raises(InputError, match=message):
        ActiveLearner(LABELS, word_vectors=tmp_path)


def test_a_saved_model_refuses_other_files_and_follows_a_moved_folder(tmp_path):
    folder, saved = german_table(tmp_path / "here"), tmp_path / "model"
    learner = ActiveLearner(LABELS, word_vectors=folder)
    learner.teach([0, 1], [["Rechnung"], ["Fehler"]], X=GERMAN)
    learner.save(saved)
    expected = pytest.approx(learner.predict_proba(GERMAN), abs=1e-5)
    assert ActiveLearner.load(saved).predict_proba(GERMAN) == expected
    moved = shutil.move(folder, tmp_path / "there")
    german_table(folder, embeddings=np.eye(5))
    with pytest.raises(InputError, match="not the table that was recorded"):
        ActiveLearner.load(saved)
    assert ActiveLearner.load(saved, word_vectors=moved).predict_proba(GERMAN) == expected


def test_the_built_in_table_is_read_for_the_first_text_and_needs_no_hub():
    program = """
import sys
from askwise.service import ActiveLearner
def loaded():
    return [n for n in ("safetensors", "huggingface_hub", "wordllama") if n in sys.modules]
learner = ActiveLearner(["a"], "50%")
learner.teach(learner.query([[0.0], [1.0]]), [["a"]])
learner.predict([[2.0]])
print(loaded())
learner.predict(["some text"])
print(loaded())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.splitlines() == ["[]", "['safetensors']"], result.stderr
