"""Sharing a session's queries among annotators, and turning what they say into replies."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any
from zlib import crc32

from askwise.service.errors import AskwiseError, quoted
from askwise.service.oracles.session import Session
from askwise.service.oracles.web import replies
from askwise.service.oracles.web.cards import OTHER_CONTENT, card, is_other
from askwise.service.oracles.web.forms import AnswerForm, AnswersForm, Held, LeaseForm
from askwise.service.oracles.web.leases import Leases, Seat
from askwise.service.oracles.web.replies import Refused
from askwise.service.oracles.web.sheet import Sheet
from askwise.service.oracles.web.stream_view import StreamView
from askwise.service.serialization.read_queries import Key, QueryFields, is_expired, key_of
from askwise.service.serialization.write_replies import Reply

_KEPT_FOR_UNDO = 1000


class NotReady(AskwiseError):
    """The page should send the same again."""


class Board:
    def __init__(self, session: Session, lease_seconds: float, stream: StreamView) -> None:
        self._session, self._stream = session, stream
        self._checked = ""  # the stream's stamp when half-judged queries were last looked over
        self._offset = 0  # the ledger's, when overruled queries were last looked for
        self._leases = Leases(lease_seconds)
        self._open: dict[Key, QueryFields] = {}  # oldest first
        self._closed: dict[Key, QueryFields] = {}
        self.why_empty: str | None = None

    def collect(self) -> int:
        """Keep step with the session. Returns how many queries are new."""
        self._session.publish()
        fresh = self._session.collect(0)
        self._open |= {key_of(query): query for query in fresh}
        if fresh or self._checked != self._stream.stamp:
            self._session.publish(list(self._closings()))
            self._checked = self._stream.stamp
        self._drop_overruled(anyway=bool(fresh))
        self._sort_out()
        return len(fresh)

    def queue(self) -> dict[str, int]:
        return {
            "open": len(self._open),
            "leased": len(self._leases.holders(time.monotonic()).keys() & self._open.keys()),
            "half_judged": len(self._half_judged()),
        }

    def lease(self, form: LeaseForm) -> dict[str, Any]:
        seat, now = Seat(form.annotator, form.seat), time.monotonic()
        holders = self._leases.holders(now).items()
        elsewhere = {key for key, holder in holders if holder != seat and key in self._open}
        wanted = {ticket.key for ticket in form.keep}
        lost = {key for key in wanted if key in elsewhere or self._is_gone(key)}
        erased = [key._asdict() for key in wanted if self._session.erasures.is_erased(key)]
        count = 0 if self._stream.is_coming else form.count
        fresh = list(islice(self._free(form, wanted | elsewhere), count))
        self._leases.grant(seat, [*(wanted - lost), *fresh], now)
        said = self._session.said_by(form.annotator)
        skipped = sum(verdict is None for verdict in said.values())
        half_judged = self._half_judged()
        news = {
            "erased": erased,
            "stamp": self._stream.stamp,
            "changed": [
                each for held in form.keep if (each := self._changed_card(held, form.annotator))
            ],
            "skipped": skipped,
            "half_judged": len(half_judged),
            "why_empty": self.why_empty,
            **(self._hindrances(form, elsewhere) if form.count and not fresh else {}),
        }
        return {
            "queries": [self._card(key, form.annotator) for key in fresh],
            "lost": [key._asdict() for key in lost],
            "open": len(self._open),
            "elsewhere": len(elsewhere),
            "answered": len(said) - skipped - sum(bool(said.get(key)) for key in half_judged),
            **{name: value for name, value in news.items() if value},
        }

    def answer(self, form: AnswersForm) -> dict[str, Any]:
        """Returns once the broker has every answer that is not listed as refused."""
        if self._stream.is_coming:
            raise NotReady("the oracle is still reading the stream's history")
        self._session.publish()  # what an outage held back may be what this adds to
        taken: list[Reply] = []
        refused = []
        for said in form.answers:
            try:
                taken += self._replies(said, form.annotator)
            except Refused as cause:
                refused.append(said.key._asdict() | {"error": f"{quoted(said.id)} {cause}"})
        self._session.publish(taken)
        self._sort_out()
        return {"refused": refused}

    def _sheet(self, query: QueryFields) -> Sheet:
        return Sheet(query, self._session, self._stream.ledger)

    def _half_judged(self) -> list[Key]:
        return [key for key in self._open if self._session.so_far(key)]

    def _drop_overruled(self, *, anyway: bool) -> None:
        ledger = self._stream.ledger
        if ledger is None or (ledger.offset == self._offset and not anyway):
            return
        self._offset = ledger.offset
        for key, query in self._open.items():
            if key.id not in ledger.pending and self._sheet(query).is_overruled:
                self._session.pass_over([key])
                self._session.queries.settle(key, may_reopen=True)

    def _closings(self) -> Iterator[Reply]:
        for key in self._half_judged():
            sheet = self._sheet(self._open[key])
            if sheet.labels.is_whole(sheet.judged()):
                givers = filter(sheet.own, self._session.so_far(key))
                yield from (replies.closing(sheet, giver) for giver in islice(givers, 1))

    def _sort_out(self) -> None:
        for key in [key for key in self._open if not self._session.place(key)]:
            self._closed[key] = self._open.pop(key)
        for key in [key for key in self._closed if self._session.place(key)]:
            self._open[key] = self._closed.pop(key)
        for key in list(self._closed)[:-_KEPT_FOR_UNDO]:
            del self._closed[key]

    def _is_gone(self, key: Key) -> bool:
        """Just after a restart, a query that is not here yet may still be on its way."""
        return key not in self._open and (
            self._session.is_done(key)
            or self._session.erasures.is_erased(key)
            or self._session.queries.has_read_all()
        )

    def _free(self, form: LeaseForm, taken: set[Key]) -> Iterator[Key]:
        """An expired query is paid for, and its answer is still learned, so it only goes last."""
        for late in (False, True):
            for key, query in self._open.items():
                if key in taken or is_expired(query) != late or not self._is_for(key, form):
                    continue
                sheet = self._sheet(query)
                if form.label is None or form.label in {*sheet.labels.names} - {*sheet.judged()}:
                    yield key

    def _is_for(self, key: Key, form: LeaseForm) -> bool:
        """Before format 4, a second opinion is asked for while the first is half judged."""
        query, earlier = self._open[key], Key(key.id, key.round - 1)
        if key.round == 1 and not query.get("not_for"):
            return True
        is_early = earlier in self._open and bool(self._session.so_far(earlier))
        return not is_early and self._sheet(query).is_for(form.annotator)

    def _hindrances(self, form: LeaseForm, elsewhere: set[Key]) -> dict[str, Any]:
        """Why a page that wants queries gets none."""
        if self._stream.is_coming:
            return {"collecting": self._stream.caveat}
        labels = self._stream.ledger and self._stream.ledger.labels.current.names
        return {
            "label_gone": labels and form.label is not None and form.label not in labels,
            "for_others": sum(not self._is_for(key, form) for key in self._open.keys() - elsewhere),
            "collecting": not (self._open or self.why_empty or self._session.queries.has_read_all())
            and "The oracle is collecting the open queries.",
        }

    def _card(self, key: Key, annotator: str) -> dict[str, Any]:
        sheet = self._sheet(self._open.get(key) or self._closed[key])
        own = sheet.own(annotator)
        return card(sheet.labels.query()) | {
            "judged": sheet.judged(but=annotator) | own,
            "own": own,
            "revision": sheet.labels.revision,
            "stamp": self._stamp(sheet, annotator),
        }

    def _stamp(self, sheet: Sheet, annotator: str) -> str:
        """It changes with all that a page cannot know by itself."""
        others = repr(sorted(sheet.judged(but=annotator).items()))
        return f"{self._stream.stamp}.{crc32(others.encode())}"

    def _changed_card(self, held: Held, annotator: str) -> dict[str, Any] | None:
        query = self._open.get(held.key) or self._closed.get(held.key)
        if query is None or held.stamp is None or self._stream.is_coming:
            return None
        sheet, is_erased = self._sheet(query), self._session.erasures.is_erased(held.key)
        if is_erased or held.stamp == self._stamp(sheet, annotator):
            return None
        return self._card(held.key, annotator) | {"renames": sheet.labels.renames(held.revision)}

    def _replies(self, said: AnswerForm, annotator: str) -> list[Reply]:
        """Empty for a repeat, as when the page missed the confirmation."""
        key, before = said.key, self._session.said_by(annotator)
        is_open, last = key in self._open, before.get(key)
        if self._session.erasures.is_erased(key):
            raise Refused("was erased")
        if not is_open:
            if not self._is_gone(key):
                raise NotReady("the oracle is still collecting its queries")
            if not self._session.is_done(key):
                raise Refused("is not a query of this stream")
            if key not in before:
                raise Refused("was answered by someone else")
        query = self._open.get(key) or self._closed.get(key)
        if query and is_other(card(query), said.digest):
            raise Refused(OTHER_CONTENT)
        # After a restart, a closed query is known only by what was said of it.
        names = list(dict.fromkeys([*(said.labels or ()), *(last or ())]))
        sheet = self._sheet(query or key._asdict() | {"label_set": names})
        if not sheet.is_for(annotator):
            raise Refused("needs another annotator")
        if said.skip:
            reply = replies.skip(sheet, said, annotator, is_open=is_open)
        else:
            # A skip closes a query that is not whole, and undoing it opens the query again.
            reopens = (
                not is_open and query is not None and not sheet.labels.is_whole(sheet.judged())
            )
            holder = self._leases.holders(time.monotonic()).get(key)
            holds = reopens or (holder is not None and holder.annotator == annotator)
            reply = replies.answer(sheet, said, annotator, is_open=is_open or reopens, holds=holds)
        closes = is_open and not reply.leave_open
        return [] if sheet.has(reply) and not closes else [reply]
