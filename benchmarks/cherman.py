"""Tables 10 to 13 of Cherman et al., ours beside theirs: python benchmarks/cherman.py FOLDER

FOLDER holds the data sets as NAME.arff or NAME.arff.gz. The tables go to standard output as
Markdown, and the pictures to --out. An interrupted run goes on from runs.jsonl there, so delete
that file after changing a model.
"""

import argparse
import sys
from pathlib import Path

from cherman_paper import SETS
from cherman_report import Report
from cherman_runs import FOLDS, QUERIES, Results, plan
from threadpoolctl import threadpool_limits

from askwise.cli.console import progress_bar
from askwise.service.errors import AskwiseError, InputError


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("build/cherman"))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="NAME")
    parser.add_argument(
        "--folds", type=int, choices=range(1, FOLDS + 1), help="how many of the ten to run"
    )
    sizes = [size for size in range(1, QUERIES + 1) if QUERIES % size == 0]
    parser.add_argument("--batch-size", type=int, choices=sizes, help="queries a round")
    return parser.parse_args()


def find(folder: Path, name: str) -> Path:
    for file in (folder / f"{name}.arff", folder / f"{name}.arff.gz"):
        if file.is_file():
            return file
    raise InputError(f"{folder} has no {name}.arff or {name}.arff.gz; --sets names fewer sets")


def main() -> None:
    given = arguments()
    files = {name: find(given.folder, name) for name in SETS if name in given.sets}
    given.out.mkdir(parents=True, exist_ok=True)
    results = Results(given.out / "runs.jsonl")
    runs = list(plan(list(files), given.folds, given.batch_size))
    due = [run for run in runs if run not in results]
    print(f"{len(due)} of {len(runs)} runs are left to do", file=sys.stderr)
    with threadpool_limits(1), progress_bar("Running", len(due)) as update:
        for done, run in enumerate(due, 1):
            results.add(run, files[run.dataset])
            update(done, None)
    report = Report(list(files), results.curves(runs))
    print(report.markdown())
    print(f"\n{len(runs)} runs took {results.seconds(runs) / 60:.1f} minutes of CPU time.")
    report.draw(given.out)


if __name__ == "__main__":
    try:
        main()
    except AskwiseError as error:
        sys.exit(f"error: {error}")
