"""Rules between labels: their spelling, the decisions that obey them, and the answers."""

from itertools import product

import numpy as np
import pytest

from askwise.service import ActiveLearner, Predictor
from askwise.service.core.prediction import rules as deciding
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import Configured
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.revisions import carried_rules, check_rules
from askwise.service.core.state.rules import Rule, Rules, read_rules
from askwise.service.errors import InputError
from askwise.service.pipeline.building import revised

NAMES = tuple("abcdefg")
EVERY_SET = np.array(list(product([False, True], repeat=len(NAMES))))
LABELS = ["bug", "crash", "happy", "angry"]
RULES = ["crash implies bug", "exactly one of happy, angry"]


def obeys(sets, texts, names=NAMES):
    fine = np.ones(len(sets), bool)
    for kind, labels in read_rules(tuple(texts)):
        part = np.asarray(sets, bool)[:, [names.index(name) for name in labels]]
        if kind == "implies":
            fine &= part[:, 0] <= part[:, 1]
        else:
            fine &= part.sum(axis=1) == 1 if kind == "exactly_one" else part.sum(axis=1) <= 1
    return fine


def random_rules(rng):
    rules = []
    for kind in rng.choice(["implies", "at_most_one", "exactly_one"], rng.integers(1, 6)):
        count = 2 if kind == "implies" else rng.integers(2, 5)
        rules.append(str(Rule(str(kind), tuple(rng.choice(NAMES, count, replace=False).tolist()))))
    return tuple(rules)


@pytest.mark.parametrize("steps", [20_000, 0])
def test_any_rules_are_refused_or_always_obeyed(steps, monkeypatch):
    monkeypatch.setattr(deciding, "_STEPS_A_ROW", steps)
    rng, accepted = np.random.default_rng(steps), 0
    for _ in range(300):
        texts = random_rules(rng)
        if not EVERY_SET[obeys(EVERY_SET, texts)].any(axis=0).all():
            with pytest.raises(InputError, match=r"could never apply|no set of labels"):
                check_rules(texts, NAMES)
            continue
        check_rules(texts, NAMES)
        accepted += 1
        p, firm = rng.random((60, 7)).round(1), rng.random(7) < 0.3
        cuts = np.where(rng.random(7) < 0.15, np.inf, rng.random(7))
        keeper, decided = deciding.keeper_of(texts, NAMES), p > cuts
        found = keeper.obey(p, decided, cuts, firm)
        assert obeys(found, texts).all(), texts
        fine = obeys(decided, texts)
        assert (found[fine] == decided[fine]).all()
        assert (keeper.obey(p[-1:], decided[-1:], cuts, firm) == found[-1:]).all()
        if not any("exactly" in text for text in texts):
            assert not found[:, cuts == np.inf].any()
    assert accepted > 100


def test_completing_adds_only_what_must_be_so():
    rng, added = np.random.default_rng(0), 0
    for _ in range(500):
        texts = random_rules(rng)
        rules = Rules(read_rules(texts), {name: n for n, name in enumerate(NAMES)})
        judged = np.flatnonzero(rng.random(7) < rng.choice([0.3, 1]))
        said = rng.random(len(judged)) < 0.4
        fitting = EVERY_SET[obeys(EVERY_SET, texts) & (EVERY_SET[:, judged] == said).all(axis=1)]
        answer = frozenset(judged[said].tolist()), frozenset(judged.tolist())
        if (completed := rules.completed(*answer)) is None:
            assert rules.broken(*answer) and not len(fitting)
            continue
        assert len(fitting) or len(judged) < 7
        assert all((fitting[:, n] == (n in completed[0])).all() for n in completed[1])
        added += len(completed[1] - answer[1])
    assert added > 100


@pytest.mark.parametrize(
    ("rule", "p", "cuts", "targeted", "expected"),
    [
        ("a implies b", [0.9, 0.4], [0.5, 0.5], "", "ab"),
        ("a implies b", [0.6, 0.1], [0.5, 0.5], "", ""),
        ("a implies b", [0.9, 0.85], [0.5, 0.9], "b", ""),
        ("a implies b", [0.1, 0.1], [0.05, 0.5], "a", "ab"),
        ("a implies b", [1.0, 1.0], [0.1, np.inf], "ab", ""),
        ("a implies b", [0.9, 1.0], [0.1, 1.0], "ab", ""),
        ("a implies b", [1.0, 0.8999], [0.5, 0.9], "b", ""),
        ("at most one of a, b", [0.7, 0.8], [0.5, 0.5], "", "b"),
        ("exactly one of a, b", [0.3, 0.2], [0.5, 0.5], "", "a"),
        ("exactly one of a, b", [0.9, 0.1], [np.inf, 0.5], "a", "b"),
        ("exactly one of a, b", [0.2, 0.8], [np.inf, np.inf], "ab", "b"),
        ("exactly one of a, b", [np.nan, np.nan], [0.5, 0.5], "", ""),
    ],
)
def test_what_gives_way(rule, p, cuts, targeted, expected):
    p, cuts, firm = np.array([p]), np.array(cuts), np.array([name in targeted for name in "ab"])
    [found] = deciding.keeper_of((rule,), ("a", "b")).obey(p, p > cuts, cuts, firm)
    assert "".join(np.array(["a", "b"])[found]) == expected


def test_the_model_fills_in_around_a_partial_answer():
    keeper = deciding.keeper_of(("exactly one of a, b, c", "d implies a"), NAMES)
    shown = {"a": 0.9, "b": 0.1, "c": 0.3, "d": 0.9}
    assert keeper.around(["a", "d"], shown, {"a": False}) == ["c"]


def test_any_name_can_be_spelled():
    for name in ["a, b", 'say "hi"', "x implies y", "exactly one of", "a;b", "[", '5" disk', "é"]:
        for rule in (Rule("implies", (name, "z")), Rule("exactly_one", ("z", name))):
            assert read_rules(StreamConfig(rules=str(rule)).rules) == [rule]
    given = "a, b IMPLIES c;  At most one of a,b"
    assert StreamConfig(rules=given).rules == ("a implies c", "b implies c", "at most one of a, b")


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (["crash -> bug"], "must be 'A implies B'"),
        (["crash implies bugs"], "no label 'bugs' .did you mean 'bug'"),
        (["exactly one of bug"], "needs two labels"),
        (["at most one of bug, Bug"], "names a label twice"),
        (["at most one of bug,"], "lacks a label's name"),
        (["bug implies crash"] * 5000, "at most 50,000 bytes"),
        (
            [*RULES, "at most one of bug, crash"],
            "'crash' could never apply under: crash implies bug; at most one of bug, crash$",
        ),
        (
            [f"exactly one of {pair}" for pair in ("bug, crash", "crash, happy", "happy, bug")],
            "no set of labels obeys",
        ),
    ],
)
def test_bad_rules_are_refused(rules, cause):
    with pytest.raises(InputError, match=f"rules.*{cause}"):
        ActiveLearner(LABELS, rules=rules)


def test_rules_follow_renames_and_retirements():
    rules = ("a implies b", "b implies c", "exactly one of c, d, e")
    assert carried_rules(rules, "acde", {}) == ("a implies c", "exactly one of c, d, e")
    assert carried_rules(rules, "abcd", {})[2] == "at most one of c, d"
    assert carried_rules(rules, "bacde", {"a": "b", "b": "a"})[:2] == ("b implies a", "a implies c")
    assert carried_rules(rules, "abd", {}) == ("a implies b",)


def test_a_labels_file_gives_rules(tmp_path):
    path = tmp_path / "labels.toml"
    path.write_text(
        'bug = ""\ncrash.implies = "bug"\nhappy.exactly_one = "mood"\nangry.exactly_one = "mood"'
    )
    learner = ActiveLearner(path, rules=["crash implies angry"], word_vectors=False)
    assert learner._ledger.config.rules == (*RULES, "crash implies angry")


def verdicts(ledger):
    examples = ledger.examples.by_id.items()
    return {id_: ledger.labels.current.judged(each.consensus) for id_, each in examples}


def test_answers_are_completed_or_flagged_by_the_present_rules():
    learner = ActiveLearner(LABELS, word_vectors=False)
    said = [{"crash": True, "happy": False}, ["crash", "happy"], ["bug", "angry"]]
    learner.teach(["part", "wrong", "fine"], said, np.eye(3))
    ledger, given = learner._ledger, verdicts(learner._ledger)

    def configure(rules):
        config = revised(ledger, {"rules": rules})
        ledger.fold(ledger.offset, 0, Configured(ledger.revision + 1, config))

    configure(RULES)
    whole = {"bug": True, "crash": True, "happy": False, "angry": True}
    assert verdicts(ledger) == given | {"part": whole}
    assert learner.rule_breaks() == {"wrong": ["crash implies bug"]}
    assert ledger.examples.version == 4
    again = Ledger()
    for accepted in ledger.accepted:
        again.fold(*accepted)
    assert (verdicts(again), again.examples.breaking) == (verdicts(ledger), {"wrong": None})
    configure([])
    assert (verdicts(ledger), learner.rule_breaks()) == (given, {})
    configure(RULES)
    learner.teach(["wrong"], [["bug", "crash", "happy"]])
    assert learner.rule_breaks() == {}


def test_learners_and_their_exports_obey(tmp_path):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(400, 5)), rng.random((60, 4)) < 0.4
    free, learner = (ActiveLearner(LABELS, rules=rules) for rules in (None, RULES))
    assert obeys(learner.predict(X), RULES, LABELS).all()
    for each in (free, learner):
        each.teach(range(60), Y, X[:60])
    assert not obeys(free.predict(X), RULES, LABELS).all()
    learner.save(tmp_path / "whole")
    learner.save_without_data(tmp_path / "bare")
    for each in (
        learner,
        ActiveLearner.load(tmp_path / "whole"),
        Predictor(tmp_path / "bare"),
    ):
        assert obeys(each.predict(X), RULES, LABELS).all()


def test_suggestions_obey_rules_that_the_model_has_yet_to_hear_of():
    learner = ActiveLearner(LABELS, budget="50%")
    ledger, X = learner._ledger, np.random.default_rng(0).normal(size=(40, 3))
    learner.teach(["x", "y"], [["crash"], ["crash", "happy", "angry"]], X[:2])
    ledger.fold(ledger.offset, 0, Configured(2, revised(ledger, {"rules": RULES})))
    assert learner.query(X)
    suggested = [
        [name in q.asked.predicted for name in LABELS] for q in ledger.queries.first.values()
    ]
    assert obeys(suggested, RULES, LABELS).all()
