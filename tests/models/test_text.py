import shutil
from zlib import crc32

import numpy as np
import pytest

from askwise.models import Features
from askwise.models.features.hashing import hash_rows, words
from askwise.service import ActiveLearner, InputError
from askwise.service.core.state.settings import ENGLISH, MINILM
from askwise.service.pipeline import building as catalog
from askwise.service.pipeline.embedding import Embedder
from askwise.service.pipeline.model_files import file_finder
from askwise.service.pipeline.sentences import PINNED, SentenceModel
from support.data import missing
from support.tasks import micro_f1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Charged, CHARGES; error E40012?!", ["charg", "charg", "error", "e40012", "?", "!"]),
        ("Straße — \uff21\uff22\uff23 cafe\u0301 😀", ["stras", "abc", "café", "😀"]),
        ("Оплата, оплаты", ["оплат", "оплат"]),
        ("भुगतान विफल", ["भुगतान", "विफल"]),
        ("退款。app崩溃", ["退", "款", "退款", "app", "崩", "溃", "崩溃"]),
        ("คืน", ["ค", "ื", "น", "คื", "ืน"]),
        ("", []),
    ],
)
def test_words_in_any_script(text, expected):
    assert words(text) == expected


def test_a_word_is_the_same_beside_a_letter_that_is_not_ascii():
    text = "Refunded order_17 twice! e2e"
    assert words(f"{text} é") == [*words(text), "é"]


def test_names_and_categories_match_whatever_their_case_or_form():
    rows = [{"Amount": 3, "City": "Ko\u0308ln"}, {"amount": 3, "city": "KÖLN"}]
    first, second = (hash_rows([row], [None]).blocks["named"] for row in rows)
    assert first.nnz == 2 and (first != second).nnz == 0


def test_a_language_without_spaces_is_learned():
    fillers = ["你好", "今天", "昨天我", "请帮忙", "客服你好我", "怎么办"]
    texts = [f"{a}{topic}{b}" for a in fillers for b in fillers for topic in ("要退款", "应用崩溃")]
    Y = np.tile(np.eye(2), (36, 1))
    learner = ActiveLearner(["billing", "bug"])
    learner.teach(range(10), Y[:10], X=texts[:10])
    assert micro_f1(learner.predict(texts[10:]), Y[10:]) == 1


def test_fields_that_say_nothing_do_not_blur_the_text():
    rng = np.random.default_rng(0)
    Y = np.eye(4)[rng.integers(4, size=500)]
    texts = [
        " ".join(
            f"t{topic}w{word}" for topic, word in zip(topics, rng.integers(40, size=6), strict=True)
        )
        for topics in np.where(rng.random((500, 6)) < 0.7, Y.argmax(axis=1)[:, None], 9)
    ]
    noisy = [
        {"text": text, "age": rng.normal(), "vip": bool(rng.random() < 0.5), "gap": None}
        for text in texts
    ]
    scores = []
    for X in (texts, noisy):
        learner = ActiveLearner(list("abcd"))
        learner.teach(range(80), Y[:80], X=X[:80])
        scores.append(micro_f1(learner.predict(X[80:]), Y[80:]))
    assert scores[1] > scores[0] - 0.02 > 0.7


def test_kinds_mix_in_one_instance_and_new_keys_count():
    learner = ActiveLearner(["old", "new"])
    old = [{"text": "hello", "n": n, "tags": ["a"], "user": {"plan": None}} for n in range(20)]
    new = [{"text": "hello", "channel": "phone", "note": "said it is very urgent"}] * 3
    learner.teach(range(23), [["old"]] * 20 + [["new"]] * 3, X=old + new)
    assert learner.predict([old[3], new[0]]).tolist() == [[1, 0], [0, 1]]


@pytest.fixture(scope="module")
def real_model():
    try:
        return SentenceModel(ENGLISH)
    except InputError as error:
        missing(str(error))


def test_the_real_model_knows_meaning_and_ignores_its_batch(real_model):
    texts = [
        "I want my money back",
        "Please refund me",
        "The app crashes " * 500,
        "",
        "It is broken",
    ]
    vectors = real_model(texts)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]
    np.testing.assert_allclose([real_model([text])[0] for text in texts], vectors, atol=1e-6)


def test_embeddings_from_a_folder_label_texts_that_share_no_word(real_model, tmp_path):
    for name in ("onnx/model.onnx", "tokenizer.json"):
        cached = file_finder(PINNED[MINILM])(name)
        (tmp_path / name.split("/")[-1]).symlink_to(cached)
    taught = ["refund my payment", "wrong invoice total", "app crashes", "screen freezes"]
    learner = ActiveLearner(["billing", "bug"], embedding=str(tmp_path))
    learner.teach(range(4), [["billing"]] * 2 + [["bug"]] * 2, X=taught)
    unseen = ["I was overcharged", "the program keeps hanging"]
    assert learner.predict_proba(unseen).argmax(axis=1).tolist() == [0, 1]
    shutil.rmtree(tmp_path)
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        ActiveLearner(["a"], embedding=str(tmp_path))


def test_a_labelled_text_is_embedded_once_even_across_a_save(monkeypatch, tmp_path):
    embedded = []

    def embed(texts):
        embedded.extend(text for text in texts if text[-1].isdigit())  # not the labels' names
        return np.array([[len(text) % 2, 1 - len(text) % 2] for text in texts], dtype=np.float32)

    embed.method = ""
    monkeypatch.setattr(catalog, "SentenceModel", lambda name: embed)
    monkeypatch.setattr("askwise.service.pipeline.embedding._RECENT", 40)
    learner, labelled = ActiveLearner(["odd"], "25%", embedding=True), []
    for start in range(0, 60, 12):
        ids = learner.query([f"text {n}" for n in range(start, start + 12)])
        learner.teach(ids, [[n >= 10] for n in ids])
        labelled += [f"text {n}" for n in ids]
    assert len(embedded) == len(set(embedded)) <= 60
    learner.predict([f"other {n}" for n in range(50)])
    learner.save(tmp_path / "model")
    embedded.clear()
    for each in (learner, ActiveLearner.load(tmp_path / "model")):
        each.teach(["seed"], [[]], X=[labelled[0]])
        each.predict(labelled)
    assert embedded == []


def test_a_saved_model_learns_again_from_vectors_that_are_made_in_another_way(
    monkeypatch, tmp_path
):
    def model(width):
        def embed(texts):
            return np.eye(width, dtype=np.float32)[["odd" in text for text in texts] * np.array(1)]

        embed.method = str(width)
        monkeypatch.setattr(catalog, "SentenceModel", lambda name: embed)

    def taught():
        learner = ActiveLearner(["a"], embedding=True)
        learner.teach(range(4), [["a"], []] * 2, X=["odd one", "even", "odd two", "level"])
        return learner

    model(2)
    taught().save(tmp_path / "model")
    model(3)
    loaded = ActiveLearner.load(tmp_path / "model")
    assert loaded.predict_proba(["odd"]) == pytest.approx(taught().predict_proba(["odd"]))


def test_a_row_without_text_has_a_missing_embedding():
    embedder = Embedder(lambda texts: np.ones((len(texts), 2)))
    block = embedder.extend(Features(2, {}, ["", "hi"]), keep=False).blocks["embedding"]
    np.testing.assert_array_equal(block, [[np.nan, np.nan], [1, 1]])


@pytest.mark.parametrize("name", ["Tags", "Tags" * 100])
def test_a_name_of_any_length_is_hashed_whole(name):
    row = {name: {"in": ["Red", 3, True, [4], {"n": 5}]}}
    cells = {".in=red": 1, ".in.1": 3, ".in.2=true": 1, ".in.3.0": 4, ".in.n": 5}
    block = hash_rows([row], [None]).blocks["named"]
    assert dict(zip(block.indices, block.data, strict=True)) == {
        crc32((name.lower() + end).encode()) % 2**22: value for end, value in cells.items()
    }
