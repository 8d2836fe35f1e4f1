import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance
from askwise.service.worker import snapshots
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.runner import restore
from support.stream import open_stream

RARE = "zxqvortex"
WORDS = {"bug": "the app crashes", "billing": "refund my invoice"}


def ticket(n, text=None):
    text = text or f"{list(WORDS.values())[n % 2]} number{n}"
    return {"id": f"t{n}", "text": text, "meta": {"customer": {"id": n % 10}}}


def answer(n, by="ann", wrong=False):
    return {"id": f"t{n}", "labels": [list(WORDS)[(n + wrong) % 2]], "annotator": by}


@pytest.fixture
def stream(broker, stream_name, tmp_path, monkeypatch):
    """Twelve queries, of which ten are answered. `t0` has the rare word."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKWISE_BROKER", broker)
    monkeypatch.setenv("ASKWISE_NAME", stream_name)
    monkeypatch.setenv("ASKWISE_SNAPSHOT_DIR", str(tmp_path / "snapshots"))
    with open_stream(broker, stream_name) as stream:
        stream.running = stream.worker(budget="12", word_vectors="off")
        stream.send(ticket(0, f"the app crashes {RARE}"), *map(ticket, range(1, 12)))
        settle(stream, until=lambda ledger: ledger.account.spent == 12)
        stream.answer(*map(answer, range(10)))
        settle(stream)
        yield stream


def settle(stream, until=lambda ledger: True):
    worker = stream.running
    for _ in range(500):
        worker._journal.catch_up()
        stream.drain(worker)
        if until(worker.ledger):
            return
    raise AssertionError("the worker did not get there")


def askwise(*arguments, code=0):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == code, (result.output, result.exception)
    return result.output if code != 1 else result.output + str(result.exception)


def exported():
    return {row["id"]: row for row in map(json.loads, _lines(askwise("export")))}


def _lines(output):
    return [line for line in output.splitlines() if line.startswith("{")]


def probabilities(worker):
    texts = [Instance("x", text=text) for text in [*WORDS.values(), RARE]]
    return worker.trained.predict(encode(texts)).probabilities


def test_nothing_is_removed_without_consent(stream):
    journal = stream.transport.end_offsets(stream.topics.journal)
    shown = askwise("erase", "t0", "nobody", code=1)
    assert "2 ids, with 1 query and 1 answer" in shown
    assert "'nobody': not asked for or answered" in shown
    assert "give --yes" in shown
    assert "10 by 'ann'" in askwise("retract", "--annotator", "ann", code=1)
    assert stream.transport.end_offsets(stream.topics.journal) == journal


def test_an_erased_instance_leaves_and_does_not_come_back(stream):
    example = {"instance": ticket(0, RARE), "labels": ["bug"]}
    stream.answer(example)  # it waits in the topic
    before = probabilities(stream.running)
    askwise("erase", "t0", "t11", "--yes")
    assert set(exported()) == {f"t{n}" for n in range(1, 10)}
    stream.send(ticket(0, RARE), {"id": "t0", "text": RARE, "features": "bad"})
    stream.answer(answer(11), example | {"labels": ["no such label"]})
    settle(stream)
    assert [each["reason"] for each in stream.dead_letters()] == ["erased"] * 5
    assert {(each["id"], each["original"]) for each in stream.dead_letters()} == {(None, None)}
    status = json.loads(askwise("status", "--json"))
    counts = [status[key] for key in ("erased", "asked", "answered", "pending", "budget_left")]
    assert counts == [2, 12, 9, 1, 0]
    assert "2 ids, with 2 of the queries" in askwise("status")
    askwise("export", "--model", "later.askwise")
    with zipfile.ZipFile("later.askwise") as saved:
        assert not any(RARE.encode() in saved.read(name) for name in saved.namelist())
    assert not np.allclose(probabilities(stream.running), before)
    _, successor = restore(stream.settings(), stream.transport, Metrics(), False)
    np.testing.assert_allclose(probabilities(stream.running), probabilities(successor), atol=1e-6)


def test_meta_finds_instances_that_were_never_asked_for(stream):
    stream.send(*map(ticket, range(12, 25)))
    settle(stream)
    stream.answer({"instance": ticket(33), "labels": ["bug"]})
    assert "Erased 4 ids" in askwise("erase", "--meta", "customer.id=3", "--yes")
    settle(stream)
    held = {each.id for each in stream.running.proposer.state()[0]}
    assert ("t14" in held, held & {"t13", "t23"}) == (True, set())
    askwise("configure", "--budget", "100")
    stream.running.close()
    stream.running = stream.worker(budget="100")  # which reads the backlog again
    settle(stream, until=lambda ledger: ledger.account.spent >= 23)
    asked = {query["id"] for query in stream.queries()}
    assert asked == {f"t{n}" for n in range(25)} - {"t13", "t23"}
    assert "no instance" in askwise("erase", "--meta", "customer.id=3", "--yes", code=1)


def test_an_id_can_be_used_again_for_an_edited_text(stream):
    stream.send(ticket(0, RARE))  # these two are about the old text, and are read late
    stream.answer(answer(0, by="bob"))
    askwise("erase", "t0", "--allow-again", "--yes")
    askwise("configure", "--budget", "13")
    settle(stream)
    assert stream.running.ledger.account.spent == 12
    stream.send(ticket(0, "refund please"))
    settle(stream, until=lambda ledger: ledger.account.spent == 13)
    query = stream.queries()[-1]
    assert (query["instance"]["text"], query["round"]) == ("refund please", 4)
    stream.answer({"id": "t0", "labels": ["billing"]})
    row = exported()["t0"]
    assert (row["text"], row["labels"]) == ("refund please", ["billing"])


def test_a_snapshot_from_before_an_erasure_is_removed(stream, monkeypatch):
    monkeypatch.setattr(snapshots, "FEWEST_NEW_ENTRIES", 0)
    settings = stream.settings(snapshot_dir="another machine")
    kept, local = snapshots.Snapshots(settings), snapshots.Snapshots(stream.settings())
    local.save(*restore(settings, stream.transport, Metrics(), False))
    local.wait()
    shutil.copytree(local.path.parent, kept.path.parent)
    askwise("erase", "t0", "--yes")
    assert (kept.path.exists(), local.path.exists()) == (True, False)
    _, trainer = restore(
        settings, stream.transport, Metrics(), False, snapshots.Snapshots(settings)
    )
    assert not list(Path("another machine").iterdir())
    settle(stream)
    np.testing.assert_allclose(probabilities(trainer), probabilities(stream.running), atol=1e-6)


def test_after_a_retraction_the_model_is_the_one_that_never_had_the_answers(stream):
    honest, rows = probabilities(stream.running), exported()
    stream.answer(*(answer(n, "bob", wrong=True) for n in range(5, 11)))
    settle(stream)
    stream.answer(answer(11, "bob", wrong=True))  # it waits in the topic
    assert "Retracted 7 answers" in askwise("retract", "--annotator", "bob", "--yes")
    assert exported() == rows
    settle(stream)
    np.testing.assert_allclose(probabilities(stream.running), honest, atol=1e-6)
    status = stream.status()
    assert [status[key] for key in ("retracted", "answered", "skipped", "pending")] == [7, 10, 0, 0]
    assert "Put back 7 answers" in askwise("retract", "--undo", "--since", "1h", "--yes")
    assert set(exported()) == {f"t{n}" for n in (0, 1, 2, 3, 4, 10, 11)}  # the rest are ties
    assert stream.dead_letters() == []


def test_retracted_instances_can_be_asked_for_again(stream):
    askwise("configure", "--budget", "20")
    assert "1 instance will be asked" in askwise("retract", "--id", "t2", "--ask-again", "--yes")
    settle(stream, until=lambda ledger: "t2" in ledger.pending)
    stream.answer(answer(2))
    assert "t2" in exported()


def test_mistakes_are_named(stream):
    assert "did you mean 'ann'" in askwise("retract", "--annotator", "anne", code=1)
    assert "is not a time" in askwise("retract", "--since", "yesterday", code=2)
    assert "must be before" in askwise("retract", "--since", "1h", "--until", "2h", code=1)
    assert "No standing answer" in askwise("retract", "--until", "2001-01-01")
    assert "FIELD=VALUE" in askwise("erase", "--meta", "customer", code=2)
    for command in ("erase", "retract"):
        assert "give" in askwise(command, "--yes", code=2)
