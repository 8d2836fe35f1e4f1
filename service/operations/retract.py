"""Taking answers back, with those that no worker has recorded yet."""

from collections.abc import Sequence

from askwise.service.core.state.entries import Answered, Doubted, Retracted
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.state.taking_back import changed_by
from askwise.service.operations.waiting_answers import WaitingAnswers
from askwise.service.settings import Settings, Topics
from askwise.service.storage.journal import Journal, OnProgress, read_ledger
from askwise.service.transports.base import Transport


class Retraction:
    """The answers that an entry would change. Nothing is changed until `carry_out`."""

    def __init__(
        self, transport: Transport, settings: Settings, entry: Retracted, progress: OnProgress
    ) -> None:
        waiting = WaitingAnswers(transport, settings)
        ledger = read_ledger(transport, Topics.of(settings), progress)
        recorded = len(ledger.accepted)
        self.refusal = waiting.fold_into(ledger).refusal
        self._entry, self._unrecorded = entry, [each.entry for each in ledger.accepted[recorded:]]
        self.answers = answers_changed(ledger, entry)
        self.annotators = {
            e.entry.annotator for e in ledger.accepted if isinstance(e.entry, Answered)
        }

    def carry_out(self, journal: Journal) -> int:
        """Returns how many answers it changed.

        The waiting answers go first, as a worker would propose them. One that comes to them later
        finds them superseded.
        """
        journal.catch_up()
        before = journal.ledger.retracted
        journal.propose([*self._unrecorded, self._entry])
        return abs(journal.ledger.retracted - before)


def answers_changed(ledger: Ledger, entry: Retracted) -> list[Answered]:
    is_changed, entries = changed_by(entry), (each.entry for each in ledger.accepted)
    return [each for each in entries if isinstance(each, Answered) and is_changed(each)]


def ask_again(journal: Journal, answers: Sequence[Answered]) -> int:
    """For their instances that have no other answer. Returns how many will be asked for."""
    examples = journal.ledger.examples.by_id
    ids = dict.fromkeys(a.id for a in answers if a.id in examples and not examples[a.id].votes)
    return journal.propose([Doubted(id_) for id_ in ids]).count(Outcome.ACCEPTED)
