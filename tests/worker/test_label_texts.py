"""Names, descriptions, keywords and word vectors on a running stream."""

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.models.features.hashing import hash_rows
from askwise.service.errors import InputError
from askwise.service.messages import Query
from support.stream import open_stream
from support.word_tables import GERMAN, german_table

TEXTS = ["I want a refund of my money", "the app crashes on start"]


@pytest.fixture
def stream(tmp_path):
    with open_stream(tmp_path / "log.db", "test") as opened:
        yield opened


def configure(stream, *flags):
    place = ["--broker", stream.settings().broker, "--name", stream.topics.stream]
    return CliRunner().invoke(app, ["configure", *place, *flags], catch_exceptions=False).stdout


def recorded(stream):
    config = stream.status()["config"]
    return config["label_descriptions"], config["label_keywords"]


def probabilities(worker, texts):
    return worker.trained.predict(hash_rows([None] * len(texts), texts)).probabilities


def send(stream, worker, texts):
    stream.send([{"text": text} for text in texts])
    stream.drain(worker)


def test_queries_follow_the_names_at_once_and_predictions_when_asked(stream):
    worker = stream.worker(labels="refund,crash", budget="100%", audit_share=0)
    send(stream, worker, TEXTS)
    suggested = {query["instance"]["text"]: query["suggested"] for query in stream.queries()}
    assert suggested == {TEXTS[0]: ["refund"], TEXTS[1]: ["crash"]}
    assert "label_descriptions" not in stream.queries()[0]
    configure(stream, "--predict-from-names")
    stream.drain(worker)
    send(stream, worker, TEXTS)
    rows = stream.predictions()
    assert [next(iter(row["probabilities"])) for row in rows] == ["refund", "crash"] * 2
    assert [row["labels"] for row in rows] == [[], [], ["refund"], ["crash"]]


def test_they_are_changed_one_by_one_and_follow_their_label(stream, tmp_path):
    file = tmp_path / "labels.toml"
    file.write_text('a = "First"\n[b]\ndescription = "Second"\nkeywords = ["x", "y z"]')
    worker = stream.worker(labels=str(file), budget="100%")
    said = configure(stream, "--label-description", "A=One, and a=b", "--label-keywords", "a=p, q")
    assert "label_descriptions of 'a': First -> One, and a=b" in said and "Second" not in said
    configure(stream, "--rename-label", "a=b", "--rename-label", "b=c", "--add-label", "a")
    both = {"b": "One, and a=b", "c": "Second"}, {"b": ["p", "q"], "c": ["x", "y z"]}
    assert recorded(stream) == both
    configure(stream, "--retire-label", "c")
    assert recorded(stream) == ({"b": "One, and a=b"}, {"b": ["p", "q"]})
    configure(stream, "--add-label", "c")
    stream.drain(worker)
    send(stream, worker, TEXTS[:1])
    query = Query.model_validate(stream.queries()[0])
    assert (query.label_descriptions, query.label_keywords) == both
    configure(stream, "--label-keywords", "b=", "--label-description", "c=")
    assert recorded(stream) == ({"b": "One, and a=b"}, {"c": ["x", "y z"]})
    configure(stream, "--labels", str(file))
    assert recorded(stream) == ({"a": "First", "b": "Second"}, {"b": ["x", "y z"]})


def test_an_old_settings_file_undoes_nothing(stream, tmp_path, caplog):
    file = tmp_path / "askwise.toml"
    file.write_text('[label_descriptions]\nbiling = "?"')
    with pytest.raises(InputError, match="did you mean 'billing'"):
        stream.worker(config=file)
    file.write_text('[label_descriptions]\nBug = "Old"')
    stream.worker(config=file)
    assert recorded(stream) == ({"bug": "Old"}, {})
    assert "following" not in caplog.text
    assert "is unchanged" in configure(stream, "--config", str(file))
    configure(stream, "--label-description", "bug=New")
    configure(stream, "--config", str(file), "--label-description", "billing=Money")
    assert recorded(stream) == ({"bug": "New", "billing": "Money"}, {})
    with pytest.raises(InputError, match="did you mean 'billing'"):
        configure(stream, "--label-description", "biling=Money")


def test_a_running_worker_follows_each_setting_as_a_new_one_would(stream, tmp_path):
    worker, texts = stream.worker(labels="Rechnung,Fehler"), [*TEXTS, *GERMAN]
    stream.answer({"id": "a", "instance": {"text": "Die Rechnung"}, "labels": ["Rechnung"]})
    stream.drain(worker)
    for flags in [
        ("--label-description", "Fehler=The app crashes"),
        ("--label-keywords", "Rechnung=refund"),
        ("--word-vectors", "off"),
        ("--word-vectors", str(german_table(tmp_path / "table"))),
        ("--word-vectors", "on"),
    ]:
        before = probabilities(worker, texts)
        configure(stream, *flags)
        stream.drain(worker)
        assert np.abs(probabilities(worker, texts) - before).max() > 0.01, flags
        assert probabilities(worker, texts) == pytest.approx(probabilities(stream.worker(), texts))


def test_a_worker_with_another_table_does_not_start(stream, tmp_path):
    folder = german_table(tmp_path / "table")
    worker = stream.worker(labels="Rechnung,Fehler", word_vectors=str(folder))
    before = probabilities(worker, GERMAN)
    german_table(folder, embeddings=np.eye(5))
    with pytest.raises(InputError, match="not the table that was recorded"):
        stream.worker()
    with pytest.raises(InputError, match="give on, off, or a folder"):
        configure(stream, "--word-vectors", str(tmp_path / "missing"))
    assert "word_vectors_digest" not in configure(stream, "--budget", "7%")
    assert "word_vectors_digest" in configure(stream, "--word-vectors", str(folder))
    stream.drain(worker)
    assert probabilities(worker, GERMAN) == pytest.approx(probabilities(stream.worker(), GERMAN))
    assert probabilities(worker, GERMAN) != pytest.approx(before)


def test_the_largest_descriptions_leave_room_for_the_largest_instance(stream):
    labels = [f"label {number}" for number in range(95)]
    described = dict.fromkeys(labels, "word " * 199 + "end")
    flags = {"label_descriptions": described, "max_instance_bytes": 10**6, "budget": "100%"}
    worker = stream.worker(labels=labels, **flags)
    for size in (850_000, 950_000):
        stream.send({"text": "short", "meta": {"blob": "x" * size}})
    stream.drain(worker)
    [query], [letter] = stream.queries(), stream.dead_letters()
    assert query["label_descriptions"] == described and query["instance"]["text"] == "short"
    assert letter["reason"] == "too_large"


def legal_texts_asked_for(stream, *flags):
    """Of five among 200, with ten queries, after the label is added to a stream with answers."""
    rng = np.random.default_rng(0)
    things = ["parcel", "order", "screen", "login", "invoice", "update", "account", "photo"]
    states = ["late", "broken", "missing", "slow", "wrong", "fine", "great", "blocked", "gone"]

    def text(ending=""):
        return (
            " and ".join(f"my {rng.choice(things)} is {rng.choice(states)}" for _ in "ab") + ending
        )

    worker = stream.worker(labels="late,broken", budget="5%", audit_share=0)
    for number, each in enumerate(text() for _ in range(60)):
        labels = [name for name in ("late", "broken") if name in each]
        stream.answer({"id": f"old {number}", "instance": {"text": each}, "labels": labels})
    stream.drain(worker)
    configure(stream, *flags)
    stream.drain(worker)
    endings = [", so I call my lawyer"] * 5 + [
        f", so I call my {rng.choice(things)}" for _ in range(195)
    ]
    send(stream, worker, list(rng.permutation([text(ending) for ending in endings])))
    assert len(stream.queries()) == 10
    return sum("lawyer" in query["instance"]["text"] for query in stream.queries())


def test_a_late_labels_first_positives_are_found_by_its_name_or_keywords(tmp_path):
    found = {}
    for name, flags in {
        "opaque": ["--add-label", "T7"],
        "named": ["--add-label", "lawyer"],
        "keywords": ["--add-label", "T7", "--label-keywords", "T7=lawyer,small claims court"],
    }.items():
        with open_stream(tmp_path / "log.db", name) as stream:
            found[name] = legal_texts_asked_for(stream, *flags)
    assert min(found["named"], found["keywords"]) >= found["opaque"] + 2, found


def test_a_new_stream_of_another_language_names_the_command_that_mends_it(stream, caplog):
    worker = stream.worker(labels=["Rechnung"])
    for _ in range(2):
        send(stream, worker, GERMAN * 10)
    assert caplog.text.count("run: askwise configure --embedding multilingual --name test") == 1
