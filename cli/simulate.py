"""askwise simulate and askwise cost"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from askwise.cli import file_options, options
from askwise.cli.console import progress_bar
from askwise.cli.stream_options import parameters
from askwise.service.errors import InputError

if TYPE_CHECKING:
    from askwise.evaluation.experiment import Choice, Design, Experiment
    from askwise.service.files import ReadOptions


_SEEDS = 5
_COMPARED, _PROTOCOL, _RESULTS = "What is compared", "Protocol", "Results"


class Protocol(StrEnum):
    STREAM = "stream"
    SEPARATED = "separated"
    REMAINING = "remaining"


class Measure(StrEnum):
    MICRO_F1 = "micro-f1"
    MACRO_F1 = "macro-f1"
    RANKING_LOSS = "ranking-loss"
    HAMMING_LOSS = "hamming-loss"


def _flag(panel: str, meaning: str, default: str | bool = True, **more: Any) -> Any:
    return Option(help=meaning, show_default=default, rich_help_panel=panel, **more)


def _count(meaning: str, default: str | bool = True, lowest: int = 1) -> Any:
    return _flag(_PROTOCOL, meaning, default, min=lowest, metavar="N")


def _part(default: str) -> Any:
    meaning = "A built-in name or MODULE:FACTORY, then any ,NAME=VALUE. Repeat it to compare."
    return _flag(_COMPARED, meaning, default, metavar="NAME")


def _parameter(meaning: str) -> Any:
    return _flag(_COMPARED, meaning, False, metavar="NAME=VALUE")


@file_options.reads_files
def simulate(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Labelled data.", show_default=False)
    ],
    strategy: Annotated[list[str] | None, _part("variance if it fits, else score-dev")] = None,
    model: Annotated[list[str] | None, _part("kernel")] = None,
    strategy_param: Annotated[list[str] | None, _parameter("For each strategy but random.")] = None,
    model_param: Annotated[list[str] | None, _parameter("For each model.")] = None,
    protocol: Annotated[
        Protocol,
        _flag(
            _PROTOCOL,
            "stream (as the service runs), or a pool: separated or remaining.",
            metavar="NAME",
        ),
    ] = Protocol.STREAM,
    budget: Annotated[
        list[str] | None,
        _flag(_PROTOCOL, "Stream: a share such as 5%, or a total.", "up to 200", metavar="LIMIT"),
    ] = None,
    delay: Annotated[
        int | None, _count("Stream: the rows that arrive while an answer is awaited.", "0", 0)
    ] = None,
    single_label: Annotated[
        bool,
        Option(
            "--single-label", help="Stream: predict one label a row.", rich_help_panel=_PROTOCOL
        ),
    ] = False,
    rounds: Annotated[int | None, _count("Pool: the rounds of queries.", "15")] = None,
    batch_size: Annotated[
        int | None,
        _count(
            "Stream: rows that arrive at once. Pool: queries a round.", "stream up to 100, pool 10"
        ),
    ] = None,
    n_ini: Annotated[
        float | None,
        _flag(
            _PROTOCOL,
            "Start from random rows that hold this many positives a label, on average.",
            "stream 0, pool 1",
            min=0,
            metavar="N",
        ),
    ] = None,
    folds: Annotated[int | None, _count("Cross-validate.", "hold out a third", 2)] = None,
    seeds: Annotated[int | None, _count("How often to repeat.", "5; 1 with --folds")] = None,
    seed: Annotated[int, _count("The first seed.", lowest=0)] = 0,
    max_rows: Annotated[
        int | None, _count("Use a random sample.", "all; 4500 for a stream without --budget")
    ] = None,
    jobs: Annotated[int | None, _count("Processes to use.", "one a core")] = None,
    measure: Annotated[
        Measure,
        _flag(_RESULTS, f"What the table compares by: {', '.join(Measure)}.", metavar="NAME"),
    ] = Measure.MICRO_F1,
    empty_label_f1: Annotated[
        int,
        _flag(
            _RESULTS,
            "In macro-F1, the score of a label that is never true nor predicted.",
            min=0,
            max=1,
            metavar="0|1",
        ),
    ] = 0,
    out: Annotated[
        Path, _flag(_RESULTS, "For the table, the JSON and the pictures.", metavar="FOLDER")
    ] = Path("askwise-simulation"),
    force: options.Force = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Compare strategies and models with random queries on labelled data, before paying for any.

    With several files, it also ranks them over all files and tests the differences.
    """
    from askwise.evaluation import report, simulation
    from askwise.evaluation.experiment import Design, line_up, settled

    design = Design(
        protocol=protocol.value,
        seeds=tuple(range(seed, seed + (seeds or (1 if folds else _SEEDS)))),
        folds=folds,
        n_ini=n_ini,
        batch_size=batch_size,
        rounds=rounds,
        budget=tuple(budget) if budget else None,
        delay=delay,
        max_rows=max_rows,
        empty_label_f1=empty_label_f1,
        single_label=single_label,
    )
    design = settled(design)
    if strategy_param and not strategy:
        raise InputError("--strategy-param needs a --strategy to apply to")
    contenders = line_up(
        [_choice(each, model_param) for each in model or ["kernel"]],
        [_choice(each, None if each == "random" else strategy_param) for each in strategy or []],
    )
    experiments = _read(files, reading, design)
    outputs = report.outputs(out, experiments, len(contenders), force)
    with _progress() as update:
        outcomes = simulation.simulate(experiments, contenders, jobs, update)
    echo(report.describe(outcomes, measure.value))
    report.write_files(outcomes, measure.value, outputs)
    echo(f"\nIn {out}: {', '.join(each.path.name for each in outputs)}.")


def _choice(text: str, shared: list[str] | None) -> "Choice":
    from askwise.evaluation.experiment import Choice

    name, *pairs = re.split(r",\s*(?=\w+=)", text)
    return Choice(name, parameters([*(shared or []), *pairs]) or {})


def _read(files: list[Path], options: "ReadOptions", design: "Design") -> list["Experiment"]:
    from askwise.evaluation.experiment import prepare
    from askwise.service.files import load_dataset

    experiments, alike = [], len({file.name for file in files}) < len(files)
    for place, file in enumerate(files):
        if file.resolve() in map(Path.resolve, files[:place]):
            raise InputError(f"{file} is given twice, and would count twice in the ranks")
        with progress_bar(f"Reading {file.name}") as update:
            dataset = load_dataset(file, options, update)
            experiments.append(prepare(str(file) if alike else file.name, dataset, design))
    return experiments


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and elsewhere a line for each fifth."""

    def log(done: int, total: int) -> None:
        if 5 * done // total > 5 * (done - 1) // total:
            echo(f"{done} of {total} runs done", err=True)

    with progress_bar("Simulating") as update:
        yield update if sys.stderr.isatty() else log


def cost(
    instances: Annotated[int, Option(help="How many instances are to be annotated.")],
    labels: Annotated[int, Option(help="How many labels there are.")],
    instance_cost: Annotated[float, Option(help="The cost of understanding one instance.")],
    label_cost: Annotated[float, Option(help="The cost of understanding one label.")],
    decision_cost: Annotated[
        float, Option(help="The cost of deciding whether one label applies to one instance.")
    ] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare annotating instance by instance with label by label, in any one unit of cost."""
    from askwise.evaluation.cost import annotation_cost

    result = annotation_cost(instances, labels, instance_cost, label_cost, decision_cost)
    if as_json:
        print(json.dumps(asdict(result), indent=2))
        return
    saving = abs(result.instance_wise - result.label_wise)
    by = "" if result.cheaper == "neither" else f", by {saving:,.12g}"
    print(f"instance-wise  {result.instance_wise:,.12g}")
    print(f"label-wise     {result.label_wise:,.12g}")
    print(f"cheaper        {result.cheaper}{by}")
    if result.break_even:
        print(f"break-even     label-wise wins below an instance cost of {result.break_even:,.6g}")
