"""Each mutant breaks backing up or restoring."""

from askwise.service.core.state.entries import Asked
from askwise.service.operations import backup
from simulation.mutants import CHEAP, around, caught_by
from simulation.transport import MemoryTransport
from simulation.world import backs_up

_SEEDS = list(filter(backs_up, CHEAP))


def _misread(patch, **fields):
    real = backup.Reading
    patch.setattr(backup, "Reading", lambda **read: real(**read | fields))


@caught_by("restored learning", _SEEDS)
def a_backup_lacks_the_answers_that_no_worker_has_read(patch):
    def end_offsets(real, self, topic):
        is_blind = self.process.name == "backup" and topic.endswith("labels")
        return self.start_offsets(topic) if is_blind else real(self, topic)

    around(patch, MemoryTransport, "end_offsets", end_offsets)


@caught_by("restored learning", _SEEDS)
def an_old_answer_outranks_a_new_one_where_the_clock_is_behind(patch):
    around(patch, backup, "AnswersNote", lambda real, timestamp, topic_id: real(0, topic_id))


@caught_by("restored predictions", _SEEDS)
def a_restore_skips_the_unread_instances(patch):
    _misread(patch, offset=10**9)


@caught_by("restored counts", _SEEDS)
def a_restore_counts_the_instances_again(patch):
    _misread(patch, offset=0)


@caught_by("restored candidates", _SEEDS, first=79)
def a_restore_forgets_the_backlog(patch):
    around(patch, backup, "backlog_start", lambda real, *arguments: 10**9)


@caught_by("restored limits", _SEEDS)
def a_restore_refunds_the_last_query(patch):
    def dump_text(real, accepted, *position):
        accepted = list(accepted)
        last = [each for each in accepted if isinstance(each.entry, Asked)][-1:]
        return real([each for each in accepted if not last or each is not last[0]], *position)

    around(patch, backup, "dump_text", dump_text)


@caught_by("restored erasing", _SEEDS)
def a_backup_keeps_erased_instances(patch):
    patch.setattr(backup.Rewriter, "without_erased", lambda self, record: record)
