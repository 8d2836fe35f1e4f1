"""One seed's run: a storm, then a calm, then the evidence."""

import json
import random
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance
from askwise.service.core.state.entries import Spent
from askwise.service.operations.configure import LabelChanges
from askwise.service.settings import Topics, load_settings
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports.base import Outgoing
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.snapshots import Snapshots
from simulation.backing_up import Backups
from simulation.broker import SESSION, Broker
from simulation.clients import Clients
from simulation.evidence import LABELS, WEIGHTS, Evidence, View
from simulation.processes import ConfigureProcess, WorkerProcess
from simulation.recorder import Recorder, read_lessons
from simulation.taking_back import Operator

REAL_MODEL_EVERY = 60  # seeds; these, and runs with texts, have the default model and strategy
_CALM_ROUNDS = 40
_PROBES = [
    Instance("early", np.array([3.0, 0.2])),
    Instance("late", np.array([40.0, 0.9])),
    Instance("early text", np.array([3.0, 0.2]), text="thanks for that"),
    Instance("late text", np.array([40.0, 0.9]), text="so bad"),
]
_BUDGETS = [  # at first, and once it is lowered
    (("30%",), ("15%",)),
    (("4/second",), ("2/second",)),
    (("14",), ("8",)),
    (("40%", "5/second", "20"), ("25%", "3/second", "12")),
]
_LABEL_CHANGES = [  # each with the labels that it leaves
    (LabelChanges(add=["d"]), ("a", "b", "c", "d")),
    (LabelChanges(rename=["b=e"]), ("a", "e", "c")),
    (LabelChanges(retire=["a"]), ("b", "c")),
    (LabelChanges(add=["d"], rename=["b=e"], retire=["a"]), ("e", "c", "d")),
]
_TTLS = [None, 0.5, 2.0]


def takes_back(seed):
    """Whether an operator erases, retracts and compacts. Some have the default model too."""
    return seed % 7 in (1, 3)


def has_results(seed):
    return seed % 3 == 1


def has_agreement(seed):
    return seed % 6 == 4


def backs_up(seed):
    """Whether an operator makes backups, of which the last is restored."""
    return seed % 11 in (2, 10)


@cache
def _shared():
    """Making these anew would take a fifth of each run."""
    folder = TemporaryDirectory(prefix="askwise-simulation-")
    usual = {"name": "s", "labels": LABELS, "annotator_weights": WEIGHTS, "audit_share": 0.25}
    return (
        load_settings(**usual, snapshot_dir=folder.name, broker=f"{folder.name}/log.db"),
        Metrics(),
        folder,
    )


def _draw_settings(rng, seed, budget, texts):
    drawn = {
        "budget": budget,
        "seed": seed,
        "partitions": rng.randint(1, 4),
        "max_pending": rng.choice([3, 6, 1000, 1000]),
        "query_ttl": rng.choice(_TTLS),
        "pool_size": rng.choice([1, 10]),
        "pool_wait": 0.3,
    }
    if has_results(seed):
        drawn |= {"agreement": 0.8} if has_agreement(seed) else {"results": True}
        drawn |= {"result_wait": (0.4, 3.0, 600.0)[seed // 6 % 3]}
    if seed % REAL_MODEL_EVERY and not texts:
        drawn |= {"model": "simulation.recorder:Recorder", "strategy": "random"}
    return _shared()[0].model_copy(update=drawn)


class World:
    ticks = 100
    backups = None

    def __init__(self, seed, trace=None, texts=False):
        self._rng = rng = random.Random(seed)
        budget, self._lowered = rng.choice(_BUDGETS)
        settings = _draw_settings(rng, seed, budget, texts)
        self._set_up(Broker(rng, trace), settings, rng.choice([0, 0.002, 0.006]))
        self._takes_back, self.evidence = takes_back(seed), Evidence(budget)
        self.broker.create(TopicSpec(self._topics.labels, rng.randint(1, 3), append_time=True))
        for spec in self._topics.specs() + self._topics.specs(self._topics.results):
            self.broker.create(spec)
        self.clients = Clients(self.broker, self._topics, self.evidence, texts)
        self.workers = [self._start_worker() for _ in range(3)]
        if backs_up(seed):
            path = Path(settings.snapshot_dir, "s.backup")
            path.unlink(missing_ok=True)
            self.backups = Backups(self, path, self._processes.append)

    def _set_up(self, broker, settings, error_rate):
        self.broker, self.settings, self.error_rate = broker, settings, error_rate
        self._topics, self._metrics = Topics.of(settings), _shared()[1]
        self._earlier_errors = self._model_errors()
        self._processes, self._to_restart = [], []

    def run(self):
        try:
            self._storm()
            self.evidence.settled = self._calm()
            self._gather_evidence()
            self._try_a_future_format()
        finally:
            for process in self._processes:
                process.kill()
            Snapshots(self.settings).path.unlink(missing_ok=True)
        return self.evidence

    def _actions(self):
        """Each with its chance in a tick."""
        rng, clients = self._rng, self.clients
        actions = {
            clients.send_instances: 0.13,
            clients.answer_a_query: 0.1,
            clients.correct_an_answer: 0.05,
            clients.send_an_example: 0.02,
            clients.send_a_bad_answer: 0.015,
            clients.write_a_bad_entry: 0.01,
        }
        faults = [self._crash, self._stall, self._skew_a_worker, self._step_the_broker_back]
        faults += [self._rebalance, self._expire_offsets, self._add_partition, self._lower_budget]
        # Each seed has a mix of its own, so that some pile up one kind of fault.
        actions |= {fault: rng.choice([0, 0.006, 0.02]) for fault in faults}
        rarer = [self._recreate_instances, self._recreate_queries, self._change_ttl]
        actions |= {fault: rng.choice([0, 0, 0.015]) for fault in rarer}
        faults = [self._recreate_labels, self._age_queries_out, self._change_labels, self._snapshot]
        actions |= {fault: rng.choice([0, 0.03]) for fault in faults}
        if self._takes_back:
            start = self._processes.append
            operator = Operator(self.broker, self.settings, self.evidence, clients, start)
            actions |= operator.actions() | {clients.overrule: 0.04}
        return actions | (self.backups.actions() if self.backups else {})

    def _storm(self):
        rng, clients = self._rng, self.clients
        actions = [(action, chance) for action, chance in self._actions().items() if chance]
        for _ in range(self.ticks):
            self.broker.advance(rng.randrange(100))
            for action, probability in actions:
                if rng.random() < probability:
                    action()
            self._replace_ended_workers()
            if clients.labels != self.evidence.labels and self._labels_have_changed():
                clients.labels = self.evidence.labels
            if awake := [p for p in self._running() if p.wakes_at <= self.broker.now]:
                rng.choice(awake).run(rng.randint(1, 30))

    def _calm(self):
        """Whether the workers got through everything, and then a round changed nothing."""
        broker, quiet = self.broker, 0
        broker.calm = True
        broker.trace("calm")
        if has_results(self.settings.seed):
            broker.advance(20_000)  # past the shorter waits, however far a clock has stepped back
        self.evidence.calm_at = broker.now + broker.skew
        for process in self.workers:  # so that what it does every few seconds is due
            process.skew += 60_000
        groups = [broker.group(topic) for topic in (self._topics.instances, self._topics.labels)]
        for _ in range(_CALM_ROUNDS):
            self._replace_ended_workers()
            before = broker.writes
            for process in self._running():
                process.run()
            done = all(group.is_done() for group in groups) and not self._to_restart
            if has_results(self.settings.seed) and (lag := self._lag()) > 0:
                done = False
                broker.advance(lag)
            broker.advance(0 if done else SESSION + 1)
            if not done and has_agreement(self.settings.seed):  # a held pool waits for the oracle
                broker.advance(600_000)
            steady = all(p.alive and p.worker and not p.stopping for p in self.workers)
            quiet = quiet + 1 if done and steady and broker.writes == before else 0
            if quiet == 2:
                return True
        return False

    def _lag(self):
        """A worker that stood still within a write takes its stamp for the time, and is late."""
        clocks = [p.worker.journal_clock.now() for p in self.workers if p.alive and p.worker]
        return self.evidence.calm_at - min(clocks, default=self.evidence.calm_at)

    def _running(self):
        return [process for process in self._processes if process.alive]

    def _start_worker(self, snapshots=True):
        """Always with the first flags, however the budget has changed since."""
        name = f"worker-{len(self._processes)}"
        process = WorkerProcess(
            name, self.broker, self.settings, self.error_rate, self._metrics, snapshots
        )
        self._processes.append(process)
        return process

    def _replace_ended_workers(self):
        for slot, process in enumerate(self.workers):
            if not process.alive and (self.broker.calm or self.broker.chance(0.3)):
                self.workers[slot] = self._start_worker()
        if self._to_restart:
            self._to_restart[0].stopping = True
            self._to_restart = [process for process in self._to_restart if process.alive]

    def _victim(self, event):
        process = self._rng.choice(self.workers)
        self.broker.note(event, process.name)
        return process

    def _crash(self):
        self._victim("crash").crash()

    def _stall(self):
        self._victim("stall").stall(self._rng.randrange(4 * SESSION))

    def _skew_a_worker(self):
        self._victim("worker's clock jumps").skew = self._rng.randint(-5000, 5000)

    def _step_the_broker_back(self):
        self.broker.note("broker's clock steps back")
        self.broker.skew = self._rng.randint(self.broker.skew - 2000, self.broker.skew)

    def _consumed_topic(self, event):
        topic = self._rng.choice([self._topics.instances, self._topics.labels])
        self.broker.note(event, topic)
        return topic

    def _rebalance(self):
        self.broker.group(self._consumed_topic("rebalance")).rebalance()

    def _add_partition(self):
        self.broker.add_partition(self._consumed_topic("added partition"))

    def _expire_offsets(self):
        topic = self._consumed_topic("expired offsets")
        group, worker = self.broker.group(topic), self._rng.choice(self.workers).worker
        if topic == self._topics.instances and worker and self.broker.chance(0.5):
            # Retention takes instances too, but only those whose count the journal holds.
            for number, offset in group.offsets().items():
                if worker.ledger.progress_topic_ids.get(number) == self.broker.topic_id(topic):
                    held = self.broker.topics[topic][number]
                    held.start = max(held.start, min(offset, worker.ledger.progress[number].offset))
        group.expire_offsets()

    def _lower_budget(self):
        if self.evidence.budget == self._lowered or not self.has_started():
            return
        self.broker.note("lowered budget and rolling restart")
        self.evidence.budget, self._to_restart = self._lowered, list(self.workers)
        self._configure({"budget": self._lowered})

    def _change_ttl(self):
        if self.has_started():
            self.broker.note("changed query_ttl")
            self.evidence.query_ttl_changed = True
            self._configure({"query_ttl": self._rng.choice(_TTLS)})

    def _change_labels(self):
        if self.evidence.labels == LABELS and self.has_started():
            self.broker.note("changed labels")
            changes, self.evidence.labels = self._rng.choice(_LABEL_CHANGES)
            self._configure({}, changes)

    def _configure(self, changes, labels=None):
        self._processes.append(ConfigureProcess(self.broker, self.settings, changes, labels))

    def has_started(self):
        return any(process.worker for process in self.workers)

    def _labels_have_changed(self):
        return any(p.worker.ledger.config.labels != LABELS for p in self.workers if p.worker)

    def _snapshot(self):
        self._victim("snapshot").snapshot_is_due = True

    def _recreate_instances(self):
        topic, sent = self._topics.instances, self.evidence.instances
        self.broker.note("recreated instances topic")
        life, held = self.broker.life(topic), self.broker.topics[topic]
        for index, each in enumerate(sent):
            if each.life == life and each.offset >= held[each.partition].done:
                sent[index] = each._replace(lost=True)
        self.broker.recreate(topic, self._rng.choice([len(held), self._rng.randint(1, 4)]))
        for _ in range(self._rng.randrange(6)):  # it may be the longer one before anyone looks
            self.clients.send_instances()

    def _recreate_labels(self):
        """Only once every answer was read, or nobody could say which of them should count."""
        held = self.broker.topics[self._topics.labels]
        if all(each.done == len(each.log) for each in held):
            self.broker.note("recreated labels topic")
            self.broker.recreate(self._topics.labels, self._rng.choice([len(held), 1]))
            for _ in range(self._rng.randrange(4)):
                self.clients.answer_a_query()

    def _recreate_queries(self):
        self.broker.note("recreated queries topic")
        self.broker.recreate(self._topics.queries, 1)

    def _age_queries_out(self):
        (held,) = self.broker.topics[self._topics.queries]
        if held.start < len(held.log):
            self.broker.note("aged-out queries")
            held.start = self._rng.randint(held.start + 1, len(held.log))

    def _model_errors(self):
        return self._metrics.model_errors.collect()[0].samples[0].value

    def _gather_evidence(self):
        evidence = self.evidence
        for role in ("instances", "labels", "journal", "queries", "predictions", "dead_letters"):
            evidence.topics[role] = self.broker.written(getattr(self._topics, role))
        if has_results(self.settings.seed):
            evidence.result_wait = self.settings.result_wait
        evidence.has_agreement = has_agreement(self.settings.seed)
        results = self._topics.results
        evidence.topics["results"] = (
            self.broker.written(results) if results in self.broker.topics else []
        )
        commits = self.broker.group(self._topics.instances).committed.values()
        evidence.seen = sum(json.loads(at.metadata or "{}").get("seen", 0) for at in commits)
        evidence.starts = [each.start for each in self.broker.topics[self._topics.instances]]
        evidence.journal_start = self.broker.topics[self._topics.journal][0].start
        evidence.missed = self.broker.missed[self._topics.instances]
        evidence.life = self.broker.life(self._topics.instances)
        (held,), queries = self.broker.topics[self._topics.queries], evidence.topics["queries"]
        evidence.queries_left = queries[len(queries) - len(held.log) + held.start :]
        for process in self._processes:
            if isinstance(process, WorkerProcess):
                evidence.after_erasures += process.after_erasures.items()
        replay = self._start_worker(snapshots=False)
        replay.name, replay.stopping = "a fresh replay", True
        replay.run()
        evidence.failures += [f"{p.name}: {p.failure}" for p in self._processes if p.failure]
        if self._model_errors() > self._earlier_errors:
            evidence.failures.append("the model or the strategy raised an error")
        if not evidence.failures:
            evidence.views = [_view(each) for each in [replay, *self.workers] if each.worker]

    def _try_a_future_format(self):
        self.broker.append(Outgoing(self._topics.journal, b'{"v": 1000, "type": "unheard of"}'))
        for process in [each for each in self.workers if each.alive]:
            process.run()
            if "upgrade askwise" not in (process.failure or ""):
                self.evidence.ran_past_future_format.append(process.name)


def _view(process):
    ledger, trained = process.worker.ledger, process.worker.trained
    recorded = isinstance(trained.model, Recorder)
    return View(
        process.name,
        ledger.config.budget,
        ledger.config.labels,
        {id_: query.expires for id_, query in ledger.pending.items()},
        {id_: query.offset for id_, query in ledger.queries.first.items()},
        trained.model.taught if recorded else read_lessons(trained.lessons),
        trained.predict(Batch.of(_PROBES).features).probabilities.ravel().tolist(),
        process.candidates(),
        frozenset(offset for offset, _, entry in ledger.accepted if isinstance(entry, Spent)),
    )
