"""Whether precision and recall targets hold on held-out texts, and what they cost."""

import argparse
from pathlib import Path

import numpy as np
from measuring import heading, row, run
from text_data import FOLDER_HELP, SETS, read
from threadpoolctl import threadpool_limits

from askwise.evaluation.protocols import paced_budget, stream_rounds
from askwise.service import ActiveLearner

AT_ONCE, LARGEST_POOL, HELD_OUT = 30, 150, 2000
OFTEN, TOLERANCE = 20, 0.9
OTHER = {"precision": "recall", "recall": "precision"}


def labels_of_a_run(texts, measure, seed, options):
    """For each label, how it did on the held-out rows. A seed draws the stream."""
    held, rounds = min(HELD_OUT, len(texts.X) // 3), options.answers // AT_ONCE
    pool = min(LARGEST_POOL, (len(texts.X) - held) // rounds)
    stream = np.random.default_rng(seed).permutation(range(held, len(texts.X)))[: pool * rounds]
    budget = paced_budget([str(options.answers)], len(stream))
    learner = ActiveLearner(texts.labels, budget, seed, decide=f"{measure}>={options.level}")
    for _ in stream_rounds(learner, texts.X, texts.Y, stream, pool, delay=0):
        pass
    unseen, truth, told = texts.X[:held], texts.Y[:held], learner.targets().values()
    said, probabilities = learner.predict(unseen), learner.predict_proba(unseen)
    hits = (said * truth).sum(axis=0)
    return {
        "predicted": said.sum(axis=0),
        "positives": truth.sum(axis=0),
        "precision": hits / said.sum(axis=0).clip(1),
        "recall": hits / truth.sum(axis=0).clip(1),
        "in reach": np.array([each["in_reach"] for each in told]),
        "expected": np.array([each[OTHER[measure]] or 0 for each in told]),
        **in_hindsight(probabilities, truth, measure, options.level),
    }


def in_hindsight(probabilities, truth, measure, level):
    """The cut that meets the target on the held-out rows themselves, at the least cost."""
    hits = np.take_along_axis(truth, np.argsort(-probabilities, axis=0), axis=0).cumsum(axis=0)
    counts = np.arange(1, len(hits) + 1)[:, None]
    found = {"precision": hits / counts, "recall": hits / hits[-1].clip(1)}
    gains = found[OTHER[measure]] * (found[measure] >= level)
    return {"best": gains.max(axis=0), "best predicted": gains.argmax(axis=0) + gains.any(axis=0)}


def figures(runs, measure, level):
    """Of one seed's runs, with their labels pooled."""
    labels = {key: np.concatenate([each[key] for each in runs]) for key in runs[0]}
    common, other = labels["positives"] >= OFTEN, labels[OTHER[measure]]
    judged = labels["predicted"] >= OFTEN if measure == "precision" else common
    reached, foreseen = labels[measure][judged], judged & labels["in reach"]
    return [
        judged.sum(),
        (reached >= TOLERANCE * level - 1e-9).sum(),
        (reached >= level).sum(),
        (labels["predicted"] > 0).sum(),
        (labels["best predicted"] >= OFTEN).sum(),
        other[common].mean(),
        labels["best"][common].mean(),
        np.abs(labels["expected"] - other)[foreseen].sum(),
        foreseen.sum(),
    ]


def report(results, measure, level):
    """`results` has each set's runs, one for each seed."""
    near, other = f"reach {TOLERANCE * level:.2f}", OTHER[measure]
    counted = ["predicted at all", f"predicted {OFTEN} times in hindsight"]
    kept = slice(None if measure == "precision" else 0)
    heading(
        *(f"{measure}>={level}", "labels judged", near, f"reach {level}", *counted[kept]),
        *(other, f"{other} in hindsight", f"error of the expected {other}"),
    )
    groups = {name: [runs] for name, runs in results.items()} | {"all": list(results.values())}
    for name, sets in groups.items():
        seeds = np.array([figures(runs, measure, level) for runs in zip(*sets, strict=True)])
        judged, close, full, predicted, possible, cost, best, error, foreseen = seeds.mean(axis=0)
        shares = [f"{count / judged:.0%}" if judged else "-" for count in (close, full)]
        row(
            *(name, f"{judged:.1f}", *shares, *[f"{predicted:.1f}", f"{possible:.1f}"][kept]),
            *(f"{cost:.2f}", f"{best:.2f}", f"{error / foreseen:.2f}" if foreseen else "-"),
        )
    print(f"\nBy seed, these {near}:", ", ".join(f"{b:.0f} of {a:.0f}" for a, b, *_ in seeds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--measures", nargs="+", choices=OTHER, default=list(OTHER))
    parser.add_argument("--level", type=float, default=0.8)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 105))
    parser.add_argument("--answers", type=int, default=600)
    parser.add_argument("--out", type=Path, default=Path("results"), help="for the runs")
    parser.add_argument("--reuse", action="store_true", help="the runs that are in --out already")
    options = parser.parse_args()
    data = {name: read(options.folder, name) for name in options.sets}
    (options.out / "targets").mkdir(parents=True, exist_ok=True)

    def labels(name, measure, seed):
        run_name = f"{name} {measure} {options.level} {options.answers} {seed}.npz"
        path = options.out / "targets" / run_name
        if not (options.reuse and path.exists()):
            np.savez(path, **labels_of_a_run(data[name], measure, seed, options))
        return dict(np.load(path))

    for measure in options.measures:
        results = {name: [labels(name, measure, seed) for seed in options.seeds] for name in data}
        report(results, measure, options.level)


if __name__ == "__main__":
    with threadpool_limits(1):
        run(main)
