import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.transports.base import BrokerRefusal
from askwise.service.transports.embedded import EmbeddedTransport
from support.stream import open_stream, rows, truth


@pytest.fixture
def stream(broker, stream_name, tmp_path, monkeypatch):
    """Of 30 queries, two were answered while a worker ran."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKWISE_BROKER", broker)
    monkeypatch.setenv("ASKWISE_NAME", stream_name)
    with open_stream(broker, stream_name) as stream:
        stream.idle = stream.worker(budget="100%")
        stream.send(rows(0, 30))
        stream.drain(stream.idle)
        stream.answer({"id": "r0", "labels": ["bug"]}, {"id": "r1", "labels": []})
        stream.drain(stream.idle)
        stream.answer(*({"id": row["id"], "labels": truth(row)} for row in rows(2, 30)))
        yield stream


def askwise(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_commands_give_what_they_will_give_once_a_worker_has_run(stream):
    stream.answer(
        {"id": "r0", "labels": ["billing"]},
        {"instance": rows(40, 41)[0], "labels": ["bug"]},
        {"id": "nobody's", "labels": []},
    )
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows(0, 35))))
    commands = [("export",), ("predict", "rows.jsonl", "--keep-answers"), ("review", "--json")]
    journal = stream.transport.end_offsets(stream.topics.journal)
    early = [askwise(*command) for command in commands]
    for result in (*early, askwise("export", "--model", "tags.askwise")):
        assert "Including 30 answers that no worker has recorded yet." in result.stderr
        assert "Leaving out 1 answer that cannot be used" in result.stderr
    exported = [json.loads(line) for line in early[0].stdout.splitlines()]
    assert (len(exported), exported[0]["labels"]) == (31, ["billing"])
    assert askwise(*commands[1], "--model", "tags.askwise").stdout == early[1].stdout
    status = json.loads(askwise("status", "--json").stdout)
    assert (status["answered"], status["answers_waiting"]) == (31, 30)
    assert "not recorded   30 answers" in askwise("status").stdout
    assert stream.transport.end_offsets(stream.topics.journal) == journal

    stream.drain(stream.idle)
    late = [askwise(*command) for command in commands]
    assert [each.stdout for each in late] == [each.stdout for each in early]
    assert not any("worker" in each.stderr for each in late)
    assert "not recorded" not in askwise("status").stdout


@pytest.mark.parametrize("broker", ["embedded"], indirect=True)
class TestOnOneTransport:
    def test_review_sends_only_recorded_answers_and_says_so(self, stream):
        said = askwise("review", "--top", "30", "--send").stderr
        assert "2 will be asked for again as the budget allows; 28 can be sent only after" in said

    def test_recorded_answers_do_not_wait_when_the_commits_are_lost(self, stream, monkeypatch):
        monkeypatch.setattr(EmbeddedTransport, "committed", lambda *_: {})
        assert json.loads(askwise("status", "--json").stdout)["answers_waiting"] == 28

    def test_a_reader_who_is_denied_the_answers_gets_the_journals(self, stream, monkeypatch):
        def committed(self, group, topic):
            if topic == stream.topics.labels:
                raise BrokerRefusal("not allowed")
            return {}

        monkeypatch.setattr(EmbeddedTransport, "committed", committed)
        result = askwise("export")
        assert len(result.stdout.splitlines()) == 2
        assert "may be missing: not allowed" in result.stderr
        assert json.loads(askwise("status", "--json").stdout)["answers_waiting"] is None
