"""Each mutant breaks erasing, retracting, overruling or compacting."""

from dataclasses import replace

from askwise.service.core.proposer import Proposer
from askwise.service.core.state import refolding
from askwise.service.core.state.entries import Answered, Asked, Erased, Retracted, Unreadable
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.state.taking_back import Erasures
from askwise.service.operations import taking_back as operations
from simulation.mutants import CHEAP, around, caught_by, misfold
from simulation.world import takes_back

_SEEDS = list(filter(takes_back, CHEAP))


@caught_by("erasing", _SEEDS, first=218)
def an_erased_instance_stays_a_candidate(patch):
    patch.setattr(Proposer, "forget", lambda self: None)
    patch.setattr(Ledger, "rules_out", Ledger.knows)


@caught_by("erasing", _SEEDS)
def an_erased_id_is_not_barred(patch):
    patch.setattr(Erasures, "bars", lambda self, id_, sent=None: False)


@caught_by("erasing", _SEEDS)
def an_erased_instance_is_readmitted_with_its_id(patch):
    around(patch, Erasures, "bars", lambda real, self, id_, sent=None: real(self, id_))


@caught_by("erasing", _SEEDS, first=8)
def an_erased_instance_is_forgotten_but_dumped(patch):
    def fold(real, self, offset, timestamp, entry):
        if not isinstance(entry, Erased):
            return real(self, offset, timestamp, entry)
        before = list(self.accepted)
        if (outcome := real(self, offset, timestamp, entry)) is Outcome.ACCEPTED:
            self.accepted = [*before, self.accepted[-1]._replace(entry=entry)]
        return outcome

    around(patch, Ledger, "fold", fold)


@caught_by("queries", _SEEDS)
def an_erased_query_is_refunded(patch):
    def without(real, ids):
        def rewrite(entry):
            return (
                None if isinstance(entry, Asked) and entry.instance.id in ids else real(ids)(entry)
            )

        return rewrite

    around(patch, refolding, "without", without)


@caught_by("queries", [*_SEEDS, *filter(takes_back, range(300, 600))], first=309)
def a_readmitted_id_is_asked_for_in_its_old_round(patch):
    patch.setattr(Erasures, "past_rounds", lambda self, id_: 0)


@caught_by("learning", _SEEDS, first=92)
def a_retraction_cannot_be_undone(patch):
    misfold(patch, Retracted, lambda _, entry: Unreadable("an undo") if entry.undo else entry)


@caught_by("learning", _SEEDS, first=59)
def a_running_model_keeps_retracted_answers(patch):
    def fold(real, self, offset, timestamp, entry):
        before, outcome = self.generation, real(self, offset, timestamp, entry)
        if isinstance(entry, Retracted):
            self.generation = before
        return outcome

    around(patch, Ledger, "fold", fold)


@caught_by("learning", _SEEDS, first=29)
def an_answer_that_overrules_is_a_mere_vote(patch):
    misfold(patch, Answered, lambda _, entry: replace(entry, overrules=False))


@caught_by("running", _SEEDS, first=15)
def a_compaction_deletes_before_its_dump_is_whole(patch):
    def stop_at(real, self, offset):
        real(self, offset)
        self._transport.delete_before(self._topic, {0: offset})

    around(patch, operations.Journal, "stop_at", stop_at)


@caught_by("erasing", _SEEDS, first=15)
def a_compaction_forgets_which_ids_are_barred(patch):
    def dump_text(real, accepted, *position):
        return real([each for each in accepted if not isinstance(each.entry, Erased)], *position)

    around(patch, operations, "dump_text", dump_text)
