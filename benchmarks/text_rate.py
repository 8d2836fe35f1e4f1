"""How fast `predict_proba` reads texts, in pools and one at a time, beside fastText."""

import argparse
import sys
from pathlib import Path

import numpy as np
from measuring import ANSWERS, heading, row, run
from text_cost import POOL, scoring_seconds
from text_data import FOLDER_HELP, SETS, read


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--fasttext", metavar="PYTHON", required=True, help="has fastText")
    parser.add_argument("--release", metavar="PYTHON", help="has another askwise, to compare with")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--answers", type=int, default=ANSWERS, help="before scoring is timed")
    parser.add_argument("--pools", type=int, default=6, help=f"of {POOL:,} texts, at most")
    parser.add_argument("--calls", nargs="+", type=int, default=[POOL, 1], help="texts a call")
    options = parser.parse_args()
    contenders = {"askwise": (sys.executable, {}), "fastText": (options.fasttext, "fasttext")}
    if options.release:
        contenders["release"] = options.release, {}
    ratios = (f"askwise over {peer} (range over pools)" for peer in list(contenders)[1:])
    heading("texts a CPU second", "texts a call", *contenders, *ratios)
    for name in options.sets:
        texts = read(options.folder, name)
        for a_call in options.calls:
            seconds = scoring_seconds(texts, contenders, options, a_call)
            rates = (f"{rate:,.0f}" for rate in POOL / np.median(seconds, axis=0))
            leads = (seconds[:, 1:] / seconds[:, :1]).T
            spreads = (f"{np.median(x):.2f} ({x.min():.2f} to {x.max():.2f})" for x in leads)
            row(name, f"{a_call:,}", *rates, *spreads)


if __name__ == "__main__":
    run(main)
