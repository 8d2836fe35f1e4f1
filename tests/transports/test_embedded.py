"""What only the embedded log has: its file."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from askwise.service.errors import InputError
from askwise.service.settings import Settings
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports import connect, log_file
from askwise.service.transports.base import BrokerRefusal, BrokerUnavailable, Position, Record
from support.transports import Member, numbered, python_process, read

WRITER = """
import itertools, sys
from askwise.service.settings import Settings
from askwise.service.transports import connect
from askwise.service.transports.base import Outgoing
from askwise.service.settings.topics import TopicSpec

broker, name = sys.argv[1:]
transport = connect(Settings(broker=broker))
transport.ensure_topics([TopicSpec("t")])
for number in itertools.count():
    value = f"{name}-{number}"
    sys.stdout.write(f"{transport.publish([Outgoing('t', value.encode())])[0]} {value}\\n")
    sys.stdin.read(1)
"""


@pytest.fixture
def broker(tmp_path):
    return str(tmp_path / "log.db")


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_a_log_of_format_1_opens(broker):
    run_sql(broker, Path(__file__).with_name("format_1.sql").read_text())
    with connect(Settings(broker=broker), create=False) as transport:
        assert transport.end_offsets("t") == {0: 2, 1: 1}
        member = Member(transport.subscribe("g", "t"))
        member.offsets(2)
        assert member.owned == {0: Position(1, "note"), 1: None}
        assert member.records == [
            Record("t", 0, 1, 1_700_000_000_000, b"k", None),
            Record("t", 1, 0, 1_700_000_000_000, None, b"b"),
        ]
        assert transport.publish(numbered("t", 1, partition=0)) == [2]


def test_a_newer_format_is_refused(broker):
    connect(Settings(broker=broker)).close()
    run_sql(broker, "PRAGMA user_version = 2")
    with pytest.raises(BrokerRefusal, match=r"has format 2.*upgrade"):
        connect(Settings(broker=broker))


@pytest.mark.parametrize(
    "make",
    [
        lambda path: run_sql(path, "CREATE TABLE customers (name)"),
        lambda path: Path(path).write_text("not a database\n" * 20),
    ],
)
def test_another_programs_file_is_refused_and_left_as_it_was(broker, make):
    make(broker)
    before = Path(broker).read_bytes()
    with pytest.raises(BrokerRefusal, match="not an askwise log"):
        connect(Settings(broker=broker))
    assert Path(broker).read_bytes() == before


def test_a_missing_log_or_folder_is_named_and_not_created(broker, tmp_path):
    with pytest.raises(InputError, match=r"no log at .*log\.db"):
        connect(Settings(broker=broker), create=False)
    with pytest.raises(InputError, match="nowhere does not exist"):
        connect(Settings(broker=str(tmp_path / "nowhere" / "log.db")))
    assert not list(tmp_path.iterdir())


def test_a_locked_log_is_unavailable_until_it_is_freed(broker, monkeypatch):
    monkeypatch.setattr(log_file, "_LOCK_TIMEOUT", 0.05)
    with connect(Settings(broker=broker)) as transport:
        transport.ensure_topics([TopicSpec("t")])
        with closing(sqlite3.connect(broker)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(BrokerUnavailable, match="locked"):
                transport.publish(numbered("t", 1))
        assert transport.publish(numbered("t", 1)) == [0]


def test_what_was_acknowledged_outlives_writers_that_are_killed(broker):
    with ExitStack() as stack:
        writers = [stack.enter_context(python_process(WRITER, broker, name)) for name in "abc"]
        lines = [writer.stdout.readline() for writer in writers]
        for writer in writers:
            writer.stdin.close()  # from here on they write as fast as they can
        lines += [writer.stdout.readline() for writer in writers for _ in range(100)]
        for writer in writers:
            writer.kill()
        lines += [line for writer in writers for line in writer.stdout]
    with connect(Settings(broker=broker)) as transport:
        records = read(transport.reader("t", {0: 0}), transport.end_offsets("t")[0])
    assert [record.offset for record in records] == list(range(len(records)))
    assert set(lines) <= {f"{record.offset} {record.value.decode()}\n" for record in records}
