"""askwise inspect"""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from askwise.cli import file_options
from askwise.cli.console import SINGLE_LABEL_HINT, progress_bar

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions


@file_options.reads_files
def inspect(
    file: file_options.File,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Show how a file is read: its columns' roles, its rows, and statistics of its labels."""
    from askwise.service.files import open_table
    from askwise.service.files.summary import statistics

    reading = replace(reading, to_be_labelled=True)  # as `label` reads it
    with progress_bar(f"Reading {file.name}") as update, open_table(file, reading, update) as table:
        found = statistics(table)
    echo(json.dumps(found, indent=2) if as_json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any]) -> list[str]:
    from askwise.service.files.options import listed

    roles: dict[str, list[str]] = {}
    for name, role in found["columns"].items():
        roles.setdefault(role, []).append(name)
    facts = {
        "rows": f"{found['rows']:,}, of which {found['labelled_rows']:,} are labelled",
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
    if counts := sorted(found["labels"].items(), key=lambda pair: -pair[1]):
        lines += ["", "labels", *(f"{count:>9,}  {_printable(name)}" for name, count in counts)]
    return lines + ["", f"{SINGLE_LABEL_HINT} to `label` or `serve`."] * found["single_label"]


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
