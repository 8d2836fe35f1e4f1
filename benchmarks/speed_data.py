"""The rows of speed.py. It needs only NumPy, since the peers' Python reads them too."""

import json
from functools import cache
from pathlib import Path

import numpy as np

TAUGHT = 1000  # the answers of a model that is timed on something else


class Texts:
    """Endless and distinct: after the first pass, each text gains a word of another."""

    def __init__(self, labels, texts, answers):
        self.labels, self._texts, self._answers = labels, texts, answers

    def text(self, number):
        cycle, at = divmod(number, len(self._texts))
        other = self._texts[(at + cycle) % len(self._texts)].split() or [""]
        return f"{self._texts[at]} {other[-1]} {cycle}" if cycle else self._texts[at]

    def answer(self, number):
        return self._answers[int(number) % len(self._texts)]

    def rows(self, numbers):
        return list(map(self.text, numbers))


class Vectors:
    def __init__(self, labels, X, answers):
        self.labels, self._X, self._answers = labels, X, answers

    def answer(self, number):
        return self._answers[number % len(self._X)]

    def rows(self, numbers):
        return self._X[np.array(numbers) % len(self._X)]


def save(folder, name, labels, X, Y):
    """`X` is a list of texts or a dense matrix."""
    answers = [[labels[at] for at in np.flatnonzero(row)] for row in Y]
    if not (texts := X if isinstance(X, list) else None):
        np.save(folder / f"{name}.npy", X)
    (folder / f"{name}.json").write_text(json.dumps([labels, texts, answers]))


@cache
def saved(folder, name):
    labels, texts, answers = json.loads(Path(folder, f"{name}.json").read_text())
    if texts:
        return Texts(labels, texts, answers)
    return Vectors(labels, np.load(Path(folder, f"{name}.npy")), answers)


def oracle(query):
    """For `askwise label --oracle`, which runs in a folder beside the data."""
    return saved("..", "intents").answer(query["id"])


def first_label(query):
    return oracle(query)[:1] or None
