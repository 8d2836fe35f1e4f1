import csv
import json
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import openpyxl
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service import InputError
from askwise.service.core.state.entries import Doubted, encode_entry
from askwise.service.operations.pending import export_pending
from askwise.service.settings import Topics, load_settings
from askwise.service.storage.journal import ledger_of
from askwise.service.transports import connect
from askwise.service.transports.base import Outgoing
from support.stream import open_stream

TEXTS = {
    "007": '=HYPERLINK("x")',
    "12345678901234567890": "long " * 8000,
    "1-2": "bell \x07 and\r\nlines",
    " 票 ": "1e5",
}
ZERO, LONG, DATE, ODD = TEXTS


def askwise(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives a function that lets the worker catch up, and returns each id's answers."""
    monkeypatch.chdir(tmp_path)
    with open_stream("askwise.db", "askwise") as stream:

        def started(**flags):
            worker = stream.worker(**{"budget": "100", "audit_share": 0} | flags)
            stream.answer(
                {"instance": {"id": "seed", "text": "long 1e5 bell"}, "labels": ["bug"]},
                {"instance": {"id": "seed 2", "text": "bell hyperlink"}, "labels": ["bug"]},
            )
            stream.drain(worker)
            stream.send([{"id": id_, "text": text} for id_, text in TEXTS.items()])

            def answers():
                for _ in range(3):
                    stream.drain(worker)
                assert not stream.dead_letters()
                askwise("export", "all.jsonl", "--include-ties")
                rows = map(json.loads, Path("all.jsonl").read_bytes().splitlines())
                return {
                    row["id"]: {a["annotator"]: a["labels"] for a in row["provenance"]["answers"]}
                    for row in rows
                    if row["id"] in TEXTS
                }

            answers()
            return answers

        yield started


def cells(name):
    if name.endswith(".xlsx"):
        return [list(row) for row in openpyxl.load_workbook(name).active.values]
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def fill(name, marks, encoding="utf-8", delimiter=","):
    """As a spreadsheet might save it, in another order and with the texts spoiled."""
    header, *rows = cells(name)
    for row in rows:
        row[1] = "#NAME?"
        for column, mark in marks.get(unquote(row[0].partition(":")[2]), {}).items():
            row[header.index(column)] = mark
    rows = [header, *reversed(rows)]
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    else:
        with Path(name).open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)


def send(name, *flags):
    return askwise("send", name, "--labelled", *flags)


BUG, BILLING = {"label:bug": "x"}, {"label:billing": 1}


@pytest.mark.parametrize(
    ("name", "saved"),
    [("q.xlsx", ()), ("q.csv", ()), ("q.csv", ("cp1252", ";")), ("q.csv", ("utf-16", "\t"))],
)
def test_a_filled_sheet_comes_back_and_an_untouched_row_stays_open(start, name, saved):
    answers = start()
    assert "Wrote 4 open queries" in askwise("export", "--pending", name)
    assert "Sent 0 answers" in send(name)
    fill(name, {ZERO: BILLING, LONG: {"none applies": "x"}, DATE: {"skip": "yes"}}, *saved)
    assert "Sent 2 answers and 1 skip" in (said := send(name))
    assert "1 untouched row" in said
    assert "3 answers that the stream has already" in send(name)
    assert answers() == {ZERO: {None: ["billing"]}, LONG: {None: []}}
    assert "Wrote 1 open query" in askwise("export", "--pending", name)


def test_text_stays_text_and_fits_a_cell(start):
    start()
    askwise("export", "--pending", "q.xlsx")
    askwise("export", "--pending", "q.csv")
    book = [cell for row in openpyxl.load_workbook("q.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in book} == {"s"}
    assert TEXTS[ZERO] in [cell.value for cell in book]
    texts = [row[1] for row in cells("q.csv")]
    assert f"'{TEXTS[ZERO]}" in texts
    assert max(map(len, texts)) < 32_767


def test_zeros_alone_and_question_marks_judge_only_some_labels(start):
    answers = start()
    askwise("export", "--pending", "q.csv")
    fill("q.csv", {ODD: {"label:bug": 0}, DATE: BUG | {"label:billing": "?"}})
    send("q.csv")
    assert answers() == {ODD: {None: {"bug": False}}, DATE: {None: {"bug": True}}}


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({"label:bug": "maybe"}, "'bug' is 'maybe'"),
        (BUG | {"skip": "x"}, "mark either"),
        (BUG | {"askwise query": "7"}, "not as it was exported"),
        (BUG | {"askwise query": "q1.1:other"}, "never asked for 'other'"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_sent(start, marks, cause):
    answers = start()
    askwise("export", "--pending", "q.csv")
    fill("q.csv", {ZERO: BUG, DATE: marks, ODD: BUG})
    with pytest.raises(InputError, match=rf"line \d.*{cause}"):
        send("q.csv")
    assert answers() == {}


def test_unsent_marks_are_not_overwritten_nor_read_as_any_table(start):
    start()
    askwise("export", "--pending", "q.csv")
    fill("q.csv", {ZERO: BUG})
    with pytest.raises(InputError, match="answers that were not sent"):
        askwise("export", "--pending", "q.csv")
    with pytest.raises(InputError, match="with --labelled and not through a pipe"):
        askwise("send", "q.csv")


def test_labels_that_were_swapped_or_added_in_between_keep_their_meaning(start):
    answers = start()
    askwise("configure", "--rename-label", "bug=fault")
    askwise("export", "--pending", "q.csv")
    fill("q.csv", {ZERO: {"label:fault": "x"}})
    askwise("configure", "--rename-label", "fault=defect")
    askwise("configure", "--rename-label", "billing=fault")
    askwise("configure", "--add-label", "new")
    send("q.csv")
    assert answers() == {ZERO: {None: {"defect": True, "fault": False}}}


def test_a_second_opinion_needs_another_person_and_outlives_a_file_sent_twice(start):
    answers = start(second_opinions=1)
    askwise("export", "--pending", "first.csv")
    fill("first.csv", {ZERO: BUG})
    send("first.csv", "--annotator", "ann")
    answers()
    assert "has already" in send("first.csv", "--annotator", "ann")
    assert "Wrote 3 " in askwise("export", "--pending", "second.csv", "--annotator", "ann")
    assert "Wrote 4 " in askwise("export", "--pending", "second.csv")
    fill("second.csv", {ZERO: BILLING})
    assert "another person's opinion" in send("second.csv", "--annotator", "ann")
    assert "tied with another" in send("second.csv", "--annotator", "bob")
    assert answers() == {ZERO: {"ann": ["bug"], "bob": ["billing"]}}


def test_the_first_round_stays_correctable_while_a_second_opinion_is_open(start):
    answers = start(second_opinions=1)
    askwise("export", "--pending", "first.csv")
    fill("first.csv", {ZERO: BUG})
    send("first.csv", "--annotator", "ann")
    answers()
    for marks in BILLING, {"label:bug": ""}:
        fill("first.csv", {ZERO: marks})
        assert "Replaced 1 answer" in send("first.csv", "--annotator", "ann")
    assert answers() == {ZERO: {"ann": ["billing"]}}


def test_a_changed_mark_replaces_the_earlier_answer(start):
    answers = start()
    askwise("export", "--pending", "q.csv", "--annotator", "ann")
    fill("q.csv", {ZERO: BUG})
    send("q.csv")
    fill("q.csv", {ZERO: BILLING})
    assert "Replaced 1 answer" in send("q.csv")
    assert answers() == {ZERO: {"ann": ["bug", "billing"]}}


def test_an_answer_for_an_erased_instance_is_left_out(start):
    answers = start()
    askwise("export", "--pending", "q.csv")
    fill("q.csv", {ZERO: BUG, DATE: BUG})
    askwise("erase", ZERO, "--yes")
    assert "1 answer for erased instances" in send("q.csv")
    assert answers() == {DATE: {None: ["bug"]}}


def test_label_studio_s_annotations_are_answers_and_its_predictions_are_not(start):
    answers = start()
    askwise("export", "--pending", "tasks.json")
    assert "$choices" in Path("tasks.config.xml").read_text()
    assert "Sent 0 answers" in send("tasks.json")
    ticked = [{"from_name": "labels", "type": "choices", "value": {"choices": ["billing"]}}]
    made = {
        ZERO: [{"completed_by": 1, "result": ticked}],
        LONG: [{"completed_by": {"id": 2, "email": "bob@example.org"}, "result": []}],
        DATE: [{"completed_by": 1, "result": [], "was_cancelled": True}],
    }
    tasks = json.loads(Path("tasks.json").read_text())
    for number, task in enumerate(tasks):
        task |= {"id": number, "annotations": made.get(task["data"]["id"], [])}
        task["predictions"] = [{"result": ticked}]
    Path("done.json").write_text(json.dumps(tasks))
    askwise("configure", "--rename-label", "billing=money")
    assert "Sent 2 answers and 1 skip" in send("done.json")
    assert answers() == {ZERO: {"label-studio-1": ["money"]}, LONG: {"bob@example.org": []}}
    Path("min.json").write_text(json.dumps([t["data"] | {"id": 1, "labels": "bug"} for t in tasks]))
    with pytest.raises(InputError, match="full JSON export"):
        send("min.json")


@pytest.mark.parametrize("reason", ["strategy", "audit"])
def test_suggestions_are_shown_but_for_an_audit_and_are_no_answers(start, reason):
    start()
    ledger = ledger_of(load_settings())
    query = ledger.pending[ZERO]
    asked = replace(query.asked, reason=reason, predicted=("bug",))
    ledger.pending.clear()
    ledger.pending[ZERO] = query._replace(asked=asked)
    for name in ("q.csv", "q.json"):
        export_pending(ledger, Path(name), "askwise", None)
        assert "Sent 0 answers" in send(name)
    [task] = json.loads(Path("q.json").read_text())
    assert ("bug" in cells("q.csv")[1]) == ("predictions" in task) == (reason == "strategy")


def test_an_old_file_does_not_undo_a_review(start):
    answers = start()
    askwise("export", "--pending", "first.csv")
    fill("first.csv", {ZERO: BUG})
    send("first.csv")
    answers()
    settings = load_settings()
    with connect(settings) as transport:
        transport.publish([Outgoing(Topics.of(settings).journal, encode_entry(Doubted(ZERO)))])
    answers()
    askwise("export", "--pending", "review.csv")
    fill("review.csv", {ZERO: BILLING})
    assert "Sent 1 answer" in send("review.csv")
    assert "has revised since" in send("first.csv")
    assert answers() == {ZERO: {None: ["billing"]}}
