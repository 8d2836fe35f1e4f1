"""The promises hold in simulation, and the checker notices when a rule is taken out."""

import subprocess
import sys
from collections import Counter

import pytest

from askwise.service.core.reports import learning_gain
from askwise.service.core.state.ledger import Ledger, Outcome
from simulation import mutants_restoring, mutants_results, mutants_taking_back  # noqa: F401
from simulation.mutants import MUTANTS
from simulation.running import CI_SEEDS, report, run_seed
from support.data import ROOT

EVENTS = [
    *("crash", "stall", "eviction", "stale read", "rebalance", "added partition"),
    *("error before a call", "error after a call", "write cut short", "repeated write"),
    *("worker's clock jumps", "broker's clock steps back", "expired offsets"),
    *("lowered budget and rolling restart", "bad journal entry", "too_large", "wrong_width"),
    *("accepted query", "lesson", "correction"),
    *("recreated instances topic", "recreated labels topic", "recreated queries topic"),
    *("aged-out queries", "changed query_ttl", "changed labels", "start from a snapshot"),
    *("erasure", "readmission", "retraction", "undone retraction", "overruling answer"),
    *("compacted journal", "killed compaction", "overtaken by a compaction"),
    *("finished backup", "killed backup", "restore", "killed restore"),
    "worker waits for a restore",
]


def test_the_promises_hold(quick):
    seeds, fewest = (CI_SEEDS[:30], 1) if quick else (CI_SEEDS, 20)
    reports, total = [], Counter()
    for seed in seeds:
        violations, happened = run_seed(seed)
        total += happened
        if violations:
            reports.append(report(seed, violations))
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)
    assert [event for event in EVENTS if total[event] < fewest] == [], "too rare to prove anything"


@pytest.mark.parametrize("seed", [404549, 409224, 411322, 411641])
def test_an_answer_that_only_a_backup_recorded_is_read_under_the_labels_of_its_query(seed):
    violations, happened = run_seed(seed)
    assert happened["restore"] and happened["changed labels"]
    assert violations == []


def test_an_example_with_an_old_name_may_be_refused_before_its_query_is_recorded():
    assert run_seed(812042)[0] == []


@pytest.mark.parametrize("seed", [713759, 716749])
def test_a_run_outlasts_a_dead_members_session_and_a_stalled_workers_lag(seed):
    assert run_seed(seed)[0] == []


@pytest.mark.parametrize("seed", [304570, 307762])
def test_a_cascade_counts_a_new_topic_once_after_its_first_reader_failed_to_commit(seed):
    violations, happened = run_seed(seed)
    assert happened["recreated instances topic"] and violations == []


def counted_outcomes(monkeypatch, method):
    judge, outcomes = getattr(Ledger, method), Counter()

    def counting(ledger, entry):
        outcomes[outcome := judge(ledger, entry)] += 1
        return outcome

    monkeypatch.setattr(Ledger, method, counting)
    return outcomes


def test_the_promises_hold_with_probes_in_the_journal(monkeypatch):
    """A run is too short for a probe of the usual size."""
    monkeypatch.setattr(learning_gain, "_FEWEST_ROWS", 3)
    monkeypatch.setattr(learning_gain, "_FRESH_ROWS", 5)
    monkeypatch.setattr(learning_gain, "_FIRST_VERSION", 2)
    outcomes = counted_outcomes(monkeypatch, "_probe")
    assert [violation for seed in range(6) for violation in run_seed(seed)[0]] == []
    assert outcomes[Outcome.ACCEPTED] and outcomes[Outcome.SUPERSEDED]


@pytest.mark.slow
def test_the_promises_hold_with_texts():
    assert [violation for seed in range(8) for violation in run_seed(seed, texts=True)[0]] == []


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_the_checker_catches(mutant, monkeypatch):
    mutant.apply(monkeypatch)
    for seed in mutant.seeds:
        if mutant.check in {violation.check for violation in run_seed(seed)[0]}:
            break
    else:
        pytest.fail(f"the check {mutant.check!r} passed on every seed")
    monkeypatch.undo()
    assert run_seed(seed)[0] == [], "the seed fails without the mutant too"
    print(f"caught at seed {seed}")


def test_every_rule_has_a_mutant():
    of_rules = [mutant for mutant in MUTANTS if mutant.name.startswith("rule_")]
    assert {int(mutant.name.split("_")[1]) for mutant in of_rules} == set(range(1, 16))


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, check=True)


def test_a_seed_replays_the_same_in_another_process():
    trace = []
    run_seed(7, trace.append)
    assert len(trace) > 100
    assert python("-m", "simulation", "--seed", "7").stdout.splitlines()[: len(trace)] == trace


def test_the_checker_imports_nothing_of_askwise():
    loaded = python("-c", "import sys, simulation.checker; print(*sys.modules)").stdout.split()
    assert [name for name in loaded if name.startswith("askwise")] == []
