"""What words mean, from a table with one vector for each token of a vocabulary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from askwise.models.features.features import Floats, Ints, unchecked_csr
from askwise.models.features.hashing import has_unspaced, spaced
from askwise.models.features.vocabulary import Memo, Occurrences, SplitTexts, Vocabulary

MOST_CHARACTERS = 20_000  # of a text; what follows counts by its words alone
_LONGEST_WORD = 40
# Unit vectors are rounded to this many steps. Their products are then exact in float32, so a
# cosine does not depend on which rows were multiplied together.
_STEPS = 2048


class TokenTable(NamedTuple):
    vectors: Floats  # tokens x dimensions; the longer a vector, the more its token says
    tokens: Callable[[str], Sequence[int]]  # of one word


@dataclass(frozen=True)
class TextsInWords:
    words: Occurrences
    vectors: Floats  # by the words' numbers
    directions: Floats  # the unit vector of each text, or zeros for one without words


class WordVectors:
    """The table is loaded when the first text comes, so a stream of numbers never pays for it."""

    def __init__(self, load: Callable[[], TokenTable]) -> None:
        self._load = load

    @cached_property
    def _table(self) -> tuple[TokenTable, Memo]:
        table = self._load()
        return table, Memo(np.float32, table.vectors.shape[1])

    def read(self, texts: Sequence[str]) -> TextsInWords:
        words = texts.words if isinstance(texts, SplitTexts) else None
        if (
            words is None
            or words.vocabulary is not Vocabulary.with_room()  # only its vectors are kept
            or max(map(len, texts)) > MOST_CHARACTERS
        ):
            words = Occurrences.of(spaced(text[:MOST_CHARACTERS]) for text in texts)
        table, memo = self._table
        vectors = memo.rows(words, lambda new: _spelled(words.words(new), table))
        return TextsInWords(words, vectors, unit(_sums(vectors, words.numbers, words.starts)))


def _spelled(words: Sequence[str], table: TokenTable) -> Floats:
    tokens, starts = list[int](), [0]
    for word in words:
        for part in (word,) if len(word) <= _LONGEST_WORD else _parts(word):
            tokens += table.tokens(part)
        starts.append(len(tokens))
    return _sums(table.vectors, np.array(tokens, np.int32), np.array(starts))


def _sums(vectors: Floats, rows: Ints, starts: Ints) -> Floats:
    """Of the `rows` from each start to the next, added in that order."""
    ones = np.ones(len(rows), np.float32)
    return np.asarray(unchecked_csr(ones, rows, starts, len(vectors)) @ vectors)


def _parts(word: str) -> list[str]:
    """In a script without spaces, a long run is a sentence. In any other, it is a code."""
    end = len(word) if has_unspaced([word]) else _LONGEST_WORD
    return [word[start : start + _LONGEST_WORD] for start in range(0, end, _LONGEST_WORD)]


def unit(vectors: Floats, length: float = 1) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors * (length / np.maximum(lengths, 1e-12))[:, None])


def cosines_to(right: Floats) -> Callable[[Floats], Floats]:
    """Gives the cosines of some vectors to these, as left x right."""
    rounded = np.ascontiguousarray(_rounded(right).T / _STEPS**2)
    return lambda left: np.asarray(_rounded(left) @ rounded)


def _rounded(vectors: Floats) -> Floats:
    scaled = unit(vectors, _STEPS)
    return np.asarray(np.rint(scaled, out=scaled))
