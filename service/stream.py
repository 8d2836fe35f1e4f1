"""A stream as a command uses it: its settings and topics, and one connection to its broker."""

from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, Self

from askwise.service.settings import Settings, Topics
from askwise.service.transports import connect
from askwise.service.transports.base import Transport

# The journal loads SciPy, which sending instances and the oracles do without.
if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger
    from askwise.service.storage.journal import Journal, OnProgress
    from askwise.service.view import Waiting


class Stream:
    """Opens each thing when it is first needed, so a command may end before it needs a broker."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.topics = settings, Topics.of(settings)
        self._opened = ExitStack()
        self._transport: Transport | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def connect(self, *, create: bool) -> Transport:
        """With `create`, an embedded log is made if there is none."""
        if self._transport is None:
            self._transport = self._opened.enter_context(connect(self.settings, create=create))
        return self._transport

    @property
    def transport(self) -> Transport:
        return self.connect(create=False)

    @cached_property
    def journal(self) -> "Journal":
        """To propose entries to. Its ledger is empty until it catches up."""
        from askwise.service.storage.journal import Journal, require_stream

        require_stream(self.transport, self.topics)
        return self._opened.enter_context(closing(Journal(self.transport, self.topics.journal)))

    def recorded(self, progress: "OnProgress | None" = None) -> "Ledger":
        """What the journal holds. The journal goes on from this ledger, so fold nothing into it."""
        self.journal.catch_up(progress)
        return self.journal.ledger

    def view(self, progress: "OnProgress | None" = None) -> tuple["Ledger", "Waiting"]:
        """With the answers that no worker has recorded yet."""
        from askwise.service.view import read_view

        return read_view(self.transport, self.settings, progress)
