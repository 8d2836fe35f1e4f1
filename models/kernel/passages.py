"""Scoring a long text by its passages, so that the rest of it does not drown the one that decides.

The regression and the calibration know texts of the length that was taught. So only a text far
longer than that is cut, and a model that was taught long documents reads them whole.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import WORDS, Features, Floats, Ints
from askwise.models.features.hashing import hash_rows

_LONG = 4  # times the usual length
_NEVER_LONG, _SHORTEST_PASSAGE = 300, 20  # in characters
_MOST_PASSAGES = 256  # of one text, roughly; beyond that they grow
_PASSAGES_AT_ONCE = 1024


def usual_length(texts: Sequence[str]) -> float | None:
    """The median in characters, if there is any text."""
    lengths = [len(text) for text in texts if text.strip()]
    return float(np.median(lengths)) if lengths else None


def by_passages(
    predict: Callable[[Features], Prediction],
    features: Features,
    usual: float | None,
    thresholds: Floats,
) -> Prediction:
    """Each label of a long text goes by its best passage, or by the whole if that is better."""
    whole, texts = predict(features), features.texts
    long = max(_LONG * (usual or 0), _NEVER_LONG)
    if usual is None or max(map(len, texts), default=0) <= long:
        return whole
    cut = [_passages(text, usual) if len(text) > long else [] for text in texts]
    counts = np.array([len(each) for each in cut])
    passages, owners = list(chain.from_iterable(cut)), np.repeat(np.arange(len(cut)), counts)
    best, decided = whole.probabilities, whole.decisions
    for start in range(0, len(passages), _PASSAGES_AT_ONCE):
        some = slice(start, start + _PASSAGES_AT_ONCE)
        found = predict(_in_place_of_texts(features, owners[some], passages[some]))
        rows, firsts = np.unique(owners[some], return_index=True)
        best[rows] = np.maximum(best[rows], np.maximum.reduceat(found.probabilities, firsts))
        decided[rows] |= np.logical_or.reduceat(found.decisions, firsts)
    rows = np.flatnonzero(counts)
    # Of many passages, some look right by chance. So the odds are divided by their number's root.
    best[rows] /= best[rows] + (1 - best[rows]) * np.sqrt(counts[rows, None])
    return Prediction(best, decided & (best > thresholds))


def _in_place_of_texts(features: Features, rows: Ints, passages: list[str]) -> Features:
    """A passage keeps its row's other features, even the embedding: its own would cost too much."""
    read = hash_rows([None] * len(passages), passages)
    others = {name: block[rows] for name, block in features.blocks.items() if name != WORDS}
    return replace(read, blocks={**others, **read.blocks})


def _passages(text: str, usual: float) -> list[str]:
    """Each runs to a sentence's end. Blanking a word moves no distant cut, as reasons need."""
    least = max(int(usual / 2), _SHORTEST_PASSAGE, len(text) // _MOST_PASSAGES)
    within = r"[^.?!\n\u0964\u3002\uff01\uff1f]*+"
    to_end = rf"{within}(?:[.?!](?!\s){within})*+.?"
    passages = []
    for run in re.findall(rf".{{{least}}}{to_end}|.+", text, re.DOTALL):
        # Where no end is near, it is cut at even steps, by a space if there is one.
        steps = range(4 * least, len(run), 4 * least) if len(run) > 8 * least else ()
        cuts = [run.rfind(" ", at - least, at) + 1 or at for at in steps]
        passages += [run[start:stop] for start, stop in pairwise([0, *cuts, len(run)])]
    return passages
