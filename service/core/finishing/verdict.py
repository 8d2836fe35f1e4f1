"""Whether a check shows the targets to be met, how many answers they still need, and the report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from askwise.models.features import Floats
from askwise.service.core.finishing.check import Check, Findings
from askwise.service.core.finishing.goals import expected_errors, shortfalls, spelled
from askwise.service.core.finishing.sample import (
    ALL_LABELS,
    FALSE,
    GIVEN,
    MISSED,
    UNFORESEEN,
    WHOLE_ROWS,
)
from askwise.service.core.reports.quality import CONFIDENCE, Estimate
from askwise.service.core.state.entries import Goal
from askwise.service.core.state.labels import LabelSet

_RISK = 0.05  # of calling a target met that is not
_LOOKS = 2.0  # the log of how much a check's sample may grow while it could mislead
_USUAL_CHECK, _WORTH_MENDING = 250, 150  # answers
_RECENT, _DRY = 100, 0.02  # of so many answers, the share that must find a label for it to pay
_LEARNED = 700  # answers, before which a model still gains by more of them
_USUAL_DISTANCE = 1.85
_DISTANCES = np.linspace(1.6, 5, 341)  # in standard errors


class Verdict(NamedTuple):
    goal: Goal
    estimate: float
    bound: float  # the figure is at least this
    by_checking: float  # the answers that this check would still need, or infinity
    by_mending: float  # those of the likeliest wrong rows that would lift the estimate far enough
    is_lavish: bool  # the recall comes of giving the label to too many rows

    @property
    def met(self) -> bool:
        return self.bound >= self.goal.level - 1e-9 and not self.is_lavish

    def is_far(self, checked: int) -> bool:
        """Whether it pays to give up a check of this size, and mend rows first."""
        return self.by_mending > _WORTH_MENDING and self.by_checking > _USUAL_CHECK + 2 * checked

    @property
    def more(self) -> float:
        """The forecast of the answers that are still needed."""
        is_mended = self.goal.label is None and self.by_mending > _WORTH_MENDING
        if is_mended or self.by_checking == np.inf:
            return min(self.by_checking, self.by_mending + _USUAL_CHECK)
        return self.by_checking


def judge(goal: Goal, check: Check, findings: Findings) -> Verdict:
    count, (measure, column) = findings.checked, _place(goal, check.trained.labels)
    kinds = [MISSED] if goal.measure == "recall" else [FALSE, MISSED]
    worst = max(findings.cases, key=lambda each: each.estimate[kinds, column].sum())
    level, low, _ = worst.figures(_student(ndtri(1 - _RISK), findings.sampled))[measure][:, column]
    errors, _, for_good, _ = worst.values[:, kinds, column].sum(axis=1)
    cost = (1 - level) / errors if errors else 1.0  # of one error, in the figure
    # Were the target just missed, a sample of this size would have mended at least the second.
    mended = max(
        cost * findings.found[kinds, column].sum() * bool(errors),
        (1 - goal.level) / (1 + worst.slopes[1, kinds[-1], column]),
    )
    pace = ndtri(1 - _RISK) * mended / max(level - low, 1e-9)
    z = _student(_distance(pace, _LOOKS + check.freeze.number), findings.sampled)
    estimate, bound, _ = findings.figures(z)[measure][:, column]

    checking = mending = excess = 0.0
    if bound < goal.level - 1e-9:
        allowed = (1 - goal.level) / max(cost, 1e-12) - for_good
        checking, mending = _forecast(goal, check, count, errors - for_good, allowed)
    if goal.label is not None:
        excess = _excess(findings.cases[0].estimate, column)
        is_led = goal in check.freeze.goals and check.freeze.known >= _LEARNED
        if is_led and check.share_missed(goal.label, _RECENT) < _DRY:
            mending = 0  # the model expects more of the label than reading has found
    checking, mending = max(checking, 2 * excess), max(mending, 2 * excess)
    return Verdict(goal, estimate, bound, checking, mending, excess > 0)


def _excess(totals: Floats, column: int) -> float:
    """How many rows too many have a label falsely.

    That may be a third of the rows that are given it, and a third of those that should not be.
    """
    false, missed, given = totals[:, column]
    lacking = totals[GIVEN, WHOLE_ROWS] - (given - false + missed)
    return max(0.0, float(false - min(given, lacking) / 3) - 1e-6)


def _distance(pace: float, looks: float) -> float:
    """How many standard errors a bound needs if it is looked at after every answer.

    Each answer mends a row, so a look can mislead only until the truth has passed the target.
    `pace` is how many standard errors the sample has mended. The second term is the rate at which
    a random walk first crosses the bound, summed over the looks as the truth falls back.
    """
    z = _DISTANCES
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    risks = ndtr(-z) + density * z / (2 * (z * pace + 1 / looks))
    return float(z[risks <= _RISK].min(initial=z[-1]))


def _student(z: float, count: int) -> float:
    return float(stdtrit(max(count - 1, 2), ndtr(z)))


def _forecast(
    goal: Goal, check: Check, count: int, errors: float, allowed: float
) -> tuple[float, float]:
    """By checking and by mending, if the `errors` lie where the model now expects them."""
    sample, each = check.sample, expected_errors(check.prediction)
    if goal.label is not None:
        each = each * ~check.prediction.decisions
    own = sample.copies * shortfalls(goal, each, check.trained.labels)
    own[:count] *= 1 - sample.framed[:count]
    own *= errors / max((own / sample.framed).sum(), 1e-30)
    by_checking = np.inf
    for more in np.unique(np.geomspace(1, max(len(own) - count, 1), 60).round().astype(int)):
        left = errors - own[count : count + more].sum()
        others = sample.copies * (1 / sample.chances(count + more) - 1)
        variance, unasked = (own / sample.framed) @ others, others[count + more :]
        anywhere = unasked.sum() / max(len(unasked), 1)
        slope = (1 - UNFORESEEN) * variance / max(left, 1e-9) + UNFORESEEN * anywhere
        shift = _USUAL_DISTANCE**2 * slope / 2
        if left + shift + np.sqrt(_USUAL_DISTANCE**2 * variance + shift**2) <= allowed + 1e-6:
            by_checking = more
            break
    worst = np.argsort(-own)
    remaining = errors - (own / sample.framed)[worst].cumsum()
    return by_checking, float((1 / sample.framed[worst])[remaining > allowed].sum())


def _place(goal: Goal, labels: LabelSet) -> tuple[str, int]:
    if goal.label is not None:
        return "recall", labels.columns[goal.label]
    return ("f1", ALL_LABELS) if goal.measure == "f1" else ("precision", WHOLE_ROWS)


def report_of(
    findings: Findings, verdicts: Sequence[Verdict], labels: LabelSet, more: int | None
) -> dict[str, Any]:
    """Plain JSON. A share of nothing, such as the recall of a label that no row has, is None."""
    figures = findings.figures(_student(ndtri((1 + CONFIDENCE) / 2), findings.sampled))
    given, possible = findings.cases[0].estimate[GIVEN] > 0, figures["count"][2] > 0
    defined = {"count": given | True, "precision": given, "recall": possible}
    defined["f1"] = given | possible

    def figure(measure: str, column: int) -> Estimate | None:
        return _rounded(figures[measure][:, column], measure) if defined[measure][column] else None

    of_single = {"accuracy": figure("precision", WHOLE_ROWS), "confusions": findings.confusions}
    return {
        "met": all(each.met for each in verdicts) if verdicts else None,
        "targets": [
            {
                "target": spelled(each.goal, labels),
                "met": bool(each.met),
                "estimate": round(float(each.estimate), 6),
                "at_least": round(float(each.bound), 6),
                "given_too_often": bool(each.is_lavish),
            }
            for each in verdicts
        ],
        "more_answers": more,
        "confidence": CONFIDENCE,
        "micro_f1": figure("f1", ALL_LABELS),
        "rows_right": figure("precision", WHOLE_ROWS),
        **(of_single if labels.is_single else {}),
        "labels": {
            name: {measure: figure(measure, column) for measure in ("count", "precision", "recall")}
            for column, name in enumerate(labels.names)
        },
        "answered_rows": findings.answered,
        "checks": findings.checked,
        "skipped_checks": findings.skipped,
        "skipped_rows": findings.unjudged,
        "skipped_count_as": "wrong at the low end of an interval, and right at the high end",
    }


def _rounded(ends: Floats, measure: str) -> Estimate:
    values = ends.round(1 if measure == "count" else 6).tolist()
    return dict(zip(("estimate", "low", "high"), values, strict=True))
