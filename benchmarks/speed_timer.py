"""The Python cases of speed.py, in a process that has some release of askwise, or the peers.

Each line of the input names a case and a size, and the reply is the CPU seconds that it took.
A case is a function that sets up, and returns the work to time. No text is scored twice, since
caches would flatter a second time.
"""

import json
import re
import sys
import time
from collections import defaultdict
from functools import cache, partial
from itertools import count, islice
from pathlib import Path

import numpy as np
from speed_data import TAUGHT, saved

AT_ONCE = 100
SPARSE = "bibtex"
data = partial(saved, "..")
_numbers = defaultdict(partial(count, TAUGHT))


def unseen(name, size):
    return list(islice(_numbers[name], size))


def in_calls(numbers):
    return [numbers[at : at + AT_ONCE] for at in range(0, len(numbers), AT_ONCE)]


def rows(name, numbers):
    if name != SPARSE:
        return data(name).rows(numbers)
    from scipy.sparse import csr_array

    return csr_array(data(name).rows(numbers))


def examples(name, numbers):
    return numbers, list(map(data(name).answer, numbers)), rows(name, numbers)


def new_learner(name, **settings):
    from askwise.service import ActiveLearner

    return ActiveLearner(data(name).labels, seed=0, **settings)


@cache
def taught(name, answers=TAUGHT):
    learner = new_learner(name, budget="5%", max_pending=1_000_000)
    learner.teach(*examples(name, range(answers)))
    learner.predict_proba(rows(name, range(AT_ONCE)))
    return learner


def predict(name, size):
    return partial(taught(name).predict_proba, rows(name, unseen(name, size)))


def predict_singly(name, size):
    learner, texts = taught(name), rows(name, unseen(name, size))
    return lambda: [learner.predict_proba([text]) for text in texts]


@cache
def _taught_frames(name):
    numbers, answers, _ = examples(name, range(TAUGHT))
    (learner := new_learner(name)).teach(numbers, answers, _frame(name, numbers))
    return learner


def _frame(name, numbers):
    from pandas import DataFrame

    kinds = [f"kind-{number % 7}" for number in numbers]
    return DataFrame({"text": rows(name, numbers), "kind": kinds, "age": np.array(numbers) % 90})


def predict_frame(name, size):
    return partial(_taught_frames(name).predict_proba, _frame(name, unseen(name, size)))


def query(name, size):
    learner, numbers = taught(name), unseen(name, size)
    learner.skip(learner.pending)
    return partial(learner.query, rows(name, numbers), numbers)


def teach(name, size):
    learner, calls = new_learner(name), [examples(name, each) for each in in_calls(range(size))]
    return lambda: [learner.teach(*each) for each in calls]


def label_until(name, size):
    learner, texts = new_learner(name, budget="100%"), rows(name, range(size))
    return partial(learner.label, texts, lambda ids: list(map(data(name).answer, ids)), "f1>=0.9")


def cascade(name, size):
    learner = new_learner(name, agreement=0.9)

    def work():
        for numbers in in_calls(range(size)):
            asked = learner.query(rows(name, numbers), numbers)
            learner.teach(asked, list(map(data(name).answer, asked)))

    return work


def evaluate(name, size):
    _, answers, texts = examples(name, unseen(name, size))
    return partial(taught(name).evaluate, texts, answers)


def explain(name, size):
    learner, texts = taught(name), rows(name, unseen(name, size))
    return lambda: list(map(learner.explain, texts))


def save_and_load(name, size):
    learner = taught(name, size)
    return lambda: (learner.save("saved.askwise"), learner.load("saved.askwise"))


def export(name, _):
    """Not a case: the commands need this file."""
    return partial(taught(name).save, "model.askwise")


def _plain(texts):
    return [" ".join(re.findall(r"\w+|[?!]", text.lower())) for text in texts]


@cache
def _fasttext(name):
    """As its tutorial has it for several labels."""
    from fasttext import train_supervised

    with Path("fasttext.txt").open("w", encoding="utf-8") as file:
        for number, text in enumerate(_plain(data(name).rows(range(TAUGHT)))):
            print(*(f"__label__{label}" for label in data(name).answer(number)), text, file=file)
    settings = {"loss": "ova", "lr": 0.5, "epoch": 25, "wordNgrams": 2, "bucket": 200_000}
    return train_supervised("fasttext.txt", dim=50, thread=1, verbose=0, **settings)


def fasttext(name, size):
    """It gives every label's probability. The texts are prepared for it beforehand."""
    return partial(_fasttext(name).predict, _plain(data(name).rows(unseen(name, size))), k=-1)


def fasttext_singly(name, size):
    model, texts = _fasttext(name), _plain(data(name).rows(unseen(name, size)))
    return lambda: [model.predict([text], k=-1) for text in texts]


@cache
def _line(name, number):
    """In the shortest form, with numbers as names, which need no hashing."""
    [row] = data(name).rows([number])
    cells = zip(np.flatnonzero(row).tolist(), row[row != 0].tolist(), strict=True)
    return "| " + " ".join(f"{at}" if x == 1 else f"{at}:{x:g}" for at, x in cells)


def _wabbit_lessons(name, size):
    from vowpalwabbit import Workspace

    labels = data(name).labels
    lessons = [
        f"{','.join(str(labels.index(each)) for each in data(name).answer(n))} {_line(name, n)}"
        for n in range(size)
    ]
    return Workspace(f"--multilabel_oaa {len(labels)} --loss_function logistic --quiet"), lessons


def wabbit_teach(name, size):
    model, lessons = _wabbit_lessons(name, size)
    return lambda: list(map(model.learn, lessons))


@cache
def _wabbit(name):
    model, lessons = _wabbit_lessons(name, TAUGHT)
    list(map(model.learn, lessons))
    return model


def wabbit(name, size):
    """It gives label sets only: asking for probabilities too would slow it."""
    model, lines = _wabbit(name), [_line(name, TAUGHT + n % TAUGHT) for n in range(size)]
    return lambda: list(map(model.predict, lines))


if __name__ == "__main__":
    for case, *arguments in map(json.loads, sys.stdin):
        work = globals()[case](*arguments)
        start = time.process_time()
        work()
        print(time.process_time() - start, flush=True)
