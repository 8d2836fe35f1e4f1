"""Telling a flowing stream from a backlog, by whether instances arrive between the queries."""

from dataclasses import dataclass

from askwise.service.core.state.budget import Total
from askwise.service.core.state.ledger import Ledger

_FLOWING, _HIGHEST, _FALL = 16, 32, 4
_QUERIES_A_BACKLOG = 1000
_SMALLEST_PART, _ROWS_A_QUERY = 50, 4  # a smaller pool is not taken for a part of a file


@dataclass
class Flow:
    """It reads no clock, so that a seed fixes a learner's choices."""

    level: int = 0  # rises with each round of queries that followed an arrival, and else falls
    arrived: bool = False  # since the last query
    asked: int = 0  # since the backlog began

    def is_flowing(self) -> bool:
        return self.level >= _FLOWING

    def note_arrival(self) -> bool:
        """Whether a new backlog begins here, since the present one has had its share of queries."""
        self.arrived, renews = True, self.asked >= _QUERIES_A_BACKLOG
        if renews:
            self.asked = 0
        return renews

    def note_queries(self, count: int) -> None:
        self.level = min(self.level + 1, _HIGHEST) if self.arrived else max(self.level - _FALL, 0)
        self.arrived = False
        self.asked += count


def more_is_coming(ledger: Ledger, arrived: int, due: int) -> bool:
    """Whether a backlog is arriving in parts, before any answer, so that one query will do for now.

    A total that would pay for all of the first part is meant for more. The first part of a sorted
    file is all alike, and a model that starts from that alone is worse than an untaught one.
    """
    account = ledger.account
    if not arrived or ledger.examples.version or account.spent > 1:
        return False
    total = min((each.count for each in account.limits if isinstance(each, Total)), default=0)
    if account.spent:
        return bool(total and ledger.pending)
    return max(_SMALLEST_PART, _ROWS_A_QUERY * due) <= arrived <= total
