"""What the built-in embeddings' 8-bit weights gain in speed, and how much they change."""

import argparse
import os
from pathlib import Path
from time import process_time

import numpy as np
from measuring import heading, row, run
from text_data import FOLDER_HELP, read

from askwise.service.core.state.settings import ENGLISH, MINILM, MULTILINGUAL
from askwise.service.pipeline.sentences import PINNED, SentenceModel

IN_FULL = {ENGLISH: MINILM, MULTILINGUAL: PINNED[MULTILINGUAL]}
POOLS = 5


def timed(model, texts):
    start = process_time()
    return model(texts), len(texts) / (process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--sets", nargs="+", default=["comments", "cooking", "intents"])
    parser.add_argument("--embedding", choices=IN_FULL, default=ENGLISH)
    parser.add_argument("--pool", type=int, default=400, help="texts a call")
    options = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    models = SentenceModel(IN_FULL[options.embedding]), SentenceModel(options.embedding)

    heading("texts a CPU second", "32 bits", "8 bits", "ratio", "range over pools", "mean cosine")
    for name in options.sets:
        texts, rates, cosines = read(options.folder, name).X, [], []
        for start in range(0, POOLS * options.pool, options.pool):
            pool = texts[start : start + options.pool]
            (exact, slow), (rounded, quick) = (timed(model, pool) for model in models)
            rates.append((slow, quick, quick / slow))
            cosines.append(np.mean((exact * rounded).sum(axis=1)))
        (slow, quick, ratio), ratios = np.median(rates, axis=0), np.array(rates)[:, 2]
        spread, cosine = f"{ratios.min():.2f} to {ratios.max():.2f}", f"{np.mean(cosines):.3f}"
        row(name, f"{slow:,.0f}", f"{quick:,.0f}", f"{ratio:.2f}", spread, cosine)


if __name__ == "__main__":
    run(main)
