"""How many of the queries are audits, and what one from a backlog stands for."""

from itertools import islice
from math import ceil

from askwise.service.core.state.budget import Total
from askwise.service.core.state.config import FEWEST_AUDITS
from askwise.service.core.state.ledger import Ledger


def audits_due(share: float, spent: int, due: int) -> int:
    """Among the next `due` queries."""
    return int(share * (spent + due) + 1e-9) - int(share * spent + 1e-9)


def backlog_audits_due(ledger: Ledger, model_version: int, due: int) -> int:
    """Until there are enough for an estimate, those that cannot count are made up for.

    An untrained model's audits are put off, and skipped ones replaced, at twice the usual pace.
    """
    share, spent = ledger.config.audit_share, ledger.account.spent
    usual = audits_due(share, spent, due)
    if not 0 < share <= 0.5:
        return usual
    if not model_version or not (most := audits_due(2 * share, spent, due)):
        return 0
    owed = min(ceil(share * (spent + due) - 1e-9), FEWEST_AUDITS) - _counting_audits(ledger)
    return max(usual if share * spent >= FEWEST_AUDITS else 0, min(owed, most))


def backlog_audit_weight(ledger: Ledger, instances: float) -> float:
    """Each is drawn from the whole backlog, so all that the budget allows share it equally."""
    totals = [limit.count for limit in ledger.account.limits if isinstance(limit, Total)]
    return instances / max(1.0, ledger.config.audit_share * min([instances, *totals]))


def _counting_audits(ledger: Ledger) -> int:
    """Those that count towards an estimate or still may, up to the number that it needs."""
    examples = ledger.examples.by_id
    counting = (
        id_
        for id_, (asked, _, _, _) in ledger.queries.items()
        if asked.reason == "audit"
        and asked.model_version
        and (id_ in ledger.pending or (id_ in examples and examples[id_].consensus.judged))
    )
    return len(list(islice(counting, FEWEST_AUDITS)))
