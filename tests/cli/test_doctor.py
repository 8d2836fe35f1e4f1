"""`askwise doctor` without Kafka. tests/faults/test_hosted.py has it on a broker."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from support.schema_registry import schema_registry
from support.stream import open_stream, rows

pytestmark = pytest.mark.usefixtures("as_a_command")


def doctor(*flags, **variables):
    env = {f"ASKWISE_{name.upper()}": value for name, value in variables.items()}
    result = CliRunner().invoke(app, ["doctor", *flags], env=env, catch_exceptions=False)
    assert result.exit_code == ("FAILED" in result.stdout)
    return " ".join(result.stdout.split())


def test_it_creates_no_log():
    assert "ok model kernel loads" in doctor("--labels", "a,b")
    assert not list(Path().iterdir())


def test_one_run_tells_of_every_fault():
    said = doctor("--broker", "no/log.db", "--labels", "a", "--model", "kernal", decoder="no:such")
    assert "did you mean 'kernel'" in said
    assert said.endswith("3 failures.")


def test_it_goes_by_what_the_stream_has_recorded_and_reads_its_latest_records():
    with open_stream("askwise.db", "askwise") as stream:
        stream.worker(strategy="random").close()
        stream.send(rows(0, 3), b"not JSON")
        before = stream.transport.end_offsets(stream.topics.journal)
        said = doctor("--model", "kernal")
        assert stream.transport.end_offsets(stream.topics.journal) == before
    assert "kernel loads, with strategy random" in said
    assert "give 3 instance(s) and 1 dead letter(s)" in said


def test_it_tries_the_registrys_login_before_there_is_a_record():
    with schema_registry() as registry:
        registry.demand_login("ada", "right")
        login = {"schema_registry": registry.url, "schema_registry_username": "ada"}
        assert f"{registry.url} answers" in doctor(**login, schema_registry_password="right")
        assert "FAILED formats" in (said := doctor(**login, schema_registry_password="wrong"))
        assert "status 401" in said
