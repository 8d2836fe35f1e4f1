import json

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.core.reports.annotations import agreement
from askwise.service.core.state.entries import Doubted
from askwise.service.core.state.ledger import Outcome
from askwise.service.errors import InputError
from support.journal import Folding, answered, asked, vector
from support.stream import rows, truth


def run(stream, *arguments):
    place = ["--broker", stream.settings().broker, "--name", stream.topics.stream]
    return CliRunner().invoke(app, [*arguments, *place], catch_exceptions=False)


def askwise(stream, *arguments):
    return run(stream, *arguments).stdout


def answer(stream, queries, annotator, judge=truth):
    said = (
        {"id": q["id"], "labels": judge(q["instance"]), "annotator": annotator} for q in queries
    )
    stream.answer(*said)


def test_a_share_of_queries_goes_to_a_second_annotator_within_the_budget(stream):
    worker = stream.worker(second_opinions=0.3, budget="20%")
    stream.send(rows(0, 500))
    stream.drain(worker)
    answer(stream, stream.queries(), "first")
    stream.drain(worker)
    waiting = stream.status()["to_ask_again"]
    assert 20 <= waiting <= 40 and len(stream.queries()) == 100

    stream.send(rows(500, 750))
    stream.drain(worker)
    again = [query for query in stream.queries() if "round" in query]
    assert (len(again), len(stream.queries())) == (waiting, 150)
    expected = {"reason": "second-opinion", "round": 2, "not_for": ["first"], "suggested": []}
    assert all(query.items() >= expected.items() for query in again)

    answer(stream, again, "second", lambda instance: sorted({"bug"} ^ set(truth(instance))))
    stream.drain(worker)
    status = stream.status()
    assert (status["to_ask_again"], status["pending"]) == (0, 50 - waiting)
    assert status["agreement"]["billing"] == {"pairs": waiting, "agreement": 1, "kappa": 1}
    assert status["agreement"]["bug"]["agreement"] == 0
    assert f"billing: 100% of {waiting} pairs" in askwise(stream, "status")


def test_agreement_by_hand():
    folding = Folding()
    votes = [("a", "a"), ("a", ""), ("", ""), ("", "")]
    for number, pair in enumerate(votes):
        for by, present in zip("xy", pair, strict=True):
            absent = ("b",) if present else ("a", "b")
            folding.fold(
                answered(str(number), present, absent, by=by, instance=vector(str(number)))
            )
    report = agreement(folding.ledger)
    assert report["a"] == {"pairs": 4, "agreement": 0.75, "kappa": pytest.approx(7 / 15)}
    assert (report["b"]["kappa"], "c" in report) == (None, False)


def test_an_id_is_asked_again_only_on_request_and_once():
    folding = Folding()
    folding.fold(asked("x"))
    again = asked("x", round=2, reason="review")
    assert folding.fold(Doubted("x")) is Outcome.UNKNOWN_ID
    folding.fold(answered("x", ["a"]))
    outcomes = [folding.fold(entry) for entry in (again, Doubted("x"), asked("x"), again, again)]
    assert [each is Outcome.ACCEPTED for each in outcomes] == [False, True, False, True, False]
    folding.fold(answered("x", absent=(), at=2))
    assert folding.labelled_set() == [[1, 0, 0]]  # a skip of the review keeps the answer
    assert folding.fold(Doubted("x")) is Outcome.SUPERSEDED
    assert (folding.ledger.account.spent, folding.ledger.pending) == (2, {})


def test_review_finds_wrong_answers_and_has_them_corrected(stream):
    worker = stream.worker(budget="2")
    with pytest.raises(InputError, match="takes 10 answers"):
        askwise(stream, "review")
    seeds = rows(0, 150)
    wrong = [row for row in seeds if all(0.6 < abs(x) < 1.2 for x in row["features"][:2])][:3]
    flipped = {row["id"]: sorted({"bug", "billing"} - set(truth(row))) for row in wrong}
    stream.answer(*({"instance": r, "labels": flipped.get(r["id"], truth(r))} for r in seeds))
    stream.drain(worker)
    listed = askwise(stream, "review", "--top", "3", "--json").splitlines()
    assert {json.loads(line)["id"] for line in listed} == set(flipped)
    assert not stream.queries()

    assert askwise(stream, "review", "--top", "3", "--send").count("expected") == 3
    stream.drain(worker)
    assert [query["reason"] for query in stream.queries()] == ["review"] * 2
    stream.answer_all()
    stream.drain(worker)
    assert (
        stream.status().items() >= {"to_ask_again": 1, "pending": 0, "model_version": 152}.items()
    )


def test_second_opinions_are_said_to_wait_for_a_spent_budget(stream):
    worker = stream.worker(second_opinions=0.5, budget="20")
    stream.send(rows(0, 200))
    stream.drain(worker)
    assert "for the budget" not in askwise(stream, "status")
    answer(stream, stream.queries(), "first")
    stream.drain(worker)
    waiting = stream.status()["to_ask_again"]
    assert f"{waiting} instances wait for the budget, which is spent" in askwise(stream, "status")
    askwise(stream, "configure", "--budget", "100")
    assert "for the budget" not in askwise(stream, "status")
    stream.drain(worker)
    assert sum(query["reason"] == "second-opinion" for query in stream.queries()) == waiting


def test_reviews_are_said_to_wait_for_a_spent_budget(stream):
    worker = stream.worker(budget="2")
    stream.answer(*({"instance": r, "labels": truth(r)} for r in rows(0, 20)))
    stream.drain(worker)
    assert "Warning" not in run(stream, "review", "--top", "2", "--send").stderr
    said = run(stream, "review", "--top", "3", "--send").stderr
    assert "1 instance waits for the budget, which has room for only 2 now" in said
    stream.drain(worker)
    said = run(stream, "review", "--top", "5", "--send").stderr
    assert "3 instances wait for the budget, which is spent" in said
    said = run(stream, "retract", "--annotator", "", "--ask-again", "--yes").stderr
    assert "wait for the budget, which is spent" in said


def test_review_shows_a_tie_as_a_tie(stream):
    worker, seeds = stream.worker(), rows(0, 20)
    stream.answer(*({"instance": r, "labels": truth(r)} for r in seeds[1:]))
    for annotator, labels in {"ada": ["bug"], "bo": []}.items():
        stream.answer({"instance": seeds[0], "labels": labels, "annotator": annotator})
    stream.drain(worker)
    assert f"{seeds[0]['id']!r}: tied on ['bug'], expected" in askwise(stream, "review")
    listed = map(json.loads, askwise(stream, "review", "--json").splitlines())
    assert {each["id"]: each["tied"] for each in listed if each["tied"]} == {
        seeds[0]["id"]: ["bug"]
    }


def test_a_review_is_sent_to_others(stream):
    worker = stream.worker(budget="2")
    stream.answer(*({"instance": r, "labels": truth(r), "annotator": "llm"} for r in rows(0, 20)))
    stream.drain(worker)
    with pytest.raises(InputError, match="needs --send"):
        askwise(stream, "review", "--to-others")
    askwise(stream, "review", "--top", "1", "--send", "--to-others")
    stream.drain(worker)
    assert [(query["reason"], query["not_for"]) for query in stream.queries()] == [
        ("review", ["llm"])
    ]


def test_labels_are_added_renamed_and_retired_while_a_worker_runs(stream, tmp_path):
    worker = stream.worker(labels="bug,billing,spam")
    stream.send(rows(0, 300))
    stream.drain(worker)
    (tmp_path / "old.toml").write_text('labels = ["stale"]\nbudget = "90%"')
    changes = ["--add-label", "praise", "--rename-label", "BUG=defect", "--retire-label", "spam"]
    printed = askwise(stream, "configure", *changes, "--config", str(tmp_path / "old.toml"))
    assert printed.splitlines()[:-1] == ["labels: bug, billing, spam -> defect, billing, praise"]
    stream.answer_all()  # in the names that the queries had
    stream.drain(worker)
    stream.send({"id": "clear", "features": [2, -2, 0]})
    stream.drain(worker)
    assert (stream.predictions()[-1]["labels"], stream.dead_letters()) == (["defect"], [])
    exported = json.loads(askwise(stream, "export").splitlines()[0])
    assert list(exported["labels"]) == ["defect", "billing"]
    for flags, words in [
        (["--retire-label", "billling"], "did you mean 'billing'"),
        (["--rename-label", "defect=Billing"], "the same label"),
    ]:
        with pytest.raises(InputError, match=words):
            askwise(stream, "configure", *flags)
