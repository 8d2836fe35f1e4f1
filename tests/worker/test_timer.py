from types import SimpleNamespace

import pytest

from askwise.service.timer import Timer


@pytest.fixture
def clock():
    return SimpleNamespace(now=100.0)


def test_a_timer_is_due_at_first_and_then_once_a_period(clock):
    timer, due = Timer(2, lambda: clock.now), []
    for clock.now in (100, 100, 101, 102, 103, 110, 50):
        due.append(timer.is_due())
    assert due == [True, False, False, True, False, True, True]


def test_a_timer_runs_for_a_given_time_or_until_it_is_stopped(clock):
    timer = Timer(2, lambda: clock.now).start(10)
    clock.now += 4
    assert (timer.is_running, timer.left) == (True, 6)
    timer.stop()
    assert (timer.is_running, timer.left) == (False, 0)
    assert timer.start().left == 2


def test_a_rest_is_in_proportion_to_the_work(clock):
    timer = Timer(clock=lambda: clock.now)
    with timer.resting_after(3):
        clock.now += 2
    assert timer.left == 6
