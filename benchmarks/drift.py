"""Five kinds of change in a stream: askwise with and without forgetting, beside River."""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from efficiency_data import Rows, distinct, read
from river import drift, linear_model, optim
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits

from askwise.evaluation.curves import Curve
from askwise.evaluation.measures import micro_f1
from askwise.evaluation.plots import Panel, curve_grid, picture, save
from askwise.evaluation.protocols import stream_rounds
from askwise.evaluation.report import markdown_table
from askwise.service import ActiveLearner

ROWS, HELD_OUT, BUDGET = 20_000, 1500, 0.05
HALF, STEP = ROWS // 2, 1000  # the model is scored once in STEP rows
GRADUAL_ROWS = 6000


def relabelled(stream, test, rng, change, spread=1):
    """The stream, and the test rows after a count of rows. The change takes `spread` rows."""

    def at(rows, seen):
        changed = rng.random(len(rows.Y)) < (seen - HALF) / spread + 0.5 * (spread > 1)
        return Rows(rows.X, np.where(changed[:, None], change(rows.Y), rows.Y))

    return at(stream, np.arange(1, ROWS + 1)), partial(at, test)


def rotate(Y):
    return np.roll(Y, 1, axis=1)


def commonest(Y, place=0):
    return np.argsort(-Y.sum(axis=0), kind="stable")[place]


def one_label(stream, test, rng):
    changed = np.arange(stream.Y.shape[1]) == commonest(stream.Y)
    return relabelled(stream, test, rng, lambda Y: np.where(changed, 1 - Y, Y))


def new_meaning(stream, test, rng):
    """The second commonest label comes to mean what the third does."""
    changed, other = np.arange(stream.Y.shape[1]) == commonest(stream.Y, 1), commonest(stream.Y, 2)
    return relabelled(stream, test, rng, lambda Y: np.where(changed, Y[:, [other]], Y))


def new_topic(stream, test, rng):
    """The largest of five clusters is kept out of the first half. No label changes its meaning."""
    X = TfidfTransformer().fit_transform(sp.vstack([stream.X, test.X]))
    clusters = KMeans(5, n_init=1, max_iter=20, random_state=0).fit_predict(X)
    new = clusters == np.bincount(clusters).argmax()
    first, second = np.split(np.argsort(new[:ROWS], kind="stable"), 2)
    familiar = test.take(np.flatnonzero(~new[ROWS:]))
    ordered = stream.take(np.concatenate([first, rng.permutation(second)]))
    return ordered, lambda seen: familiar if seen <= HALF else test


class RiverRetraining:
    """A logistic regression a label, each retrained when its own detector rings. Random queries."""

    def __init__(self, labels, budget, seed, X):
        model = linear_model.LogisticRegression(optim.AdaGrad(0.1))
        self.models = [drift.DriftRetrainingClassifier(model.clone()) for _ in labels]
        self.X, self.budget, self.rng = X, budget, np.random.default_rng([seed, 1])

    def query(self, X, ids):
        return self.rng.choice(ids, round(self.budget * len(ids)), replace=False).tolist()

    def teach(self, ids, Y):
        for row, truth in zip(self.X[ids], Y, strict=True):
            x = dict(zip(row.indices.tolist(), row.data.tolist(), strict=True))
            for model, applies in zip(self.models, truth, strict=True):
                model.learn_one(x, bool(applies))

    def predict(self, X):
        """What `predict_one` gives, for all rows at once."""
        weights = np.zeros((X.shape[1], len(self.models)))
        for column, wrapper in zip(weights.T, self.models, strict=True):
            learned = wrapper.model.weights
            column[list(learned)] = list(learned.values())
        return X @ weights + [wrapper.model.intercept for wrapper in self.models] > 0


def askwise(labels, budget, seed, X, **settings):
    return ActiveLearner(labels, budget, seed, **settings)


CHANGES = {
    "abrupt": partial(relabelled, change=rotate),
    "gradual": partial(relabelled, change=rotate, spread=GRADUAL_ROWS),
    "one label": one_label,
    "new meaning": new_meaning,
    "new topic": new_topic,
}
CHANGED_PLACE = {"one label": 0, "new meaning": 1}  # among the labels, commonest first
CONTENDERS = {
    "drift on": askwise,
    "label drift off": partial(askwise, label_drift=False),
    "drift off": partial(askwise, drift=False),
    "window of 300": partial(askwise, drift=False, window=300),
    "River": RiverRetraining,
}


def run(rows, change, contender, seed, pool, delay):
    """Answers with micro-F1 and the changed label's F1, and the changes that askwise found."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(distinct(rows))
    test, stream = rows.take(order[:HELD_OUT]), rows.take(order[HELD_OUT:][:ROWS])
    label = [commonest(stream.Y, CHANGED_PLACE.get(change, 0))]
    stream, test_at = CHANGES[change](stream, test, rng)
    labels = [f"label {number}" for number in range(rows.Y.shape[1])]
    learner, curve = CONTENDERS[contender](labels, BUDGET, seed, stream.X), []
    for answers in stream_rounds(learner, stream.X, stream.Y, np.arange(ROWS), pool, delay):
        if answers >= (len(curve) + 1) * STEP * BUDGET:
            test = test_at(round(answers / BUDGET))
            predicted = learner.predict(test.X)
            own = micro_f1(test.Y[:, label], predicted[:, label])
            curve.append((answers, micro_f1(test.Y, predicted), own))
    return curve, changes_found(learner._ledger) if contender == "drift on" else []


def changes_found(ledger):
    whole = [f"{each.row} at {each.found_at}" for each in ledger.drifts]
    single = ledger.forgetting.label_changes
    return whole + [f"label {each.label}: {each.row} at {each.found_at}" for each in single]


def label_row(change, contender, runs):
    scores = np.array([curve for curve, _ in runs])[:, HALF // STEP - 1 :, 2]
    since = scores[:, 1:].mean(axis=1)
    return [
        *(change, contender),
        *(f"{each:.3f}" for each in scores.mean(axis=0)[::2]),
        ", ".join(f"{each:.2f}" for each in since),
    ]


def table_row(change, contender, runs):
    scores = np.array([curve for curve, _ in runs])[:, :, 1]
    before, since, end = scores[:, HALF // STEP - 1], scores[:, HALF // STEP :], scores[:, -1]
    if change == "gradual":
        before = scores[:, (HALF - GRADUAL_ROWS // 2) // STEP - 1]
    found = "; ".join(", ".join(changes) or "none" for _, changes in runs)
    return [
        *(change, contender),
        *(f"{each.mean():.3f}" for each in (before, since, end)),
        ", ".join(f"{ratio:.2f}" for ratio in end / before),
        found if contender == "drift on" else "",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tmc2007.arff.gz")
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--pool", type=int, default=500, choices=[20, 100, 500, 1000])
    parser.add_argument("--delay", type=int, default=0, help="rows between query and answer")
    parser.add_argument("--out", type=Path, default=Path("results"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    rows, panels = read(args.folder, "tmc2007"), []
    table = [["change", "learner", "before", "second half", "end", "end / before", "changes found"]]
    later = [f"{round(rows * BUDGET)} later" for rows in range(2 * STEP, HALF + 1, 2 * STEP)]
    label_table = [["change", "learner", "the label's F1 before", *later, "second half"]]
    for change in args.changes:
        curves = []
        for who in args.contenders:
            runs = [run(rows, change, who, seed, args.pool, args.delay) for seed in args.seeds]
            table.append(table_row(change, who, runs))
            print(*table[-1], file=sys.stderr)
            if change in CHANGED_PLACE:
                label_table.append(label_row(change, who, runs))
                print(*label_table[-1], file=sys.stderr)
            mean = np.mean([curve for curve, _ in runs], axis=0)
            curves.append(Curve(who, mean[:, 0].astype(int), mean[None, :, 1]))
        panels.append(Panel(change, curves, []))
    print(markdown_table(table), markdown_table(label_table), sep="\n\n")
    figure = curve_grid(panels, "Micro-F1 on held-out rows of tmc2007", "answers")
    figure.legends[0].set_title(f"mean of {len(args.seeds)} runs")
    save(figure, picture(args.out / "drift.png", force=True))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
