"""The annotation page's oracle in a thread, and an annotator without a browser."""

import threading
from contextlib import ExitStack, closing, contextmanager
from functools import cache

import httpx2

from askwise.service.core.instance import Instance
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import Asked, Configured
from askwise.service.http import listen, serving
from askwise.service.oracles import run_oracle
from askwise.service.oracles.web import WebOracle, web_app
from askwise.service.settings import load_settings
from askwise.service.storage.journal import Journal
from askwise.service.transports import connect
from support.processes import PATIENCE, wait_for

LABELS = ("billing", "bug", "praise")


class Site:
    """It comes back on the same port, as a restarted oracle would."""

    def __init__(self, public, broker):
        self.public, self._broker = public, broker
        self._address, self._running = "127.0.0.1:0", ExitStack()
        self._is_scripted = False

    def start(self, **flags):
        topics, enter = self.public.topics, self._running.enter_context
        settings = load_settings(broker=self._broker, name=topics.stream, **flags)
        self.transport = enter(connect(settings))
        oracle = enter(WebOracle(self.transport, topics, settings.web_lease, settings=settings))
        # The page's own model would replace the suggestions that `ask` has made up.
        model = oracle.suggestions.model
        oracle.suggestions.model = lambda: None if self._is_scripted else model()
        self.url = enter(serving(web_app(oracle, settings), listen(self._address)))
        self._address = self.url.removeprefix("http://")
        stop = threading.Event()
        loop = threading.Thread(target=run_oracle, args=(oracle, stop))
        loop.start()
        self._running.callback(loop.join)
        self._running.callback(stop.set)

    def stop(self):
        self._running.close()

    def restart(self):
        self.stop()
        self.start()

    def ask(
        self, *ids, instance=None, suggested=(), probabilities=None, reason="strategy", **settings
    ):
        """As a worker would. The first call starts the stream, with these settings."""
        self._is_scripted = True
        with self.journal() as journal:
            if not journal.ledger.revision:
                config = StreamConfig(**{"labels": LABELS, "budget": "1000"} | settings)
                journal.propose([Configured(1, config)])
            for id in ids:
                shown = Instance.from_json({"id": id, "text": f"Text of {id}", **(instance or {})})
                guess = tuple(suggested), probabilities or {}
                journal.propose([Asked(shown, reason, 0, 0, {}, 1, 0, *guess)])

    @contextmanager
    def journal(self):
        transport, topics = self.public.transport, self.public.topics
        transport.ensure_topics(topics.specs())
        with closing(Journal(transport, topics.journal)) as journal:
            journal.catch_up()
            yield journal

    def answers(self, count):
        """Exactly this many, as (id, annotator, labels), where a skip has None."""
        wait_for(lambda: len(self.public.answers()) >= count, f"{count} answers")
        found = [(a["id"], a["annotator"], a.get("labels")) for a in self.public.answers()]
        assert len(found) == count, found
        return found


@cache
def _client():
    fresh = httpx2.Limits(max_keepalive_connections=0)  # a restart would break a kept connection
    return httpx2.Client(trust_env=False, timeout=PATIENCE, limits=fresh)


def call(url, body=None, **headers):
    return _client().request("POST" if body else "GET", url, json=body, headers=headers)


def insist(url, body=None):
    """The reply's JSON. Tries again while the oracle is not ready, as the page does."""
    reply = wait_for(lambda: (each := call(url, body)).status_code != 503 and each, url)
    return reply.raise_for_status().json()


class Annotator:
    def __init__(self, url, name):
        self._url, self._name = url, name

    def lease(self, count=1, **fields):
        return self._post("lease", count=count, **fields)

    def take(self, count, **fields):
        """Waits until that many can be had at once."""

        def enough():
            queries = self.lease(count, **fields)["queries"]
            return len(queries) == count and queries

        return wait_for(enough, f"{count} queries")

    def answer(self, id, labels, **fields):
        """Returns the reasons for refusing it."""
        said = {"id": id, "labels": labels, "skip": labels is None, **fields}
        return [each["error"] for each in self._post("answers", answers=[said])["refused"]]

    def try_once(self, said):
        body = {"annotator": self._name, "answers": [said]}
        return call(f"{self._url}/api/answers", body).status_code

    def _post(self, path, **body):
        return insist(f"{self._url}/api/{path}", {"annotator": self._name, **body})
