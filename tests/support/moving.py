"""Half-finished streams, and what a user can see of one."""

import json
import zipfile
from contextlib import closing

from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.transports.reading import scan
from support.stream import rows, truth


class Killed(BaseException):
    pass


class Dying:
    """A transport whose process is killed just before its `nth` write."""

    def __init__(self, transport, nth):
        self._transport, self._left = transport, nth

    def __getattr__(self, name):
        if name in ("publish", "delete_before", "rewrite", "shred", "subscribe"):
            self._left -= 1
            if self._left < 0:
                raise Killed
        return getattr(self._transport, name)

    def max_record_bytes(self, topic):
        return 20_000  # so that a dump has several parts

    def publish(self, records):
        """It can die between any two halves."""
        halves = [records[: len(records) // 2], records[len(records) // 2 :]]
        return [at for half in halves if half for at in self.__getattr__("publish")(half)]


def askwise(stream, *arguments):
    settings = stream.settings()
    words = [*map(str, arguments), "--broker", settings.broker, "--name", settings.name]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def held(stream, topic):
    with closing(scan(stream.transport, topic)) as records:
        return [record.value for record in records if record.value]


def open_queries(stream):
    return [json.loads(value) for value in held(stream, stream.topics.queries)]


def answer(stream, queries, annotator="ann"):
    stream.answer(
        *({"id": q["id"], "labels": truth(q["instance"]), "annotator": annotator} for q in queries)
    )


def half_finished(stream):
    """Of a budget of 30, it has 10 answers, 3 more that wait, and 7 pending queries."""
    worker = stream.worker(budget="30", max_pending=10, partitions=2)
    stream.send({"instances": rows(0, 40)}, b"{broken", partition=0)
    stream.send({"instances": rows(40, 80)}, partition=1)
    while stream.status()["asked"] < 10:
        stream.drain(worker)
    answer(stream, open_queries(stream))
    while stream.status()["asked"] < 20:
        stream.drain(worker)
    stream.drain(worker)
    worker.close()
    answer(stream, open_queries(stream)[10:13], "bob")


def seen_by_user(stream, folder):
    unseen = folder / "unseen.jsonl"
    unseen.write_text("\n".join(map(json.dumps, rows(900, 905))))
    status = json.loads(askwise(stream, "status", "--json")) | {"name": None}
    del status["answers_waiting"]
    return status, askwise(stream, "export"), askwise(stream, "predict", unseen)


def files_with(word, folder):
    """The names of the files under the folder that have these bytes, also inside a zip."""

    def has_word(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as file:
                return any(word.encode() in file.read(name) for name in file.namelist())
        return word.encode() in path.read_bytes()

    return {path.name for path in folder.rglob("*") if path.is_file() and has_word(path)}
