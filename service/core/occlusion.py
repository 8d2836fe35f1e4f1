"""What each part of an instance counts for: how the prediction changes when it is left out.

This needs only `predict`, so it holds for any model. Where there are more parts than trials, runs
of parts are left out together, and those that matter most are halved until single parts remain.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import logit

from askwise.models.features import Floats
from askwise.models.features.hashing import LONGEST_NAME, folded, is_prose, word_spans, words
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance, SparseVector, densified
from askwise.service.core.poison import predict_around_refusals
from askwise.service.core.training import Trained

Span: TypeAlias = tuple[int, int]
Path: TypeAlias = tuple[str | int, ...]  # to a value among named features; empty for the text

_SPELLINGS_SHOWN = 3
_NODE_SIZE = 32  # a named value costs as much to read as this many bytes of text
_WIDEST_WITH_ZEROS = 512  # in a wider vector, a zero means that something is absent

_SIZE_AT_ONCE = 500_000
_FAINTEST = 0.01  # in log-odds
_SUREST = 1e-6


@dataclass(slots=True)
class Word:
    """Every occurrence of a word, in all spellings that are hashed alike."""

    spellings: dict[str, str] = field(default_factory=dict)
    spans: dict[Path, list[Span]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "/".join(list(self.spellings.values())[:_SPELLINGS_SHOWN])


@dataclass(slots=True)
class Value:
    path: Path
    value: float | str | bool


@dataclass(slots=True)
class Column:
    number: int
    value: float


Part: TypeAlias = Word | Value | Column


def parts_of(instance: Instance) -> list[Part]:
    passages: dict[Path, str] = {(): instance.text or ""}
    values: list[Part] = []
    if isinstance(instance.features, dict):
        for path, value in _leaves(instance.features, ()):
            if isinstance(value, str) and is_prose(value):
                passages[path] = value
            else:
                values.append(Value(path, value))
    elif instance.features is not None:
        values += _columns(instance.features)
    return [*_words(passages), *values]


def without(instance: Instance, parts: Sequence[Part]) -> Instance:
    """A word gives way to spaces, so the rest keeps its place. A value becomes a missing one."""
    spans: dict[Path, list[Span]] = {}
    for word in (part for part in parts if isinstance(part, Word)):
        for path, places in word.spans.items():
            spans.setdefault(path, []).extend(places)
    text, features = instance.text and _cut(instance.text, spans.pop((), [])), instance.features
    if isinstance(features, dict):
        gone = {part.path for part in parts if isinstance(part, Value)}
        features = _changed(features, (), gone, spans) if gone or spans else features
    elif features is not None:
        features = _missing(features, [part.number for part in parts if isinstance(part, Column)])
    return replace(instance, text=text, features=features)


def size_of(instance: Instance) -> int:
    """About what reading it costs, in bytes of text."""
    features, size = instance.features, len((instance.text or "").encode()) + 1
    if isinstance(features, dict):
        return size + _tree_size(features)
    if isinstance(features, SparseVector):
        return size + len(features.values)
    return size + (instance.width or 0)


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _tree_size(value: Any) -> int:
    if isinstance(value, dict):
        return _NODE_SIZE + sum(len(key) + _tree_size(item) for key, item in value.items())
    if isinstance(value, list):
        return _NODE_SIZE + sum(map(_tree_size, value))
    return _NODE_SIZE + (len(value.encode()) if isinstance(value, str) else 0)


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    elif value is not None:
        yield path, value


def _words(passages: dict[Path, str]) -> list[Word]:
    by_stem: dict[tuple[str, ...], Word] = {}
    by_spelling: dict[str, Word] = {}
    for path, text in passages.items():
        for start, end in word_spans(text):
            if (word := by_spelling.get(spelling := text[start:end])) is None:
                word = by_spelling[spelling] = by_stem.setdefault(tuple(words(spelling)), Word())
                word.spellings.setdefault(folded(spelling), spelling)
            word.spans.setdefault(path, []).append((start, end))
    return list(by_stem.values())


def _columns(vector: Any) -> list[Column]:
    if isinstance(vector, SparseVector) and vector.width > _WIDEST_WITH_ZEROS:
        numbers, values = vector.indices, vector.values
    else:
        values = densified(vector)
        numbers = np.arange(len(values))
    width = vector.width if isinstance(vector, SparseVector) else len(vector)
    held = np.abs(values) > 0 if width > _WIDEST_WITH_ZEROS else ~np.isnan(values)
    return list(map(Column, numbers[held].tolist(), values[held].tolist()))


def _missing(vector: Any, columns: list[int]) -> Any:
    if isinstance(vector, SparseVector) and vector.width > _WIDEST_WITH_ZEROS:
        gone = np.isin(vector.indices, columns)
        return vector._replace(values=np.where(gone, np.nan, vector.values))
    values = densified(vector).copy()
    values[columns] = np.nan
    return values


def _cut(text: str, spans: list[Span]) -> str:
    kept, at = list[str](), 0
    for start, end in sorted(spans):
        kept += text[at:start], " " * (end - max(at, start))
        at = max(at, end)
    return "".join([*kept, text[at:]])


def _changed(value: Any, path: Path, gone: set[Path], spans: dict[Path, list[Span]]) -> Any:
    if isinstance(value, dict):
        return {key: _changed(item, (*path, key), gone, spans) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed(item, (*path, at), gone, spans) for at, item in enumerate(value)]
    if path in spans:  # padded, or what is left of it might be taken for a category
        return _cut(value, spans[path]).ljust(LONGEST_NAME + 1)
    return None if path in gone else value


class Effort(NamedTuple):
    """Bounds on the work for one instance."""

    trials: int = 2048  # variants of it that the model scores
    embedded_trials: int = 192  # the same, where each needs a sentence embedding
    size: int = 8_000_000  # of all variants together, in bytes

    def trials_for(self, trained: Trained, instance: Instance) -> int:
        embeds = trained.pipeline.embedder is not None and bool(encode([instance]).texts)
        most = self.embedded_trials if embeds else self.trials
        return min(most, max(self.size // size_of(instance), 48))  # fewer would find nothing


class Reason(NamedTuple):
    part: Part
    weight: float  # the log-odds that it adds
    without: float  # the probability when it is left out


class Weighed(NamedTuple):
    reasons: dict[str, list[Reason]]  # by label, the strongest first, whether for or against
    complete: bool  # whether every part was tried on its own


def weigh(
    trained: Trained, instance: Instance, labels: Sequence[str], effort: Effort | None = None
) -> Weighed:
    """The parts that bear on each of the labels. A `Word` knows its spans in the original text."""
    parts, columns = parts_of(instance), [trained.labels.names.index(name) for name in labels]
    at_once = max(_SIZE_AT_ONCE // size_of(instance), 1)

    def scored(runs: Sequence[range]) -> Iterator[Floats]:
        for start in range(0, len(runs), at_once):
            some = runs[start : start + at_once]
            # The whole instance goes along, in case the model refuses every variant.
            rows = [instance, *(without(instance, parts[run.start : run.stop]) for run in some)]
            found, _ = predict_around_refusals(
                trained.predict, encode(rows), len(trained.labels.names)
            )
            yield from found.probabilities[1:, columns].astype(float)

    whole = _log_odds(next(scored([range(0)])))
    left = (effort or Effort()).trials_for(trained, instance)
    runs = _split(range(len(parts)), len(parts) if len(parts) <= left else max(left // 3, 1))
    singles: dict[int, Floats] = {}
    open_runs: dict[range, float] = {}
    while runs:
        left -= len(runs)
        for run, probabilities in zip(runs, scored(runs), strict=True):
            if len(run) == 1:
                singles[run.start] = probabilities
            else:
                change = np.nan_to_num(whole - _log_odds(probabilities))
                open_runs[run] = float(np.abs(change).max(initial=0))
        runs = _next_halves(open_runs, left)

    tried = [parts[number] for number in singles]
    withouts = np.array(list(singles.values())).reshape(len(tried), len(labels))
    weights, reasons = whole - _log_odds(withouts), {}
    for label, weight, probability in zip(labels, weights.T, withouts.T, strict=True):
        order = np.argsort(-np.abs(weight), kind="stable")
        clear = order[np.abs(weight[order]) >= _FAINTEST]
        found = [Reason(tried[at], float(weight[at]), float(probability[at])) for at in clear]
        reasons[label] = _apart(found)
    return Weighed(reasons, not open_runs)


def _next_halves(open_runs: dict[range, float], left: int) -> list[range]:
    """Takes as many of the weightiest runs as the trials that are left can follow to the end."""
    halves: list[range] = []
    for run in sorted(open_runs, key=lambda run: -open_runs[run]):
        left -= 2 * (len(run) - 1).bit_length()
        if left < 0:
            break
        del open_runs[run]
        halves += _split(run, 2)
    return halves


def _split(run: range, count: int) -> list[range]:
    return [run[len(run) * n // count : len(run) * (n + 1) // count] for n in range(count)]


def _log_odds(probabilities: Floats) -> Floats:
    return np.asarray(logit(np.clip(probabilities, _SUREST, 1 - _SUREST)))


def _apart(ranked: list[Reason]) -> list[Reason]:
    """In scripts without spaces, pairs of letters overlap. The stronger one stands for both."""
    taken: set[tuple[object, int]] = set()
    kept = []
    for reason in ranked:
        spans = reason.part.spans if isinstance(reason.part, Word) else {}
        ends = {(path, at) for path in spans for a, b in spans[path] for at in (a, b - 1)}
        if not ends or 2 * len(ends & taken) < len(ends):
            kept.append(reason)
            taken |= ends
    return kept
