"""Label priors: signs that a text has a label, going only by what the label is called.

Each label prior is a number from 0 to 1 for a text and a label, and needs no answer and no other
text. How far a label prior can be trusted is for the model to learn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from askwise.models.features.columns import find, row_numbers
from askwise.models.features.features import (
    EMBEDDING,
    WORD_VECTORS,
    WORDS,
    Features,
    Floats,
    Ints,
    Matrix,
)
from askwise.models.features.hashing import hash_rows, name_as_words
from askwise.models.features.vocabulary import Memo
from askwise.models.features.word_vectors import TextsInWords, WordVectors, cosines_to, unit

_KERNEL_DIMENSIONS = 128  # static tables put what matters most first
# The cosines at which a label prior starts to rise, and at which it is full.
_WORD_RAMP, _TEXT_RAMP = (0.2, 1.0), (0.1, 0.5)
_CELLS_AT_ONCE = 2**22
_NEAR = np.dtype([("sought", np.int32), ("nearness", np.float32)])
# Their mean embedding is what any text has in common, which with some models is most of it.
_ANY_TEXTS = ("the", "and", "thing", "other", "a short note", "this is a sentence about something")


class LabelText(NamedTuple):
    name: str
    description: str = ""
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class Meaning:
    """What is known of words and labels before any answer."""

    labels: tuple[LabelText, ...]
    word_vectors: WordVectors | None = None
    embed: Callable[[Sequence[str]], Floats] | None = None  # what made the `EMBEDDING` block

    @cached_property
    def usual_weights(self) -> Floats:
        """For each label prior, what it adds to a label's score until answers show otherwise."""
        weights = [0.25] * (1 + 2 * bool(self.word_vectors) + bool(self.embed))
        return np.array(weights + [0.5] * any(label.keywords for label in self.labels))

    def with_vectors(self, features: Features) -> Features:
        if self.word_vectors is None or not features.texts:
            return features
        return _with_vectors(features, self.word_vectors.read(features.texts))

    def read(self, features: Features) -> tuple[Features, Floats]:
        """Rows that have text, with their word vectors, and label priors x rows x labels."""
        label_priors = [self._names.said_in(features.blocks[WORDS])]
        if self.word_vectors is not None:
            texts = self.word_vectors.read(features.texts)
            features = _with_vectors(features, texts)
            topical = _ramp(self._near_words.to_topics(texts.directions), *_TEXT_RAMP)
            label_priors += [self._near_words.found_in(texts), topical]
        if self.embed is not None:
            common, to_labels = self._embedded
            embedded = np.nan_to_num(features.blocks[EMBEDDING] - common)
            label_priors.append(_ramp(to_labels(embedded), *_TEXT_RAMP))
        if len(label_priors) < len(self.usual_weights):
            label_priors.append(self._keywords.said_in(features.blocks[WORDS]))
        return features, np.array(label_priors, dtype=np.float32)

    @cached_property
    def _names(self) -> "_Phrases":
        return _Phrases([[name_as_words(label.name)] for label in self.labels])

    @cached_property
    def _keywords(self) -> "_Phrases":
        return _Phrases([label.keywords or [""] for label in self.labels])

    @cached_property
    def _near_words(self) -> "_NearWords":
        assert self.word_vectors is not None
        return _NearWords(self.labels, self.word_vectors)

    @cached_property
    def _embedded(self) -> tuple[Floats, Callable[[Floats], Floats]]:
        assert self.embed is not None
        common = self.embed(_ANY_TEXTS).mean(axis=0)
        parts = [(name_as_words(name), text, *keywords) for name, text, keywords in self.labels]
        texts = [", ".join(filter(None, each)) or "none" for each in parts]
        return common, cosines_to(unit(self.embed(texts) - common))


class _Phrases:
    """Finds each label's phrases by the same stems that the model learns from."""

    def __init__(self, phrases: Sequence[Sequence[str]]) -> None:
        flat = [phrase for each in phrases for phrase in each]
        hashed = hash_rows([None] * (len(flat) + 1), [*flat, " "]).blocks[WORDS][:-1]
        self._stems, columns = np.unique(hashed.indices, return_inverse=True)
        shape = (len(flat), len(self._stems))
        self._shares = _shares(sp.csr_array((hashed.data, columns, hashed.indptr), shape))
        self._counts = list(map(len, phrases))

    def said_in(self, words: Matrix) -> Floats:
        """Cubed, because half of a phrase says much less than half as much."""
        # Other words land in a last row, which is left out.
        present = np.zeros((len(self._stems) + 1, words.shape[0]), np.float32)
        present[find(self._stems, words.indices), row_numbers(words)] = 1
        shares = _best_of_each(self._shares @ present[:-1], self._counts)
        return shares * shares * shares


class _NearWords:
    """Finds words that mean much the same as those of each label's phrases."""

    def __init__(self, labels: Sequence[LabelText], table: WordVectors) -> None:
        phrases = [(name_as_words(label.name), *label.keywords) for label in labels]
        read = table.read([phrase for each in phrases for phrase in each])
        described = table.read([label.description for label in labels]).directions
        self._counts = list(map(len, phrases))
        owners = np.repeat(np.arange(len(labels)), self._counts)
        is_name = np.diff(owners, prepend=-1) > 0
        keywords = np.zeros_like(described)
        np.add.at(keywords, owners[~is_name], read.directions[~is_name])
        self.to_topics = cosines_to(unit(read.directions[is_name] + unit(keywords) + described))
        # A description is too long to look for word by word, so it stands as one.
        self._described = np.flatnonzero(described.any(axis=1))
        # In the order of the phrases, as sums must not follow the words' numbers.
        places: dict[int, int] = {}
        columns = [places.setdefault(each, len(places)) for each in read.words.numbers.tolist()]
        vectors = read.vectors[list(places)]
        lengths = np.linalg.norm(vectors, axis=1)[columns]
        shape = (len(read.directions), len(vectors))
        self._shares = _shares(sp.csr_array((lengths, columns, read.words.starts), shape))
        self._sought = len(vectors) + len(self._described)
        self._to_sought = cosines_to(np.vstack([unit(vectors), described[self._described]]))
        self._near = Memo([("count", np.intp), ("packed", object)])

    def found_in(self, texts: TextsInWords) -> Floats:
        nearest, words = self._nearest(texts), self._shares.shape[1]
        found = _best_of_each(self._shares @ nearest[:words], self._counts)
        if len(self._described):
            found[:, self._described] = np.maximum(found[:, self._described], nearest[words:].T)
        return found

    def _nearest(self, texts: TextsInWords) -> Floats:
        """Sought x texts: how near the nearest of the text's words comes, on the ramp.

        Few pairs of words are near at all, so each word keeps a list of those.
        """
        words, step = texts.words, _CELLS_AT_ONCE // max(self._sought, 1) + 1

        def listed(numbers: Ints) -> list[tuple[int, bytes]]:
            parts = (numbers[start : start + step] for start in range(0, len(numbers), step))
            return [each for part in parts for each in self._lists(texts.vectors[part])]

        lists = self._near.rows(words, listed)
        counts = lists["count"][words.numbers]
        [places] = (counts > 0).nonzero()
        nearest, rows = np.zeros((self._sought, len(texts.directions)), np.float32), words.rows()
        for start in range(0, len(places), step):
            some = places[start : start + step]
            near = np.frombuffer(b"".join(lists["packed"][words.numbers[some]].tolist()), _NEAR)
            cells = near["sought"] * np.intp(nearest.shape[1]) + rows[some].repeat(counts[some])
            np.maximum.at(nearest.reshape(-1), cells, near["nearness"])
        return nearest

    def _lists(self, vectors: Floats) -> list[tuple[int, bytes]]:
        pairs = self._to_sought(vectors)
        [cells] = (pairs > _WORD_RAMP[0]).ravel().nonzero()
        near = np.empty(len(cells), _NEAR)
        near["sought"], near["nearness"] = (
            cells % self._sought,
            _ramp(pairs.take(cells), *_WORD_RAMP),
        )
        packed, size = near.tobytes(), _NEAR.itemsize
        bounds = cells.searchsorted(np.arange(len(vectors) + 1) * self._sought).tolist()
        return [(end - start, packed[size * start : size * end]) for start, end in pairwise(bounds)]


def _with_vectors(features: Features, texts: TextsInWords) -> Features:
    block = unit(texts.directions[:, :_KERNEL_DIMENSIONS])
    block[texts.words.starts[1:] == texts.words.starts[:-1]] = np.nan
    return Features(features.rows, {**features.blocks, WORD_VECTORS: block}, features.texts)


def _shares(weights: Matrix) -> Matrix:
    totals = np.maximum(weights.sum(axis=1), 1e-12)
    return sp.csr_array(sp.diags_array(1 / totals) @ weights, dtype=np.float32)


def _best_of_each(by_phrase: Floats, counts: Sequence[int]) -> Floats:
    """From phrases x rows to rows x labels."""
    if len(by_phrase) > len(counts):
        by_phrase = np.maximum.reduceat(by_phrase, np.cumsum([0, *counts[:-1]]))
    return by_phrase.T


def _ramp(values: Floats, low: float, high: float) -> Floats:
    values = (values - low) / (high - low)
    return np.asarray(np.minimum(np.maximum(values, 0, out=values), 1, out=values))
