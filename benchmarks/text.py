"""What 300 answers teach on raw text: the first contender, beside each of the others."""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from efficiency import saving
from measuring import heading, row, run
from text_data import FOLDER_HELP, SETS, read
from text_peer import embedded, tuned_decisions
from threadpoolctl import threadpool_limits

from askwise.evaluation.curves import Curve
from askwise.evaluation.measures import macro_f1, micro_f1
from askwise.evaluation.plots import Panel, curve_grid, picture, save
from askwise.evaluation.protocols import paced_budget, stream_rounds, take
from askwise.service import ActiveLearner

AT_ONCE, LARGEST_POOL, HELD_OUT = 15, 150, 1000
SCORED_AT = (15, 30, 60, 90, 120, 180, 240, 300)
MEASURES = ("micro-F1", "macro-F1")
# The title of each, and its arguments for ActiveLearner.
CONTENDERS = {
    "default": ("askwise", {}),
    "random": ("askwise, random queries", {"strategy": "random"}),
    "words-alone": ("no word vectors", {"word_vectors": False}),
    "minilm": ("MiniLM + logistic regression, random queries", {}),
    "opaque-names": ("names that say nothing", {}),
    "shuffled-names": ("every name on the wrong label", {}),
    "embedding": ("with sentence embeddings", {"embedding": True}),
    "multilingual": ("with multilingual embeddings", {"embedding": "multilingual"}),
}


def names_for(contender, labels, seed):
    if contender == "opaque-names":
        return [f"x{number}" for number in range(len(labels))]
    if contender == "shuffled-names":
        ring = np.random.default_rng(seed).permutation(labels).tolist()
        return [ring[ring.index(label) - 1] for label in labels]
    return labels


def split(texts, answers, seed):
    """The held-out texts and their labels, which no seed changes, and pools x the stream's rows."""
    held, rounds = min(HELD_OUT, len(texts.X) // 3), answers // AT_ONCE
    pool = min(LARGEST_POOL, (len(texts.X) - held) // rounds)
    stream = np.random.default_rng(seed).permutation(range(held, len(texts.X)))[: pool * rounds]
    return texts.X[:held], texts.Y[:held], stream.reshape(rounds, pool)


def f1s(truth, said):
    occurring = truth.any(axis=0)
    return micro_f1(truth, said), macro_f1(truth[:, occurring], said[:, occurring])


def learning_curve(texts, contender, seed, options):
    """Rows of answers, micro-F1 and macro-F1."""
    unseen, truth, pools = split(texts, options.answers, seed)
    stream, pool = pools.ravel(), pools.shape[1]
    steps = [answers for answers in SCORED_AT if answers <= options.answers]

    def by_askwise():
        budget = paced_budget([str(options.answers)], len(stream))
        names = names_for(contender, texts.labels, seed)
        learner = ActiveLearner(names, budget, seed, **CONTENDERS[contender][1])
        for answers in stream_rounds(learner, texts.X, texts.Y, stream, pool, delay=0):
            if answers in steps:
                yield learner.predict(unseen)

    def by_minilm():
        asked = pools[:, :AT_ONCE].ravel()
        options.cache.parent.mkdir(parents=True, exist_ok=True)
        X, tested = (embedded(each, options.cache) for each in (take(texts.X, asked), unseen))
        for answers in steps:
            yield tuned_decisions(X[:answers], texts.Y[asked[:answers]], tested)

    predictions = by_minilm() if contender == "minilm" else by_askwise()
    return [(count, *f1s(truth, said)) for count, said in zip(steps, predictions, strict=True)]


def with_error(statistic, *runs, form="{:.3f}"):
    """A statistic of curves that are averaged over seeds, with its jackknife standard error."""
    seeds = len(runs[0])
    value = form.format(statistic(*(each.mean(axis=0) for each in runs)))
    if seeds == 1:
        return value
    others = [statistic(*(np.delete(r, s, 0).mean(axis=0) for r in runs)) for s in range(seeds)]
    return f"{value} ± {form.replace('+', '').format(np.std(others) * np.sqrt(seeds - 1))}"


def height(curves, measure):
    """The mean height of the sets' curves."""
    answers = curves[0, :, 0]
    return np.trapezoid(curves[..., measure], answers).mean() / np.ptp(answers)


def comparison(ours, theirs):
    def gain(measure):
        return with_error(lambda ahead: height(ahead, measure), difference, form="{:+.3f}")

    def saved(ours, theirs):
        return np.exp(np.log(list(map(saving, ours, theirs))).mean())

    difference = ours - theirs * [0, 1, 1]  # the first column counts the answers
    return gain(1), gain(2), with_error(saved, ours, theirs, form="{:.1f}")


def report(results, sets):
    """`results` has an array of seeds x sets x points x (answers, micro, macro) for each title."""
    (first, ours), *others = results.items()
    for column, measure in enumerate(MEASURES, 1):
        heading(f"{measure} after {ours[0, 0, -1, 0]:.0f} answers", *sets, "mean")
        for title, runs in results.items():
            last = runs[:, :, -1, column]
            row(title, *(with_error(np.mean, each) for each in (*last.T, last)))
    heading(f"{first}, against", "set", "micro-F1 gain", "macro-F1 gain", "saving")
    for title, theirs in others:
        row(title, "all", *comparison(ours, theirs))
    for title, theirs in others:
        for place, name in enumerate(sets):
            row(title, name, *comparison(ours[:, [place]], theirs[:, [place]]))


def plot(results, sets, folder):
    def panel(title, places, column):
        curves = {
            who: Curve(who, runs[0, 0, :, 0].astype(int), runs[:, places][..., column].mean(axis=1))
            for who, runs in results.items()
        }
        random = curves.pop(CONTENDERS["random"][0], None)
        return Panel(title, list(curves.values()), [random] if random else [])

    means = [panel(name, slice(None), column) for column, name in enumerate(MEASURES, 1)]
    title = f"On held-out texts: the mean of {', '.join(sets)}"
    save(curve_grid(means, title, "answers learned"), picture(folder / "text.png", force=True))
    each = [panel(name, [place], 1) for place, name in enumerate(sets)]
    figure = curve_grid(each, "Micro-F1 on held-out texts", "answers learned", min(3, len(sets)))
    save(figure, picture(folder / "text-sets.png", force=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=[*CONTENDERS][:4])
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument("--answers", type=int, choices=SCORED_AT[1:], default=SCORED_AT[-1])
    parser.add_argument("--out", type=Path, default=Path("results"), help="for plots and runs")
    parser.add_argument("--reuse", action="store_true", help="the runs that are in --out already")
    cache = Path.home() / ".cache" / "askwise" / "benchmark-embeddings.db"
    parser.add_argument("--cache", type=Path, default=cache, help="keeps MiniLM's vectors")
    options = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for ONNX Runtime
    data = {name: read(options.folder, name) for name in options.sets}
    (options.out / "text").mkdir(parents=True, exist_ok=True)

    def curve(name, contender, seed):
        path = options.out / "text" / f"{name} {contender} {options.answers} {seed}.json"
        if not (options.reuse and path.exists()):
            path.write_text(json.dumps(learning_curve(data[name], contender, seed, options)))
        return json.loads(path.read_text())

    results = {
        CONTENDERS[who][0]: np.array([[curve(n, who, s) for n in data] for s in options.seeds])
        for who in options.contenders
    }
    report(results, list(data))
    plot(results, list(data), options.out)


if __name__ == "__main__":
    with threadpool_limits(1):
        run(main)
