"""Embeddings, held against those that sentence-transformers itself gives."""

from importlib.util import find_spec

import numpy as np
import pytest

from askwise.service import ActiveLearner, InputError
from askwise.service.pipeline.model_files import whole_folder
from askwise.service.pipeline.sentences import PINNED, SentenceModel
from support.data import missing
from support.hub import mock_hub

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "Please refund me",
    "The app has crashed",
    "Bitte erstatten",
    "退款",
    "a long story " * 150,
]


@pytest.fixture(scope="module")
def library():
    if not find_spec("sentence_transformers"):
        missing("needs the embeddings extra")
    try:
        whole_folder(MINILM), whole_folder(PINNED["multilingual"])
    except InputError as error:
        missing(str(error))
    from sentence_transformers import SentenceTransformer

    return lambda name: SentenceTransformer(str(whole_folder(name)), device="cpu")


@pytest.fixture(scope="module")
def own_model(library, tmp_path_factory):
    """With a pooling, a prompt, a Dense layer and a length of its own."""
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling

    model, folder = library(MINILM), tmp_path_factory.mktemp("model")
    model[1], model[2] = Pooling(384, "max"), Dense(384, 16)
    model.prompts, model.max_seq_length = {"query": "question: "}, 12
    model.save(str(folder), create_model_card=False)
    return folder, model.encode(TEXTS, prompt_name="query", normalize_embeddings=True)


def test_a_folder_is_used_with_all_its_settings(own_model):
    folder, expected = own_model
    np.testing.assert_allclose(SentenceModel(str(folder))(TEXTS), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "original", "cosine"),
    [
        (MINILM, MINILM, 0.99999),
        ("Xenova/all-MiniLM-L6-v2", MINILM, 0.99999),
        ("english", MINILM, 0.98),
        ("multilingual", PINNED["multilingual"], 0.995),
    ],
)
def test_vectors_are_the_librarys_and_ignore_their_batch(library, name, original, cosine):
    model, expected = (
        SentenceModel(name),
        library(original).encode(TEXTS, normalize_embeddings=True),
    )
    vectors = model(TEXTS)
    assert (vectors * expected).sum(axis=1).min() > cosine
    np.testing.assert_allclose([model([text])[0] for text in TEXTS], vectors, atol=1e-6)


def test_labels_are_known_by_their_names_in_any_language(library):
    learner = ActiveLearner(["Erstattung", "Softwarefehler"], embedding="multilingual")
    texts = ["Ich will mein Geld zurück", "Die App stürzt ab", "请把钱还给我", "应用程序总是崩溃"]
    assert learner.predict_proba(texts).argmax(axis=1).tolist() == [0, 1, 0, 1]


def test_pickled_weights_are_refused(library, tmp_path):
    (tmp_path / "2_Dense").mkdir()
    for name in ("model.safetensors", "config.json", "2_Dense/pytorch_model.bin"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="is pickled"):
        SentenceModel(str(tmp_path))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    yield from mock_hub(tmp_path / "cache", monkeypatch)


def test_a_model_is_used_only_when_whole_and_then_needs_no_hub(own_model, hub):
    folder, expected = own_model
    hub.serve(folder)
    hub.failures["1_Pooling/config.json"] = 503
    with pytest.raises(InputError, match="could not be fetched"):
        SentenceModel("someone/model")
    hub.failures.clear()
    SentenceModel("someone/model")
    hub.failures = dict.fromkeys(hub.files, 503)
    np.testing.assert_allclose(SentenceModel("someone/model")(TEXTS), expected, atol=1e-5)
