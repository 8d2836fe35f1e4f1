"""What words mean, from a table with one vector for each token of a vocabulary."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from askwise.models.features.features import Floats, Matrix, Occurrences, SplitTexts
from askwise.models.features.hashing import has_unspaced, whole_words

MOST_CHARACTERS = 20_000  # of a text; what follows counts by its words alone
_LONGEST_WORD = 40
_CACHED_WORDS = 2**15
# Unit vectors are rounded to this many steps. Their products are then exact in float32, so a
# cosine does not depend on which rows were multiplied together.
_STEPS = 2048


class TokenTable(NamedTuple):
    vectors: Floats  # tokens x dimensions; the longer a vector, the more its token says
    tokens: Callable[[str], Sequence[int]]  # of one word


@dataclass(frozen=True)
class TextsInWords:
    holds: Matrix  # texts x distinct words, with an entry each time that a word occurs
    word_vectors: Floats

    @cached_property
    def directions(self) -> Floats:
        """The unit vector of each text, or zeros for one without words."""
        return unit(self.holds @ self.word_vectors)


class WordVectors:
    """The table is loaded when the first text comes, so a stream of numbers never pays for it."""

    def __init__(self, load: Callable[[], TokenTable]) -> None:
        self._load = load

    @cached_property
    def _table(self) -> tuple[Floats, Callable[[str], bytes]]:
        """A word's tokens are kept packed, which is smaller and quicker to join."""
        vectors, tokens = self._load()
        return vectors, lru_cache(_CACHED_WORDS)(lambda word: array("i", tokens(word)).tobytes())

    def read(self, texts: Sequence[str]) -> TextsInWords:
        if isinstance(texts, SplitTexts) and max(map(len, texts)) <= MOST_CHARACTERS:
            words = texts.words
        else:
            words = Occurrences.of(whole_words(text[:MOST_CHARACTERS]) for text in texts)
        vectors, tokens = self._table
        spellings = [
            tokens(word) if len(word) <= _LONGEST_WORD else b"".join(map(tokens, _parts(word)))
            for word in words.distinct
        ]
        columns = np.frombuffer(b"".join(spellings), np.intc)
        starts = np.cumsum([0, *map(len, spellings)], dtype=np.int32) // columns.itemsize
        entries = (np.ones(len(columns), np.float32), columns, starts)
        spelled = sp.csr_array(entries, shape=(len(spellings), len(vectors)))
        return TextsInWords(words.matrix(), spelled @ vectors)


def _parts(word: str) -> list[str]:
    """In a script without spaces, a long run is a sentence. In any other, it is a code."""
    end = len(word) if has_unspaced([word]) else _LONGEST_WORD
    return [word[start : start + _LONGEST_WORD] for start in range(0, end, _LONGEST_WORD)]


def unit(vectors: Floats, length: float = 1) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors * (length / np.maximum(lengths, 1e-12))[:, None])


def cosines(left: Floats, right: Floats) -> Floats:
    return cosines_to(right)(left)


def cosines_to(right: Floats) -> Callable[[Floats], Floats]:
    """As `cosines`, for many calls with the same right side."""
    rounded = _rounded(right).T
    return lambda left: np.asarray(_rounded(left) @ rounded / _STEPS**2)


def _rounded(vectors: Floats) -> Floats:
    scaled = unit(vectors, _STEPS)
    return np.asarray(np.rint(scaled, out=scaled))
