"""An erased instance is in no worker, and in no journal that was compacted since."""

import re

from simulation.evidence import digest


def check_erased_are_gone(evidence):
    for view in evidence.views:
        taught = {f"i{lesson.serial:g}" for lesson in view.taught}
        held = taught | evidence.asked(set(view.accepted.values())) | view.candidates
        yield from (f"{view.name} holds {name}" for name in sorted(held & evidence.erased))


def check_erasing(evidence):
    yield from check_erased_are_gone(evidence)
    for offset, candidates in evidence.after_erasures:
        for name in sorted(candidates & erased_before(evidence, offset)[0]):
            yield f"{name} was erased before entry {offset}, and is a candidate a round later"
    start = evidence.journal_start
    parts = {
        part["at"]: part["text"] for _, _, part in evidence.records if part.get("head") == start
    }
    dump = "".join(parts[at] for at in sorted(parts))
    dumped = {f"i{serial}" for serial in re.findall(r'"features":\s*\[(\d+)', dump)}
    names, barred = erased_before(evidence, start)
    for name in sorted(names & dumped | {id_ for id_ in barred if f'"{id_}"' in dump}):
        yield f"{name} was erased, and is in the compacted journal"


def erased_before(evidence, offset):
    """The names that had been erased by then, and the ids that were barred."""
    ids = {digest(id_): id_ for id_ in map(evidence.id_of, evidence.erased)}
    successors = {id_: name for name, id_ in evidence.reused.items()}
    names, barred, present = set(), set(), {}
    for at, _, entry in evidence.entries:
        if at < offset and entry["type"] in ("erased", "readmitted"):
            for id_ in map(ids.get, entry["digests"]):
                if entry["type"] == "erased":
                    barred.add(id_)
                    names.add(present.get(id_, id_))
                else:
                    barred.discard(id_)
                    present[id_] = successors[id_]
    return names, barred
