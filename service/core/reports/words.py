"""A report on a file's labels, in words for someone who is no statistician.

The terminal and the report's page both lay out these words, so they cannot say different things.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from askwise.service.errors import printable

Report: TypeAlias = Mapping[str, Any]
Figure: TypeAlias = Mapping[str, float] | None  # `estimate`, `low` and `high`

_HEADER = ("label", "rows that truly have it", "precision", "recall")
_KEY = (
    "Of the rows that were given a label, precision is the share that truly have it. Of those "
    "that truly have it, recall is the share that were given it."
)
_F1 = "Micro-F1 joins the two over all labels, and is 1 when no label is wrong or missing."
_ACCURACY = "Accuracy is the share of all rows that were given their true label."
_CONFUSIONS = ("true label", "taken for", "share of the errors", "times seen")
_RANGES = "A range in brackets holds the true figure about 9 times in 10."
_MEASURES = {"f1": "micro-F1", "rows": "the share of rows that are exactly right"}
_MEASURES["accuracy"] = "accuracy"
_NAMED = 5


class Words(NamedTuple):
    """Users' text is in it as they wrote it, so whoever shows it must escape it."""

    findings: list[str]
    table: list[tuple[str, ...]]  # the header, and then the labels, the commonest first
    notes: list[str]
    verdict: list[str]  # on the targets, if there are any
    accuracy: list[tuple[str, ...]]  # a table, if people have checked an annotator
    confusions: list[tuple[str, ...]]  # a table, where each row has a single label

    def text(self, most_labels: int = 20) -> str:
        """For a terminal."""
        tables = self.table, self.confusions, self.accuracy
        table, confused, accuracy = (_aligned(each, most_labels) for each in tables)
        parts = filter(None, (self.findings, table, confused, self.notes, accuracy, self.verdict))
        return "\n\n".join("\n".join(map(printable, part)) for part in parts)


def _aligned(table: list[tuple[str, ...]], most_labels: int) -> list[str]:
    rows = table[: most_labels + 1]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if more := len(table) - len(rows):
        lines.append(f"  and {more:,} more, which the JSON has")
    return lines


def in_words(report: Report) -> Words:
    """It needs only `micro_f1`, `rows_right` and `labels`. Any figure may be None."""
    findings = [
        f"Micro-F1: {spelled(report['micro_f1'])}",
        f"Rows with exactly the right labels: {spelled(report['rows_right'], '%')}",
    ]
    if is_single := "accuracy" in report:
        findings = [f"Accuracy: {spelled(report['accuracy'], '%')}"]
    table = [
        (name, spelled(row["count"], "rows"), spelled(row["precision"]), spelled(row["recall"]))
        for name, row in commonest_first(report)
    ]
    key = f"{_KEY} {_ACCURACY if is_single else _F1}"
    notes = [key, _RANGES, *(_basis(report) if "checks" in report else ())]
    verdict = list(_verdict(report))
    return Words(findings, [_HEADER, *table], notes, verdict, _accuracy(report), _confused(report))


def _confused(report: Report) -> list[tuple[str, ...]]:
    rows = [
        (each["true"], each["predicted"], f"{each['share']:.0%}", f"{each['rows']:,}")
        for each in report.get("confusions", ())[:_NAMED]
    ]
    return [_CONFUSIONS, *rows] if rows else []


def _accuracy(report: Report) -> list[tuple[str, ...]]:
    first, measures = report.get("first_annotator"), ("accuracy", "precision", "recall")
    if not (first and first["accuracy"] and (labels := first["accuracy"]["labels"])):
        return []
    rows = [(name, *(spelled(row[x]) for x in measures)) for name, row in labels.items()]
    return [(f"answers of {first['name']!r}", *measures), *rows]


def roughly(answers: int) -> int:
    """A forecast is no more exact than this. It is rounded up."""
    step: int = 10 ** max(1, len(str(answers)) - 2)
    return max(1, math.ceil(answers / step)) * step


def _verdict(report: Report) -> Iterator[str]:
    for each in report.get("targets", ()):
        target, estimate = each["target"], each["estimate"]
        measure, _, level = target.rpartition(">=")
        name = _MEASURES.get(measure) or f"the recall of {measure.partition(':')[2]!r}"
        about, least = (
            f"{math.floor(1000 * x + 1e-6) / 1000:g}" for x in (estimate, each["at_least"])
        )
        if each["met"] and estimate == each["at_least"]:
            yield f"The target {target} is met: {name} is {about}."
        elif each["met"]:
            yield f"The target {target} is met: {name} is at least {least}, with 95% confidence."
        elif each.get("given_too_often") and estimate >= float(level):
            yield f"The target {target} is not met yet: too many rows have that label falsely."
        elif estimate >= float(level):
            doubt = f"but the check shows only that it is at least {least}"
            yield f"The target {target} is not met yet: {name} is about {about}, {doubt}."
        else:
            yield f"The target {target} is not met: {name} is about {about}."
    if report.get("more_answers"):
        yield f"A rough forecast is that it takes {roughly(report['more_answers']):,} more answers."


def _basis(report: Report) -> Iterator[str]:
    rows, answered = report["rows"], report["answered_rows"]
    said = f"Rows in the file: {rows:,}. Answered: {answered:,}."
    if report["checks"]:
        said += f" A random check, which is {report['checks']:,} of those, measures the others."
    yield said
    if left_out := report.get("rows_left_out"):
        yield f"Rows left out of these figures, as erased or too long to ask about: {left_out:,}."
    names = [repr(name) for name in report["truth"] if name]
    others = len(names[_NAMED:])
    whose = ", ".join(names[:_NAMED]) + f" and {others:,} more" * bool(others)
    yield (
        f"The report takes the answers{f' of {whose}' * bool(whose)} as the truth. "
        "It cannot see their mistakes."
    )
    if first := report.get("first_annotator"):
        name, rows, sampled = first["name"], first["unchecked_rows"], first["sampled"]
        yield f"The answers of {name!r} are not taken as the truth, but checked at random."
        if sampled:
            yield (
                f"Rows that only {name!r} answered: {rows:,}. The figures include their errors, "
                f"as measured on {sampled:,} like them."
            )
    checks, unjudged = report["skipped_checks"], report["skipped_rows"]
    skipped = f"Skipped or only partly answered: {unjudged:,} of the rows, {checks:,} in the check."
    counted = f"Such rows count as {report['skipped_count_as']}."
    yield f"{skipped} {counted}" if checks or unjudged else "No check was skipped."


def commonest_first(report: Report) -> list[tuple[str, Mapping[str, Figure]]]:
    labels = report["labels"].items()
    return sorted(labels, key=lambda each: -(each[1]["count"] or {}).get("estimate", 0))


def spelled(figure: Figure, unit: str = "") -> str:
    """As a share, in "%" or in "rows". The range is rounded outwards, so it claims no more."""
    if not figure:
        return "unknown"
    steps, form = {"": (100, ".2f"), "%": (100, ".0%"), "rows": (1, ",.0f")}[unit]
    low = math.floor(round(figure["low"] * steps, 6)) / steps
    high = math.ceil(round(figure["high"] * steps, 6)) / steps
    ends = "" if figure["low"] == figure["high"] else f" ({low:{form}} to {high:{form}})"
    return f"{figure['estimate']:{form}}{ends}"
