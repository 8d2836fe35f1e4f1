"""Files written by released versions. They must open for ever, so never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

from askwise.service import ActiveLearner, Predictor
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.state.votes import as_targets
from askwise.service.pipeline.word_tables import table_digest
from askwise.service.storage import archive
from askwise.service.storage.backup_file import Backup
from askwise.service.storage.migration import read_entry

HERE = Path(__file__).parent


def folded(name, step=0):
    ledger = Ledger()
    for offset, line in enumerate((HERE / name).read_bytes().splitlines()):
        outcome = ledger.fold(offset, step * offset, read_entry(line, step * offset, ledger))
        assert outcome is Outcome.ACCEPTED or b'"surveyed"' in line
    return ledger


def test_journal_format_1():
    ledger = folded("journal_1.jsonl", step=20_000)
    assert ledger.config.labels == ("z", "b", "c", "d")
    assert (ledger.seen({}), ledger.account.spent, ledger.expired) == (1000, 4, 1)
    assert (ledger.pending["seed"].asked.round, ledger.probes[0].changed) == (2, 0.25)
    verdicts = [ledger.examples.by_id[id_].consensus for id_ in ("dense", "named", "seed")]
    np.testing.assert_array_equal(
        as_targets(verdicts, ledger.labels.current.numbers),
        [[1, 0, 0, np.nan], [0, np.nan, 1, np.nan], [0, 1, 0, np.nan]],
    )
    assert ledger.queries.first["gap"].asked.instance.to_json()["features"] == [1.5, None]
    assert ledger.queries.first["named"].asked.instance.text == "Grüße"


@pytest.mark.parametrize("layout", [archive.MODEL_LAYOUT, "of a later release"])
def test_saved_learner_format_1(layout, monkeypatch):
    monkeypatch.setattr(archive, "MODEL_LAYOUT", layout)
    learner = ActiveLearner.load(HERE / "learner_1.askwise")
    assert (learner.labels, learner.model_version) == (["left", "right"], 5)
    assert len(learner.pending) == 2
    assert learner.predict_proba([[1, 0], [0, 1]]).argmax(axis=1).tolist() == [0, 1]
    more = learner.query(np.ones((4, 2)), ids=["n1", "n2", "n3", "n4"])
    assert len(more) == 2


@pytest.mark.parametrize("version", [2, 3])
def test_journal_formats_with_word_counts(version):
    ledger = folded(f"journal_{version}.jsonl")
    assert (ledger.config.labels, ledger.revision) == (("glad", "sad"), version - 1)
    assert ledger.config.word_vectors_digest == table_digest(ledger.config.word_vectors)


@pytest.mark.parametrize("layout", [archive.MODEL_LAYOUT, "of a later release"])
def test_saved_learner_format_2(layout, monkeypatch):
    monkeypatch.setattr(archive, "MODEL_LAYOUT", layout)
    learner = ActiveLearner.load(HERE / "learner_2.askwise")
    assert (learner.labels, learner.model_version) == (["glad", "sad"], 6)
    assert learner.predict(["thanks", "sorry"]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("layout", [archive.MODEL_LAYOUT, "of a later release"])
def test_saved_learner_format_3(layout, monkeypatch):
    monkeypatch.setattr(archive, "MODEL_LAYOUT", layout)
    learner = ActiveLearner.load(HERE / "learner_3.askwise")
    assert learner.predict(["thanks", "sorry"]).tolist() == [[1, 0], [0, 1]]


def test_journal_format_4():
    ledger = folded("journal_4.jsonl")
    config = ledger.config
    assert config.predict_from_names
    assert config.label_descriptions == {"T1": "Refunds and payments"}
    assert config.label_keywords == {"T2": ("crash", "error message")}
    assert config.word_vectors_digest == table_digest(config.word_vectors)
    assert (ledger.width, ledger.examples.set_aside()) == (3, {"b": "ValueError: too long"})
    assert (ledger.erased.bars("gone"), ledger.erased.bars("edited")) == (True, False)
    assert (list(ledger.examples.by_id), ledger.account.spent) == (["a", "b", "c", "d"], 1)
    assert (ledger.retracted, ledger.examples.labelled) == (2, 2)
    assert (ledger.estimate.hits, ledger.estimate.unanswered) == ((1.5, 0), 9)
    overruled = ledger.examples.by_id["d"].consensus  # as mere votes, its two answers would tie
    assert as_targets([overruled], ledger.labels.current.numbers).tolist() == [[0, 1]]


def test_saved_learner_format_4_with_an_answer_that_overrules():
    learner = ActiveLearner.load(HERE / "overruled_4.askwise")
    learner.teach(["b"], [["left"]], annotator="cem")  # now it is two against one
    assert learner.predict([[1, 0], [0, 1]]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("layout", [archive.MODEL_LAYOUT, "of a later release"])
def test_saved_learner_format_4(layout, monkeypatch):
    monkeypatch.setattr(archive, "MODEL_LAYOUT", layout)
    learner = ActiveLearner.load(HERE / "learner_4.askwise")
    assert (learner.labels, learner.model_version) == (["T1", "T2"], 2)
    # Its answers have none of these words, so only the description and keywords can tell.
    probabilities = learner.predict_proba(["reimburse that payment", "it crashed"])
    assert probabilities.argmax(axis=0).tolist() == [0, 1]


def test_saved_learner_format_4_with_targets_and_rules():
    learner = ActiveLearner.load(HERE / "decisions_4.askwise")
    assert (learner.labels, learner.pending) == (["parent", "child", "other"], ["e", "f"])
    # Only the rule has taught the parent, and the unmet target holds `other` back.
    assert learner.predict([[1, 0], [0, 1]]).tolist() == [[1, 1, 0], [0, 0, 0]]
    assert learner.predict_unsure([[0, 1]]).tolist() == [[0, 0, 1]]
    asked = learner._ledger.pending["f"].asked
    assert (asked.predicted, asked.decided) == (("other",), ())
    assert learner._ledger.config.label_drift


def test_journal_5_marks_a_backlogs_audits_and_estimates_micro_f1():
    ledger = folded("journal_5.jsonl")
    assert ledger.first_query("t-12").of_backlog and ledger.estimate.micro_f1 == 0.6139


def test_backup_2_with_results():
    """Of three instances, one was passed over, a person answered one, and one waited too long."""
    backup = Backup(HERE / "results_2.askwise-backup")
    ledger, published = backup.ledger, [json.loads(x.value) for x in backup.records("results")]
    latest = {each["id"]: each for each in published}
    assert sorted(each["source"] for each in latest.values()) == ["model", "no-answer", "person"]
    for id_, each in latest.items():
        assert ledger.results.revision(id_, ledger) == each["revision"]
    assert not ledger.results.waiting and len(ledger.pending) == 1


def test_journal_5_has_a_cascades_sums():
    tally = folded("journal_5.jsonl").tally
    assert (tally.settled, tally.unasked) == ({0: 60}, (7, 2, 0.75, 0.5))


def test_a_model_without_data_of_the_first_edition_predicts_the_same():
    model = Predictor(HERE / "without_data_4_edition_1.askwise")
    then = [[0.99634, 0.00132, 0.00133], [0.00025, 0.96591, 0.9659]]
    np.testing.assert_allclose(
        model.predict_proba(["my invoice", "a crash, thanks"]), then, atol=2e-5
    )


@pytest.mark.parametrize(
    "read",
    [
        lambda: folded("journal_5.jsonl"),
        lambda: archive.read_archive(HERE / "learner_5.askwise").ledger,
        lambda: Backup(HERE / "backup_2.askwise-backup").ledger,
    ],
    ids=["journal 5", "saved learner 5", "backup 2"],
)
def test_the_formats_of_a_stream_in_which_people_check_a_function(read):
    """It is `stream_4`, after `configure --after llm --after-share 1` and one more answer."""
    ledger = read()
    assert (ledger.config.web_after, ledger.config.web_after_share) == ("llm", 1)
    assert (ledger.account.spent, len(ledger.pending), ledger.examples.labelled) == (30, 16, 17)
    assert (ledger.retracted, len(ledger.erased)) == (1, 1)
    assert "t-21" in ledger.pending and "llm" in ledger.examples.by_id["t-21"].votes


def test_journal_format_5_with_targets_and_a_check():
    plan = folded("journal_5.jsonl").plan
    assert plan.goals == plan.freeze.goals == (("f1", 0.9, None), ("recall", 0.8, 1))
    assert (plan.freeze.number, plan.freeze.spent, plan.thawed.next_check) == (2, 30, 200)


def test_saved_learner_format_5_goes_on_with_the_same_check():
    """It was saved after `label` had spent its budget on these rows."""
    X = np.linspace(-1, 1, 200)[:, None]
    report = ActiveLearner.load(HERE / "checked_5.askwise").label(X, None).report
    assert (report["answers"], report["checks"]) == (40, 12)
