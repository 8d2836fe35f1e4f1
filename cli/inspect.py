"""askwise inspect"""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from askwise.cli import file_options, options
from askwise.cli.console import SINGLE_LABEL_HINT, progress_bar

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions


@file_options.reads_files
def inspect(
    file: file_options.File,
    labels: Annotated[
        str | None,
        Option(metavar="A,B,C", help="As for `label`.", show_default="those of the last sitting"),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    config: options.Config = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Show how a file is read: its columns' roles, its rows, and statistics of its labels."""
    from askwise.service.core.state.settings import label_key
    from askwise.service.files import open_table
    from askwise.service.files.options import listed
    from askwise.service.files.summary import statistics
    from askwise.service.labelling.folder import Folder
    from askwise.service.labelling.output import default_output
    from askwise.service.labelling.rows import text_question
    from askwise.service.settings import load_settings
    from askwise.service.settings.labels_file import with_labels_file

    file = file.resolve() if file.name in ("", "..") else file
    folder = Folder(file.with_name(f"{file.name}.labelling"))
    declared = load_settings(config, **with_labels_file({"labels": labels} if labels else {}))
    known = declared.labels or folder.last_output()[0] or folder.labels
    reading = replace(folder.reading(reading), known_labels=lambda: known, to_be_labelled=True)
    with progress_bar(f"Reading {file.name}") as update, open_table(file, reading, update) as table:
        found = statistics(table)
    found["output"] = None if str(file) == "-" else str(default_output(file, table.format))
    found["question"] = None if folder.log.exists() else text_question(table, reading)
    keys = {*map(label_key, declared.labels)}
    if keys and (unknown := [name for name in found["labels"] if label_key(name) not in keys]):
        found["question"] = f"the file has {listed(unknown)}, which --labels lacks"
    echo(json.dumps(found, indent=2) if as_json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any]) -> list[str]:
    from askwise.service.files.options import listed

    roles: dict[str, list[str]] = {}
    for name, role in found["columns"].items():
        roles.setdefault(role, []).append(name)
    facts = {
        "rows": f"{found['rows']:,}, of which {found['labelled_rows']:,} are labelled"
        + f" and {found['blank_rows']:,} blank" * bool(found["blank_rows"]),
        "features": f"{found['features']:,}" + (", and text" if "text" in roles else ""),
        "labels": f"{len(found['labels']):,}",
    }
    if spread := found["label_counts"]:
        facts |= {
            "cardinality": f"{found['cardinality']:.3f} labels a row",
            "density": f"{found['density']:.3f}",
            "label sets": f"{found['distinct_label_sets']:,} distinct",
            "rows a label": ", ".join(f"{name} {value:g}" for name, value in spread.items()),
        }
    lines = [f"{name:<14}{value}" for name, value in facts.items()]
    if roles:
        lines += ["", "columns", *(f"  {role:<14}{listed(roles[role], 12)}" for role in roles)]
    lines += ["", "first rows, as the model sees them"]
    for row in found["first_rows"]:
        lines += [f"  {name:<14}{_shown(value)}" for name, value in row.items()] + [""]
    if found["question"]:
        lines.append(f"`askwise label` would stop: {found['question']}")
    elif found["output"]:
        lines.append(f"`askwise label` would write {found['output']}")
    if counts := sorted(found["labels"].items(), key=lambda pair: -pair[1]):
        lines += ["", "labels", *(f"{count:>9,}  {_printable(name)}" for name, count in counts)]
    return lines + ["", f"{SINGLE_LABEL_HINT} to `label` or `serve`."] * found["single_label"]


def _shown(value: object) -> str:
    text = "not judged" if value is None else _printable(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= 300 else f"{text[:300]} ..."


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
