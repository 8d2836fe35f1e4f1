"""Whether a check shows the targets to be met, how many answers they still need, and the report."""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from askwise.models.features import Floats
from askwise.service.core.finishing.check import Check, Findings
from askwise.service.core.finishing.goals import shortfalls, spelled
from askwise.service.core.finishing.sample import ALL_LABELS, FALSE, GIVEN, MISSED, WHOLE_ROWS
from askwise.service.core.reports.quality import CONFIDENCE, Estimate
from askwise.service.core.state.entries import Goal
from askwise.service.core.state.labels import LabelSet

_RISK = 0.05  # of calling a target met that is not
_LOOKS = 3.0  # the log of how much a check's sample may grow while it is looked at
_DISTANCES = np.linspace(1.6, 5, 341)  # in standard errors


class Verdict(NamedTuple):
    goal: Goal
    estimate: float
    bound: float  # the figure is at least this
    by_checking: float  # the answers that this check would still need, or infinity
    by_mending: float  # those of the likeliest wrong rows that would lift the estimate far enough

    @property
    def met(self) -> bool:
        return self.bound >= self.goal.level - 1e-9


def judge(goal: Goal, check: Check, findings: Findings) -> Verdict:
    labels, count = check.trained.labels, findings.checked
    measure, column = _place(goal, labels)
    estimate, low, _ = findings.figures(_student(ndtri(1 - _RISK), count))[measure][:, column]
    left = findings.cases[0].estimate[:GIVEN, column]
    kinds = [MISSED] if goal.measure == "recall" else [FALSE, MISSED]
    mended = (1 - estimate) * findings.found[kinds, column].sum() / max(left[kinds].sum(), 1e-9)
    pace = ndtri(1 - _RISK) * mended / max(estimate - low, 1e-9)
    z = _student(_distance(pace, _LOOKS * check.freeze.number), count)
    bound = findings.figures(z)[measure][1, column]
    return Verdict(goal, estimate, bound, *_forecast(goal, check, count, estimate, bound))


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
    goal: Goal, check: Check, count: int, estimate: float, bound: float
) -> tuple[float, float]:
    """If the errors lie where the model expects them, and it learns no more."""
    sample, allowed = check.sample, 1 - goal.level + 1e-9
    if 1 - bound <= allowed:
        return 0, 0
    errors = sample.copies * (shortfalls(goal, check.prediction, check.trained.labels) + 1e-9)
    errors[:count] *= 1 - sample.framed[:count]
    if not (left := (errors / sample.framed).sum()):
        return np.inf, np.inf

    def noise(then: int) -> float:
        return float(
            np.sqrt(errors * sample.copies / sample.framed @ (1 / sample.chances(then) - 1))
        )

    now, by_checking = max(noise(count), 1e-9), np.inf
    for more in np.unique(np.geomspace(1, max(len(errors) - count, 1), 60).round().astype(int)):
        lacking = (1 - estimate) * (1 - errors[count : count + more].sum() / left)
        if lacking + (estimate - bound) * noise(count + more) / now <= allowed:
            by_checking = more
            break
    worst = np.argsort(-errors)
    lacks = (1 - estimate) * (1 - (errors / sample.framed)[worst].cumsum() / left)
    return by_checking, float((1 / sample.framed[worst])[lacks > allowed].sum())


def _place(goal: Goal, labels: LabelSet) -> tuple[str, int]:
    if goal.label is not None:
        return "recall", labels.columns[goal.label]
    return ("f1", ALL_LABELS) if goal.measure == "f1" else ("precision", WHOLE_ROWS)


def report_of(
    findings: Findings, verdicts: Sequence[Verdict], labels: LabelSet, more: float | None
) -> dict[str, Any]:
    """Plain JSON. A share of nothing, such as the recall of a label that no row has, is None."""
    figures = findings.figures(_student(ndtri((1 + CONFIDENCE) / 2), findings.checked))
    given, possible = findings.cases[0].estimate[GIVEN] > 0, figures["count"][2] > 0
    defined = {"count": given | True, "precision": given, "recall": possible}
    defined["f1"] = given | possible

    def figure(measure: str, column: int) -> Estimate | None:
        return _rounded(figures[measure][:, column], measure) if defined[measure][column] else None

    return {
        "met": all(each.met for each in verdicts) if verdicts else None,
        "targets": [
            {
                "target": spelled(each.goal, labels),
                "met": bool(each.met),
                "estimate": round(float(each.estimate), 6),
                "at_least": round(float(each.bound), 6),
            }
            for each in verdicts
        ],
        "more_answers": None if more is None else ceil(more),
        "confidence": CONFIDENCE,
        "micro_f1": figure("f1", ALL_LABELS),
        "rows_right": figure("precision", WHOLE_ROWS),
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
