"""Producers, annotators and a faulty writer to the journal. They note down what they send."""

import json
import math

from askwise.service.transports.base import Outgoing
from simulation.broker import MESSAGE_BYTES
from simulation.evidence import LABELS, SentAnswer, SentInstances, name_of

_ANNOTATORS = (None, "lead", "temp")
_WORDS = ["thanks", "sorry", "for", "all", "of", "that", "it", "was", "so", "good", "bad"]
_FIRST_AFTER_A_RESTORE = 10_000
_NOT_JSON = (b'{"id": "cut', b"", None)


class Clients:
    def __init__(self, broker, topics, evidence, texts):
        self._broker, self._rng = broker, broker.rng
        self._topics, self._evidence, self._texts = topics, evidence, texts
        self._instances = {}  # the valid ones, by id
        self._serial = 0
        self._answered = []
        self._readmitted_at = {}  # by id
        self.anchor = None  # the name of the instance that keeps the stream's width fixed
        self.labels = LABELS  # what examples are labelled with

    def __copy__(self):
        twin = Clients(self._broker, self._topics, self._evidence, self._texts)
        twin._instances, twin._answered = dict(self._instances), list(self._answered)
        return twin

    def moved_to(self, broker, topics, evidence):
        """To a restored stream, where they go on with the instances that were never erased."""
        moved = Clients(broker, topics, evidence, self._texts)
        moved._serial, moved.labels = _FIRST_AFTER_A_RESTORE, evidence.labels
        moved._instances = {i: x for i, x in self._instances.items() if i not in evidence.retired}
        moved._answered = self._answered
        return moved

    def send_instances(self):
        items, valid, bad = [], [], []
        for _ in range(self._rng.randint(1, 8)):
            item = self._instance()
            if self._broker.chance(0.08):
                bad.append((item["id"], self._spoil(item)))
            else:
                self._instances[item["id"]] = item
                valid.append(item["id"])
            items.append(item)
        value = _encode(self._rng.choice([items, {"instances": items}]))
        if self._broker.chance(0.05):
            value, valid, bad = self._rng.choice(_NOT_JSON), [], [(None, "invalid_json")]
        self._send_instances(value, valid, bad)

    def send_an_edit(self, id_):
        """Another instance under an id that was just readmitted."""
        instance = self._instance()
        name, instance["id"] = instance["id"], id_
        self._instances[id_], self._evidence.reused[name] = instance, id_
        self._readmitted_at[id_] = self._clock()
        self._answered = [each for each in self._answered if each[0]["id"] != id_]
        self._send_instances(_encode([instance]), [name], [])

    def name_of(self, id_):
        return name_of(self._instances[id_]) if id_ in self._instances else id_

    def _clock(self):
        return self._broker.now + self._broker.skew

    def _send_instances(self, value, valid, bad):
        for _ in range(self._times()):
            record = self._broker.append(Outgoing(self._topics.instances, value), self._clock())
            length = len(self._broker.topics[self._topics.journal][0].log)
            life = self._broker.life(record.topic)
            sent = SentInstances(record.partition, record.offset, valid, bad, length, life)
            self._evidence.instances.append(sent)

    def answer_a_query(self):
        """Mostly the newest; else any, however old, expired or often answered."""
        if queries := self._queries():
            query = queries[-1] if self._broker.chance(0.5) else self._rng.choice(queries)
            asked = json.loads(query.record.value)
            # An answer has only the id, so one to the erased instance would be taken for the new.
            if name_of(asked["instance"]) == self.name_of(asked["id"]):
                self._answer({"id": asked["id"]}, tuple(asked["label_set"]))

    def correct_an_answer(self):
        if self._answered:
            self._broker.note("correction")
            self._answer(*self._rng.choice(self._answered[-3:]))

    def overrule(self):
        if self._answered:
            self._broker.note("overruling answer")
            subject, label_set = self._rng.choice(self._answered[-3:])
            annotator = self._rng.choice(_ANNOTATORS)
            self._answer(subject | {"annotator": annotator}, label_set, overrules=True)

    def send_an_example(self):
        """One that was not asked for: new, or feedback on an instance of the stream."""
        if self._instances and self._broker.chance(0.5):
            instance = self._rng.choice(list(self._instances.values())[-8:])
        else:
            instance = self._instance()
            self._instances[instance["id"]] = instance
        self._answer({"id": instance["id"], "instance": instance}, None)

    def send_a_bad_answer(self):
        spoiled = self._instance()
        cases = [
            (_encode({"id": "nobody", "labels": []}), "unknown_id"),
            (_encode({"instance": self._instance(), "labels": ["z"]}), "unknown_label"),
            (_encode({"id": "nobody", "labels": 7}), "invalid_answer"),
            (self._rng.choice(_NOT_JSON), "invalid_json"),
        ]
        reason = self._spoil(spoiled)
        cases.append((_encode({"instance": spoiled, "labels": []}), reason))
        value, fault = self._rng.choice(cases)
        self._send_answer(value, None, None, {}, None, fault)

    def write_a_bad_entry(self):
        if not self._has_width():
            return
        instance = self._instance()
        instance["features"] += self._rng.choice([[0.5], []])
        if len(instance["features"]) == 2:
            instance["features"][1] = self._rng.choice([math.nan, math.inf])
        entry = {"v": 5, "type": "answered", "id": instance["id"], "instance": instance}
        entry |= {"annotator": None, "source": [0, 0, 0], "revision": 1}
        entry |= {"present": ["a"], "absent": None}
        value = _encode(entry) if self._broker.chance(0.8) else self._rng.choice(_NOT_JSON)
        self._broker.note("bad journal entry")
        self._broker.append(Outgoing(self._topics.journal, value))

    def _instance(self):
        self._serial += 1
        features = [self._serial, round(self._rng.random(), 2)]
        instance = {"id": f"i{self._serial}", "features": features}
        if self._serial % 2:
            instance["meta"] = {"serial": self._serial}
        if self._texts:
            instance["text"] = " ".join(self._rng.sample(_WORDS, self._rng.randint(1, 6)))
        return instance

    def _spoil(self, item):
        spoilers = {
            "not_finite": {"features": [self._serial, math.inf]},
            "invalid_instance": {"features": "none"},
            "too_large": {"text": "x" * MESSAGE_BYTES},
        }
        if self._has_width():  # before the stream has a width, none is wrong
            spoilers["wrong_width"] = {"features": [self._serial, 0, 0]}
        reason = self._rng.choice(list(spoilers))
        self._broker.note(reason)
        item.update(spoilers[reason])
        return reason

    def _has_width(self):
        """A stream forgets its width with its last vector, so one is spared from erasure."""
        if self.anchor is None:
            asked = (json.loads(query.record.value)["instance"] for query in self._queries())
            standing = (name for name in map(name_of, asked) if name not in self._evidence.erased)
            self.anchor = next(standing, None)
        return self.anchor is not None

    def _queries(self):
        """An annotator may still hold one that has left the topic."""
        lives = [
            *self._broker.deleted[self._topics.queries],
            self._broker.topics[self._topics.queries],
        ]
        return [query for (partition,) in lives for query in partition.log]

    def _times(self):
        """A client that missed the acknowledgement sends again."""
        return 2 if self._broker.chance(0.08) else 1

    def _answer(self, subject, label_set, overrules=False):
        if subject["id"] not in self._instances:
            return  # a query for a bad instance, which the checker reports
        if self._clock() < self._readmitted_at.get(subject["id"], 0):
            return  # only time tells the new instance from the erased one
        subject = {"annotator": self._rng.choice(_ANNOTATORS)} | subject
        self._answered.append((subject, label_set))
        judged = {label: self._rng.random() < 0.5 for label in label_set or self.labels}
        form = self._rng.random()
        if form < 0.6:
            said = {"labels": [label for label, applies in judged.items() if applies]}
        elif form < 0.9:
            judged = dict(self._rng.sample(list(judged.items()), self._rng.randint(1, 2)))
            said = {"labels": judged}
        else:
            said = {"skip": True}
        serial = self._instances[subject["id"]]["features"][0]
        meaning = (serial, subject["annotator"], said.get("labels", {}), label_set, None)
        said |= {"overrules": True} if overrules else {}
        self._send_answer(_encode(subject | said), *meaning, overrules)

    def _send_answer(self, value, *meaning):
        for _ in range(self._times()):
            record = self._broker.append(Outgoing(self._topics.labels, value))
            life = self._broker.life(record.topic)
            sent = SentAnswer(record.partition, record.offset, record.timestamp, life, *meaning)
            self._evidence.answers.append(sent)


def _encode(value):
    return json.dumps(value).encode()
