"""What sending a whole file at once will do to the stream's budget."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from askwise.service.errors import AskwiseError
from askwise.service.settings import Topics
from askwise.service.transports.base import AccessDenied, Transport

_YOUNG_JOURNAL = 2000  # entries; a longer one is past its first queries, and slow to read


class BudgetCheck:
    """Make it before sending. It is only advice, and a producer may be denied the journal."""

    def __init__(self, transport: Transport, topics: Topics, on_denied: Callable[[], None]) -> None:
        self._transport, self._journal, self._entries = transport, topics.journal, 0
        self._on_denied = on_denied
        with self._if_possible():
            self._entries = transport.end_offsets(topics.journal).get(0, 0)

    def warning(self, rows: int) -> str | None:
        if not 0 < self._entries <= _YOUNG_JOURNAL:
            return None
        # These load SciPy, which sending otherwise does without.
        from askwise.service.core.reports.learning_gain import file_warning
        from askwise.service.storage.journal import Journal

        with self._if_possible(), closing(Journal(self._transport, self._journal)) as journal:
            journal.stop_at(self._entries)
            return file_warning(journal.ledger, rows)
        return None

    @contextmanager
    def _if_possible(self) -> Iterator[None]:
        with suppress(AskwiseError):
            try:
                yield
            except AccessDenied:
                self._on_denied()
