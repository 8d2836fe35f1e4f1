"""`askwise label` ends with a report on its output, and `--until` stops it at a target."""

import json
import shutil
from contextlib import chdir
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from askwise.service.errors import InputError
from support.backlog import (
    BY_KEYWORD,
    LABELS,
    WORDS,
    broker,
    label,
    ledger,
    read_csv,
    run,
    status,
    texts,
    write_csv,
)
from support.processes import Processes, wait_for
from support.web import Annotator

OUTPUT = Path("t.labelled.csv")
JSON, PAGE = (Path(f"{OUTPUT}.report.{end}") for end in ("json", "html"))
AT = "--broker", broker("t.csv")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(440, 3)).round(3)
Y = X + RANDOM.normal(scale=0.3, size=X.shape) > 0.3
ORACLE = """
import json
TRUTH = json.load(open("truth.json"))
def answer(query):
    return TRUTH[int(query["id"].split("~")[0])]
def skipping(query):
    return answer(query) if int(query["id"]) % 4 else None
def meddling(query):
    with open("t.csv", "a") as file:
        file.write("439,0,0,0\\n")
    return answer(query)
"""
BY_TRUTH = "--oracle", "noisy:answer"


def truth(id_):
    return [name for name, applies in zip(WORDS, Y[int(id_)], strict=True) if applies]


def write_rows(ids=range(400), features=X):
    write_csv("t.csv", ["id", "a", "b", "c"], ([n, *features[n]] for n in ids))


def prepare():
    write_rows()
    Path("noisy.py").write_text(ORACLE)
    Path("truth.json").write_text(json.dumps([truth(n) for n in range(len(Y))]))


@pytest.fixture(scope="module")
def first_sitting(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("first")), Processes(folder) as processes:
        prepare()
        command = "label", "t.csv", "--labels", LABELS, "--budget", 100, *BY_TRUTH
        return folder, processes.askwise(*command).finish()


@pytest.fixture
def said(first_sitting):
    """What a sitting that spent its budget printed. Its files are here."""
    shutil.copytree(first_sitting[0], ".", dirs_exist_ok=True)
    return first_sitting[1]


def saved_report():
    """It must describe the output's very labels, and `status` must agree."""
    shown = status("t.csv")
    if not JSON.exists():
        assert not PAGE.exists() and shown["report"] is None and shown["why_no_report"]
        return None
    report, rows = json.loads(JSON.read_text()), read_csv(OUTPUT)
    assert shown["report"] == report and report["rows"] + report["rows_left_out"] == len(rows)
    assert report["output_sha256"] == sha256(OUTPUT.read_bytes()).hexdigest()
    assert report["output_sha256"] in PAGE.read_text()
    assert [f"probability:{name}" for name in report["labels"]] == list(rows[0])[8:]
    for name, figures in report["labels"].items():
        if figures["precision"]:
            count, precision, recall = (each["estimate"] for each in figures.values())
            given = sum(name in row["labels"].split("|") for row in rows)
            assert count * recall == pytest.approx(
                given * precision, abs=0.1 + report["rows_left_out"]
            )
    return report


def true_f1():
    pairs = [
        (set(filter(None, r["labels"].split("|"))), set(truth(r["id"]))) for r in read_csv(OUTPUT)
    ]
    return sum(2 * len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)


def test_a_spent_budget_ends_in_a_report_that_status_repeats(said):
    report = saved_report()
    assert (report["met"], report["answers"], report["truth"]) == (None, 100, ["call"])
    assert report["micro_f1"]["low"] < true_f1() < report["micro_f1"]["high"]
    words = said[said.index("Micro-F1") : said.index("The report is in")]
    assert "as the truth" in words and "No check was skipped" in words
    assert words in run("status").stdout

    by_model = [row for row in read_csv(OUTPUT) if row["provenance:source"] == "model"]
    worst = min(by_model, key=lambda row: float(row["provenance:confidence"]))
    found = json.loads(run("review", "--unanswered", "--json", "--top", 1).stdout)
    assert found["confidence"] == pytest.approx(float(worst["provenance:confidence"]), abs=1e-4)


def test_a_target_lasts_over_sittings_and_sets_the_exit_status(said):
    missed = label("t.csv", "--until", "f1>=0.95", "--until", "rows>=80%", *BY_TRUTH, exit_code=3)
    assert "f1>=0.95 is not met" in missed and "more answers" in missed
    assert saved_report()["met"] is False and "again with --budget " in missed
    reached = label("t.csv", "--budget", 390, *BY_TRUTH)
    assert "f1>=0.95 is met" in reached and "rows>=0.8 is met" in reached
    assert "checking random rows" in reached
    assert saved_report()["met"] and status("t.csv")["asked"] < 390 and true_f1() >= 0.95
    last = label("t.csv", "--until", "off", "--budget", 400, *BY_TRUTH)
    assert last.endswith("No row is left to ask about.\n") and "larger" not in last
    assert saved_report()["micro_f1"] == {"estimate": 1, "low": 1, "high": 1}


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("f1", "quotes for the shell: 'f1>=0.9'"),
        ("f1>=90", "above 0 and up to 1"),
        ("recall:bugs>=0.9", "did you mean 'bug'"),
        ("accuracy>=0.9", "not a target such as"),
    ],
)
def test_a_wrong_target_is_refused_before_any_work(target, cause):
    write_rows()
    with pytest.raises(InputError, match=cause):
        label("t.csv", "--labels", LABELS, "--until", target)
    assert list(Path().iterdir()) == [Path("t.csv")]


def correct_a_check():
    id_, query = list(ledger("t.csv").queries.first.items())[-1]
    fix = {"instance": query.asked.instance.to_json(), "labels": [*WORDS.keys() - truth(id_)]}
    Path("fix.jsonl").write_text(json.dumps(fix))
    run("send", "fix.jsonl", "--labelled", "--overrule", *AT)


CHANGES = {
    "a new label": (lambda: run("configure", "--add-label", "spam", *AT), "labels or settings"),
    "a rename": (lambda: run("configure", "--rename-label", "bug=<b>&", *AT), "labels or settings"),
    "a rule": (lambda: run("configure", "--rule", "bug implies praise", *AT), "settings"),
    "a threshold": (lambda: run("configure", "--decide", "bug=0.95", *AT), "settings"),
    "a correction": (correct_a_check, "answers"),
    "a retraction": (lambda: run("retract", "--annotator", "call", "--yes", *AT), "answers"),
    "an erasure": (lambda: run("erase", "7", "--yes", *AT), "answers"),
    "added rows": (lambda: write_rows(range(440)), "rows"),
    "edited rows": (lambda: write_rows(features=np.vstack([-X[:40], X[40:]])), "rows"),
    "removed rows": (lambda: write_rows(range(100, 400)), "rows"),
    "an edited output": (lambda: OUTPUT.write_text("mine"), str(OUTPUT)),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_after_a_change_the_report_fits_the_output_or_is_gone(said, kind):
    change, cause = CHANGES[kind]
    change()
    assert cause in status("t.csv")["why_no_report"]
    again = label("t.csv", *BY_TRUTH)
    if saved_report() is None:
        assert kind in ("a new label", "a retraction", "added rows", "edited rows")
        assert "There is no report" in again
    else:
        assert "<b>" not in PAGE.read_text()


def test_the_advice_after_a_withdrawal_brings_a_report(said):
    run("configure", "--add-label", "spam", *AT)
    budget = label("t.csv", *BY_TRUTH).split("again with --budget ")[1].split()[0]
    label("t.csv", "--budget", budget, *BY_TRUTH)
    assert "spam" in saved_report()["labels"]


def test_a_larger_budget_alone_withdraws_nothing(said):
    run("configure", "--budget", 120, *AT)
    assert saved_report()


def test_a_budget_below_what_is_spent_keeps_the_report(said):
    again = label("t.csv", "--budget", 3, *BY_TRUTH)
    assert saved_report() and " of 3" not in again and "The budget is spent" in again


def test_a_file_that_changes_during_the_sitting_gets_no_report(said):
    assert "t.csv changed while" in label("t.csv", "--budget", 150, "--oracle", "noisy:meddling")
    assert saved_report() is None


def test_the_report_says_how_skips_count():
    prepare()
    said = label("t.csv", "--labels", LABELS, "--budget", 80, "--oracle", "noisy:skipping")
    assert saved_report()["skipped_checks"] and "Such rows count as wrong" in said


def test_another_file_with_the_name_of_the_report_is_left_alone():
    write_rows()
    PAGE.write_text("mine")
    with pytest.raises(InputError, match="is not a report"):
        label("t.csv", "--labels", LABELS)
    assert PAGE.read_text() == "mine"


@pytest.mark.slow
def test_a_kill_just_after_the_output_is_replaced_leaves_no_report(said, tmp_path):
    dying = f"""
import os, sys
from askwise.cli.main import main
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("{JSON}"):
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
main()
"""
    before = OUTPUT.read_bytes()
    with Processes(tmp_path) as processes:
        processes.python("-c", dying, "label", "t.csv", "--decide", "bug=0.95", *BY_TRUTH).finish(
            -9
        )
    assert OUTPUT.read_bytes() != before and saved_report() is None
    label("t.csv", *BY_TRUTH)
    assert saved_report()


@pytest.mark.slow
def test_a_person_reaches_a_target_across_a_stop_and_a_kill_in_the_check(tmp_path):
    def sit_down(*flags):
        process = processes.askwise("label", "t.csv", "--no-browser", *flags)
        return process, Annotator(process.wait_for_log(r"Answer at (\S+)")[1], "ada")

    def answer_until(is_done):
        while not is_done(lease := wait_for(next_lease, "a query or the end")):
            (card,) = lease["queries"]
            cards.append(card)
            assert ada.answer(card["id"], truth(card["id"])) == []
        return lease

    def next_lease():
        lease = ada.lease()
        return (lease["queries"] or "why_empty" in lease) and lease

    write_rows(range(200))
    cards = []
    with Processes(tmp_path) as processes:
        first, ada = sit_down("--labels", LABELS, "--until", "f1>=0.85")
        answer_until(lambda _: len(cards) == 10)
        assert "of 200. Run the command again" in first.stop(exit_code=4)
        assert saved_report() is None

        second, ada = sit_down()
        answer_until(lambda _: len(cards) == 58)
        second.wait_for_log("checking random rows")
        second.kill()

        third, ada = sit_down()
        assert "f1>=0.85 is met" in answer_until(lambda lease: "why_empty" in lease)["why_empty"]
        third.stop()
    report = saved_report()
    assert report["met"] and true_f1() >= 0.85
    assert len({card["id"] for card in cards}) == len(cards) == report["answers"] < 200
    checks = cards[ledger("t.csv").plan.freeze.spent :]
    assert len(cards) - len(checks) < 58 < len(cards)
    assert not any(card["suggested"] or card["probabilities"] for card in checks)
    assert any(card["probabilities"] for card in cards)


def test_status_takes_a_files_checks_for_no_outdated_audits():
    write_csv("checked.csv", ["id", "text"], enumerate(texts(200)))
    label("checked.csv", "--labels", LABELS, "--budget=70", *BY_KEYWORD)
    found, place = status("checked.csv"), ("--broker", broker("checked.csv"))
    assert found["quality"]["left_out"]["of_a_file"] == found["report"]["checks"]
    assert found["quality_advice"] == []
    run("configure", "--label-description=bug=It is broken", *place)
    said = run("status", *place).stdout
    assert "run `askwise label` again" in said and "audit answer" not in said
