"""The scale of the rows that the first queries are chosen from."""

import numpy as np

from askwise.models.features import WORDS, Features, Floats, Ints
from askwise.models.features.scaling import Scaler

_LENGTH_OFFSET = 2  # in words, so that texts of one or two do not outweigh all others
_USUAL_TEXTS = 10  # imagined for each word, so that a rare one stays near the usual weight
_STEEPNESS = 3.5
_MOST_BREVITY = 0.25


def first_scaler(features: Features) -> Scaler:
    """Before any answer, only the rows themselves tell which of their words say most."""
    return Scaler.fit(features, markers=True).weighing_words(*word_weights(features))


def word_weights(features: Features) -> tuple[Ints, Floats]:
    """The words, and a factor for each: above 1 where its texts are shorter than most words'.

    Grammar grows with a text, but what the text is about has to be said even in a short one.
    """
    if (block := features.blocks.get(WORDS)) is None or not block.nnz:
        return np.zeros(0, dtype=np.int64), np.zeros(0)
    sizes = np.diff(block.indptr)
    words, places = np.unique(block.indices.astype(np.int64), return_inverse=True)
    counts = np.bincount(places)
    lengths = np.bincount(places, np.repeat(np.log(sizes + _LENGTH_OFFSET), sizes)) / counts
    brevity = np.average(lengths, weights=counts) - lengths
    brevity *= counts / (counts + _USUAL_TEXTS)
    return words, np.exp(_STEEPNESS * np.clip(brevity, -_MOST_BREVITY, _MOST_BREVITY))
