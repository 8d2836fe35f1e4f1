"""A restored stream is judged as the old one's continuation, by the same checks.

All that was sent before the backup began must count. What came while it ran may count or not.
"""

import json
from dataclasses import replace

from simulation import checker
from simulation.checker_budget import holds
from simulation.checker_erasing import check_erased_are_gone, erased_before
from simulation.evidence import Evidence, name_of

_LATER = 10**15  # a new answer outranks every old one, whatever the new broker's clock says


def inherited(old, backup):
    """The evidence with which the new stream begins."""
    revision, config = 0, None
    for offset, _, entry in old.entries:
        if offset < backup.read and entry["type"] == "configured" and entry["revision"] > revision:
            revision, config = entry["revision"], entry["config"]
    erased = erased_before(old, backup.read)[0]
    new = Evidence(tuple(config["budget"]), tuple(config["labels"]), old.query_ttl_changed)
    return replace(new, erased=erased, reused=old.reused, retired=old.erased | old.reused.keys())


def judge_restored(old, backup, new):
    if violations := checker.judge(new, {}):
        return [each._replace(check=f"restored {each.check}") for each in violations]
    whole = _joined(old, backup, new)
    found = {
        "configuration": checker.check_configuration(whole),
        "learning": checker.check_learning(whole),
        "predictions": checker.check_predictions(whole),
        "results": checker.check_results(whole),
        "queries": checker.check_queries(whole),
        "pending": checker.check_pending(whole),
        "candidates": checker.check_candidates(whole),
        "agreement": checker.check_agreement(whole),
        "erasing": [*check_erased_are_gone(whole), *_check_bytes(new)],
        "limits": _check_limits(old, backup, whole),
        "counts": _check_counts(old, backup, whole),
        "dead letters": _check_dead_letters(old, backup, new),
    }
    return [checker.Violation(f"restored {name}", each) for name in found for each in found[name]]


def _joined(old, backup, new):
    began, ended = backup.began, backup.ended
    instances = []
    for index, sent in enumerate(old.instances[: ended.instances]):
        is_held = sent.life == ended.life and sent.offset >= ended.starts[sent.partition]
        is_due = index < began.instances and is_held
        instances.append(sent._replace(life=0 if is_due else -1, lost=not is_due))
    answers = old.answers[: ended.answers]
    later = [each._replace(appended=_LATER + each.offset, life=-1) for each in new.answers]
    asked = old.asked({offset for offset in _paid_for(old) if offset < backup.read})
    queries = [each for each in old.topics["queries"] if _subject(each) in asked]
    topics = {
        "journal": old.topics["journal"][: backup.read] + new.topics["journal"],
        "queries": queries + new.topics["queries"],
        "predictions": ended.predictions + new.topics["predictions"],
        "results": new.topics["results"],
        "dead_letters": new.topics["dead_letters"],
    }
    unsure = {f"i{each.serial}" for each in answers[began.answers :]}
    return replace(
        new,
        instances=instances + new.instances,
        answers=answers + later,
        topics=topics,
        unsure=unsure,
    )


def _check_limits(old, backup, whole):
    """The new stream pays from the old one's account."""
    before = {offset for offset in _paid_for(old) if offset < backup.read}
    paid = _paid_for(whole)
    if backup.read < backup.began.journal:
        yield f"the backup ends at entry {backup.read} of {backup.began.journal}"
    if {offset for offset in paid if offset < backup.read} != before:
        yield f"the queries at {sorted(before)} were paid for, and now those at {sorted(paid)} are"
    sent = sum(len(each.valid) for each in whole.instances)
    for limit in whole.budget:
        if paid - before and "/" not in limit and not holds(limit, paid, sent):
            yield f"{len(paid)} queries for {sent} instances are over the limit {limit}"


def _check_counts(old, backup, whole):
    """No instance is counted twice, and none that is sure to have been counted is forgotten."""
    most = sum(len(each.valid) for each in whole.instances)
    due = [name for each in whole.instances if not each.lost for name in each.valid]
    fewest = 0 if old.missed else sum(name not in whole.erased for name in due)
    if not fewest <= whole.seen <= most:
        yield f"{whole.seen} instances are counted, of {fewest} to {most}"


def _check_dead_letters(old, backup, new):
    """An erasure rewrites them."""
    kept = {each.value for each in new.topics["dead_letters"]}
    for each in [] if old.erased else backup.began.dead_letters:
        if each.value not in kept:
            yield f"the dead letter at {each.offset} is missing"


def _check_bytes(new):
    for role in ("instances", "labels", "queries", "dead_letters", "journal"):
        text = b"".join(each.value or b"" for each in new.topics[role])
        text = text.replace(b"\\", b"").replace(b" ", b"")
        for name in sorted(new.erased):
            if f'"features":[{name[1:]},'.encode() in text.replace(b".0,", b","):
                yield f"{name} was erased, and is in the new {role} topic"


def _paid_for(evidence):
    return {*evidence.views[0].accepted.values(), *evidence.views[0].spent}


def _subject(query):
    return name_of(json.loads(query.value)["instance"])
