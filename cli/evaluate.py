"""askwise evaluate"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from askwise.cli import file_options, options
from askwise.cli.console import counted, progress_bar
from askwise.cli.loading import load_model

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions

_MEASURES = {"micro_f1": ("Micro-F1", ""), "rows_right": ("Rows exactly right", "%")}
_BASIS = "The file's labels count as the truth, and the ranges are for other rows like these."


@file_options.reads_files
@options.on_stream
def evaluate(
    file: Annotated[Path, Argument(metavar="GOLD", help=file_options.FORMATS, show_default=False)],
    model: Annotated[
        Path | None,
        Option(metavar="FILE", help="An exported model.", show_default="the stream's current one"),
    ] = None,
    against: Annotated[
        Path | None, Option(metavar="FILE", help="An exported model to compare it with.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    *,
    reading: "ReadOptions",
    open_stream: options.OpenStream,
) -> None:
    """Score a model on a file that has labels, leaving out the rows that it has learned."""
    from askwise.service.core.reports.words import in_words
    from askwise.service.files import open_table
    from askwise.service.operations.predict import evaluate_file

    with open_stream() if model else open_stream.or_folder() as stream:
        models = [load_model(path, stream)[:2] for path in [model, *[against] * bool(against)]]
    known = [name for ledger, _ in models for name in ledger.labels.latest_names]
    reading = replace(reading, known_labels=lambda: known)
    with progress_bar(f"Scoring {file.name}") as update, open_table(file, reading, update) as table:
        report = evaluate_file(table, models)
    if as_json:
        print(json.dumps(report, indent=2))
        return
    name, words = str(model or "the stream's model"), in_words(report)
    words.findings.insert(0, f"Scored {name} on {counted(report['rows'], 'row')}.")
    words.findings.extend(_comparison(report, name, str(against)) if against else ())
    words.notes[:0] = _remarks(report, {name: report, str(against): report.get("against")})
    words.notes.append(_BASIS)
    echo(words.text())


def _comparison(report: Mapping[str, Any], name: str, other: str) -> Iterator[str]:
    from askwise.service.core.reports.words import spelled

    yield from ("", f"Against {other}, on the same rows:")
    measures = {"rows_right": ("Accuracy", "%")} if "accuracy" in report else _MEASURES
    for key, (measure, unit) in measures.items():
        if gain := report["difference"][key]:
            better = name if gain["low"] > 0 else other if gain["high"] < 0 else None
            verdict = f"{better} is better" if better else "neither is clearly better"
            form = "+.1%" if unit else "+.3f"
            span = f"{gain['estimate']:{form}} ({gain['low']:{form}} to {gain['high']:{form}})"
            theirs = spelled(report["against"][key], unit)
            yield f"{measure}: it has {theirs}. The difference is {span}, so {verdict}."


def _remarks(report: Mapping[str, Any], models: Mapping[str, Any]) -> Iterator[str]:
    """What the figures leave out."""
    from askwise.service.files.options import listed

    whose = "one of the models" if "against" in report else "the model"
    if learned := report["left_out"]["learned"]:
        yield f"Left out {counted(learned, 'row')} that {whose} has learned."
    for name, found in models.items():
        if found and not found["knows_learned"]:
            yield (
                f"{name} holds no data, so it cannot tell which rows it has learned. "
                "Any such row makes it look better than it is."
            )
        if found and found["only_in_model"]:
            lacking = "the file or the other model" if "against" in report else "the file"
            labels = listed(found["only_in_model"])
            yield f"Not scored, as {lacking} lacks them: {labels} of {name}."
    if others := report["only_in_file"]:
        yield f"Not scored, as {whose} lacks them: {listed([*others])}."
    if unlabelled := report["left_out"]["unlabelled"]:
        yield f"Left out {counted(unlabelled, 'row')} in which no label is judged."
    if partly := report["partly_judged"]:
        yield (
            f"In {counted(partly, 'row')}, only some labels are judged. Those labels count, but "
            "the share that is exactly right is of the other rows."
        )
    if absent := [name for name, row in report["labels"].items() if not row["recall"]]:
        yield f"No scored row has {listed(absent)}: recall is unknown, and any prediction is wrong."
