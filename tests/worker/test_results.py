"""The topic of results, as its reader sees it, and the commands that reach it."""

import csv
import json
import subprocess
import sys
import time

import jsonschema
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.messages import schemas
from support.processes import Processes, wait_for
from support.stream import open_stream, rows, truth


def latest(stream):
    """By id, the labels and source of its highest revision."""
    published = sorted(stream.messages(stream.topics.results), key=lambda each: each["revision"])
    return {each["id"]: (each["labels"], each["source"]) for each in published}


def place(stream):
    return ["--broker", stream.settings().broker, "--name", stream.topics.stream]


def run(stream, *arguments, fails=False):
    result = CliRunner().invoke(app, [*map(str, arguments), *place(stream)])
    assert bool(result.exit_code) == fails, (result.output, result.exception)
    return result


def exported(stream):
    lines = run(stream, "export", "--results").stdout.splitlines()
    return {each["id"]: each for each in map(json.loads, lines)}


def asked(stream, count=1, **flags):
    worker = stream.worker(**{"results": True, "budget": "100%"} | flags)
    stream.send([each | {"meta": {"of": f"owner of {each['id']}"}} for each in rows(0, count)])
    stream.drain(worker)
    return worker


def say(stream, worker, id_="r0", **answer):
    stream.answer({"id": id_, **answer})
    stream.drain(worker)
    return latest(stream).get(id_)


def test_a_stream_without_results_has_no_topic_for_them(stream):
    asked(stream, results=False)
    run(stream, "erase", "r0", "--yes")
    assert stream.transport.partitions(stream.topics.results) == []
    assert "configure --results" in str(run(stream, "export", "--results", fails=True).exception)


def test_each_instance_has_one_result_from_the_model_or_the_oracle(each_stream):
    stream, worker = each_stream, asked(each_stream, 20, budget="25%")
    truths = {query["id"]: truth(query["instance"]) for query in stream.queries()}
    assert latest(stream).keys() == {f"r{n}" for n in range(20)} - truths.keys()
    assert "answer: 5 instances" in run(stream, "export", "--results").stderr
    stream.answer_all()
    stream.drain(worker)
    published = stream.messages(stream.topics.results)
    assert len(published) == 20
    for each in published:
        jsonschema.validate(each, schemas()["results"])
        assert each["meta"] == {"of": f"owner of {each['id']}"}
        expected = (truths[each["id"]], "oracle") if each["id"] in truths else ([], "model")
        assert (each["labels"], each["source"]) == expected
    assert exported(stream) == {each["id"]: each for each in published}


def test_an_instance_that_the_budget_cannot_pay_for_is_marked(stream):
    asked(stream, 10, results=False, agreement=0.99, budget="3")
    assert [source for _, source in latest(stream).values()] == ["no-budget"] * 7


def test_only_what_changes_the_labels_or_their_source_is_a_revision(stream):
    worker = asked(stream)
    assert say(stream, worker, labels=["bug"], annotator="a") == (["bug"], "oracle")
    assert say(stream, worker, labels=["bug"], annotator="b") == (["bug"], "oracle")
    assert len(stream.messages(stream.topics.results)) == 1
    assert say(stream, worker, labels=[], annotator="c", overrules=True) == ([], "person")
    for flags, expected in [([], (["bug"], "oracle")), (["--undo"], ([], "person"))]:
        run(stream, "retract", "--annotator", "c", "--yes", *flags)
        stream.drain(worker)
        assert latest(stream)["r0"] == expected
    revisions = [each["revision"] for each in stream.messages(stream.topics.results)]
    assert len(revisions) == 4 and revisions == sorted(set(revisions))


def test_a_result_that_waits_too_long_is_the_models_until_its_answer_comes(stream):
    worker = asked(stream, result_wait="never")
    assert stream.transport.partitions(stream.topics.results) == [0] and not latest(stream)
    run(stream, "configure", "--result-wait", "1ms")
    wait_for(lambda: stream.drain(worker) or latest(stream), "the result")
    assert latest(stream) == {"r0": ([], "no-answer")} and "r0" in worker.ledger.pending
    assert say(stream, worker, labels=["bug"]) == (["bug"], "oracle")


def test_a_skip_and_a_partial_answer(stream):
    worker = asked(stream, 2)
    assert say(stream, worker, skip=True) == ([], "no-answer")
    step = {"labels": {"bug": True}, "desk": "web", "annotator": "ann"}
    assert say(stream, worker, "r1", **step, open=True) is None
    assert say(stream, worker, "r1", **step) == (["bug"], "person")
    assert [each.get("partial") for each in exported(stream).values()] == [None, True]


def test_people_revise_a_whole_answer_and_are_waited_for_after_a_skip(stream):
    worker = asked(stream, 2, web_after="llm", web_after_share=1)
    assert say(stream, worker, labels=["bug"], annotator="llm") == (["bug"], "oracle")
    assert say(stream, worker, "r1", skip=True, annotator="llm") is None
    for id_ in "r0", "r1":
        assert say(stream, worker, id_, labels=[], annotator="ann") == ([], "person")


def test_retracted_feedback_gives_way_to_a_model_that_has_forgotten_it(stream):
    worker = stream.worker(budget="0")
    examples = [{"instance": each, "labels": truth(each)} for each in rows(1, 40)]
    stream.answer(*examples)
    run(stream, "configure", "--results")
    stream.drain(worker)
    assert len(latest(stream)) == 39
    stream.send(instance := {"id": "x", "features": [2, -2, 0]})
    stream.drain(worker)
    assert latest(stream)["x"] == (["bug"], "model")
    wrong = {"instance": instance, "labels": ["billing"], "annotator": "bot"}
    assert say(stream, worker, "x", **wrong) == (["billing"], "oracle")
    run(stream, "retract", "--annotator", "bot", "--yes")
    stream.drain(worker)
    assert latest(stream)["x"] == (["bug"], "no-answer")
    run(stream, "configure", "--rename-label", "bug=defect")
    stream.drain(worker)
    assert latest(stream)["x"] == (["defect"], "no-answer")


def test_an_erasure_outranks_a_late_repeat_and_leaves_no_byte(stream, tmp_path):
    worker = asked(stream, 2, budget="0")
    old = stream.messages(stream.topics.results)[0]
    stream.transport.delete_before(stream.topics.instances, {0: 1})
    run(stream, "erase", "--meta", "of=owner of r0", "--yes")
    stream.put(stream.topics.results, old)
    assert latest(stream)["r0"] == ([], "erased") and exported(stream).keys() == {"r1"}
    time.sleep(0.002)
    run(stream, "erase", "r0", "--allow-again", "--yes")
    run(stream, "compact", "--yes")
    assert not any(b"owner of r0" in file.read_bytes() for file in tmp_path.glob("askwise.db*"))
    worker.close()
    stream.send(rows(0, 1))
    stream.drain(stream.worker())
    assert exported(stream)["r0"]["revision"] > 0 and "meta" not in exported(stream)["r0"]


def test_a_restored_stream_has_the_same_results(stream, tmp_path):
    worker = asked(stream, 20, budget="25%")
    stream.answer_all()
    stream.drain(worker)
    run(stream, "backup", tmp_path / "backup")
    with open_stream(tmp_path / "new.db", "new") as new:
        run(new, "restore", tmp_path / "backup")
        assert exported(new) == exported(stream)
        new.drain(successor := new.worker())
        assert exported(new) == exported(stream)
        id_ = stream.queries()[0]["id"]
        assert say(new, successor, id_, skip=True) == ([], "no-answer")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_an_export_replaces_only_an_earlier_one(stream, tmp_path, suffix):
    say(stream, asked(stream), labels=["bug"])
    file = tmp_path / f"out{suffix}"
    for _ in range(2):
        assert "Wrote 1 result to" in run(stream, "export", "--results", file).stderr
    if suffix == ".csv":
        (row,) = csv.DictReader(file.read_text("utf-8-sig").splitlines())
        assert (row["id"], row["label:bug"], row["label:billing"]) == ("r0", "1", "0")
        assert (row["source"], json.loads(row["meta"])) == ("oracle", {"of": "owner of r0"})
    run(stream, "export", file, "--force")
    assert "is not an" in str(run(stream, "export", "--results", file, fails=True).exception)


@pytest.mark.slow
def test_a_follower_gets_each_revision_and_ends_quietly(each_stream, tmp_path):
    stream, follow = each_stream, ["export", "--results", "--follow", *place(each_stream)]
    say(stream, worker := asked(stream), labels=["bug"])
    command = [sys.executable, "-m", "askwise.cli", *follow]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with Processes(tmp_path) as processes, subprocess.Popen(command, **pipes) as piped:
        try:
            follower = processes.askwise(*follow)
            first = json.loads(piped.stdout.readline())
            piped.stdout.close()
            wait_for(lambda: follower.output, "the first result")
            say(stream, worker, labels=[])
            stream.put(stream.topics.results, first)
            run(stream, "erase", "r0", "--yes")
            piped.wait(60)
        finally:
            piped.kill()
        wait_for(lambda: "erased" in follower.output, "the erasure")
        lines = map(json.loads, follower.stop(exit_code=143).splitlines())
        assert [each["labels"] for each in lines] == [["bug"], [], []]
        assert (piped.stderr.read(), follower.log) == (b"", "")
