"""The page, `status` and the export read one view of a stream, so they agree."""

import json
import random
import re
from contextlib import ExitStack, closing, suppress
from itertools import product

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.core.state.entries import Doubted
from askwise.service.errors import InputError
from askwise.service.oracles.web import WebOracle, history
from askwise.service.oracles.web.forms import AnswersForm, Filter, LeaseForm
from askwise.service.settings import load_settings
from askwise.service.storage.journal import Journal
from support.stream import open_stream

LABELS = ["a", "b", "c"]
RULES = ["at most one of a, b", "c implies a", "exactly one of a, b, c"]
PEOPLE = ["ann", "bob"]


class Team:
    """A worker and a page, both stepped by hand, and the commands."""

    def __init__(self, stream, broker, count, **flags):
        self.stream, self._flags = stream, ["--broker", str(broker), "--name", "test"]
        usual = {"labels": LABELS, "budget": "100", "audit_share": 0, "strategy": "random"}
        self.worker = stream.worker(**usual | {"model": "support.fussy:BaseRates"} | flags)
        stream.send(*({"id": f"t{n}", "text": f"Text {n}"} for n in range(count)))
        self.record()
        self.page = None
        self.restart()

    def restart(self, **routing):
        if self.page:
            self.page.close()
        transport, topics = self.stream.transport, self.stream.topics
        self.page = WebOracle(transport, topics, 300, settings=load_settings(**routing), alone=True)
        self.page.step()

    def record(self):
        self.stream.drain(self.worker)

    def done(self, request):
        self.page.step()
        return request.result()

    def lease(self, name, **form):
        """It gives the cards back, so that they stay free for others."""
        reply = self.done(self.page.lease(LeaseForm(annotator=name, count=100, **form)))
        self.done(self.page.lease(LeaseForm(annotator=name, count=0)))
        return reply

    def cards(self, name, **form):
        return [(card["id"], card["round"]) for card in self.lease(name, **form)["queries"]]

    def answer(self, name, id, labels, **fields):
        said = {"id": id, "labels": labels, "skip": labels is None, **fields}
        reply = self.done(self.page.answer(AnswersForm(annotator=name, answers=[said])))
        return [each["error"] for each in reply["refused"]]

    def call(self, id, labels, **fields):
        self.stream.answer({"id": id, "labels": labels, "annotator": "kw", **fields})

    def correct(self, name, id, present):
        labels = {label: label in present for label in LABELS}
        form = history.Correction(annotator=name, id=id, labels=labels, seen=2**60)
        page = self.page
        self.done(page.submit(lambda: page.publish([history.correction(page.ledger, form)])))

    def past_answers(self):
        found = self.done(
            self.page.submit(lambda: history.listing(self.page.ledger, Filter(), None))
        )
        return {row["id"]: row for row in found["rows"]}

    def run(self, *words):
        return CliRunner().invoke(app, [*words, *self._flags], catch_exceptions=False).stdout

    def status(self):
        return json.loads(self.run("status", "--json"))

    def export(self):
        return {row["id"]: row for row in map(json.loads, self.run("export").splitlines())}

    def labels(self, id):
        return self.export()[id]["labels"]


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKWISE_ALLOW_MODULES", "support.fussy")
    with ExitStack() as stack:

        def team(count=1, **flags):
            stream = stack.enter_context(open_stream(tmp_path / "askwise.db", "test"))
            made = Team(stream, tmp_path / "askwise.db", count, **flags)
            stack.callback(lambda: made.page.close())
            return made

        yield team


def test_what_another_oracle_has_answered_leaves_the_page(team):
    team = team(3)
    for id in ("t0", "t1"):
        team.call(id, ["a"])
    assert team.done(team.page.progress())["queue"]["open"] == team.status()["pending"] == 1
    assert team.cards("ann") == [("t2", 1)]


def test_an_answer_counts_if_another_oracle_was_quicker_while_it_was_on_show(team):
    team = team()
    team.done(team.page.lease(LeaseForm(annotator="ann")))
    team.call("t0", ["a"])
    assert team.answer("ann", "t0", ["a", "b"]) == []
    assert team.answer("bob", "t0", ["a"]) == ["'t0' was answered by someone else"]
    assert len(team.export()["t0"]["provenance"]["answers"]) == 2


@pytest.mark.parametrize("function_first", [False, True])
def test_who_is_asked_after_whom_is_pending_and_outlasts_a_restart(team, function_first):
    team = team(20)
    if not function_first:
        team.restart(web_after="kw", web_after_share=0.3)
        assert team.cards("ann") == []
    for n in range(20):
        team.call(f"t{n}", ["a"])
    team.record()
    team.restart(web_after="kw", web_after_share=0.3)
    sampled = team.cards("ann")
    assert 0 < len(sampled) == team.status()["pending"] < 20
    for routing in ({"web_after": "kw", "web_after_share": 0.9}, {}, {"web_after": "off"}):
        team.restart(**routing)
        assert team.cards("ann") == sampled
        assert team.status()["config"]["web_after"] == (None if "off" in routing.values() else "kw")
    assert team.answer("ann", sampled[0][0], ["b"]) == []
    assert team.labels(sampled[0][0]) == ["b"]


def test_a_person_who_checks_the_function_is_its_second_opinion(team):
    team = team(second_opinions=1, web_after="kw", web_after_share=1)
    team.call("t0", ["a"])
    team.record()
    assert team.cards("ann") == [("t0", 1)]
    assert team.answer("ann", "t0", ["a"]) == []
    team.record()
    assert (team.cards("bob"), team.status()["asked"]) == ([], 1)


def test_a_rule_settles_labels_and_a_breach_needs_confirming(team):
    team = team(rules=RULES[:1])
    assert team.answer("ann", "t0", {"a": True}) == []
    assert (team.cards("ann", label="b"), team.cards("ann", label="c")) == ([], [("t0", 1)])
    assert "breaks the rule" in team.answer("ann", "t0", {"b": True})[0]
    assert team.answer("ann", "t0", {"b": True}, confirmed=True) == []
    assert team.export()["t0"]["provenance"]["breaks"] == RULES[:1]


def test_undoing_the_step_that_settled_the_rest_opens_the_query_again(team):
    team = team(rules=RULES[2:])
    assert team.answer("ann", "t0", {"a": True}) == []
    assert (team.labels("t0"), team.status()["pending"]) == (["a"], 0)
    assert team.answer("ann", "t0", {"a": False}) == []
    assert (team.labels("t0"), team.status()["pending"]) == ({"a": False}, 1)


def test_a_persons_label_ousts_the_functions_rival(team):
    team = team(rules=RULES[:1], web_after="kw", web_after_share=1)
    team.call("t0", ["a"])
    assert team.answer("ann", "t0", {"b": True}) == []
    assert team.labels("t0") == ["b"]


def test_votes_that_break_a_rule_only_together_are_tied(team):
    team = team(rules=RULES[:1])
    team.call("t0", {"a": True, "c": False})
    team.call("t0", {"b": True}, annotator="other")
    assert (team.labels("t0"), team.past_answers()["t0"]["tied"]) == ({"c": False}, ["a", "b"])


def test_an_undo_does_not_revert_a_correction_that_it_has_not_seen(team):
    team = team()
    assert team.answer("ann", "t0", ["a"], corrected=0) == []
    team.correct("ann", "t0", ["b"])
    assert "corrected meanwhile" in team.answer("ann", "t0", ["a"], corrected=0)[0]
    (card,) = team.lease("ann", keep=[{"id": "t0", "stamp": "old"}])["changed"]
    assert card["settled"] == team.labels("t0") == ["b"]


def test_a_withdrawn_example_counts_as_nothing_and_can_be_asked_for(team):
    team = team(0)
    example = {"id": "x", "text": "A text"}
    team.call("x", ["a"], instance=example)
    team.call("x", None, skip=True)
    team.record()
    assert [team.status()[name] for name in ("asked", "answered", "unasked", "skipped")] == [0] * 4
    team.stream.send(example)
    team.record()
    assert team.cards("ann") == [("x", 1)]


def test_putting_back_a_retracted_example_refunds_no_query(team):
    team = team(0)
    team.call("x", ["a"], instance={"text": "A text"})
    team.record()
    team.run("retract", "--annotator", "kw", "--yes")
    team.stream.send({"id": "x", "text": "A text"})
    team.record()
    team.run("retract", "--annotator", "kw", "--undo", "--yes")
    assert (team.status()["asked"], team.labels("x")) == (1, ["a"])


class Play:
    """Random moves, with a note of every breach that someone meant or could not know of."""

    def __init__(self, team, rng):
        self.team, self.rng = team, rng
        self.given = []  # what each person may undo
        self.excused = set()  # ids

    def move(self):
        moves = [self.answer] * 6 + [self.undo, self.call, self.team.record] * 2
        moves += [self.correct, self.change_rules, self.retract, self.review, self.team.restart]
        self.rng.choice(moves)()

    def answer(self):
        name = self.rng.choice(PEOPLE)
        if cards := self.team.cards(name):
            self.given.append((name, *self.rng.choice(cards)))
            self.say(*self.given[-1])

    def undo(self):
        if self.given:
            self.say(*self.rng.choice(self.given[-3:]))

    def say(self, name, id, round):
        step = {self.rng.choice(LABELS): self.rng.random() < 0.5}
        labels = self.rng.choice([step, step, step, self.some_labels(), None])
        refused = self.team.answer(name, id, labels, round=round)
        if refused and "breaks" in refused[0] and self.rng.random() < 0.2:
            self.team.answer(name, id, labels, round=round, confirmed=True)
            self.excused.add(id)

    def call(self):
        if queries := self.team.stream.queries():
            self.team.call(self.rng.choice(queries)["id"], {self.rng.choice("ab"): True})

    def correct(self):
        if rows := self.team.past_answers():
            try:
                self.team.correct("lead", self.rng.choice(list(rows)), self.some_labels())
            except InputError as error:
                assert "breaks the rule" in str(error)

    def change_rules(self):
        rule = self.rng.choice(RULES[:2])
        if rule in self.team.status()["config"]["rules"]:
            self.team.run("configure", "--drop-rule", rule)
        else:
            self.team.run("configure", "--add-rule", rule)
            self.excused |= self.team.past_answers().keys() | {id for _, id, _ in self.given}

    def retract(self):
        name, undo = self.rng.choice([*PEOPLE, "kw"]), ["--undo"] * (self.rng.random() < 0.4)
        with suppress(InputError):  # there may be nothing to take back
            self.team.run("retract", "--annotator", name, "--yes", *undo)

    def review(self):
        self.team.record()
        if rows := self.team.past_answers():
            with closing(
                Journal(self.team.stream.transport, self.team.stream.topics.journal)
            ) as log:
                log.propose([Doubted(self.rng.choice(list(rows)))])

    def some_labels(self):
        return [name for name in LABELS if self.rng.random() < 0.4]


def breaks(judged, rule):
    if rule == "c implies a":
        return judged.get("c") is True and judged.get("a") is False
    return judged.get("a") is judged.get("b") is True


def as_judged(labels):
    return labels if isinstance(labels, dict) else {name: name in labels for name in LABELS}


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 24))]
)
def test_the_page_status_and_the_export_agree_after_any_moves(team, seed):
    rng = random.Random(seed)
    after = {"web_after": "kw", "web_after_share": 0.5} if seed % 3 == 2 else {}
    team = team(8, rules=RULES[: seed % 2 + 1], second_opinions=0.5, **after)
    play, asked = Play(team, rng), 0
    for _ in range(50):
        play.move()
        status, export, rows = team.status(), team.export(), team.past_answers()
        lease = team.lease("newcomer")
        waiting = re.search(
            r"Waiting for it: (\d+)", team.lease("kw", label="none").get("why_empty", "")
        )
        awaited = int(waiting[1]) if waiting else 0
        assert len(lease["queries"]) == lease["open"]
        assert lease["open"] + awaited == status["pending"] or "Queries wait" in str(
            team.lease("kw", label="none")
        )
        assert len({card["id"] for card in lease["queries"]}) == lease["open"]
        assert lease.get("half_judged", 0) == status["half_judged"]
        assert status["asked"] >= asked
        asked = status["asked"]

        shown = {
            id: {
                n: n in row["verdict"]["present"]
                for n in LABELS
                if n not in row["verdict"]["unjudged"]
            }
            for id, row in rows.items()
        }
        assert {id: as_judged(row["labels"]) for id, row in export.items()} == {
            id: judged for id, judged in shown.items() if judged
        }
        broken = {id for id, row in export.items() if row["provenance"].get("breaks")}
        assert broken == status["rule_breaks"].keys() and broken <= play.excused
        for id, rule in product(export, status["config"]["rules"]):
            assert id in broken or not breaks(shown[id], rule)
        for id in broken:  # never by a mix of votes
            assert any(each.get("breaks") for each in export[id]["provenance"]["answers"])
    team.record()
    assert team.export() == export
    assert team.stream.dead_letters() == []
