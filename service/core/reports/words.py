"""A report on a file's labels, in words for someone who is no statistician.

The terminal and the report's page both lay out these words, so they cannot say different things.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from askwise.service.errors import printable

Report: TypeAlias = Mapping[str, Any]
Figure: TypeAlias = Mapping[str, float] | None  # `estimate`, `low` and `high`

_HEADER = ("label", "rows that truly have it", "precision", "recall")
_KEY = (
    "Of the rows that were given a label, precision is the share that truly have it. Of those "
    "that truly have it, recall is the share that were given it. Micro-F1 joins the two over all "
    "labels, and is 1 when no label is wrong or missing."
)
_RANGES = "A range in brackets holds the true figure about 9 times in 10."


class Words(NamedTuple):
    """Users' text is in it as they wrote it, so whoever shows it must escape it."""

    findings: list[str]
    table: list[tuple[str, ...]]  # the header, and then the labels, the commonest first
    notes: list[str]

    def text(self, most_labels: int = 20) -> str:
        """For a terminal."""
        rows = [[printable(cell) for cell in row] for row in self.table[: most_labels + 1]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if more := len(self.table) - len(rows):
            lines.append(f"  and {more:,} more, which the JSON has")
        parts = (map(printable, self.findings), lines, map(printable, self.notes))
        return "\n\n".join("\n".join(part) for part in parts)


def in_words(report: Report) -> Words:
    """It needs only `micro_f1`, `rows_right` and `labels`. Any figure may be None."""
    findings = [
        f"Micro-F1: {spelled(report['micro_f1'])}",
        f"Rows with exactly the right labels: {spelled(report['rows_right'], '%')}",
    ]
    table = [
        (name, spelled(row["count"], "rows"), spelled(row["precision"]), spelled(row["recall"]))
        for name, row in commonest_first(report)
    ]
    return Words(findings, [_HEADER, *table], [_KEY, _RANGES])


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
