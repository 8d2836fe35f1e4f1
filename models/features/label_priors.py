"""Label priors: signs that a text has a label, going only by what the label is called.

Each label prior is a number from 0 to 1 for a text and a label, and needs no answer and no other
text. How far a label prior can be trusted is for the model to learn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from askwise.models.features.columns import Postings, gather
from askwise.models.features.features import (
    EMBEDDING,
    WORD_VECTORS,
    WORDS,
    Features,
    Floats,
    Matrix,
)
from askwise.models.features.hashing import hash_rows, name_as_words
from askwise.models.features.word_vectors import (
    TextsInWords,
    WordVectors,
    cosines,
    cosines_to,
    unit,
)

_KERNEL_DIMENSIONS = 128  # static tables put what matters most first
# The cosines at which a label prior starts to rise, and at which it is full.
_WORD_RAMP, _TEXT_RAMP = (0.2, 1.0), (0.1, 0.5)
_CELLS_AT_ONCE = 2**21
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
            topical = _ramp(cosines(texts.directions, self._near_words.directions), *_TEXT_RAMP)
            label_priors += [self._near_words.found_in(texts), topical]
        if self.embed is not None:
            common, labels = self._embedded
            embedded = np.nan_to_num(features.blocks[EMBEDDING] - common)
            label_priors.append(_ramp(cosines(embedded, labels), *_TEXT_RAMP))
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
    def _embedded(self) -> tuple[Floats, Floats]:
        assert self.embed is not None
        common = self.embed(_ANY_TEXTS).mean(axis=0)
        parts = [(name_as_words(name), text, *keywords) for name, text, keywords in self.labels]
        texts = [", ".join(filter(None, each)) or "none" for each in parts]
        return common, unit(self.embed(texts) - common)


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
        present = (gather(words, self._stems, 0) > 0).astype(np.float32)
        shares = _best_of_each(self._shares @ present.T, self._counts)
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
        self.directions = unit(read.directions[is_name] + unit(keywords) + described)
        # A description is too long to look for word by word, so it stands as one.
        self._described = np.flatnonzero(described.any(axis=1))
        self._sought = np.vstack([unit(read.word_vectors), described[self._described]])
        lengths = np.linalg.norm(read.word_vectors, axis=1)
        self._shares = _shares(read.holds @ sp.diags_array(lengths))

    def found_in(self, texts: TextsInWords) -> Floats:
        nearest = _ramp(_nearest(texts, self._sought), *_WORD_RAMP).T
        words, descriptions = np.split(nearest, [self._shares.shape[1]])
        found = _best_of_each(self._shares @ words, self._counts)
        found[:, self._described] = np.maximum(found[:, self._described], descriptions.T)
        return found


def _nearest(texts: TextsInWords, sought: Floats) -> Floats:
    """Texts x sought: the greatest cosine of any of the text's words, or 0 if none is on the ramp.

    Few pairs of words are that near, so only they are looked up for each text.
    """
    holds, cosines_to_words = texts.holds, cosines_to(texts.word_vectors)
    nearest = np.zeros((holds.shape[0], len(sought)), dtype=np.float32)
    step = max(8, _CELLS_AT_ONCE // max(holds.shape[1], 1))
    for start in range(0, len(sought) if holds.nnz else 0, step):
        some = slice(start, start + step)
        pairs = cosines_to_words(sought[some])
        near = np.flatnonzero(pairs > _WORD_RAMP[0])
        places, words = np.divmod(near, holds.shape[1])
        lists = sp.csr_array((pairs.take(near), (words, places)), shape=pairs.T.shape)
        nearest[:, some] = Postings(lists).greatest_terms(holds)
    return nearest


def _with_vectors(features: Features, texts: TextsInWords) -> Features:
    block = unit(texts.directions[:, :_KERNEL_DIMENSIONS])
    block[np.diff(texts.holds.indptr) == 0] = np.nan
    return replace(features, blocks={**features.blocks, WORD_VECTORS: block})


def _shares(weights: Matrix) -> Matrix:
    totals = np.maximum(weights.sum(axis=1), 1e-12)
    return sp.csr_array(sp.diags_array(1 / totals) @ weights, dtype=np.float32)


def _best_of_each(by_phrase: Floats, counts: Sequence[int]) -> Floats:
    """From phrases x rows to rows x labels."""
    if len(by_phrase) > len(counts):
        by_phrase = np.maximum.reduceat(by_phrase, np.cumsum([0, *counts[:-1]]))
    return by_phrase.T


def _ramp(values: Floats, low: float, high: float) -> Floats:
    return np.clip((values - low) / (high - low), 0, 1)
