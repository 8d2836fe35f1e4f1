"""What a whole file holds: its labels by id, and the statistics of Cherman et al.'s Table 7."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from statistics import quantiles
from typing import Any

from pydantic_core import to_json

from askwise.service.core.state.settings import label_key
from askwise.service.errors import quoted
from askwise.service.files.options import listed
from askwise.service.files.table import FEATURE_ROLES, Labels, Row, Table, fault, positives

logger = logging.getLogger(__name__)
_key = lru_cache(maxsize=65536)(label_key)
_GROUPS = {"label": "labels", "tags": "labels", "yes/no": "yes/no features", "all meta": "meta"}
_GROUPS |= dict.fromkeys(("number", "category", "all features"), "features")
_GROUPS |= dict.fromkeys(("ignored", "empty"), "left out")


class Labelling:
    """Gathers labels as the rows go by. Spellings of one label count as the first one seen."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._names = {_key(name): name for name in table.label_names}
        self._seen: dict[str, tuple[int, int]] = {}  # each id's line, and a hash of its row
        self.by_id: dict[str, Labels | None] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._names.values())

    def rows(self) -> Iterator[Row]:
        for row in self._table.rows:
            path, content = self._table.path, hash(to_json(row[1:]))
            first, same = self._seen.setdefault(row.id, (row.line, content))
            if row.id in self.by_id:
                cause = f"the id {quoted(row.id)} is also on line {first}"
                if content != same:
                    raise fault(
                        path, row.line, f"{cause}; --id-column names other ids, or is `none`"
                    )
                logger.warning("%s, line %d: %s; this copy is passed over", path, row.line, cause)
                continue
            self.by_id[row.id] = self._respelled(row.labels)
            yield row

    def _respelled(self, labels: Labels | None) -> Labels | None:
        if isinstance(labels, Mapping):
            return {self._name(name): applies for name, applies in labels.items()}
        return None if labels is None else [self._name(name) for name in labels]

    def _name(self, written: str) -> str:
        if (key := _key(written)) not in self._names:
            if twin := self._names.get(key.rstrip(".")) or self._names.get(f"{key}."):
                pair = f"{quoted(twin)} and {quoted(written)}"
                logger.warning("%s: %s count as two labels", self._table.path, pair)
            self._names[key] = written.strip()
        return self._names[key]


def what_was_taken(table: Table) -> str:
    parts = []
    for group in ("id", "text", "labels", "yes/no features", "features", "meta", "left out"):
        if names := [name for name, role in table.columns if _GROUPS.get(role, role) == group]:
            parts.append(f"{group} {listed(names)}")
        elif group == "labels" and table.columns:
            parts.append("no labels")
    return f"Reading {table.path} as {table.format}: {'; '.join([*parts, *table.notes])}."


def is_single_label(label_sets: Collection[frozenset[str]]) -> bool:
    """By the distinct sets of a file's labelled rows."""
    return len(label_sets) > 1 and all(len(each) == 1 for each in label_sets)


def statistics(table: Table) -> dict[str, Any]:
    """Reads every row. Cardinality, density and label sets are over the labelled rows."""
    labelling = Labelling(table)
    width = sum(role in FEATURE_ROLES for _, role in table.columns)
    named: set[str] = set()
    first: list[dict[str, Any]] = []
    blank = 0
    for row in labelling.rows():
        if table.is_blank(row):
            blank += 1
        elif len(first) < 3:
            first.append({k: v for k, v in row.instance.items() if k != "meta"})
            first[-1]["labels"] = row.labels
        if isinstance(features := row.instance.get("features", ()), dict):
            named.update(features)
        else:
            width = max(width, len(features))
    labelled = [labels for labels in labelling.by_id.values() if labels is not None]
    label_sets = Counter(frozenset(positives(labels)) for labels in labelled)
    counts = dict.fromkeys(labelling.names, 0)
    counts.update(Counter(name for each in label_sets.elements() for name in each))
    cardinality = sum(counts.values()) / max(label_sets.total(), 1)
    return {
        "format": table.format,
        "rows": len(labelling.by_id),
        "labelled_rows": label_sets.total(),
        "blank_rows": blank,
        "features": max(width, len(named)),
        "labels": counts,
        "cardinality": cardinality,
        "density": cardinality / max(len(counts), 1),
        "distinct_label_sets": len(label_sets),
        "single_label": is_single_label(label_sets),
        "label_counts": _spread(list(counts.values())),
        "columns": dict(table.columns),
        "first_rows": first,
    }


def _spread(counts: list[int]) -> dict[str, float] | None:
    if not counts:
        return None
    inner = quantiles(counts, method="inclusive") if len(counts) > 1 else counts * 3
    names = ("min", "q1", "median", "q3", "max")
    return dict(zip(names, [min(counts), *inner, max(counts)], strict=True))
