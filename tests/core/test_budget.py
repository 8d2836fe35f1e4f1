import numpy as np
import pytest

from askwise.service.core.selection.selector import Pacer
from askwise.service.core.state.budget import parse_limit, spell_limits
from askwise.service.core.state.ledger import Outcome
from support.journal import Folding, answered, asked, configured

HOUR = 3_600_000


@pytest.mark.parametrize(
    ("given", "spelling"),
    [
        ("5%", "5%"),
        (" 2.50 % ", "2.5%"),
        ("100%", "100%"),
        (0.1, "10%"),
        (np.float32(0.1), "10%"),
        (0.00001, "0.001%"),
        (1 / 3, "33.333333333333%"),
        ("0.05", "5%"),
        ("200/Hour", "200/hour"),
        (5000, "5000"),
        ("0", "0"),
        ("1 total", "1 total"),
    ],
)
def test_each_form_has_one_spelling_that_reads_back(given, spelling):
    assert spell_limits(given) == (spelling,)
    assert spell_limits(spelling) == (spelling,)


@pytest.mark.parametrize("given", [1, 1.0, "1"])
def test_a_bare_one_is_ambiguous(given):
    with pytest.raises(ValueError, match="ambiguous"):
        parse_limit(given)


@pytest.mark.parametrize("given", ["", "101%", "-5", -0.1, 2.5, "5/week", True, None, float("nan")])
def test_what_is_no_budget_is_refused(given):
    with pytest.raises(ValueError, match=r"not a budget|more than all"):
        parse_limit(given)


def accepted(folding, count, time=0, **entry):
    start = folding.ledger.offset
    outcomes = [folding.fold(asked(f"q{start + n}", **entry), time) for n in range(count)]
    return outcomes.count(Outcome.ACCEPTED)


def test_a_share_is_exact_where_floats_are_not():
    assert accepted(Folding(budget=0.29), 40, seen=100) == 29


def test_a_share_counts_all_partitions_and_never_twice():
    folding = Folding(budget="10%")
    assert accepted(folding, 9, seen=55, partition=0) == 5
    assert accepted(folding, 9, seen=55, partition=1) == 6
    assert accepted(folding, 9, seen=55, partition=0) == 0
    assert accepted(folding, 9, seen=20, partition=0) == 0


def test_a_rate_holds_in_any_window():
    folding = Folding(budget="3/hour")
    assert accepted(folding, 1, time=0) == 1
    assert accepted(folding, 5, time=HOUR - 1) == 2
    assert accepted(folding, 5, time=HOUR) == 1
    assert accepted(folding, 5, time=2 * HOUR - 1) == 2


def test_every_limit_holds_at_once():
    folding = Folding(budget=["10%", "4/hour", "6"])
    assert accepted(folding, 9, seen=20) == 2
    assert accepted(folding, 9, seen=1000) == 2
    assert accepted(folding, 9, seen=1000, time=HOUR) == 2
    assert accepted(folding, 9, seen=9000, time=9 * HOUR) == 0


def test_a_skip_frees_its_slot_and_refunds_nothing():
    folding = Folding(budget="3", max_pending=2)
    assert accepted(folding, 5) == 2
    for id_ in list(folding.ledger.pending):
        folding.fold(answered(id_, absent=()))
    assert accepted(folding, 5) == 1


def test_credit_saved_in_a_pause_is_capped():
    folding, total = Folding(budget="10%", max_pending=5), 0
    for _ in range(4):
        total += accepted(folding, 9, seen=100_000)
        for id_ in list(folding.ledger.pending):
            folding.fold(answered(id_))
    assert total == 5
    assert accepted(folding, 9, seen=100_020) == 2


def test_a_lowered_budget_counts_what_was_spent():
    folding = Folding(budget="10%")
    accepted(folding, 10, seen=100)
    folding.fold(configured(2, budget="5%"))
    assert accepted(folding, 5, seen=200) == 0
    assert accepted(folding, 5, seen=240) == 2


@pytest.mark.parametrize(("share", "expected"), [(1, 201), (0.25, 51)])
def test_a_worker_spends_its_share_of_a_rate_evenly(share, expected):
    pacer, limits, times = Pacer(), [parse_limit("200/hour")], []
    for now in range(0, HOUR + 1, 500):
        due = pacer.allowance(limits, now, share)
        pacer.spend(due)
        times += [now] * due
    assert len(times) == expected
    assert set(np.diff(times)) == {18_000 / share}


def test_a_lull_does_not_end_in_a_burst():
    pacer, limits = Pacer(), [parse_limit("200/hour")]
    assert max(pacer.allowance(limits, now, 1) for now in range(0, HOUR, 500)) == 1
