"""Each mutant loses a result, or lets an outdated one win."""

from askwise.service.core.state.entries import Retracted
from askwise.service.core.state.results import Results
from askwise.service.operations import backup
from askwise.service.worker.partitions import Partitions
from askwise.service.worker.results import ResultPublisher
from simulation import taking_back
from simulation.mutants import CHEAP, around, caught_by
from simulation.world import backs_up, has_results, takes_back

_SEEDS = list(filter(has_results, CHEAP))
_TAKING_BACK, _BACKING_UP = list(filter(takes_back, _SEEDS)), list(filter(backs_up, _SEEDS))


@caught_by("results", _SEEDS)
def a_new_owner_takes_the_journals_results_for_published(patch):
    def of_journal(real, self, since):
        is_new, self.has_published = not hasattr(self, "has_published"), True
        return self._ledger.offset if is_new else real(self, since)

    around(patch, ResultPublisher, "of_journal", of_journal)


@caught_by("results", _SEEDS, first=58)
def a_pool_that_was_never_committed_gets_no_results(patch):
    patch.setattr(Partitions, "skipped", lambda self, partition: range(0))


@caught_by("results", _SEEDS)
def a_result_waits_for_ever(patch):
    patch.setattr(Results, "overdue", lambda self, now, wait: [])


@caught_by("results", _TAKING_BACK)
def a_retraction_is_no_new_revision(patch):
    def follow(real, self, entry, ledger):
        if not isinstance(entry, Retracted):
            real(self, entry, ledger)

    around(patch, Results, "follow", follow)


@caught_by("results", _TAKING_BACK)
def an_erasure_leaves_the_result(patch):
    patch.setattr(taking_back, "withdraw_results", lambda *arguments: None)


@caught_by("restored results", _BACKING_UP)
def a_backup_lacks_the_results(patch):
    patch.setattr(backup, "read_results", lambda records, ledger: ())
