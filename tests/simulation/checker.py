"""Judges the topics against what the clients sent. It shares no code with askwise."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from simulation.checker_answers import may_be_refused, verdicts, with_judgements
from simulation.checker_budget import check_counts, check_limits
from simulation.checker_erasing import check_erasing
from simulation.checker_results import check_results
from simulation.evidence import name_of


class Violation(NamedTuple):
    check: str
    detail: str


def judge(evidence, further=None):
    """A run whose workers failed has no state worth judging further."""
    further = _CHECKS if further is None else further
    checks = {"running": check_running, "settled": check_settled} | (
        {} if evidence.failures or not evidence.settled else further
    )
    return [Violation(name, detail) for name, check in checks.items() for detail in check(evidence)]


def check_running(evidence):
    yield from evidence.failures


def check_settled(evidence):
    if not evidence.settled:
        yield "the calm did not end with every record committed"


def check_configuration(evidence):
    for view in evidence.views:
        if view.budget != evidence.budget:
            yield f"{view.name} follows the budget {view.budget}, not {evidence.budget}"
        if view.labels != evidence.labels:
            yield f"{view.name} has the labels {view.labels}, not {evidence.labels}"


def check_learning(evidence):
    expected = verdicts(evidence)
    sent = Counter(answer.serial for answer in evidence.answers)
    for view in evidence.views:
        replaced = {lesson.replaces for lesson in view.taught}
        standing = defaultdict(list)
        for row, lesson in enumerate(view.taught):
            if row not in replaced and set(lesson.targets) != {None}:
                standing[lesson.serial].append(lesson.targets)
        for serial in sorted(standing.keys() | expected.keys()):
            got, due = standing.get(serial), expected.get(serial)
            if got != due and f"i{serial:g}" not in evidence.unsure:
                yield f"{view.name} holds {got} for i{serial:g}, where the answers give {due}"
        for serial, count in Counter(lesson.serial for lesson in view.taught).items():
            if count > sent[serial]:
                yield f"{view.name} learned i{serial:g} {count} times from {sent[serial]} answers"


def check_dead_letters(evidence):
    due, allowed = set(), set()
    for sent in evidence.instances:
        letters = {("instances", sent.partition, sent.offset, *each) for each in sent.bad}
        (allowed if sent.lost else due).update(letters)
    for answer, judged in with_judgements(evidence):
        if may_be_refused(answer, evidence):  # one that was learned may be read a second time
            letter = ("labels", answer.partition, answer.offset, None, "unknown_label")
            (due if judged is None else allowed).add(letter)
    due |= {("labels", a.partition, a.offset, None, a.fault) for a in evidence.answers if a.fault}
    for sent in evidence.instances:
        if evidence.erased.intersection(sent.valid):
            allowed.add(("instances", sent.partition, sent.offset, None, "erased"))
    for answer in evidence.answers:
        if f"i{answer.serial}" in evidence.erased:
            place = ("labels", answer.partition, answer.offset, None)
            allowed |= {(*place, "erased"), (*place, "unknown_label")}
    found = set()
    for letter in _messages(evidence, "dead_letters"):
        role = letter["topic"].rpartition(".")[2]
        id_ = letter["id"] if role == "instances" else None
        found.add((role, letter["partition"], letter["offset"], id_, letter["reason"]))
    yield from (f"no dead letter for {each}" for each in sorted(due - found, key=str))
    yield from (f"a wrong dead letter: {each}" for each in sorted(found - due - allowed, key=str))


def check_predictions(evidence):
    valid = {name for sent in evidence.instances for name in sent.valid}
    records = _messages(evidence, "predictions")
    predicted = {row["id"] for record in records for row in record["predictions"]}
    due = {name for sent in evidence.instances if not sent.lost for name in sent.valid}
    valid, due = (set(map(evidence.id_of, names)) for names in (valid, due - evidence.erased))
    yield from (f"{id_} has no prediction" for id_ in sorted(due - predicted))
    yield from (f"{id_} is not valid, yet has a prediction" for id_ in sorted(predicted - valid))


def check_queries(evidence):
    replay = evidence.views[0]
    accepted, spent = evidence.asked(set(replay.accepted.values())), evidence.asked(replay.spent)
    valid = {name for sent in evidence.instances for name in sent.valid}
    answered, published = _answered(evidence), {}
    for query in _messages(evidence, "queries"):
        if evidence.query_ttl_changed:
            del query["expires_at"]
        if published.setdefault(name := name_of(query["instance"]), query) != query:
            yield f"the query for {name} differs from its repeat"
    for name in sorted(accepted - published.keys() - answered):
        yield f"the query for {name} was accepted and never published"
    for name in sorted(published.keys() - ((accepted | spent) & valid)):
        yield f"the query for {name} was published, but is no accepted query for a valid instance"
    if len({(query["id"], query.get("round")) for query in published.values()}) < len(published):
        yield "the query for a readmitted id looks like a repeat of that for the erased instance"


def check_pending(evidence):
    replay = evidence.views[0]
    left = {name_of(json.loads(written.value)["instance"]) for written in evidence.queries_left}
    for name in sorted(evidence.asked({replay.accepted[id_] for id_ in replay.pending}) - left):
        yield f"the query for {name} is pending, and no oracle can read it"


def check_candidates(evidence):
    """A run is smaller than a backlog's sample, so all that waits must be in one."""
    if evidence.has_agreement or any(limit.endswith("%") for limit in evidence.budget):
        return
    replay, *workers = evidence.views
    present = [sent for sent in evidence.instances if sent.life == evidence.life]
    held = [sent for sent in present if sent.offset >= evidence.starts[sent.partition]]
    waiting = {name for sent in held for name in sent.valid} - evidence.erased
    waiting -= evidence.asked(set(replay.accepted.values())) | _answered(evidence)
    for name in sorted(waiting.difference(*(view.candidates for view in workers))):
        yield f"{name} waits in the topic, and no worker could ask for it"


def check_agreement(evidence):
    replay, *workers = evidence.views
    for view in workers:
        pairs = zip(view.probabilities, replay.probabilities, strict=True)
        # Half of 1e-4 from the replay keeps any two workers within 1e-4.
        if not all(abs(own - replayed) <= 0.5e-4 for own, replayed in pairs):
            yield f"{view.name} predicts {view.probabilities}, a replay {replay.probabilities}"
        if (view.accepted, view.pending) != (replay.accepted, replay.pending):
            yield f"{view.name} has accepted other queries than a replay"


def check_halting(evidence):
    for name in evidence.ran_past_future_format:
        yield f"{name} did not halt at an entry of a future format"


_CHECKS = {
    "limits": check_limits,
    "counts": check_counts,
    "configuration": check_configuration,
    "learning": check_learning,
    "dead letters": check_dead_letters,
    "predictions": check_predictions,
    "results": check_results,
    "queries": check_queries,
    "pending": check_pending,
    "candidates": check_candidates,
    "agreement": check_agreement,
    "erasing": check_erasing,
    "halting": check_halting,
}


def _answered(evidence):
    return {f"i{a.serial}" for a, judged in with_judgements(evidence) if judged is not None}


def _messages(evidence, role):
    return [json.loads(written.value) for written in evidence.topics[role]]
