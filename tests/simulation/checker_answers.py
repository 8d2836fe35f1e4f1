"""What the answers that were sent should have taught."""

import json
from collections import defaultdict

from simulation.evidence import RENAMED, RETRACTED, WEIGHTS


def may_be_refused(answer, evidence):
    """An example may use a label that is renamed or retired before a worker reads it."""
    return answer.label_set is None and not set(answer.said) <= set(evidence.labels)


def with_judgements(evidence):
    """Oldest first, each with what it says of the labels, or None if it was rightly refused.

    In a partition, later means further on; between partitions, or topics, only the broker's clock
    can tell, and it is not believed when it goes back. Only the journal shows whether an example
    was read before a change of labels or after, and an answer before a retraction or after.
    """
    label_sets, read_under, retracted = {}, {}, set()
    accepted, asked_under = evidence.views[0].accepted, {}
    for offset, _, entry in evidence.entries:
        if entry["type"] == "configured":
            label_sets.setdefault(entry["revision"], entry["config"]["labels"])
        elif entry["type"] == "asked" and accepted.get(entry["instance"]["id"]) == offset:
            asked_under[entry["instance"]["id"]] = label_sets.get(entry["revision"], ())
        elif entry["type"] == "answered":
            read_under.setdefault((entry["id"], *entry["source"]), entry["revision"])
        elif entry["type"] == "retracted":
            retracted = set() if entry.get("undo") else set(read_under)
    letters = (json.loads(each.value) for each in evidence.topics["dead_letters"] if each.value)
    unknown = {
        (each.get("id"), each["partition"], each["offset"])
        for each in letters
        if each["reason"] == "unknown_label"
    }
    clocks, ordered = defaultdict(int), []
    for answer in evidence.answers:
        place = (answer.life, answer.partition)
        clocks[place] = max(clocks[place], answer.appended)
        ordered.append(((clocks[place], answer.partition, answer.offset), -answer.life, answer))
    for source, _, answer in sorted(ordered):
        if answer.fault or (name := f"i{answer.serial}") in evidence.erased:
            continue
        revision = read_under.get(key := (evidence.id_of(name), *source))
        # An answer that a backup recorded is in no entry. It was read under its query's labels,
        # if they have all that it names, by the name of that time or a later one.
        asked = asked_under.get(key[0], ())
        fits = bool(asked) and all(
            label in asked or RENAMED.get(label) in asked for label in answer.said
        )
        came_first = (key[0], answer.partition, answer.offset) in unknown  # before its query
        if revision is None and (came_first or not fits) and may_be_refused(answer, evidence):
            yield answer, None
        elif answer.annotator == RETRACTED and key in retracted:
            yield answer, {}
        elif isinstance(answer.said, dict):
            yield answer, _by_first_names(answer.said)
        else:
            likely = asked if fits else evidence.labels
            offered = answer.label_set or label_sets.get(revision, likely)
            denied = _by_first_names(dict.fromkeys(offered, False))
            yield answer, denied | _by_first_names(dict.fromkeys(answer.said, True))


def verdicts(evidence):
    """Each annotator's latest answer votes, and the latest of those that overrule wins."""
    taken = [(a, judged) for a, judged in with_judgements(evidence) if judged is not None]
    latest = {(answer.serial, answer.annotator): answer for answer, _ in taken}
    votes = [(a, judged) for a, judged in taken if latest[a.serial, a.annotator] is a]
    leads = defaultdict(lambda: _by_first_names(dict.fromkeys(evidence.labels, 0)))
    for answer, judged in sorted(votes, key=lambda vote: vote[0].overrules):
        lead, weight = leads[answer.serial], WEIGHTS.get(answer.annotator, 1)
        for label in judged.keys() & lead.keys():
            side = 1 if judged[label] else -1
            lead[label] = side if answer.overrules else lead[label] + weight * side
    return {
        serial: [tuple(int(lead > 0) if lead else None for lead in by_label.values())]
        for serial, by_label in leads.items()
        if any(by_label.values())
    }


def _by_first_names(table):
    return {RENAMED.get(label, label): value for label, value in table.items()}
