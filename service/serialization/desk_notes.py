"""What a desk, such as the annotation page, adds to an answer for the ledger's sake."""

from dataclasses import replace

from askwise.service.core.instance import Json
from askwise.service.core.state.entries import Answered
from askwise.service.core.state.ledger import Ledger


def shown_revision(answer: Json, ledger: Ledger) -> int | None:
    """The revision whose labels the annotator saw, if the desk says so."""
    revision = answer.get("labels_revision") if "desk" in answer else None
    return revision if type(revision) is int and revision in ledger.labels.revisions else None


def with_desk_notes(entry: Answered, answer: Json, ledger: Ledger) -> Answered:
    """Says whether the answer closes the id's latest query."""
    query = ledger.repeats.get(entry.id) or ledger.queries.get(entry.id)
    if "desk" not in answer or query is None:
        return entry
    round_, latest = answer.get("round", 1), query.asked.round + ledger.erased.past_rounds(entry.id)
    if isinstance(round_, int) and round_ < latest:
        return replace(entry, earlier_round=True)
    if answer.get("open") is True and (entry.present or entry.absent):
        return replace(entry, unfinished=True)
    return entry
