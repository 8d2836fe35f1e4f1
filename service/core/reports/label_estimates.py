"""Every label's precision, recall and F1, long before the audits can measure them.

The answered instances are mostly the hard ones, and the model's probabilities can be too sure, so
neither serves alone. The estimate counts both: each answer against the decision that the model
would make without it, and each recent unanswered instance by its probability. Readers of the
journal have no model, so workers record those counts now and then.
"""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import Features, Floats
from askwise.models.kernel import KernelModel
from askwise.service.core.prediction.decider import own_thresholds
from askwise.service.core.prediction.thresholds import Evidence, threshold_for
from askwise.service.core.reports.quality import quality
from askwise.service.core.state.entries import Estimated
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import Target
from askwise.service.core.state.votes import as_targets
from askwise.service.core.training import Trained, is_alike

MEASURES = ("f1", "precision", "recall")
_MOST_ANSWERS = 2048  # the latest ones, so that the cost stops growing
_GROWTH, _LATER_GROWTH = 0.1, 0.2  # of the answers that the model holds, between two records
_FEWEST_NEW = 5
ENOUGH_ROWS = 100
_FEWEST_QUERIES = 200
_BYTES_A_LABEL = 27


def label_estimates(ledger: Ledger, entry: Estimated | None = None) -> dict[str, Any]:
    """Plain JSON, the weakest label first. Without `entry`, by the journal's latest."""
    labels, entry = ledger.labels.current, entry or ledger.estimate
    if entry and entry.generation == ledger.generation:
        basis, answers, unanswered = "leave-one-out", entry.answers, entry.unanswered
        numbers = ledger.labels.revisions[entry.revision].numbers
        alike = ledger.labels.decided_as_at(entry.revision)
        counts = np.array([entry.hits, entry.predicted, entry.present])
    else:
        basis, unanswered, numbers, alike = "queries", 0, labels.numbers, labels.every
        answers, counts = _of_queries(ledger)
    by_number = {n: row for n, row in zip(numbers, counts.T.tolist(), strict=True) if n in alike}
    positives = ledger.examples.positives()
    rows = [
        {"label": name, **_measures(*by_number.get(number, (0, 0, 0)))}
        | {"positives": positives[number]}
        for name, number in zip(labels.names, labels.numbers, strict=True)
    ]
    rows.sort(key=lambda row: (row["f1"] or 0.0, -row["positives"]))
    return {"basis": basis, "answers": answers, "unanswered": unanswered, "labels": rows}


def can_estimate(trained: Trained) -> bool:
    """Only the kernel model can leave an answer out without training again."""
    return isinstance(trained.model, KernelModel) and len(trained.lessons) > 0


def is_due(ledger: Ledger, trained: Trained, has_rows: bool, entry_bytes: int | None) -> bool:
    """Whether the journal should get a new estimate."""
    if not (can_estimate(trained) and is_alike(trained, ledger)):
        return False
    if entry_bytes is not None and _BYTES_A_LABEL * len(trained.labels.names) > entry_bytes:
        return False
    last, now = ledger.estimate, (ledger.generation, ledger.revision, trained.start)
    if last is None or (last.generation, last.revision, last.start) != now:
        return True
    changes = ledger.forgetting.label_changes
    if any(last.version < change.found_at <= trained.version for change in changes):
        return True
    new = trained.version - last.version
    has_rows_now = has_rows and not last.unanswered and new >= 0
    growth = _GROWTH if len(trained.lessons) < _MOST_ANSWERS else _LATER_GROWTH
    return has_rows_now or new >= max(_FEWEST_NEW, growth * len(trained.lessons))


def estimate(ledger: Ledger, trained: Trained, unanswered: Features) -> Estimated:
    """Counts the decisions that are published, after targets and rules."""
    (answered, answers), labelled = _left_out(trained), ledger.examples.labelled
    prediction = trained.predict(unanswered)
    others = _counts(prediction.decisions, prediction.probabilities)
    # Each kind counts by its share of the stream, or the hard queries would outweigh the rest.
    rest = max(ledger.seen({}) - labelled, len(unanswered))
    whole = labelled / max(answers, 1) * answered + rest / max(len(unanswered), 1) * others
    micro_f1 = _measures(*whole.sum(axis=1).tolist())["f1"] if len(unanswered) or not rest else None
    hits, predicted, present = map(tuple, (answered + others).round(2).tolist())
    place = ledger.generation, ledger.revision, trained.start, trained.version
    return Estimated(*place, len(unanswered), answers, hits, predicted, present, micro_f1=micro_f1)


def learning_curve(ledger: Ledger) -> list[tuple[int, float]]:
    """The recorded estimates of the present decisions' micro-F1, by the number of answers."""
    answered, is_present = ledger.examples.answered_by_version(), ledger.labels.decides_as_at
    points = {
        int(answered[entry.version]): entry.micro_f1
        for _, _, entry in ledger.accepted
        if isinstance(entry, Estimated) and entry.micro_f1 is not None
        if entry.answers >= _FEWEST_NEW and is_present(entry.revision)
    }
    return sorted(points.items())


def _left_out(trained: Trained) -> tuple[Floats, int]:
    model, rows = trained.model, trained.lessons.current()[-_MOST_ANSWERS:]
    if not isinstance(model, KernelModel) or not len(rows):
        return np.zeros((3, len(trained.labels.names))), 0
    informative = trained.lessons.informative.copy()
    informative[: rows[0]] = False
    probabilities = model.left_out(replace(trained.lessons, informative=informative))
    decided = trained.decider.decide(Prediction(probabilities, probabilities > model.thresholds()))
    return _counts(decided.decisions, trained.lessons.targets(rows)), len(rows)


def _of_queries(ledger: Ledger) -> tuple[int, Floats]:
    """The newer half of the answered queries, against what was predicted when they were asked."""
    examples, first = ledger.examples.by_id, ledger.steady_since
    answered = (
        (query.asked, ledger.forgetting.standing(example))
        for id_, query in reversed(ledger.queries.first.items())
        if query.asked.model_version and (example := examples.get(id_))
        if example.lesson >= first and example.consensus.judged
    )
    pairs = list(islice(answered, 2 * _MOST_ANSWERS))
    pairs = pairs[: max(_FEWEST_QUERIES, len(pairs) // 2)]
    labels = ledger.labels.current
    truth = as_targets([verdict for _, verdict in pairs], labels.numbers)
    decisions = np.zeros(truth.shape, dtype=bool)
    for row, (asked, _) in enumerate(pairs):
        decisions[row, [labels.columns[n] for n in ledger.predicted(asked) & labels.every]] = True
        outdated = labels.every - ledger.labels.decided_as_at(asked.revision)
        truth[row, [labels.columns[n] for n in outdated]] = np.nan
    return len(pairs), _counts(decisions, truth)


def _counts(decisions: Any, truth: Floats) -> Floats:
    """For each label: its hits, predictions and positives. A truth of NaN was not judged."""
    decisions, truth = decisions & ~np.isnan(truth), np.nan_to_num(truth)
    return np.array(
        [each.sum(axis=0, dtype=float) for each in (decisions * truth, decisions, truth)]
    )


def _measures(hits: float, predicted: float, present: float) -> dict[str, Any]:
    wholes = (predicted + present) / 2, predicted, present
    return {
        name: round(min(hits / whole, 1.0), 4) if whole else None
        for name, whole in zip(MEASURES, wholes, strict=True)
    }


def targets(ledger: Ledger, trained: Trained) -> dict[str, dict[str, Any]]:
    """By label. The measures are those of the answers, each left out in turn.

    Only audits can say that a target is met. The answers have chosen the threshold, and lack the
    positives that the model never suspected.
    """
    config, decider, found = ledger.config, trained.decider, dict[str, dict[str, Any]]()
    if not decider.targeted.any():
        return found
    evidence = Evidence.of(trained.model, trained.lessons, decider.single_label, decider.evidence)
    own = own_thresholds(trained.model, len(config.labels), decider.single_label)
    by_audits = quality(ledger)["labels"]

    def measures(label: int, above: float) -> dict[str, Any]:
        if evidence is None:
            return {"precision": None, "recall": None}
        columns = evidence.probabilities[:, label], evidence.truth[:, label]
        cut = threshold_for(Target("threshold", above), *columns, above)
        return {"precision": cut.precision, "recall": cut.recall}

    for label, (name, target) in enumerate(zip(config.labels, decider.targets, strict=True)):
        if target is None:
            continue
        audited, in_reach = by_audits.get(name, {}).get(target.measure), not decider.unmet[label]
        is_shown = bool(audited) and audited["low"] >= target.level
        found[name] = {
            "target": str(target),
            "met": in_reach and (is_shown or not target.needs_evidence),
            "in_reach": in_reach,
            "audited": audited,
            "threshold": float(decider.thresholds[label]),
            "positives": None if evidence is None else int(np.nansum(evidence.truth[:, label])),
            **measures(label, decider.thresholds[label]),
            "without_target": {"threshold": float(own[label]), **measures(label, own[label])},
        }
    return found
