import asyncio
import sys
import threading
import time
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError
from askwise.service.operations.dead_letters import read_letters, resend, why_not_resend
from askwise.service.oracles.call import CallOracle
from askwise.service.oracles.call.caller import checked
from askwise.service.oracles.call.failures import WrongReturn, failure_of, redacted
from askwise.service.settings.settings import CallSettings, load_settings
from askwise.service.transports.base import BrokerUnavailable
from support.processes import wait_for
from support.public_topics import step_until

LABELS = ["bug", "billing"]


def oracle_of(stream, function, **settings):
    settings = CallSettings(**{"backoff": 0, "retries": 1} | settings)
    return CallOracle(stream.transport, stream.topics, function, settings)


def run(stream, function, replies, **settings):
    with oracle_of(stream, function, **settings) as oracle:
        step_until(oracle, replies)
    return {answer["id"]: answer.get("labels") for answer in stream.answers()}


def errors(stream):
    return [letter["error"] for letter in stream.messages(stream.topics.dead_letters)]


@pytest.mark.parametrize(
    ("value", "verdict"),
    [
        (("BILLING ", "bug", "bug"), ["bug", "billing"]),
        (set(), []),
        ({"Bug": np.True_, "billing": 0}, {"bug": True, "billing": False}),
        ({"bug": None}, None),
        (None, None),
    ],
)
def test_what_a_function_may_return(value, verdict):
    assert checked(value, LABELS) == verdict


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("bug", "type str; it must be a list"),
        ([0], "label name of type int"),
        (["bugs"], "unknown label 'bugs' .did you mean 'bug'"),
        ({"bug": 0.7}, "type float for 'bug'"),
        ({"bug": "false"}, "type str for 'bug'"),
        ({"bug": True, "BUG": False}, "both True and False"),
    ],
)
def test_a_wrong_return_says_what_is_wrong(value, message):
    with pytest.raises(WrongReturn, match=message):
        checked(value, LABELS)


def test_a_function_that_cannot_take_a_query_is_refused_at_once(stream):
    with pytest.raises(InputError, match="must take one argument"):
        oracle_of(stream, lambda text, labels: [])


def test_a_repeat_is_not_called_for_again_even_after_a_restart(stream):
    called = []

    def function(query):
        called.append(query.pop("id"))
        return {"a": ["bug"], "b": None, "c": {"bug": False}}[called[-1]]

    stream.ask("a", "b", "a")
    run(stream, function, 2, concurrency=1)
    stream.ask("b", "a", "c")
    assert run(stream, function, 1) == {"a": ["bug"], "b": None, "c": {"bug": False}}
    assert called == ["a", "b", "c"]


def test_async_calls_share_a_loop_and_keep_to_the_concurrency(stream):
    loops, running, peaks = set(), set(), []
    three = asyncio.Barrier(3)

    async def function(query):
        loops.add(asyncio.get_running_loop())
        running.add(query["id"])
        peaks.append(len(running))
        await three.wait()
        await asyncio.sleep(0.02)
        running.remove(query["id"])
        return []

    stream.ask(*"abcdefghi")
    assert run(stream, function, 9, concurrency=3) == {id: [] for id in "abcdefghi"}
    assert (len(loops), max(peaks)) == (1, 3)


def test_the_rate_counts_retries(stream):
    stream.ask(*"abc")
    began = time.monotonic()
    run(stream, lambda query: 1 / 0, 3, rate="10/second")
    assert time.monotonic() - began >= 0.5


def test_pauses_double_and_heed_retry_after(stream):
    times = []

    def function(query):
        times.append(time.monotonic())
        error = OSError()
        if len(times) == 3:
            error.response = SimpleNamespace(status_code=429, headers={"Retry-After": "1"})
        if len(times) < 4:
            raise error
        return ["bug"]

    stream.ask("a")
    assert run(stream, function, 1, retries=3, backoff="100ms") == {"a": ["bug"]}
    pauses = [later - earlier for earlier, later in pairwise(times)]
    assert all(pause >= least for pause, least in zip(pauses, [0.1, 0.2, 1], strict=True))
    assert errors(stream) == []


def test_a_dead_letter_is_called_for_again_only_when_it_is_resent(stream):
    calls = Counter()

    def function(query):
        calls[query["id"]] += 1
        return ["spam"] if query["id"] == "a" and calls["a"] <= 4 else ["bug"]

    def resend_all():
        letters = list(read_letters(stream.transport, stream.topics))
        assert not any(why_not_resend(each, stream.topics, Ledger()) for each in letters)
        resend(stream.transport, letters)

    stream.ask("a")
    assert run(stream, function, 1) == {"a": None}
    assert errors(stream) == [
        "oracle 'call', try 2 of 2: the function returned the unknown label 'spam'"
    ]
    stream.ask("a", "b")
    run(stream, function, 1)
    assert calls["a"] == 2
    with oracle_of(stream, function) as oracle:
        for replies in (1, 2):
            resend_all()
            step_until(oracle, replies)
    resend_all()
    stream.ask("c")
    assert run(stream, function, 1) == {id: ["bug"] for id in "abc"}
    assert (calls["a"], len(errors(stream))) == (5, 2)


def test_a_query_too_large_for_its_dead_letter_is_cut(stream):
    stream.ask("a", instance={"text": '"' * 400_000})
    run(stream, lambda query: 7, 1)
    [letter] = read_letters(stream.transport, stream.topics)
    assert "not there whole" in why_not_resend(letter, stream.topics, Ledger())


def test_a_hung_call_frees_its_slot_and_its_late_answer_is_used(stream):
    release = threading.Event()
    stream.ask("hangs", "b")

    def function(query):
        return ["bug"] if query["id"] == "b" or release.wait(60) else None

    with oracle_of(stream, function, concurrency=1, timeout=0.3, retries=0) as oracle:
        step_until(oracle, 2)
        assert "took over 0.3 s" in errors(stream)[0]
        release.set()
        wait_for(lambda: oracle.step() or len(stream.answers()) == 3, "the late answer")
    assert stream.answers()[-1] == {"id": "hangs", "labels": ["bug"], "annotator": "call"}


def test_an_async_call_may_time_out_or_exit_without_harming_the_next(stream):
    cancelled = threading.Event()

    async def function(query):
        if query["id"] == "exits":
            sys.exit(1)
        try:
            await asyncio.sleep(60 * (query["id"] == "hangs"))
        except asyncio.CancelledError:
            cancelled.set()
            raise
        return []

    stream.ask("exits", "hangs", "c")
    answers = run(stream, function, 3, concurrency=1, timeout=0.5, retries=0)
    assert answers == {"exits": None, "hangs": None, "c": []}
    assert "raised SystemExit at test_call_oracle.py:" in errors(stream)[0]
    assert cancelled.wait(30)


def test_an_outage_starts_no_call_and_a_stop_waits_it_out(stream, monkeypatch):
    called, publish, refusals = [], stream.transport.publish, iter(range(6))

    def flaky(records):
        if next(refusals, None) is not None:
            raise BrokerUnavailable("the broker is away")
        return publish(records)

    stream.ask(*"abcdef")
    monkeypatch.setattr(stream.transport, "publish", flaky)
    with oracle_of(stream, lambda query: called.append(query["id"]) or [], concurrency=2) as oracle:
        for _ in range(4):
            with pytest.raises(BrokerUnavailable):
                step_until(oracle, 1)
        oracle.finish()
    assert sorted(called) == sorted(answer["id"] for answer in stream.answers()) == ["a", "b"]


def test_an_exceptions_text_stays_out_of_topics_and_its_secrets_out_of_the_log(
    stream, monkeypatch, caplog
):
    monkeypatch.setenv("VENDOR_API_KEY", "hunter-one")

    def function(query):
        raise ValueError("refused hunter-one\nfor quota")

    stream.ask("a")
    run(stream, function, 1)
    assert "refused" not in errors(stream)[0]
    assert "refused *** for quota" in caplog.text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:pw@host/v1?k=abc&x=1 now", "at https://***@host/v1?*** now"),
        ("{'Authorization': 'Bearer abc', 'n': 1}", "{'Authorization': 'Bearer ***', 'n': 1}"),
        ("api_key=abc, Bearer abc", "api_key=***, Bearer ***"),
        ("no such key, or token?", "no such key, or token?"),
    ],
)
def test_what_stands_like_a_secret_is_masked(text, shown):
    assert redacted(text) == shown


def test_an_exception_that_cannot_be_printed_is_still_named():
    class Odd(Exception):
        __str__ = None

    assert str(failure_of(Odd())) == "raised Odd"


def test_settings_come_from_flags_then_variables_then_the_file(tmp_path, monkeypatch):
    path = tmp_path / "askwise.toml"
    path.write_text('[call]\nrate = "60/minute"\nretries = 1\ntimeout = "1s"\n')
    monkeypatch.setenv("ASKWISE_CALL__RETRIES", "2")
    monkeypatch.setenv("ASKWISE_CALL__TIMEOUT", "2s")
    settings = load_settings(path, call={"timeout": "3s"}).call
    assert settings == CallSettings(rate="60/minute", retries=2, timeout=3)


@pytest.mark.parametrize(
    "bad", [{"rate": "5"}, {"rate": "0/second"}, {"timeout": "0s"}, {"concurrency": 0}], ids=str
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=f"setting call.{min(bad)}: "):
        load_settings(call=bad)
