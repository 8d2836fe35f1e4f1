"""A stream with waiting instances and no worker, for the page's search."""

import json
from contextlib import closing, contextmanager

from askwise.service.operations.configure import reconfigure
from askwise.service.serialization.answers import read_answers
from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings import load_settings
from askwise.service.storage.journal import Journal, read_ledger
from askwise.service.transports.base import Outgoing
from support.web import call, insist

TEXTS = {
    "a": "My WARRANTY claim was refused",
    "b": "The invoice is wrong",
    "c": "Is <img src=x onerror=alert(1)> under wárranty?",
}


class Waiting:
    def __init__(self, site, **stream):
        self.site, self.transport, self.topics = site, site.public.transport, site.public.topics
        self.transport.ensure_topics(self.topics.specs())
        self.configure(**{"labels": "billing,bug,praise", "word_vectors": "off", **stream})

    @contextmanager
    def journal(self):
        with closing(Journal(self.transport, self.topics.journal)) as journal:
            journal.catch_up()
            yield journal

    def ledger(self):
        return read_ledger(self.transport, self.topics)

    def configure(self, changes=None, **stream):
        with self.journal() as journal:
            reconfigure(journal, load_settings(**stream), labels=changes)

    def send(self, *values, partition=0):
        encoded = [v if isinstance(v, bytes) else json.dumps(v).encode() for v in values]
        self.transport.publish(
            [Outgoing(self.topics.instances, each, partition=partition) for each in encoded]
        )

    def send_texts(self, texts=TEXTS):
        self.send({"instances": [{"id": id, "text": text} for id, text in texts.items()]})

    def learn(self, **fields):
        """Reads the answers into the journal as a worker does, and returns the ledger."""
        reader = InstanceReader.of(load_settings(**fields))
        with self.journal() as journal:
            records = self.site.public.records(self.topics.labels)
            proposals, faults = read_answers(reader, records, journal.ledger)
            assert faults == []
            journal.propose([entry for _, entry in proposals])
        return journal.ledger

    def search(self, words, **more):
        return insist(f"{self.site.url}/api/search", {"words": words, **more})

    def found(self, words):
        return sorted(each["id"] for each in self.search(words)["found"])

    def post(self, path, annotator="ann", **body):
        """The status, and the cause of a refusal."""
        reply = call(f"{self.site.url}/api/{path}", {"annotator": annotator, **body})
        return reply.status_code, reply.json().get("detail")
