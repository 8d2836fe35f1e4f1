"""A model in a process of its own, so that another release's or fastText can be timed too.

The first line of the input holds the labels, the settings (or "fasttext"), the answers and the
texts a call as JSON. Each later line is a pool of texts, and the reply is the CPU seconds that
scoring it took.
"""

import json
import re
import sys
import time
from tempfile import NamedTemporaryFile


def askwise(labels, settings, X, Y):
    from threadpoolctl import threadpool_limits

    from askwise.service import ActiveLearner

    threadpool_limits(1)
    learner = ActiveLearner(labels, **settings)
    learner.teach(range(len(X)), Y, X)
    return list, learner.predict_proba


def fasttext(X, Y):
    """As its tutorial has it for several labels. Preparing the texts is not timed."""
    from fasttext import train_supervised

    def prepared(texts):
        return [" ".join(re.findall(r"\w+|[?!]", text.lower())) for text in texts]

    with NamedTemporaryFile("w", encoding="utf-8") as file:
        for text, answer in zip(prepared(X), Y, strict=True):
            print(*(f"__label__{at}" for at, y in enumerate(answer) if y), text, file=file)
        file.flush()
        settings = {"lr": 0.5, "epoch": 25, "wordNgrams": 2, "bucket": 200_000, "dim": 50}
        model = train_supervised(file.name, loss="ova", thread=1, verbose=0, **settings)
    return prepared, lambda texts: model.predict(texts, k=-1)


def main():
    labels, settings, X, Y, a_call = json.loads(input())
    prepared, score = fasttext(X, Y) if settings == "fasttext" else askwise(labels, settings, X, Y)
    for pool in map(prepared, map(json.loads, sys.stdin)):
        start = time.process_time()
        for first in range(0, len(pool), a_call):
            score(pool[first : first + a_call])
        print(time.process_time() - start, flush=True)


if __name__ == "__main__":
    main()
