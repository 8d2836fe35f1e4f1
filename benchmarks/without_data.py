"""How near a model without data comes to the full model, on held-out rows."""

import argparse
from pathlib import Path

from efficiency_data import read, split
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from askwise.evaluation.protocols import take
from askwise.evaluation.report import markdown_table
from askwise.models.distilled import distil
from askwise.service import ActiveLearner

CASES = (
    "scene:300",
    "yeast:1500",
    "medical:300",
    "tmc2007:1500",
    "goemotions:300",
    "goemotions:3000",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as for efficiency.py")
    parser.add_argument("--cases", nargs="+", default=CASES, help="SET:ANSWERS")
    args = parser.parse_args()
    table = [["set", "answers", "same labels", "micro-F1, full", "micro-F1, without data"]]
    for name, answers in (case.split(":") for case in args.cases):
        test, stream, _ = split(read(args.folder, name), 0, scarce=False)
        rows = list(range(int(answers)))
        learner = ActiveLearner([f"label {number}" for number in range(stream.Y.shape[1])])
        learner.teach(rows, stream.Y[rows], take(stream.X, rows))
        trained, features = learner._trained, learner._reader.features(test.X, learner._ledger)
        models = trained.model, distil(trained.model, trained.lessons)
        full, without = (model.predict(features).decisions for model in models)
        scores = (f"{f1_score(test.Y, each, average='micro'):.3f}" for each in (full, without))
        table.append(
            [name, f"{len(rows):,}", f"{(full == without).all(axis=1).mean():.1%}", *scores]
        )
    print(markdown_table(table))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
