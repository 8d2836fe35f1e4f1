"""A stream with answers from elsewhere, whose worker runs only when a test says so."""

from contextlib import ExitStack

from typer.testing import CliRunner

from askwise.cli.main import app
from support.stream import Stream
from support.web import LABELS


class AnsweredStream(ExitStack):
    def __init__(self, site, broker):
        super().__init__()
        name = site.public.topics.stream
        self._flags = ["--broker", broker, "--name", name]
        self._stream = Stream(site.public, broker, name, self)
        self._worker = self._stream.worker(labels=",".join(LABELS), budget="100%")
        site.start()

    def send(self, instance):
        self._stream.send(instance)

    def ask(self):
        self.send({"id": "asked", "text": "It broke"})
        self.learn()
        return self._stream.queries()[-1]["id"]

    def answer(self, id, labels, annotator, text="Some text", learn=True, **fields):
        said = {"id": id, "labels": labels, "skip": labels is None, "annotator": annotator}
        self._stream.answer(said | fields | ({"instance": {"text": text}} if text else {}))
        if learn:
            self.learn()

    def learn(self):
        self._stream.drain(self._worker)
        assert self._stream.dead_letters() == []

    def run(self, *command):
        result = CliRunner().invoke(app, [*command, *self._flags])
        assert result.exit_code == 0, (result.output, result.exception)

    def status(self):
        return self._stream.status()

    def verdict(self, id):
        ledger = self._worker.ledger
        return ledger.labels.current.judged(ledger.examples.by_id[id].consensus)
