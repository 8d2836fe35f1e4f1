"""What the process remembers of words must never show in a result."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution
from zlib import crc32

import numpy as np
import pytest
from tokenizers import Tokenizer

from askwise.models.features import WORDS
from askwise.models.features.features import HASHED_WIDTH
from askwise.models.features.hashing import hash_rows, spaced, whole_words, words
from askwise.models.features.vocabulary import Occurrences, Vocabulary
from askwise.service import ActiveLearner
from askwise.service.pipeline.word_tables import built_in_table

ODD = [
    "",
    "...",
    "why?!",
    "a\x00b\x01c\x1fd",
    "Straße café",
    "我要退款 ok",
    "\u2581 👍👍",
    "x" * 99,
]


def made_up(seed, count=300):
    """Words of every length, many of which differ only in their last letter."""
    rng = np.random.default_rng(seed)
    known = [f"{'refundingcrashesagain'[: n % 21]}{n // 21}" for n in range(3000)] + ODD
    return [" ".join(rng.choice(known, rng.integers(30))) for _ in range(count)]


@pytest.fixture(params=["usual", "cramped"])
def room(request, monkeypatch):
    if request.param == "cramped":
        monkeypatch.setattr("askwise.models.features.vocabulary._MOST_WORDS", 50)
        monkeypatch.setattr("askwise.models.features.vocabulary._SLOT_BITS", 4)
    monkeypatch.setattr(Vocabulary, "latest", Vocabulary())


def test_known_and_new_words_are_numbered_and_hashed_as_each_alone(room):
    for texts in (made_up(0), made_up(0), made_up(1), ODD):
        found, block = Occurrences.of(map(spaced, texts)), hash_rows([], texts).blocks[WORDS]
        for row, text in enumerate(texts):
            assert found.words(found.between(row, row + 1).numbers) == whole_words(text)
            counts = Counter(crc32(word.encode()) % HASHED_WIDTH for word in words(text))
            cells = slice(*block.indptr[row : row + 2])
            given = zip(block.indices[cells], block.data[cells], strict=True)
            assert list(given) == sorted(counts.items())


def test_threads_get_the_label_priors_that_a_fresh_process_gives(room):
    def priors(seed):
        return meaning.read(hash_rows([], made_up(seed)))[1]

    meaning = ActiveLearner(["refund", "crash 7"])._trained.lessons.meaning
    with ThreadPoolExecutor(3) as threads:
        together = list(threads.map(priors, range(6)))
    for seed, found in enumerate(together):
        Vocabulary.latest = Vocabulary()
        np.testing.assert_array_equal(found, priors(seed))


def test_words_that_never_recur_are_not_kept_for_ever():
    for batch in range(30):
        hash_rows([], [f"{batch}x{row}" + "y" * 1000 for row in range(200)])
    assert sum(map(len, Vocabulary.latest)) < 3_000_000


def test_the_built_in_table_spells_words_as_its_whole_tokenizer_does():
    file = "wordllama/tokenizers/l2_supercat_tokenizer_config.json"
    whole = Tokenizer.from_file(str(distribution("wordllama").locate_file(file)))
    for word in whole_words(" ".join(made_up(0, 20) + ODD)):
        assert built_in_table().tokens(word) == whole.encode(word, add_special_tokens=False).ids
