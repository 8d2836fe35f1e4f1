"""Imports in the background, on a mock that follows Label Studio's data_import package."""

import json
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from pydantic import SecretStr

from askwise.service.oracles.label_studio import imports
from askwise.service.oracles.label_studio.api import Api
from askwise.service.oracles.label_studio.oracle import LabelStudioOracle
from askwise.service.serialization.label_studio import LABELLING_CONFIG
from support.public_topics import public_topics


class Studio(HTTPServer):
    """A job stamps its tasks when it begins, and commits them `delay` seconds later."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.now, self.delay = datetime(2026, 1, 1, tzinfo=UTC), 20
        self.jobs, self.tasks, self.made = [], [], 0
        self.outcome = lambda ids: (ids, None)  # those that get a task, and the error
        self.shows_status, self.is_community = True, False

    def tick(self):
        self.now += timedelta(seconds=3)
        for job in self.jobs:
            if job["status"] == "in_progress" and (self.now - job["at"]).seconds >= self.delay:
                self.finish(job)

    def finish(self, job):
        made, error = self.outcome([task["data"]["id"] for task in job["tasks"]])
        job |= {"status": "failed" if error else "completed", "error": error}
        for task in job["tasks"]:
            if task["data"]["id"] in made:
                self.made += 1
                self.tasks.append(task | {"id": self.made, "updated_at": f"{job['at']:%FT%T.%fZ}"})

    def reply(self, method, path, query, body):
        match method, path:
            case "POST", ["projects", "1", "import"]:
                self.jobs.append(job := {"status": "in_progress", "at": self.now, "tasks": body})
                if not self.is_community:
                    return 201, {"import": len(self.jobs)}
                self.finish(job)
                return (400, {"detail": job["error"]}) if job["error"] else (201, {})
            case "GET", ["projects", "1", "imports", id_] if self.shows_status:
                job = self.jobs[int(id_) - 1]
                return 200, {"status": job["status"], "error": job.get("error")}
            case _, ["projects", "1"]:
                return 200, {"label_config": LABELLING_CONFIG}
            case "GET", ["tasks"]:
                found = self.tasks
                for item in json.loads(query["query"][0])["filters"]["items"]:
                    field = item["filter"].rpartition(":")[2]
                    found = [task for task in found if task[field] > item["value"]]
                return 200, {"tasks": found[:100], "total": len(found)}
            case "DELETE", ["tasks", id_]:
                self.tasks = [task for task in self.tasks if task["id"] != int(id_)]
                return 200, {}
        return 403, {"detail": "You do not have permission to perform this action."}

    def ids(self):
        return sorted(task["data"]["id"] for task in self.tasks)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        path = url.path.strip("/").split("/")[1:]
        status, reply = self.server.reply(self.command, path, parse_qs(url.query), body)
        self.send_response_only(status)
        self.send_header("Date", format_datetime(self.server.now, usegmt=True))
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_DELETE = do_GET


@pytest.fixture
def studio(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Studio() as studio:
        threading.Thread(target=studio.serve_forever, args=[0.02]).start()
        yield studio
        studio.shutdown()


@pytest.fixture
def run(studio, tmp_path):
    """Asks about these ids, and runs a new oracle for so many polls."""
    with public_topics(tmp_path / "askwise.db", "tickets") as public:

        def run(ids, polls):
            public.ask(*ids)
            api = Api(f"http://127.0.0.1:{studio.server_port}", SecretStr("token"))
            with LabelStudioOracle(public.transport, public.topics, api, "1", 0) as oracle:
                for _ in range(polls):
                    oracle.step(0.01)
                    studio.tick()
            return oracle

        yield run


@pytest.mark.parametrize("shows_status", [True, False])
def test_slow_imports_make_each_task_once(studio, run, shows_status):
    studio.shows_status, ids = shows_status, [f"t-{number:03}" for number in range(200)]
    assert run(ids, polls=22).tasks_made == studio.made == 200
    assert studio.ids() == ids and len(studio.jobs) == 2


@pytest.mark.parametrize("is_community", [True, False])
def test_the_query_that_fails_an_import_is_named_and_the_others_get_tasks(
    studio, run, caplog, is_community
):
    studio.delay, studio.is_community = 0, is_community
    studio.outcome = lambda ids: ([], "no good") if "c" in ids else (ids, None)
    assert run("abcde", polls=15).tasks_made == studio.made == 4
    assert studio.ids() == list("abde")
    (error,) = (each.getMessage() for each in caplog.records if each.levelname == "ERROR")
    assert error.startswith("'c' has no task") and "no good" in error


@pytest.mark.parametrize("ids", ["a", "abcde"])
def test_an_import_that_fails_part_way_is_finished_once(studio, run, caplog, ids):
    studio.delay, errors = 0, iter(["the database went away"])
    studio.outcome = lambda ids: (ids[:-1], e) if (e := next(errors, None)) else (ids, None)
    assert run(ids, polls=8).tasks_made == studio.made == len(ids)
    assert studio.ids() == list(ids) and "import 1 failed: the database went away" in caplog.text


def test_an_import_that_never_ends_is_reported(studio, run, caplog, monkeypatch):
    monkeypatch.setattr(imports, "_PATIENCE_SECONDS", 0)
    studio.delay = 10_000
    run("a", polls=8)
    assert len(studio.jobs) == 2 and "has no task until the next start: import 2" in caplog.text


def test_a_restart_during_an_import_leaves_one_task_for_each_query(studio, run):
    run("abc", polls=4)
    assert studio.jobs and not studio.tasks
    run("", polls=14)
    assert studio.ids() == list("abc")
