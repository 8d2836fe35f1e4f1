"""What raw text costs to score, and what unlabelled texts and embeddings add, on GoEmotions."""

import argparse
import time
from pathlib import Path

import numpy as np
from efficiency_data import read
from sklearn.feature_extraction.text import HashingVectorizer
from threadpoolctl import threadpool_limits

from askwise.evaluation.measures import micro_f1
from askwise.service import ActiveLearner

ANSWERS, UNLABELLED, POOL, SEEDS = 1000, 10_000, 1000, 10


def taught(train, seed=0, answers=ANSWERS, unlabelled=UNLABELLED, **choices):
    """A learner that saw some texts pass, and was then taught others."""
    order = np.random.default_rng(seed).permutation(len(train.Y))
    labels = [f"label {number}" for number in range(train.Y.shape[1])]
    learner = ActiveLearner(labels, budget="1 total", strategy="random", **choices)
    for start in range(answers, answers + unlabelled, POOL):
        pool = order[start : start + POOL]
        learner.query(train.take(pool).X, ids=pool.tolist())
    rows = train.take(order[:answers])
    learner.teach(order[:answers].tolist(), rows.Y, X=rows.X)
    return learner


def rate(work, texts):
    start = time.process_time()
    work(texts)
    return len(texts) / (time.process_time() - start)


def speed(train, test):
    learner, peer = taught(train), HashingVectorizer()
    rates = [(rate(learner.predict_proba, test.X), rate(peer.transform, test.X)) for _ in range(7)]
    ours, theirs = np.median(rates, axis=0)
    print(f"predict_proba: {ours:,.0f} texts a CPU second after {ANSWERS:,} answers")
    print(f"HashingVectorizer alone: {theirs:,.0f}; ratio {ours / theirs:.2f}")


def surveys(train, test):
    for answers in (50, 200, ANSWERS, 5000):
        scores = [
            [
                micro_f1(test.Y, taught(train, seed, answers, n).predict(test.X))
                for n in (0, UNLABELLED)
            ]
            for seed in range(SEEDS)
        ]
        without, after = np.mean(scores, axis=0)
        print(f"{answers:,} random answers: micro-F1 {without:.3f}, or {after:.3f} after a survey")


def embeddings(train, test):
    test = test.take(np.arange(2000))

    def measured(seed, answers):
        plain, embedded = (taught(train, seed, answers, embedding=on) for on in (False, True))
        texts_a_second = rate(embedded.predict_proba, test.X)
        before, after = (micro_f1(test.Y, each.predict(test.X)) for each in (plain, embedded))
        return texts_a_second, before, after

    for answers in (200, ANSWERS):
        texts_a_second, before, after = np.mean([measured(s, answers) for s in range(SEEDS)], 0)
        print(
            f"{answers:,} random answers: micro-F1 {before:.3f} with words, {after:.3f} with "
            f"embeddings beside them, at {texts_a_second:,.0f} texts a CPU second"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds goemotions_train.tsv.gz and its test file")
    parser.add_argument("--embeddings", action="store_true", help="needs the embeddings extra")
    parser.add_argument("--surveys", action="store_true", help="what unlabelled texts add")
    args = parser.parse_args()
    train, test = (read(args.folder, "goemotions", part) for part in ("train", "test"))
    with threadpool_limits(1):
        (embeddings if args.embeddings else surveys if args.surveys else speed)(train, test)


if __name__ == "__main__":
    main()
