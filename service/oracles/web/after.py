"""People after another annotator: they get only the queries that need them."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace

from askwise.service.core.reports.routing import Route, route
from askwise.service.core.state.entries import Check
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import did_you_mean, quoted
from askwise.service.oracles.session import Session
from askwise.service.oracles.web.stream_view import StreamView
from askwise.service.serialization.read_queries import Key, QueryFields, is_asked_again, key_of
from askwise.service.serialization.write_replies import Reply
from askwise.service.settings import Topics
from askwise.service.transports.base import Transport

logger = logging.getLogger(__name__)


class AfterSession(Session):
    """Holds each query back until the journal has the first annotator's answer to it.

    A held query keeps its offset uncommitted, and the route follows from the journal alone, so a
    restart comes to the same queries. `explain` is told why a page may have none.
    """

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        check: Check,
        stream: StreamView,
        explain: Callable[[str | None], None],
    ) -> None:
        super().__init__(transport, topics, "web", shared=True)
        self._check, self._stream, self._explain = check, stream, explain
        self._held: dict[Key, QueryFields] = {}
        self._routed_at = -1  # the ledger's offset
        self._at_work = False
        self._warning: str | None = None

    def collect(self, timeout: float) -> list[QueryFields]:
        ledger = self._stream.ledger
        # Until routes are known, a page's answer from before a restart must wait, not be refused.
        if ledger is None:
            self.queries.subscribe()
            self._explain(f"Which queries need people is not known. {self._stream.caveat}")
            self._routed_at = -1
            return []
        fresh = super().collect(timeout)
        if not fresh and ledger.offset == self._routed_at:
            return []
        self._routed_at = ledger.offset
        self._look_for_annotator(ledger)
        self._held |= {key_of(query): query for query in fresh}
        released = self._release(ledger)
        self._explain(self._warning or self._why_empty())
        return released

    def hold(self, replies: Iterable[Reply]) -> None:
        super().hold(replace(reply, checks=self._check) for reply in replies)

    def _release(self, ledger: Ledger) -> list[QueryFields]:
        held, self._held, released = self._held, {}, []
        for key, query in held.items():
            if not self.place(key):
                continue
            way = route(ledger, key.id, self._check, at_work=self._at_work)
            is_theirs = is_asked_again(query) or self.so_far(key)
            if is_theirs or way not in (Route.WAIT, Route.TRUSTED):
                released.append(query)
            elif way is Route.WAIT:
                self._held[key] = query
            else:
                self.queries.settle(key, may_reopen=False)
        return released

    def _look_for_annotator(self, ledger: Ledger) -> None:
        """An unknown name is no error, since that annotator may be started later."""
        if self._at_work:
            return
        name = self._check.annotator
        heard = {each for example in ledger.examples.by_id.values() for each in example.heard}
        others = sorted(each for each in heard if each)
        self._at_work, warning = name in heard, None
        if others and not self._at_work:
            hint = did_you_mean(name, others) or f", unlike {', '.join(map(quoted, others[:5]))}"
            warning = (
                f"Queries wait for {quoted(name)}, who has answered nothing in this stream{hint}. "
                "Start that annotator, or correct --after."
            )
            if warning != self._warning:
                logger.warning("%s", warning)
        self._warning = warning

    def _why_empty(self) -> str:
        name = quoted(self._check.annotator)
        waiting = f" Waiting for it: {len(self._held):,}." if self._held else ""
        return f"{name} answers first, and the queries that need a person will show here.{waiting}"
