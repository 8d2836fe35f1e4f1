import csv
import io
import json

import pytest

from askwise.service.errors import InputError
from askwise.service.files import open_table
from askwise.service.operations.send import Sender, SendPlan
from askwise.service.settings import Settings, Topics
from askwise.service.transports import connect


def as_csv(records):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: 0 for each in records for name in each}))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


both_ways = pytest.mark.parametrize("saved", [list, as_csv])


def read(rows):
    assert not any("features" in row.instance for row in rows)
    return [(row.instance["text"], row.labels) for row in rows]


def prodigy(text, answer, who="ada", **more):
    hashes = {"_input_hash": len(text), "_task_hash": 5, "_timestamp": 1700000000}
    return {"text": text, "answer": answer, "_annotator_id": who, **hashes, **more}


@both_ways
def test_prodigy_gathers_a_texts_questions(rows_of, saved):
    tasks = [
        prodigy("one", "accept", label="a", score=0.4),
        prodigy("two", "ignore", label="a"),
        prodigy("one", "reject", label="b"),
        prodigy("two", "reject", label="b"),
        prodigy("one", "reject", "bo", label="a"),
    ]
    rows = rows_of(saved(tasks))
    assert read(rows) == [("one", {"b": False}), ("two", {"b": False})]
    assert rows[0].answers == {"ada": {"a": True, "b": False}, "bo": {"a": False}}
    assert len(rows_of(saved(tasks), give_back=True)) == len(tasks)
    assert read(rows_of(saved(tasks), label_columns=["label"])) == read(rows)


@both_ways
def test_prodigy_choices(rows_of, saved):
    options = [{"id": 0, "text": "a"}, {"id": 1, "text": "b"}]
    given = [("one", "accept", [0, 1]), ("two", "accept", []), ("six", "reject", [0])]
    tasks = [prodigy(text, answer, accept=ids, options=options) for text, answer, ids in given]
    assert read(rows_of(saved(tasks))) == [("one", ["a", "b"]), ("two", []), ("six", None)]


def annotation(who, *choices, **more):
    result = [{"type": "choices", "value": {"choices": list(choices)}}] if choices else []
    return {"completed_by": who, "result": result, **more}


TASKS = [
    {"annotations": [annotation({"id": 1, "email": "ada@x"}, "a"), annotation(2, "a", "b")]},
    {"annotations": [annotation(2)]},
    {"annotations": [annotation(2, was_cancelled=True)], "drafts": [annotation(2, "a")]},
    {"predictions": [annotation(None, "a")]},
    {},
]
TASKS = [{"id": n, "data": {"text": "hi"}, **task} for n, task in enumerate(TASKS)]


def test_label_studio_tasks(rows_of):
    rows = rows_of(TASKS)
    assert [row.labels for row in rows] == [{"a": True}, [], None, None, None]
    assert rows[0].answers == {"ada@x": ["a"], "2": ["a", "b"]}
    assert read(rows_of(TASKS[3:])) == [("hi", None)] * 2


@pytest.mark.parametrize(
    ("annotator", "sent"),
    [
        (None, [("ada@x", ["a"]), ("2", ["a", "b"]), ("2", [])]),
        ("lead", [("lead", {"a": True}), ("lead", [])]),
    ],
)
def test_answers_are_sent_under_their_annotators_names(tmp_path, monkeypatch, annotator, sent):
    (path := tmp_path / "tasks.json").write_text(json.dumps(TASKS))
    settings, records = Settings(broker=str(tmp_path / "log.db")), []
    with connect(settings) as transport, open_table(path) as table:
        monkeypatch.setattr(transport, "publish", records.extend)
        Sender(transport, Topics.of(settings), SendPlan(True, annotator)).send(table)
    examples = [json.loads(record.value) for record in records]
    assert [(each["annotator"], each["labels"]) for each in examples] == sent


@both_ways
def test_label_studio_has_a_row_for_each_annotation(rows_of, saved):
    def row(id_, who, **mood):
        made = {"annotation_id": who and 7, "annotator": who, "lead_time": who and 2.5}
        return {"id": id_, "text": f"t{id_}", **made, **mood}

    both = {"choices": ["a, b", "c"]}
    records = [row(1, 1, mood="a, b"), row(2, 1), row(3, ""), row(1, 2, mood=both)]
    records.append(row(1, 3, mood="a, b"))
    assert read(rows_of(saved(records))) == [("t1", ["a, b"]), ("t2", []), ("t3", None)]


def test_argilla_nested(rows_of):
    def record(text, *responses):
        suggested = {"suggestions": {"q": {"value": ["b"], "score": [0.9]}}, "vectors": {"v": [1]}}
        given = {"q": list(responses)} if responses else {}
        return {"fields": {"text": text}, "responses": given, "status": "pending", **suggested}

    a, b = {"value": ["a"], "user_id": "u"}, {"value": ["b"], "user_id": "v", "status": "draft"}
    records = [record("one", a, b), record("two")]
    assert read(rows_of(records)) == [("one", ["a"]), ("two", None)]
    records[0]["responses"]["note"] = [{"value": "Fine", "user_id": "w"}]
    with pytest.raises(InputError, match=r"'responses\.note' could each hold the labels"):
        rows_of(records)
    assert read(rows_of(records, label_columns=["responses.q"]))[0] == ("one", ["a"])


@both_ways
def test_argilla_flat(rows_of, saved):
    def record(text, values, states):
        users = values and ["u", "v"][: len(values)]
        given = {"q.responses": values, "q.responses.users": users, "q.responses.status": states}
        return {"text": text, "status": "pending", "q.suggestion": ["b"], **given}

    records = [record("one", [["a"], ["b"]], ["submitted", "discarded"]), record("two", None, None)]
    assert read(rows_of(saved(records))) == [("one", ["a"]), ("two", None)]


@both_ways
def test_argilla_1(rows_of, saved):
    def record(text, labels, status):
        guess = {"prediction": [{"label": "b", "score": 1}], "multi_label": True}
        return {
            "text": text,
            "annotation": labels,
            "annotation_agent": "u",
            "status": status,
        } | guess

    given = [("one", ["a"], "Validated"), ("two", ["a"], "Discarded"), ("six", None, "Default")]
    rows = rows_of(saved([record(*each) for each in given]))
    assert read(rows) == [("one", ["a"]), ("two", None), ("six", None)]


def test_github_rest_search_and_graphql(rows_of):
    labels = [{"id": 9, "name": "help wanted", "default": True}]
    issue = {"id": 901, "number": 7, "title": "Hi", "body": None, "labels": labels, "comments": 2}
    issue |= {"user": {"login": "u", "site_admin": False}, "assignees": [{"login": "u"}]}
    issue |= {"html_url": "u", "state": "open", "locked": False, "author_association": "NONE"}
    page = {"total_count": 1, "incomplete_results": False, "items": [issue]}
    for records in ([issue], [page], [issue | {"labels": {"nodes": labels}}]):
        rows = rows_of(records)
        assert (rows[0].id, read(rows)) == ("7", [("Hi", ["help wanted"])])


def test_jira(rows_of):
    header = "Summary,Issue key,Labels,Labels,Comment,Comment,Votes\n"
    assert read(rows_of(header + "Hi,A-1,a,b,x,y,0\nHo,A-2,,,,,1")) == [
        ("Hi", ["a", "b"]),
        ("Ho", []),
    ]
    fields = {
        "summary": "Hi",
        "labels": ["a"],
        "status": {"name": "Done"},
        "components": [{"id": 1}],
    }
    rows = rows_of([{"startAt": 0, "issues": [{"id": "10", "key": "A-1", "fields": fields}]}])
    assert (rows[0].id, read(rows)) == ("A-1", [("Hi", ["a"])])


@both_ways
def test_setfit_names_stand_before_numbers(rows_of, saved):
    records = [{"text": f"t{n}", "label": n, "label_text": name} for n, name in enumerate("ab")]
    assert read(rows_of(saved(records))) == [("t0", ["a"]), ("t1", ["b"])]


@pytest.mark.parametrize(
    "line",
    [
        "__label__a __label__b Hi, you",
        "Hi, you __label__a __label__b",
        "__label__a,__label__b , Hi, you",
    ],
)
def test_fasttext(rows_of, line):
    assert read(rows_of(f"{line}\n\nBare\n")) == [("Hi, you", ["a", "b"]), ("Bare", None)]


def test_doccano_joins_by_a_hash_in_csv_alone(rows_of):
    record = {"id": 1, "text": "Hi", "label": ["a#b"], "Comments": []}
    assert read(rows_of([record])) == [("Hi", ["a#b"])]
    assert read(rows_of(as_csv([record | {"label": "a#b"}]))) == [("Hi", ["a", "b"])]
