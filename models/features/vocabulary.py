"""Texts as the numbers of their words, so that what a word needs is worked out only once.

The numbers depend on what the process has read before, so no result may depend on their order.
Threads share all this without a lock: an entry is whole before anything points to it, and two
threads that write the same entry write the same value.
"""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MOST_WORDS, _MOST_CHARACTERS = 2**15, 2**21  # past either, a new vocabulary begins
_END = "\x01"  # of a text
_FEW_BYTES, _SLOT_BITS = 4096, 17
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MASKS = (np.tri(17, 16, -1, np.uint8) * 255).view("<u8")  # by a word's length


class Vocabulary(dict[str, int]):
    """Numbers each word when it is first looked up."""

    latest: "Vocabulary"

    def __init__(self) -> None:
        super().__init__({_END: 0})
        self.words, self.characters, self._unused = {0: _END}, 0, count(1)
        # A hash table that NumPy can search: slots hold numbers, and keys a word's two halves.
        self._slots = np.zeros(2**_SLOT_BITS, np.int32)
        self._keys = np.zeros((2 * _MOST_WORDS, 2), np.uint64)
        self._keys[0, 0] = ord(_END)

    def __missing__(self, word: str) -> int:
        number = next(self._unused)
        self.words[number] = word
        self.characters += len(word)
        return self.setdefault(word, number)

    def numbers(self, spaced: bytes) -> NDArray[Any]:
        """Of the words in UTF-8, which have a space on either side.

        A string for each word would cost more than the model, so known ones are found as integers.
        """
        if len(spaced) < _FEW_BYTES:
            return self._looked_up(spaced)
        padded = spaced + bytes(16)
        in_word = np.frombuffer(spaced, np.uint8) != ord(" ")
        [edges] = (in_word[1:] != in_word[:-1]).nonzero()
        starts, lengths = edges[::2] + 1, edges[1::2] - edges[::2]
        from_each_byte = np.ndarray(len(spaced), "V16", padded, strides=(1,))
        halves = from_each_byte[starts].view("<u8").reshape(-1, 2)
        halves &= _MASKS.take(lengths, axis=0, mode="clip")
        slots = ((halves[:, 0] * _MIXER + halves[:, 1]) * _MIXER >> 64 - _SLOT_BITS).view(np.int64)
        numbers: NDArray[Any] = self._slots.take(slots).astype(np.intp)
        differs = self._keys.take(numbers, axis=0) != halves
        [others] = (differs.view(np.uint16).ravel() != 0).nonzero()
        sizes = lengths[others] + 1
        letters = (starts[others] + sizes - sizes.cumsum()).repeat(sizes) + np.arange(sizes.sum())
        found = self._looked_up(np.frombuffer(spaced, np.uint8).take(letters).tobytes())
        # The first word keeps a slot, as it is likely the commoner. A long one has no whole key.
        new = others[(numbers[others] == 0) & (sizes <= 16) & (found < len(self._keys))][::-1]
        numbers[others] = found
        self._keys[numbers[new]] = halves[new]
        self._slots[slots[new]] = numbers[new]
        return numbers

    def _looked_up(self, spaced: bytes) -> NDArray[Any]:
        words = spaced.decode().split()
        return np.fromiter(map(self.__getitem__, words), np.intp, len(words))

    @staticmethod
    def with_room() -> "Vocabulary":
        latest = Vocabulary.latest
        if len(latest) > _MOST_WORDS or latest.characters > _MOST_CHARACTERS:
            latest = Vocabulary.latest = Vocabulary()
        return latest


Vocabulary.latest = Vocabulary()


class Occurrences(NamedTuple):
    vocabulary: Vocabulary
    numbers: NDArray[Any]  # of each word of each text
    starts: NDArray[Any]  # where each text's numbers begin, and then their end

    @staticmethod
    def of(texts: Iterable[bytes]) -> "Occurrences":
        """Each text is its words in UTF-8, with spaces between them and no control character."""
        vocabulary = Vocabulary.with_room()
        numbers = vocabulary.numbers(f" {_END} ".encode().join([b"", *texts, b""]))
        is_end = numbers == 0
        [ends] = is_end.nonzero()
        return Occurrences(vocabulary, numbers[~is_end], ends - np.arange(len(ends)))

    def rows(self) -> NDArray[Any]:
        """The text that each word stands in."""
        return np.arange(len(self.starts) - 1).repeat(self.starts[1:] - self.starts[:-1])

    def words(self, numbers: NDArray[Any]) -> list[str]:
        return list(map(self.vocabulary.words.__getitem__, numbers.tolist()))

    def between(self, first: int, end: int) -> "Occurrences":
        """Of the texts from `first` up to `end`."""
        starts = self.starts[first : end + 1]
        numbers = self.numbers[starts[0] : starts[-1]]
        return Occurrences(self.vocabulary, numbers, starts - starts[0])


class Memo:
    """A row of an array for each word of a vocabulary, filled in when the word first occurs."""

    def __init__(self, dtype: Any, *shape: int) -> None:
        self._nothing = np.zeros(0, bool), np.zeros((0, *shape), dtype)
        self._known: tuple[Vocabulary | None, NDArray[Any], NDArray[Any]] = None, *self._nothing

    def rows(self, words: Occurrences, work_out: Callable[[NDArray[Any]], Any]) -> NDArray[Any]:
        """By the words' numbers. `work_out` gives the rows for some numbers."""
        vocabulary, filled, rows = self._known
        if vocabulary is not words.vocabulary:
            filled, rows = self._nothing
        elif np.count_nonzero(filled.take(words.numbers, mode="clip")) == len(words.numbers):
            return rows  # the last row is never filled, so no number was beyond it
        if len(filled) <= (last := int(words.numbers.max(initial=0)) + 1):
            size = max(last + last // 4, 2 * _MOST_WORDS)  # untouched pages take no memory
            filled, rows = _grown(filled, size), _grown(rows, size)
            self._known = words.vocabulary, filled, rows
        if len(new := words.numbers[~filled.take(words.numbers)]):
            new = np.fromiter(set(new.tolist()), np.intp)
            rows[new] = work_out(new)
            filled[new] = True
        return rows


def _grown(rows: NDArray[Any], length: int) -> NDArray[Any]:
    more = np.zeros((length, *rows.shape[1:]), rows.dtype)
    more[: len(rows)] = rows
    return more


class SplitTexts(list[str]):
    """Texts that bring their whole words along, so that word vectors need not find them again."""

    def __init__(self, texts: Iterable[str], words: Occurrences) -> None:
        super().__init__(texts)
        self.words = words

    def between(self, first: int, end: int) -> "SplitTexts":
        return SplitTexts(self[first:end], self.words.between(first, end))
