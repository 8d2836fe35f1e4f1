"""A journal that lost entries and then grew again, so that its length gives nothing away."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from askwise.service.core.state.entries import encode_entry
from askwise.service.storage import journal as journals
from askwise.service.storage.journal import Journal, holds
from askwise.service.transports.base import BrokerRefusal, Record
from askwise.service.worker import runner
from askwise.service.worker.metrics import Health, Metrics
from support.journal import asked, configured
from support.stream import rows
from support.transports import until


class Log:
    """One partition, whose open readers notice nothing when it is cut short."""

    def __init__(self):
        self.records, self.served = [], 0
        self.append(configured())

    def append(self, *entries):
        for entry in entries:
            self.records.append(Record("j", 0, len(self.records), 1, None, encode_entry(entry)))

    def replace_from(self, offset, *ids):
        del self.records[offset:]
        self.append(*map(asked, ids))

    def start_offsets(self, topic):
        return {0: 0}

    def end_offsets(self, topic):
        return {0: len(self.records)}

    def reader(self, topic, offsets):
        return LogReader(self, offsets[0])


class LogReader(journals.Reader):
    def __init__(self, log, offset):
        self._log, self._offset = log, offset

    def poll(self, timeout):
        records = self._log.records[self._offset : self._offset + 3]
        self._offset += len(records)
        self._log.served += len(records)
        return records

    def close(self):
        pass


@pytest.fixture
def log():
    log = Log()
    log.append(*map(asked, "abcd"))
    return log


@pytest.fixture
def journal(log):
    with closing(Journal(log, "j")) as journal:
        journal.catch_up()
        yield journal


@pytest.mark.parametrize("ids", ["xy", "xyz"], ids=["as long", "longer"])
def test_a_reopened_reader_refuses_it_every_time(log, journal, ids):
    journal.close()
    log.replace_from(3, *ids)
    for _ in range(2):
        with pytest.raises(BrokerRefusal, match="entry 4 of j is not the one that was read"):
            journal.catch_up()
    assert list(journal.ledger.queries.first) == list("abcd")


def test_an_open_reader_that_read_on_is_caught_by_the_next_check(log, journal):
    log.replace_from(3, *"xyz")
    journal.catch_up()
    journal.recheck()
    with pytest.raises(BrokerRefusal, match="has lost records"):
        journal.catch_up()


def test_a_snapshot_taken_after_reading_on_does_not_match(log, journal):
    assert holds(log, "j", journal.fingerprints)
    log.replace_from(3, *"xyz")
    journal.catch_up()
    assert holds(log, "j", journal.fingerprints[-1:])
    assert not holds(log, "j", journal.fingerprints)


def test_a_ledger_from_a_snapshot_is_checked_too(log, journal):
    log.replace_from(3, *"xyz")
    with pytest.raises(BrokerRefusal, match="has lost records"):
        Journal(log, "j", journal.ledger, journal.fingerprints[-1]).catch_up()


def test_checking_a_sound_journal_folds_nothing_twice_and_reads_little(log, journal, monkeypatch):
    monkeypatch.setattr(journals, "_MOST_REREAD", 10)
    log.append(*(asked(f"q{number}") for number in range(100)))
    journal.catch_up()
    log.served = 0
    for _ in range(3):
        journal.recheck()
        journal.catch_up()
    assert 0 < log.served <= 11
    assert journal.ledger.offset == len(journal.ledger.accepted) == 105


def test_a_serving_worker_stops_once_an_entry_is_another(stream, monkeypatch):
    monkeypatch.setattr(runner, "_RECHECK_SECONDS", 0.0)
    metrics, stop = Metrics(), threading.Event()
    settings = stream.settings(labels="bug,billing", budget="100%", pool_wait=0)
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(runner.Runner(settings, metrics, Health(), stop).run)
        try:
            until(lambda: metrics.registry.get_sample_value("askwise_ready"))
            with closing(sqlite3.connect(settings.broker, timeout=30)) as file, file:
                file.execute("UPDATE records SET timestamp = timestamp + 1")
            stream.send(rows(0, 5))
            with pytest.raises(BrokerRefusal, match="is not the one that was read"):
                serving.result(30)
        finally:
            stop.set()
