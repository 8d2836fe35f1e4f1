"""Each mutant takes one of the architecture's rules out of the running code."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askwise.models.kernel import KernelModel
from askwise.service.core.instance import Instance
from askwise.service.core.state import entries
from askwise.service.core.state.labels import LabelHistory
from askwise.service.core.state.ledger import Ledger
from askwise.service.serialization import answers
from askwise.service.serialization.answers import AnswerOrder
from askwise.service.settings import Topics
from askwise.service.storage import migration
from askwise.service.transports.base import Position
from askwise.service.transports.reading import PinnedSubscription, Rereading
from askwise.service.worker import partitions, runner, snapshots
from askwise.service.worker import round as worker_round
from askwise.service.worker.answers import AnswerRecorder
from askwise.service.worker.partitions import Partitions
from askwise.service.worker.round import Worker
from simulation.broker import MESSAGE_BYTES
from simulation.running import CI_SEEDS
from simulation.transport import MemorySubscription, MemoryTransport
from simulation.world import REAL_MODEL_EVERY


class Mutant(NamedTuple):
    name: str
    apply: Callable  # takes pytest's monkeypatch
    check: str  # the one that has to catch it
    seeds: list[int]


MUTANTS = []
_REAL = [seed for seed in CI_SEEDS if seed % REAL_MODEL_EVERY == 0]
CHEAP = [seed for seed in CI_SEEDS if seed % REAL_MODEL_EVERY]


def caught_by(check, seeds=CHEAP, first=0):
    """`first` saves time where catches are rare. If it no longer catches, the rest are tried."""
    order = sorted(seeds, key=lambda seed: seed != first)
    return lambda apply: MUTANTS.append(Mutant(apply.__name__, apply, check, order))


def around(patch, owner, name, wrapper):
    """The wrapper gets the real method, and then its arguments."""
    real = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments: wrapper(real, *arguments))


def misfold(patch, kind, change):
    """The fold takes an entry of that kind for what `change` makes of the ledger and it."""

    def fold(real, self, offset, timestamp, entry):
        entry = change(self, entry) if isinstance(entry, kind) else entry
        return real(self, offset, timestamp, entry)

    around(patch, Ledger, "fold", fold)


@caught_by("running", first=7)
def rule_1_an_instance_of_any_size_is_taken(patch):
    patch.setattr("askwise.service.serialization.instances.check_size", lambda *_: None)


@caught_by("settled", first=3)
def rule_1_requests_may_exceed_the_topics_limit(patch):
    patch.setattr(MemoryTransport, "max_record_bytes", lambda self, topic: 10 * MESSAGE_BYTES)


@caught_by("predictions", first=7)
def rule_2_the_group_resets_to_latest(patch):
    patch.setattr(MemorySubscription, "reset_offset", lambda self, partition: len(partition.log))


@caught_by("counts", first=10)
def rule_2_commits_carry_no_metadata(patch):
    def commit(real, self, positions):
        return real(self, {number: Position(at.offset) for number, at in positions.items()})

    around(patch, MemorySubscription, "commit", commit)


@caught_by("predictions")
def rule_2_offsets_are_committed_before_the_work(patch):
    def poll(real, self, timeout):
        delivery = real(self, timeout)
        if delivery.records:
            self.commit({each.partition: Position(each.offset + 1) for each in delivery.records})
        return delivery

    around(patch, MemorySubscription, "poll", poll)


@caught_by("learning")
def rule_3_the_answer_folded_last_wins(patch):
    def change(ledger, entry):
        return replace(entry, source=entries.Source(ledger.offset, 0, 0))

    misfold(patch, entries.Answered, change)


@caught_by("learning", first=8)
def rule_3_a_timestamp_that_steps_back_is_believed(patch):
    patch.setattr(AnswerOrder, "stamped", lambda self, record: record)


@caught_by("dead letters", first=56)
def rule_4_an_id_is_unknown_without_catching_up(patch):
    def record(real, self, records):
        self._journal.catch_up = lambda: None
        try:
            real(self, records)
        finally:
            del self._journal.catch_up

    around(patch, AnswerRecorder, "_record", record)


@caught_by("configuration", first=67)
def rule_5_any_revision_wins(patch):
    def change(ledger, entry):
        return replace(entry, revision=ledger.revision + 1)

    misfold(patch, entries.Configured, change)


@caught_by("halting")
def rule_5_a_future_format_is_passed_over(patch):
    patch.setattr(entries, "FutureFormat", ValueError)

    def decode(real, record):
        try:
            return real(record)
        except ValueError as error:
            return entries.Unreadable(str(error))

    around(patch, migration, "decode_entry", decode)


@caught_by("limits")
def rule_6_workers_stamp_the_journal(patch):
    def specs(real, self, *only):
        return [replace(s, append_time=False) if s.journal else s for s in real(self, *only)]

    around(patch, Topics, "specs", specs)


@caught_by("limits", first=8)
def rule_6_time_may_go_back(patch):
    def fold(real, self, offset, timestamp, entry):
        self.time = timestamp
        return real(self, offset, timestamp, entry)

    around(patch, Ledger, "fold", fold)


@caught_by("queries", first=9)
def rule_7_an_idle_round_publishes_nothing(patch):
    def unpublished(real, self, ledger):
        self.idle = not any(owned.dirty for owned in self._owned.values())
        return [] if self.idle else real(self, ledger)

    def mark_published(real, self, queries, offset):
        if not self.idle:
            real(self, queries, offset)

    around(patch, Partitions, "unpublished", unpublished)
    around(patch, Partitions, "mark_published", mark_published)


@caught_by("settled", first=6)
def rule_7_a_revoked_partition_is_kept(patch):
    patch.setattr(Partitions, "revoke", lambda self, partitions: None)


@caught_by("counts", first=10)
def rule_8_the_count_resumes_but_the_offset_does_not(patch):
    def take_over(real, *arguments):
        real(*arguments)

    around(patch, Partitions, "take_over", take_over)


@caught_by("counts", first=117)
def rule_8_the_count_starts_from_nothing(patch):
    def take_over(real, self, partition, committed, ledger, resume_at):
        return real(self, partition, committed, Ledger(), lambda: None)

    around(patch, Partitions, "take_over", take_over)


@caught_by("agreement", _REAL)
def rule_9_only_a_large_batch_retunes(patch):
    def learn(real, self, lessons):
        if self._fit is None or not self._fit.length or len(lessons) - self._fit.length > 3:
            return real(self, lessons)
        return self._successor(self._fit.advanced(lessons), lessons)

    around(patch, KernelModel, "learn", learn)


@caught_by("running")
def rule_10_any_width_is_folded(patch):
    patch.setattr(Ledger, "fits", lambda self, instance: True)


@caught_by("learning", first=8)
def rule_10_non_finite_features_are_folded(patch):
    class Unchecked(Instance):
        @staticmethod
        def from_json(value):
            return Instance(value["id"], np.array(value["features"], dtype=float))

    patch.setattr(entries, "Instance", Unchecked)


@caught_by("candidates", first=3)
def rule_11_a_successor_reads_no_backlog(patch):
    patch.setattr(Rereading, "add", lambda self, offsets: None)


@caught_by("counts", first=3)
def rule_11_what_is_read_again_is_counted_again(patch):
    def sample(real, self, records):
        for partition in self._reader.sample(records, self.ledger.width, lambda: True).partitions:
            self.partitions._owned[partition].seen += 1
        real(self, records)

    around(patch, Worker, "_sample_again", sample)


@caught_by("predictions", first=40)
def rule_12_a_commit_of_a_deleted_instances_topic_is_believed(patch):
    patch.setattr(partitions, "is_another_topic", lambda noted_id, topic_id: False)


@caught_by("predictions", first=5)
def rule_12_the_journals_offset_in_a_deleted_topic_is_believed(patch):
    def journalled_offset(transport, topic, topic_id, partition, ledger):
        return ledger.progress[partition].offset if partition in ledger.progress else None

    patch.setattr(worker_round, "journalled_offset", journalled_offset)


@caught_by("learning", first=9)
def rule_12_a_commit_of_a_deleted_labels_topic_is_believed(patch):
    patch.setattr(answers, "is_another_topic", lambda noted_id, topic_id: False)


@caught_by("settled")
def rule_12_a_running_worker_reads_on_in_a_new_topic(patch):
    patch.setattr(PinnedSubscription, "check", lambda self: None)


@caught_by("pending", first=71)
def rule_13_queries_that_age_out_go_unnoticed(patch):
    def start_offsets(real, self, topic):
        starts = real(self, topic)
        return dict.fromkeys(starts, 0) if topic.endswith("queries") else starts

    around(patch, MemoryTransport, "start_offsets", start_offsets)


@caught_by("pending", first=6)
def rule_13_a_new_queries_topic_goes_unnoticed(patch):
    def topic_id(real, self, topic):
        return "the same" if topic.endswith("queries") else real(self, topic)

    around(patch, MemoryTransport, "topic_id", topic_id)


@caught_by("limits", first=29)
def rule_13_a_new_query_ttl_passes_pending_queries_by(patch):
    def change(ledger, entry):
        if entry.revision > ledger.revision > 0:
            ledger.config = ledger.config.model_copy(update={"query_ttl": entry.config.query_ttl})
        return entry

    misfold(patch, entries.Configured, change)


@caught_by("agreement", first=75)
def rule_14_a_snapshot_lacks_its_last_entry(patch):
    def write(real, path, archive):
        if isinstance(archive.ledger.accepted[-1].entry, entries.Asked):
            archive.ledger.accepted.pop()
        real(path, archive)

    around(patch, snapshots, "write_archive", write)


@caught_by("running", first=20)
def rule_14_a_snapshots_model_outlives_a_change_of_labels(patch):
    def load(real, self, transport):
        if archive := real(self, transport):
            archive.ledger.snapshot = archive
        return archive

    def trainer(real, ledger, *arguments):
        return real(ledger, *arguments[:-2], getattr(ledger, "snapshot", None), arguments[-1])

    around(patch, snapshots.Snapshots, "load", load)
    around(patch, runner, "Trainer", trainer)


@caught_by("learning", first=5)
def rule_15_a_renamed_label_is_a_new_one(patch):
    def add(real, self, revision, config, renames):
        real(self, revision, config, {})

    around(patch, LabelHistory, "add", add)


@caught_by("dead letters", first=5)
def rule_15_an_answer_is_read_by_the_present_labels(patch):
    def number(self, name, revision):
        return self.current.by_key.get(name)

    patch.setattr(LabelHistory, "number", number)
