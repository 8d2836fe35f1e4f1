"""The checks of promise 1, from the journal's raw records and the broker's own clock."""

import math
from collections import defaultdict

from simulation.evidence import digest


def check_limits(evidence):
    """Each query that a replay accepts must fit every limit of the configuration before it."""
    accepted = set(evidence.views[0].accepted.values()) | evidence.views[0].spent
    revision, config, times, pending, readmitted = 0, None, [], {}, {}
    heard = defaultdict(list)  # the place of each annotator's latest answer for an id

    def expiry(id_):
        ttl = config["query_ttl"]
        return math.inf if ttl is None or id_ not in pending else pending[id_] + 1000 * ttl

    for offset, now, entry in evidence.entries:
        if entry["type"] == "configured" and entry["revision"] > revision:
            revision, config = entry["revision"], entry["config"]
        elif entry["type"] == "answered":
            # An answer that is read again after its retraction does not close a later query.
            key, source = (entry["id"], entry["annotator"]), entry["source"]
            if source > heard[key] and source[0] >= readmitted.get(digest(entry["id"]), 0):
                heard[key] = source
                pending.pop(entry["id"], None)
        elif entry["type"] == "readmitted":
            readmitted = dict.fromkeys(entry["digests"], now) | readmitted
        elif entry["type"] == "erased":
            pending = {i: at for i, at in pending.items() if digest(i) not in entry["digests"]}
        elif entry["type"] == "expired" and expiry(entry["id"]) <= now:
            del pending[entry["id"]]
        elif offset in accepted:
            times.append(now)
            pending[id_ := entry["instance"]["id"]] = now
            sent = sum(len(s.valid) for s in evidence.instances if s.journal_length <= offset)
            for limit in config["budget"]:
                if not holds(limit, times, sent):
                    yield f"the query for {id_} at entry {offset} is over the limit {limit}"
            # A cascade cannot put a query off, so there the fold sets no such limit.
            if len(pending) > config["max_pending"] and not config["agreement"]:
                yield f"the query for {id_} at entry {offset} makes {len(pending)} pending"
    due = {id_: None if expiry(id_) == math.inf else expiry(id_) for id_ in pending}
    if evidence.views[0].pending != due:
        yield f"the pending queries expire at {evidence.views[0].pending}, not {due}"


def check_counts(evidence):
    """A share is only as right as the counts of instances that the queries carry.

    What was counted in a deleted topic may be forgotten, but is never counted again. An
    evicted worker that reads on cannot count the records that were deleted before it came to them.
    """
    by_partition = defaultdict(list)
    for sent in evidence.instances:
        by_partition[str(sent.partition)].append(sent)
    for offset, _, entry in evidence.entries:
        for partition, (end, count) in entry.get("progress", {}).items():
            life, records = int(entry["topic_id"].removeprefix("life-")), by_partition[partition]
            earlier = sum(len(s.valid) for s in records if s.life < life)
            read = [s for s in records if s.life == life and s.offset < end]
            missed = [s for s in read if (life, s.partition, s.offset) in evidence.missed]
            sent, unseen = (sum(len(s.valid) for s in each) for each in (read, missed))
            if not sent - unseen <= count <= sent + earlier:
                yield f"entry {offset} counts {count} of {sent} instances in partition {partition}"


def holds(limit, times, sent):
    if limit.endswith("%"):
        return 100 * len(times) <= int(limit[:-1]) * sent
    if limit.endswith("/second"):
        return sum(time > times[-1] - 1000 for time in times) <= int(limit.partition("/")[0])
    return len(times) <= int(limit)
