"""A stream's state, read from its journal and commits. No worker has to be running."""

import logging
import time
from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any

from askwise.service.core.reports.accuracy import accuracy
from askwise.service.core.reports.agreement import Agreement
from askwise.service.core.reports.annotations import agreement, rule_breaks, suspects
from askwise.service.core.reports.label_estimates import label_estimates, targets
from askwise.service.core.reports.learning_gain import learning
from askwise.service.core.reports.quality import awaited_audits, quality
from askwise.service.core.state.budget import Rate, Share, Total, budget_flags
from askwise.service.core.state.entries import Progress
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import target_of
from askwise.service.core.training import training_job
from askwise.service.errors import AskwiseError
from askwise.service.pipeline.building import allowed_modules, build_pipeline
from askwise.service.serialization.checkpoint import Checkpoint, backlog_starts
from askwise.service.serialization.write import rfc3339, suspect_rows
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Position, Transport

log = logging.getLogger(__name__)

_FLAWS = {
    "untrained": "asked before the model had learned any answer",
    "of_a_file": "of a file's check, which measures only that file's labels",
    "outdated": "of decisions by other labels, targets or rules, or by another model",
}


def stream_status(transport: Transport, topics: Topics, ledger: Ledger) -> dict[str, Any]:
    # First, since a group's offsets silently leave out a topic that the login may not describe.
    starts = transport.start_offsets(topics.instances)
    committed = transport.committed(topics.group("workers"), topics.instances)
    seen, now = _seen_and_now(committed, ledger)
    account, examples = ledger.account, ledger.examples
    queries = ledger.queries
    half_judged = {id_: query for id_, query in queries.unanswered() if query.is_half_judged}
    answered = {id_ for id_, example in examples.by_id.items() if example.is_answered}
    voted = (id_ for id_, example in examples.by_id.items() if example.votes)
    skipped = sum(id_ in queries.first and id_ not in answered for id_ in voted)
    # What has a whole answer from an earlier round or another oracle stays answered.
    begun = sum(
        not half_judged[id_].repeat and not ledger.is_whole(examples.by_id[id_].consensus)
        for id_ in half_judged.keys() & answered
    )
    measured = quality(ledger)
    waiting = len(ledger.results.waiting) if ledger.config.agreement else queries.untouched
    return {
        "name": topics.stream,
        "seen": seen,
        "asked": account.spent,
        "pending": len(ledger.pending),
        "half_judged": len(half_judged),
        "paused": waiting >= ledger.config.max_pending,
        "answered": len(answered) - begun,
        "unasked": len(answered - queries.first.keys()),
        "skipped": skipped,
        "expired": ledger.expired,
        "erased": len(ledger.erased),
        "erased_queries": ledger.erased_queries,
        "retracted": ledger.retracted,
        "set_aside": examples.set_aside(),
        "rule_breaks": rule_breaks(ledger),
        "width": ledger.width,
        "model_version": examples.version,
        "budget_left": account.room(seen, now),
        "limits": [
            {
                "limit": str(limit),
                "used": account.used(limit, now),
                "left": account.left(limit, seen, now),
            }
            for limit in account.limits
        ],
        "backlog_lost": _has_lost_backlog(starts, committed, ledger, seen, now),
        "to_ask_again": len(ledger.queries.wanted),
        "agreement": agreement(ledger),
        "cascade": Agreement(ledger).report(),
        "accuracy": accuracy(ledger),
        "suspects": suspect_rows(suspects(ledger)),
        "quality": measured,
        "quality_advice": list(_quality_advice(ledger, measured, seen, now)),
        "label_estimates": label_estimates(ledger),
        "learning": learning(ledger),
        "drift": _drift(ledger),
        "revision": ledger.revision,
        "config": ledger.config.model_dump(mode="json"),
    }


def _quality_advice(
    ledger: Ledger, measured: Mapping[str, Any], seen: int, now: int
) -> Iterator[str]:
    """Why there is no estimate of quality, and what brings one."""
    if not measured["needed"]:
        return
    for flaw, count in measured["left_out"].items():
        yield f"not counted: {count:,} answered audit{'s' * (count > 1)} {_FLAWS[flaw]}"
    account, share = ledger.account, ledger.config.audit_share
    if share and (lacking := measured["needed"] - awaited_audits(ledger)) > 0:
        queries = ceil(lacking / share)
        total = account.spent + queries
        limits = [
            Total(max(each.count, total)) if isinstance(each, Total) else each
            for each in account.limits
        ]
        instances = [
            ceil(100 * (queries - account.left(each, seen, now)) / each.percent)
            for each in limits
            if isinstance(each, Share) and each.percent
        ]
        unsent = max([queries - (seen - len(ledger.queries.first)), *instances])
        needs = [f"{unsent:,} more instances"] * (unsent > 0)
        if tuple(limits) != account.limits:
            needs.append(f"a larger budget: `askwise configure {budget_flags(limits)}`")
        which = f", which need {' and '.join(needs)}" if needs else ""
        yield f"it takes about {queries:,} more queries{which}"
    yield "to measure it now on a file that has labels: `askwise evaluate FILE`"


def budget_left(transport: Transport, topics: Topics, ledger: Ledger) -> int:
    """How many queries could be asked now."""
    committed = transport.committed(topics.group("workers"), topics.instances)
    return ledger.account.room(*_seen_and_now(committed, ledger))


def _seen_and_now(committed: Mapping[int, Position], ledger: Ledger) -> tuple[int, int]:
    progress = {
        partition: Progress(position.offset, checkpoint.seen)
        for partition, position in committed.items()
        if (checkpoint := Checkpoint.read(position))
    }
    return ledger.seen(progress), max(ledger.time, round(1000 * time.time()))


def _has_lost_backlog(
    starts: Mapping[int, int],
    committed: Mapping[int, Position],
    ledger: Ledger,
    seen: int,
    now: int,
) -> bool:
    """Whether nothing is asked, with budget left, because waiting instances were deleted."""
    if (
        ledger.pending
        or not ledger.account.room(seen, now)
        or seen <= len(ledger.queries.first) + len(ledger.erased)
    ):
        return False
    # Between the queries of a rate nothing need be pending, so only a whole loss is certain.
    paced = any(isinstance(limit, Rate) for limit in ledger.account.limits)
    if paced and any(starts.get(p, 0) < at.offset for p, at in committed.items()):
        return False
    return any(starts.get(p, 0) > start for p, start in backlog_starts(committed, ledger).items())


def _drift(ledger: Ledger) -> dict[str, Any]:
    changes = [
        {
            "after_answer": change.row,
            "found_at": rfc3339(change.time),
            "error_before": round(change.error_before, 3),
            "error_after": round(change.error_after, 3),
        }
        for change in ledger.drifts
    ]
    starts = ledger.forgetting.label_starts()
    label_changes = [
        {
            "label": ledger.labels.latest_names[change.label],
            "after_answer": change.row,
            "found_at": rfc3339(change.time),
            "slope_before": round(change.slope_before, 3),
            "slope_after": round(change.slope_after, 3),
            "forgotten": change.row <= starts.get(change.label, -1),
        }
        for change in ledger.forgetting.label_changes
    ]
    forgotten = ledger.training_start()
    return {"changes": changes, "forgotten": forgotten, "label_changes": label_changes}


def target_status(ledger: Ledger, settings: Settings) -> dict[str, dict[str, Any]] | None:
    """What the targets cost. That takes the model, so it is only built where there are any.

    None if it cannot be built here, which must not hide the rest of the status.
    """
    config = ledger.config
    if not any(target_of(config.decide, label) for label in config.labels):
        return {}
    try:
        pipeline = build_pipeline(config, allowed_modules(settings))
        return targets(ledger, training_job(None, pipeline, ledger)())
    except AskwiseError as error:
        log.warning("the targets are not shown: %s", error)
        return None
