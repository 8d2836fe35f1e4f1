"""`askwise label --llm`, alone and with a person who checks the model."""

import json
from pathlib import Path
from zlib import crc32

import pytest

from askwise.service.errors import AskwiseError
from support.backlog import LABELS, broker, label, read_csv, run, status, texts, truth, write_csv
from support.llm import Error, MockLlm
from support.processes import Processes, wait_for
from support.web import Annotator


def report():
    return json.loads(Path("t.labelled.csv.report.json").read_text())


def sitting(mock, *flags, exit_code=0):
    return label("t.csv", "--labels", LABELS, *mock.flags, *flags, exit_code=exit_code)


@pytest.fixture(autouse=True)
def file():
    write_csv("t.csv", ["id", "text"], enumerate(texts(200)))


def test_with_nobody_to_check_the_model_is_the_truth_and_is_paid_once():
    with MockLlm(truth, fail_every=30) as mock:
        Path("quick.toml").write_text("[call]\nbackoff = 0")
        said = sitting(mock, "--no-check", "--budget=70", "--config=quick.toml")
        assert "takes the answers of 'llm' as the truth" in said and "Answer at" not in said
        requests = len(mock.requests)
        assert "unsure" not in json.dumps(mock.requests[-1][1])
        sitting(mock)
        assert len(mock.requests) == requests and list(mock.served.values()) == [1] * 70
    assert report()["truth"] == ["llm"] and "first_annotator" not in report()


def test_the_model_labels_until_a_target_is_met():
    with MockLlm(truth) as mock:
        sitting(mock, "--no-check", "--until=f1>=0.8")
    assert report()["met"] and report()["answers"] == mock.served.total() < 200


def test_a_wrong_key_spends_no_budget():
    with MockLlm(truth, key="the-right-one") as mock, pytest.raises(AskwiseError, match="a key"):
        sitting(mock)
    assert status("t.csv")["asked"] == 0


def test_an_endpoint_that_keeps_failing_keeps_the_budget():
    Path("quick.toml").write_text("[call]\nretries = 0")
    with MockLlm(lambda _: Error(500)) as mock, pytest.raises(AskwiseError, match="keeps failing"):
        sitting(mock, "--no-check", "--config=quick.toml")
    assert status("t.csv")["asked"] < 12


def test_a_cap_ends_the_sitting_with_an_output_and_outlasts_a_backup():
    flags = "--no-check", "--max-tokens=2500", "--reply-tokens=20"
    with MockLlm(truth) as mock:
        assert "might pass --max-tokens 2500" in sitting(mock, *flags)
        sources = [row["provenance:source"] for row in read_csv("t.labelled.csv")]
        assert sources.count("answer") == mock.served.total() > 10
        run("backup", "kept.zip", "--broker", broker("t.csv"))
        Path("other").mkdir()
        run("restore", "kept.zip", "--broker", "other/askwise.db")
        assert "might pass" in sitting(mock, *flags, "--state=other")
    assert mock.tokens <= 2500


def test_a_dry_run_sends_and_keeps_nothing():
    flags = "--llm=any", "--dry-run", "--label-description=bug=It is broken", "--prices=1,2"
    said = label("t.csv", "--labels", LABELS, "--budget=25%", *flags)
    assert (
        '- "bug": It is broken' in said and '{"text": "about the invoice of customer c0"}' in said
    )
    assert "For 50 calls, expect about" in said and "costing" in said
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_examples_are_peoples_nearest_answers_and_never_an_erased_one():
    rows = [("secret", "the invoice of zygomorphic", "billing"), ("b", "a crash", "bug")]
    rows += [(n, f"the invoice of customer {n}", "") for n in range(30)]
    write_csv("t.csv", ["id", "text", "labels"], rows)

    def examples(mock):
        return {json.dumps(body["messages"][1:-1]) for _, body in mock.requests[1:]}

    with MockLlm(truth) as mock:
        sitting(mock, "--no-check", "--examples=1", "--budget=8")
    [shown] = examples(mock)  # the model's own answers would be nearer
    assert "zygomorphic" in shown and "billing" in shown and "crash" not in shown
    run("erase", "secret", "--yes", "--broker", broker("t.csv"))
    with MockLlm(truth) as mock:
        sitting(mock, "--examples=2", "--budget=12")
    [shown] = examples(mock)
    assert "crash" in shown and "invoice" not in shown


def careless(text):
    """It overlooks every other crash, and is now and then unsure."""
    lot = crc32(text.encode())
    return None if lot % 25 == 0 else [x for x in truth(text) if x != "bug" or lot % 2]


def check_all(process):
    ada, seen = Annotator(process.wait_for_log(r"Answer at (\S+)")[1], "ada"), set()

    def answer_what_comes():
        for query in ada.lease(20)["queries"]:
            ada.answer(query["id"], truth(query["text"]))
            seen.add(query["text"])
        return "stays open for corrections" in process.log

    wait_for(answer_what_comes, "the end of the sitting")
    return seen


@pytest.mark.slow
def test_people_check_the_model_and_its_errors_count_against_the_report(tmp_path):
    flags = "--labels", LABELS, "--no-browser", "--budget=200", "--after-share=0.3"
    with MockLlm(careless) as mock, Processes(tmp_path) as processes:
        process = processes.askwise("label", "t.csv", *flags, *mock.flags)
        seen = check_all(process)
        said = process.stop()
        assert list(mock.served.values()) == [1] * 200
        assert {text for text in texts(200) if careless(text) is None} < seen
        rows = read_csv("t.labelled.csv")
        right = sum(row["labels"] == "|".join(truth(row["text"])) for row in rows) / 200
        found = report()
        assert found["rows_right"]["low"] <= right <= found["rows_right"]["high"] < 1
        unchecked = {row["text"] for row in rows if row["provenance:source"] == "unchecked"}
        assert unchecked == set(texts(200)) - seen
        assert (found["truth"], found["first_annotator"]["unchecked_rows"]) == (
            ["ada"],
            len(unchecked),
        )
        (worst, of_bug), *others = found["first_annotator"]["accuracy"]["labels"].items()
        assert worst == "bug" and of_bug["recall"]["high"] < 1
        assert [each["wrong"] for _, each in others] == [0, 0]
        assert "The answers of 'llm' are not taken as the truth" in said
        assert "answers of &#x27;llm&#x27;</th>" in Path("t.labelled.csv.report.html").read_text()
        sitting(mock, "--until=rows>=0.99", exit_code=3)


@pytest.mark.slow
def test_what_waited_for_people_stands_once_nobody_is_to_check(tmp_path):
    flags = "--labels", LABELS, "--no-browser", "--budget=60", "--after-share=1"
    with MockLlm(truth) as mock, Processes(tmp_path) as processes:
        process = processes.askwise("label", "t.csv", *flags, *mock.flags)
        wait_for(lambda: mock.served.total() == 42, "all but the check")
        assert "42 answered and not checked" in process.stop()
        assert "60 answered, 140 labelled by the model" in sitting(mock, "--no-check")
        assert list(mock.served.values()) == [1] * 60


def test_a_dry_run_on_a_stream_shows_its_labels():
    label("t.csv", "--labels", LABELS, "--budget=4", "--oracle=support.backlog:by_keyword")
    flags = "--llm=any", "--dry-run", "--examples=1", "--broker", broker("t.csv")
    said = run("oracle", "llm", *flags).stdout
    assert '- "praise"' in said and said.count("--- user") == 2 and "For 1,000 calls" in said
