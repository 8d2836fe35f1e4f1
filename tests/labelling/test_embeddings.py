"""`askwise label` with sentence embeddings, from a model that counts what it is given."""

from collections import Counter
from pathlib import Path
from time import sleep
from zlib import crc32

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.label_sitting import Conductor
from askwise.cli.main import app
from askwise.service import InputError
from support.backlog import (
    BY_KEYWORD,
    LABELS,
    broker,
    label,
    ledger,
    read_csv,
    run,
    texts,
    truth,
    write_csv,
)
from support.languages import GERMAN

FLAGS = "t.csv", "--labels", LABELS, *BY_KEYWORD, "--budget"
CACHE = Path("t.csv.labelling/embeddings.db")


def vector(text, model="english"):
    numbers = np.random.default_rng(crc32(f"{model} {text}".encode())).normal(size=8)
    return (numbers / np.linalg.norm(numbers)).astype(np.float32)


@pytest.fixture
def model(monkeypatch):
    class Model:
        method, seconds, fails, seen = "", 0, False, Counter()

        def __init__(self, name):
            if self.fails:
                raise InputError("the hub is down")
            self.name = name

        def __call__(self, texts):
            sleep(self.seconds)
            self.seen.update(text for text in texts if text[-1].isdigit())  # the rows' alone
            return np.array([vector(text, self.name) for text in texts])

    for module in ("pipeline.building", "labelling.embeddings"):
        monkeypatch.setattr(f"askwise.service.{module}.SentenceModel", Model)
    monkeypatch.setattr("askwise.cli.label_embedding.is_installed", lambda: True)
    return Model


def write(rows):
    write_csv("t.csv", ["id", "text"], [(f"t-{n}", text) for n, text in enumerate(rows)])


def german(count):
    return [f"{GERMAN[n % len(GERMAN)]} {n}" for n in range(count)]


def label_by_default(budget=5):
    result = CliRunner().invoke(app, ["label", *FLAGS, str(budget)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_no_text_is_embedded_twice(model):
    write(texts(600))
    label_by_default(10)
    write(texts(700))
    label_by_default(20)
    assert model.seen == Counter(texts(700)) and len(read_csv("t.labelled.csv")) == 700


def test_another_models_vectors_and_a_damaged_cache_are_not_used(model):
    write(texts(30))
    label(*FLAGS, 5, "--embedding", "on")
    label(*FLAGS, 6, "--embedding", "multilingual")
    assert model.seen == Counter(texts(30) * 2)
    CACHE.write_bytes(b"damaged" * 1000)
    label(*FLAGS, 7)
    label(*FLAGS, 8)
    assert model.seen == Counter(texts(30) * 3)


def test_erasure_reaches_the_cache(model):
    write(rows := texts(30))
    label(*FLAGS, 5, "--embedding", "on")
    rows[3], before = "an edited text 3", rows[3]
    write(rows)
    label(*FLAGS, 6)
    erased = [vector(text).tobytes() for text in (before, rows[3])]
    assert all(each in CACHE.read_bytes() for each in erased)
    run("erase", "t-3", "--yes", "--broker", broker("t.csv"))
    assert not any(each in CACHE.read_bytes() for each in erased)
    label(*FLAGS, 7)
    assert not any(each in CACHE.read_bytes() for each in erased)
    assert {model.seen[text] for text in rows if text != rows[3]} == {1}


@pytest.mark.parametrize(
    ("rows", "fitting"),
    [
        (texts(60), "english"),
        (german(60), "multilingual"),
        (texts(90) + german(60), "multilingual"),
    ],
    ids=["english", "german", "mixed"],
)
def test_the_fitting_embedding_is_picked_once(model, rows, fitting):
    write(rows)
    assert f"Using --embedding {fitting}" in label_by_default()
    assert "--embedding" not in label_by_default(6)
    assert ledger("t.csv").config.embedding == fitting


@pytest.mark.parametrize("obstacle", ["slow", "hub", "extra"])
def test_a_file_that_gets_no_embedding_is_told_the_remedy_once(model, monkeypatch, obstacle):
    write(german(60))
    model.fails = obstacle == "hub"
    if obstacle == "slow":
        model.seconds = 0.02
        monkeypatch.setattr("askwise.cli.label_embedding._MOST_SECONDS", 0.01)
    if obstacle == "extra":
        monkeypatch.setattr("askwise.service.pipeline.sentences.find_spec", lambda name: None)
        monkeypatch.setattr("askwise.cli.label_embedding.is_installed", lambda: False)
    said = label_by_default()
    assert "run this command again with --embedding multilingual" in said
    assert obstacle != "extra" or "install the extra" in said
    assert ledger("t.csv").config.embedding is None and "English" not in label_by_default(6)


def test_a_file_of_numbers_gets_no_embedding(model):
    write_csv("t.csv", ["x", "y"], [(n, n % 7) for n in range(30)])
    flags = "label", "t.csv", "--labels", "a", "--oracle", "support.backlog:nothing"
    assert "embedding" not in CliRunner().invoke(app, flags, catch_exceptions=False).output
    assert ledger("t.csv").config.embedding is None and not CACHE.exists()


def test_the_page_opens_before_a_sorted_file_is_embedded(model, monkeypatch):
    def serve(*_):
        at_opening.extend(model.seen)

    at_opening = []
    monkeypatch.setattr("askwise.cli.label_sitting.Conductor._serve", serve)
    write(texts(1500))
    said = label("t.csv", "--labels", LABELS, "--no-browser", "--embedding", "on")
    assert "Answer at" in said and 200 < len(at_opening) < 400
    assert len(set(at_opening) & set(texts(750, start=750))) > 75
    assert model.seen == Counter(texts(1500)) and len(read_csv("t.labelled.csv")) == 1500


def test_a_stop_does_not_wait_for_the_rest_to_be_embedded(model, monkeypatch):
    monkeypatch.setattr("askwise.cli.label_sitting._EMBEDDING_PATIENCE_SECONDS", 0)
    write(texts(40))
    label(*FLAGS, 20, "--embedding", "on")
    write(texts(1500))
    with monkeypatch.context() as patched:
        patched.setattr(Conductor, "_tell_of_embedding", lambda conductor: conductor._stop.set())
        said = label(*FLAGS, 30)
    assert "by their words alone" in said and len(model.seen) < 600
    rows = read_csv("t.labelled.csv")
    assert [row["labels"] for row in rows] == ["|".join(truth(text)) for text in texts(1500)]
    assert "by their words alone" not in label(*FLAGS, 30)
    assert model.seen == Counter(texts(1500))


@pytest.mark.parametrize(("given", "recorded"), [("off", None), ("on", "english")])
def test_the_users_choice_stands(model, given, recorded):
    write(german(60))
    assert "with --embedding multilingual" in label(*FLAGS, 5, "--embedding", given)
    assert ledger("t.csv").config.embedding == recorded and CACHE.exists() == bool(recorded)
