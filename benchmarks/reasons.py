"""Whether reasons are faithful: how far a probability falls without the words that they name."""

import argparse
import time
from pathlib import Path

import numpy as np
from text_data import FOLDER_HELP, SETS, read
from threadpoolctl import threadpool_limits

from askwise.evaluation.report import markdown_table
from askwise.service import ActiveLearner
from askwise.service.core.instance import Instance
from askwise.service.core.occlusion import parts_of, without

ANSWERS, TEXTS, WORDS = 600, 100, 3


def measure(data, rng):
    """For each held-out text with a predicted label: its probability, whole and with words gone."""
    learner, order = ActiveLearner(data.labels), rng.permutation(len(data.X))
    taught, held = order[:ANSWERS], [data.X[row] for row in order[ANSWERS:][: 10 * TEXTS]]
    learner.teach(taught, data.Y[taught], [data.X[row] for row in taught])
    for row in np.flatnonzero(learner.predict(held).any(axis=1))[:TEXTS]:
        instance, start = Instance("x", text=held[row]), time.process_time()
        label = learner.explain(instance.text, top=WORDS)["labels"][0]
        seconds, parts = time.process_time() - start, parts_of(instance)
        top = [part for part in parts if part.name in {each["word"] for each in label["for"]}]
        drawn = [parts[at] for at in rng.permutation(len(parts))[: len(top)]]
        texts = [without(instance, gone).text for gone in (top, drawn)]
        after = learner.predict_proba(texts)[:, data.labels.index(label["label"])]
        yield label["probability"], *(label["probability"] - after), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    table = [["set", "probability", "fall, top words", "fall, random words", "CPU ms a text"]]
    for name in SETS:
        data, seeds = read(args.folder, name), map(np.random.default_rng, range(args.seeds))
        runs = np.array([np.mean(list(measure(data, rng)), axis=0) for rng in seeds])
        means, spreads = runs.mean(axis=0), runs.std(axis=0)
        falls = (f"{means[at]:.2f} ± {spreads[at]:.2f}" for at in (1, 2))
        table.append([name, f"{means[0]:.2f}", *falls, f"{1000 * means[3]:.0f}"])
    print(markdown_table(table))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
