"""The labelled sets that label efficiency is measured on."""

import gzip
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from askwise.evaluation.protocols import take
from askwise.service.files import load_dataset

PAPER_SETS = (
    *("bibtex", "cal500", "corel16k", "corel5k", "emotions", "enron", "llog"),
    *("medical", "ohsumed", "scene", "slashdot", "tmc2007", "yeast"),
)
SCARCE_SETS = ("bibtex", "goemotions", "ohsumed", "tmc2007")
GOEMOTIONS_LABELS = 28
POOLS = 20
LONG_ANSWERS = 2400


@dataclass(frozen=True)
class Rows:
    X: Any
    Y: np.ndarray

    def take(self, rows):
        return Rows(take(self.X, rows), self.Y[rows])


def find(folder, name):
    for path in sorted(folder.rglob(name)):
        return path
    raise SystemExit(f"there is no {name} under {folder}")


@lru_cache(maxsize=1)
def read(folder, name, part="train"):
    if name != "goemotions":
        data = load_dataset(find(folder, f"{name}.arff.gz"))
        return Rows(data.X, data.Y)
    with gzip.open(find(folder, f"goemotions_{part}.tsv.gz")) as file:
        cells = [line.decode().split("\t") for line in file]
    Y = np.zeros((len(cells), GOEMOTIONS_LABELS))
    for row, (_, labels, _) in zip(Y, cells, strict=True):
        row[[int(label) for label in labels.split(",")]] = 1
    return Rows([text for text, _, _ in cells], Y)


def distinct(rows):
    """A repeated row could be in both the stream and the test, which rewards memorising."""
    X = rows.X
    if sp.issparse(X):
        X = map(np.ndarray.tobytes, np.split(X.indices + X.data * 1j, X.indptr[1:-1]))
    elif isinstance(X, np.ndarray):
        X = map(np.ndarray.tobytes, X)
    return np.array(sorted({key: row for row, key in enumerate(X)}.values()))


def split(rows, seed, scarce, long=False):
    """The held-out rows, the stream and its budget."""
    order = np.random.default_rng(seed).permutation(distinct(rows))
    held = min(len(order) // 3, 1500)
    most = 20_000 if scarce or long else 4000
    test, stream = rows.take(order[:held]), rows.take(order[held:][:most])
    if long:
        return test, stream, min(round(LONG_ANSWERS / len(stream.Y), 3), 0.9)
    return test, stream, 0.02 if scarce else 0.1 if len(stream.Y) >= 2500 else 0.2
