"""Text into words, in any script, and names and words into column numbers by a hash."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any
from zlib import crc32

import numpy as np
import scipy.sparse as sp

from askwise.models.features.features import (
    HASHED_WIDTH,
    NAMED,
    WORDS,
    Features,
    Floats,
    Ints,
    Matrix,
    unchecked_csr,
)
from askwise.models.features.vocabulary import Memo, Occurrences, SplitTexts

# A word of letters is cut to this many, which joins its inflections in most languages.
_STEM = 5
# For `bytes.translate`, which is several times as fast as a regular expression.
_SPACED = re.sub(rb"[^\w?!\x80-\xff]", b" ", bytes(range(256))).lower()
_CASE_BREAK = re.compile(r"[_-]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Thai to Tibetan, Myanmar, Khmer, kana, Han and Hangul, whose words have no spaces between them
# or take their particles without one.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U0003ffff"
)
_ANY_UNSPACED = re.compile(f"[{_UNSPACED}]")
_PLAIN_WORD = re.compile(r"\w+(?:'[A-Za-z]+)*|[?!]")


def folded(text: str) -> str:
    """One spelling for all that differ only in letter case or in Unicode form."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    """Words, `?`, `!` and symbols such as emoji; for unspaced scripts, letters and their pairs."""
    found = whole_words(text)
    if not text.isascii() and has_unspaced(found):
        found = [piece for word in found for piece in pieces_of(word)]
    return stems(found)


def stems(uncut: Iterable[str]) -> list[str]:
    return [word[:_STEM] if word.isalpha() else word for word in uncut]


def has_unspaced(found: Iterable[str]) -> bool:
    joined = "".join(found)
    return not joined.isascii() and bool(_ANY_UNSPACED.search(joined))


def pieces_of(word: str) -> list[str]:
    """The letters and their pairs in a run of an unspaced script. Any other word stays whole."""
    return [*word, *map(str.__add__, word, word[1:])] if _ANY_UNSPACED.match(word) else [word]


def whole_words(text: str) -> list[str]:
    """As `words`, but uncut, to be looked up. A run of an unspaced script stays in one piece."""
    return spaced(text).decode().split()


def spaced(text: str) -> bytes:
    """The whole words in UTF-8, with spaces between them."""
    plain = text.isascii()
    encoded = (text if plain else folded(text)).encode(errors="ignore")
    encoded = encoded.translate(_SPACED).replace(b"?", b" ? ").replace(b"!", b" ! ")
    if plain:
        return encoded
    find, pieces = _any_token().findall, encoded.split()
    return b" ".join(
        [each if each.isascii() else " ".join(find(each.decode())).encode() for each in pieces]
    )


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the words stand, with "don't" as one. In unspaced scripts, each pair of letters."""
    for match in (_PLAIN_WORD if text.isascii() else _any_word()).finditer(text):
        start, end = match.span()
        if end - start > 2 and _ANY_UNSPACED.match(text, start):
            yield from ((at, at + 2) for at in range(start, end - 1))
        else:
            yield start, end


def name_as_words(name: str) -> str:
    """Splits snake_case, kebab-case and camelCase."""
    return " ".join(_CASE_BREAK.sub(" ", name).split())


@cache
def _any_token() -> re.Pattern[str]:
    # Python's \w leaves out combining marks, which would split Hindi or Tamil at every vowel.
    marks, symbols = _ranges("Mn", "Mc"), _ranges("So")
    word = rf"[^\W{_UNSPACED}](?:[^\W{_UNSPACED}]|[{marks}])*+"
    return re.compile(rf"[{_UNSPACED}]+|{word}|[{symbols}]")


@cache
def _any_word() -> re.Pattern[str]:
    return re.compile(rf"(?:{_any_token().pattern})(?:['\u2019][A-Za-z]+)*|[?!\uff1f\uff01]")


def _ranges(*categories: str) -> str:
    runs = groupby(map(chr, range(0x80, 0x1FB00)), lambda c: unicodedata.category(c) in categories)
    return "".join(f"{run[0]}-{run[-1]}" for wanted, signs in runs if wanted and (run := [*signs]))


_LONGEST_CATEGORY = 3  # in words; a longer string is prose
LONGEST_NAME = 60  # in characters, for scripts without spaces
_LONGEST_PREFIX = 256  # in characters; a longer one is hashed once, not for each item under it


def hash_rows(named: Sequence[Mapping[str, Any] | None], texts: Sequence[str | None]) -> Features:
    """Rows given as name-to-value objects, as text, or as both."""
    blocks = {}
    prose = [text or "" for text in texts]
    if any(named):
        names, starts = [], [0]
        values: list[float] = []
        for row, features in enumerate(named):
            passages = [prose[row]]
            for name, value in _flatten(features or {}, "", 0):
                if isinstance(value, str):
                    passages.append(value)
                else:
                    names.append(name)
                    values.append(value)
            prose[row] = "\n".join(passages)
            starts.append(len(names))
        columns = np.array(names, dtype=np.uint32) % HASHED_WIDTH
        blocks[NAMED] = _summed(np.array(values, dtype=np.float64), columns, np.array(starts))
    if not any(prose):
        return Features(len(prose), blocks)
    words = Occurrences.of(map(spaced, prose))
    return Features(len(prose), {**blocks, WORDS: _counted(words)}, SplitTexts(prose, words))


def is_prose(value: str) -> bool:
    """Whether a named string is read as words, and not as one category."""
    return len(value) > LONGEST_NAME or len(folded(value).split()) > _LONGEST_CATEGORY


def _flatten(
    features: Mapping[str, Any], prefix: str, start: int
) -> Iterator[tuple[int, float | str]]:
    """Numbers by their dotted names, categories and tags as `name=value`, and prose as it is.

    Each name comes as its hash. `start` is the hash of whatever stands before `prefix`.
    """
    for key, value in features.items():
        name = prefix + folded(key)
        if isinstance(value, bool):
            yield crc32(f"{name}={value}".lower().encode(), start), 1.0
        elif isinstance(value, int | float):
            yield crc32(name.encode(), start), value
        elif isinstance(value, str):
            if is_prose(value):
                yield 0, value
            elif parts := folded(value).split():
                yield crc32(f"{name}={' '.join(parts)}".encode(), start), 1.0
        elif isinstance(value, Mapping | list):
            before = start
            if len(name) > _LONGEST_PREFIX:
                name, before = "", crc32(name.encode(), start)
            if isinstance(value, Mapping):
                yield from _flatten(value, f"{name}.", before)
                continue
            for place, item in enumerate(value):
                unordered = isinstance(item, str | Mapping)
                yield from _flatten({name if unordered else f"{name}.{place}": item}, "", before)


_COLUMNS = Memo(np.int64)


def _columns(words: Occurrences) -> Ints:
    """Of each word's stem. That of a run in an unspaced script has its bits inverted."""

    def hashed(numbers: Ints) -> Ints:
        new = words.words(numbers)
        columns = np.fromiter(map(crc32, map(str.encode, stems(new))), np.int64) % HASHED_WIDTH
        if has_unspaced(new):
            columns[[bool(_ANY_UNSPACED.match(word)) for word in new]] ^= -1
        return columns

    return _COLUMNS.rows(words, hashed).take(words.numbers)


def _counted(words: Occurrences) -> Matrix:
    rows, columns = words.rows(), _columns(words)
    if np.count_nonzero(runs := columns < 0):
        unspaced = words.words(words.numbers[runs])
        pieces = Occurrences.of(" ".join(pieces_of(run)).encode() for run in unspaced)
        rows = np.append(rows[~runs], rows[runs][pieces.rows()])
        columns = np.append(columns[~runs], ~_columns(pieces))
    # One sort of all cells is several times as fast as SciPy's sort of each row.
    cells = rows * HASHED_WIDTH + columns
    cells.sort()
    is_bound = np.ones(len(cells) + 1, bool)
    np.not_equal(cells[1:], cells[:-1], out=is_bound[1:-1])
    [bounds] = is_bound.nonzero()
    cells, counts = cells.take(bounds[:-1]), (bounds[1:] - bounds[:-1]).astype(np.float32)
    starts = cells.searchsorted(np.arange(len(words.starts)) * HASHED_WIDTH)
    block = unchecked_csr(counts, cells & (HASHED_WIDTH - 1), starts, HASHED_WIDTH)
    block.has_canonical_format = True
    return block


def _summed(values: Floats, columns: Ints, starts: Ints) -> Matrix:
    entries = (values, columns.astype(np.int32), starts.astype(np.int32))
    block = sp.csr_array(entries, shape=(len(starts) - 1, HASHED_WIDTH))
    block.sum_duplicates()
    return block
