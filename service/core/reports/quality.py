"""How good the predictions have been lately, by the answers to audit queries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtrit

from askwise.models.features import Floats
from askwise.service.core.prediction.thresholds import wilson_bounds
from askwise.service.core.reports.confusions import confusions
from askwise.service.core.state.config import FEWEST_AUDITS
from askwise.service.core.state.entries import Asked
from askwise.service.core.state.labels import LabelSet
from askwise.service.core.state.ledger import Ledger

CONFIDENCE = 0.9

Estimate: TypeAlias = dict[str, float]  # `estimate`, `low` and `high`

MEASURES = ("micro_f1", "macro_f1", "hamming_loss")
FEWEST_CASES = 10  # times that a label applied, or was predicted
_NARROWEST, _WIDEST = 100, 500


def mean_ratio(parts: Floats, wholes: Floats, weights: Floats) -> Estimate:
    """The mean over columns of the weighted sum of `parts` over that of `wholes`.

    A row is one instance. The jackknife leaves out whole rows, as an instance's labels err
    together. Its variance sets the size of the sample for Wilson's interval, which stays
    within 0 and 1 and keeps a width where every row agrees.
    """
    weights = weights.reshape(-1, 1)
    parts, wholes = (each.reshape(len(weights), -1) * weights for each in (parts, wholes))
    share = float(np.mean(parts.sum(axis=0) / wholes.sum(axis=0)))
    variance = (len(weights) - 1) * float(_left_out(parts, wholes).var())
    counted = weights[wholes.any(axis=1)]
    effective = float(counted.sum() ** 2 / np.square(counted).sum())  # Kish's size of the sample
    size = share * (1 - share) / variance if variance > 1e-12 and 0 < share < 1 else effective
    return estimate_of(share, size, stdtrit(max(effective - 1, 1), (1 + CONFIDENCE) / 2))


def ratio_difference(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> Estimate:
    """The first ratio less the second, each given as its parts and wholes in the same rows.

    As in Newcombe's method for paired shares, the ends are joined from those of the two intervals,
    by a correlation that is lessened for continuity. So a few rows that differ prove little.
    """
    rows, cases = len(first[1]), np.count_nonzero(np.logical_or(first[1], second[1]))
    one, other = (mean_ratio(*each, np.ones(rows)) for each in (first, second))
    left_out = [_left_out(*(1.0 * side[:, None] for side in each)) for each in (first, second)]
    (variance, covariance), (_, other_variance) = (rows - 1) * np.cov(left_out, bias=True)
    covariance -= np.clip(covariance, 0, 0.5 / cases**2)
    correlation = covariance / max(np.sqrt(variance * other_variance), 1e-12)

    def margin(own: str, theirs: str) -> float:
        x, y = abs(one[own] - one["estimate"]), abs(other[theirs] - other["estimate"])
        return float(np.sqrt(max(0.0, x**2 + y**2 - 2 * correlation * x * y)))

    margins = {"estimate": 0.0, "low": -margin("low", "high"), "high": margin("high", "low")}
    return {end: round(one["estimate"] - other["estimate"] + by, 6) for end, by in margins.items()}


def _left_out(parts: Floats, wholes: Floats) -> Floats:
    """The mean ratio without each row in turn."""
    rest = wholes.sum(axis=0) - wholes
    ratios = np.divide(parts.sum(axis=0) - parts, rest, out=np.zeros_like(rest), where=rest > 0)
    return np.asarray(ratios.mean(axis=1))


def estimate_of(share: float, size: float, quantile: float) -> Estimate:
    low, high = map(float, wilson_bounds(share * size, size, quantile))
    ends = {"estimate": share, "low": low, "high": high}
    return {name: round(min(max(0.0, value), 1.0), 6) for name, value in ends.items()}


class Audit(NamedTuple):
    """The sets hold label numbers: those of today that were judged."""

    asked: Asked
    predicted: frozenset[int]
    present: frozenset[int]
    judged: int


def quality(ledger: Ledger) -> dict[str, Any]:
    """Plain JSON. A measure is None until there are enough answers for it."""
    audits = window(ledger)
    versions = [audit.asked.model_version for audit in audits]
    needed = max(0, FEWEST_AUDITS - len(audits))
    flaws = Counter(_flaw(ledger, audit.asked) for audit in _answered(ledger)) if needed else {}
    report: dict[str, Any] = {
        "audits": len(audits),
        "needed": needed,
        "left_out": {flaw: count for flaw, count in flaws.items() if flaw},
        "instances": _stood_for(ledger, audits),
        "model_versions": [min(versions), max(versions)] if audits else None,
        "confidence": CONFIDENCE,
        **({"without": sorted(ledger.examples.checked)} if ledger.examples.checked else {}),
        **dict.fromkeys(MEASURES),
        "macro_labels": 0,
        "labels": {},
    }
    if ledger.config.single_label:
        report |= _of_single([] if needed else audits, ledger.labels.current)
    return report if needed else report | _measure(audits, ledger.labels.latest_names)


def label_counts(ledger: Ledger) -> dict[str, Estimate]:
    """How many of the instances that the audits stand for truly have each label."""
    labels, audits = ledger.labels.current, window(ledger)
    whole = [audit for audit in audits if audit.judged == len(labels.names)]
    if len(whole) < FEWEST_AUDITS:
        return {}
    present, weights = _marks([audit.present for audit in whole], labels.numbers), _weights(whole)
    shares = (mean_ratio(column, np.ones(len(whole)), weights) for column in present.T)
    instances = _stood_for(ledger, audits)
    return {
        name: {end: value * instances for end, value in share.items()}
        for name, share in zip(labels.names, shares, strict=True)
    }


def _stood_for(ledger: Ledger, audits: Sequence[Audit]) -> int:
    backlog = max((each.asked.stands_for for each in audits if each.asked.of_backlog), default=0)
    flowed = sum(each.asked.stands_for for each in audits if not each.asked.of_backlog)
    return min(round(backlog + flowed), ledger.seen({}))


def window(ledger: Ledger) -> list[Audit]:
    """The newer half of the audits, within bounds, so that a young model's errors drop out."""
    counting = (audit for audit in _answered(ledger) if not _flaw(ledger, audit.asked))
    audits = list(islice(counting, 2 * _WIDEST))
    return audits[: max(_NARROWEST, len(audits) // 2)]


def awaited_audits(ledger: Ledger) -> int:
    """The pending ones that will count."""
    asked = (each.asked for each in ledger.pending.values())
    return sum(each.reason == "audit" and not _flaw(ledger, each) for each in asked)


def _flaw(ledger: Ledger, asked: Asked) -> str | None:
    """Why an audit says nothing of the present decisions."""
    if not asked.model_version:
        return "untrained"
    if ledger.plan.checks and not asked.stands_for:
        return "of_a_file"
    return None if asked.stands_for and ledger.labels.decides_as_at(asked.revision) else "outdated"


def _answered(ledger: Ledger) -> Iterator[Audit]:
    """Newest first, back to the last change, in the order of asking and in that of answering."""
    examples, change = ledger.examples, ledger.steady_since
    first = ledger.queries.first[examples.lesson(change)[0].id].offset if change else 0
    for id_, (asked, offset, _, _) in reversed(ledger.queries.first.items()):
        if offset < first:
            return
        if asked.reason == "audit" and (example := examples.by_id.get(id_)):
            verdict = ledger.forgetting.standing(examples.without_checked(example))
            present, judged = verdict.only(ledger.labels.current.every)
            if judged and example.lesson >= change:
                yield Audit(asked, ledger.predicted(asked) & judged, present, len(judged))


def _weights(audits: Sequence[Audit]) -> Floats:
    sharing = sum(audit.asked.of_backlog for audit in audits)
    weights = np.array(
        [a.asked.stands_for / (sharing if a.asked.of_backlog else 1) for a in audits]
    )
    return np.asarray(weights / weights.max())


def _measure(audits: Sequence[Audit], names: Sequence[str]) -> dict[str, Any]:
    numbers = sorted(set[int]().union(*(audit.predicted | audit.present for audit in audits)))
    predicted = _marks([audit.predicted for audit in audits], numbers)
    present = _marks([audit.present for audit in audits], numbers)
    weights, hits, either = _weights(audits), predicted * present, predicted + present

    def ratio(parts: Any, wholes: Any) -> dict[str, float] | None:
        enough = np.count_nonzero(wholes) >= FEWEST_CASES
        return mean_ratio(parts, wholes, weights) if enough else None

    labels = {
        names[numbers[column]]: {
            "present": int(present[:, column].sum()),
            "predicted": int(predicted[:, column].sum()),
            "precision": ratio(hits[:, column], predicted[:, column]),
            "recall": ratio(hits[:, column], present[:, column]),
        }
        for column in np.argsort(-present.sum(axis=0), kind="stable")
    }
    common = present.sum(axis=0) >= FEWEST_CASES
    judged = np.array([audit.judged for audit in audits])
    return {
        "micro_f1": ratio(2 * hits.sum(axis=1), either.sum(axis=1)),
        "macro_f1": ratio(2 * hits[:, common], either[:, common]),
        "hamming_loss": ratio((either - 2 * hits).sum(axis=1), judged),
        "macro_labels": int(common.sum()),
        "labels": {name: row for name, row in labels.items() if row["precision"] or row["recall"]},
    }


def _of_single(audits: Sequence[Audit], labels: LabelSet) -> dict[str, Any]:
    """An audit that judges only some labels does not tell which one is true."""
    whole = [audit for audit in audits if audit.judged == len(labels.names)]
    if len(whole) < FEWEST_CASES:
        return {"accuracy": None, "confusions": []}
    predicted = _marks([audit.predicted for audit in whole], labels.numbers) > 0
    present = _marks([audit.present for audit in whole], labels.numbers) > 0
    right, weights = (predicted == present).all(axis=1), _weights(whole)
    return {
        "accuracy": mean_ratio(1.0 * right, np.ones(len(whole)), weights),
        "confusions": confusions(predicted, present, labels.names, weights),
    }


def _marks(sets: Sequence[frozenset[int]], numbers: Sequence[int]) -> Any:
    """Rows x `numbers`: 1 where the row's set has the number."""
    marks = np.zeros((len(sets), len(numbers)))
    columns = {number: column for column, number in enumerate(numbers)}
    for row, members in zip(marks, sets, strict=True):
        row[[columns[number] for number in members]] = 1
    return marks
