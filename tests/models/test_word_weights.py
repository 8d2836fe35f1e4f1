import numpy as np

from askwise.models import Features
from askwise.models.features import WORDS
from askwise.models.features.hashing import hash_rows
from askwise.models.kernel.tuning import word_weights
from support.chat import comments


def hashed(texts):
    return hash_rows([None] * len(texts), texts)


def test_rows_without_text_have_none():
    assert [len(each) for each in word_weights(Features.of(np.ones((3, 2))))] == [0, 0]


def test_the_words_of_short_texts_weigh_more():
    weights = dict(zip(*word_weights(hashed(comments(2000)[0])), strict=True))
    telling, filler = hashed(["glad3", "f3"]).blocks[WORDS].indices
    assert weights[telling] > 2 * weights[filler]


def test_texts_of_one_length_weigh_all_words_alike():
    np.testing.assert_allclose(word_weights(hashed(["a b", "a c", "b d"] * 20))[1], 1)
