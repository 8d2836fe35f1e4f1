"""The highest revision of each id says what the answers that were sent come to."""

import json
from collections import defaultdict

from simulation.checker_answers import verdicts

_ANSWERED = ("oracle", "person")


def check_results(evidence):
    by_id = defaultdict(list)
    for written in evidence.topics["results"]:
        result = json.loads(written.value)
        by_id[result["id"]].append(result)
    if evidence.result_wait is None:
        yield from (f"{id_} has a result in a stream without any" for id_ in sorted(by_id))
        return
    expected = {f"i{serial}": targets for serial, (targets,) in verdicts(evidence).items()}
    due = {name for sent in evidence.instances if not sent.lost for name in sent.valid}
    due |= expected.keys() - evidence.unsure
    valid = {name for sent in evidence.instances for name in sent.valid}
    valid |= {f"i{answer.serial}" for answer in evidence.answers if not answer.fault}
    for id_ in sorted(by_id.keys() - set(map(evidence.id_of, valid | evidence.erased))):
        yield f"{id_} is not valid, yet has a result"
    present = {id_: name for name, id_ in evidence.reused.items() if name in valid}
    waiting = _waiting(evidence)
    for name in sorted(valid):
        if present.get(id_ := evidence.id_of(name), name) != name:
            continue
        if id_ in present and id_ not in evidence.erased:
            continue  # a backup began before the erasure and ended after it, so it may be either
        top = max((each["revision"] for each in by_id[id_]), default=None)
        latest = [each for each in by_id[id_] if each["revision"] == top]
        shown = [each for each in latest if each["source"] != "erased"]
        if name in evidence.erased:
            yield from (f"{name} was erased, and its result is {each}" for each in shown)
        elif not shown:
            if name in due and id_ not in waiting:
                yield f"{name} has no result"
        elif name not in evidence.unsure:
            faults = (_fault(each, name, expected.get(name), evidence) for each in shown)
            yield from (f"the result of {name} {fault}" for fault in faults if fault)


def _waiting(evidence):
    replay = evidence.views[0]
    times = {offset: now for offset, now, _ in evidence.entries}
    limit = evidence.calm_at - 1000 * evidence.result_wait
    return {id_ for id_ in replay.pending if times[replay.accepted[id_]] > limit}


def _fault(result, name, targets, evidence):
    serial = int(name[1:])
    if result.get("meta") != ({"serial": serial} if serial % 2 else None):
        return f"has another's meta: {result}"
    if targets is None:
        # An answer may judge only a label that has been retired.
        is_wrong = result["source"] in _ANSWERED and "a" in evidence.labels
        return f"is {result}, and no answer stands" if is_wrong else None
    pairs = zip(evidence.labels, targets, strict=True)
    agrees = all(said in (None, label in result["labels"]) for label, said in pairs)
    if not agrees or result["source"] not in _ANSWERED:
        return f"is {result}, where the answers give {targets}"
    return None
