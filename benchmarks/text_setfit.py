"""askwise beside SetFit, which fine-tunes its sentence model on as many answers."""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
from efficiency_peers import best_threshold
from measuring import heading, row, run
from text import AT_ONCE, f1s, split
from text_data import FOLDER_HELP, read
from threadpoolctl import threadpool_limits

from askwise.evaluation.protocols import paced_budget, stream_rounds, take
from askwise.service import ActiveLearner

# For each of askwise's embeddings, the same model by its own name, and the C of SetFit's head.
# The default of 1 is far too low for MiniLM's vectors, which have unit length.
MODELS = {
    "on": {"model": "sentence-transformers/all-MiniLM-L6-v2", "C": 100},
    "multilingual": {
        "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "C": 1,
    },
}


def fine_tuned(task, python, path, reuse):
    if not (reuse and path.exists()):
        peer = Path(__file__).with_name("text_setfit_peer.py")
        given = json.dumps(task).encode()
        subprocess.run([python, peer, path], input=given, stdout=subprocess.DEVNULL, check=True)
    return json.loads(path.read_text())


def column(name, options):
    """The cells of one set, by the rows' titles."""
    texts, seed = read(options.folder, name), options.seed
    embedding = "multilingual" if name in options.multilingual else "on"
    unseen, truth, pools = split(texts, options.answers, seed)
    asked = pools[:, :AT_ONCE].ravel()
    X, Y = take(texts.X, asked), texts.Y[asked].astype(int)
    task = MODELS[embedding] | {"iterations": options.iterations, "seed": seed}
    path = options.out / f"setfit {name} {options.answers} {options.iterations} {seed}.json"
    task |= {"X": X, "Y": Y.tolist(), "unseen": unseen}
    peer = fine_tuned(task, options.python, path, options.reuse)
    probabilities = np.array(peer["probabilities"])

    def choosing(**settings):
        budget = paced_budget([str(options.answers)], pools.size)
        learner = ActiveLearner(texts.labels, budget, seed, **settings)
        for _ in stream_rounds(learner, texts.X, texts.Y, pools.ravel(), pools.shape[1], delay=0):
            pass
        return learner.predict(unseen)

    alike = ActiveLearner(texts.labels, seed=seed, embedding=embedding)
    alike.teach(range(len(X)), Y, X)
    said = {
        "askwise": choosing(),
        "askwise with the embedding": choosing(embedding=embedding),
        "askwise with the embedding, on SetFit's answers": alike.predict(unseen),
        f"SetFit {peer['version']}": probabilities >= best_threshold(probabilities, truth),
    }
    cells = {who: "{:.3f} / {:.3f}".format(*f1s(truth, each)) for who, each in said.items()}
    return cells | {"CPU seconds of SetFit's training": f"{peer['seconds']:.0f}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("python", help="an interpreter that has setfit")
    parser.add_argument("--sets", nargs="+", default=["intents", "spanish"])
    parser.add_argument("--multilingual", nargs="*", default=["chinese", "german", "spanish"])
    parser.add_argument("--iterations", type=int, default=5, help="SetFit's num_iterations")
    parser.add_argument("--answers", type=int, default=300)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("results"), help="for SetFit's runs")
    parser.add_argument("--reuse", action="store_true", help="the runs that are in --out already")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    columns = [column(name, options) for name in options.sets]
    heading(f"micro-F1 / macro-F1 after {options.answers} answers", *options.sets)
    for title in columns[0]:
        row(title, *(cells[title] for cells in columns))


if __name__ == "__main__":
    with threadpool_limits(1):
        run(main)
