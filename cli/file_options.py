"""The argument and flags of every command that reads a file."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from askwise.cli.console import counted
from askwise.cli.options import Command, with_flags
from askwise.service.errors import InputError

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions
    from askwise.service.settings import Settings

FORMAT_NAMES = "A table, JSON, a text a line, a folder of texts, RIS, ARFF, LIBSVM or fastText"
FORMATS = f"{FORMAT_NAMES}; - is standard input."
OUTPUT = "The file with its labels: .csv, .tsv, .xlsx, .json, .jsonl or .parquet."
File = Annotated[Path, Argument(metavar="FILE", help=FORMATS, show_default=False)]

_COLUMNS, _READING = "Columns, by name or by number from 1", "Reading the file"
_FIELD_VARIABLES = {"ASKWISE_ID_FIELD", "ASKWISE_TEXT_FIELDS", "ASKWISE_FEATURE_FIELDS"}


def _flag(kind: Any, metavar: str, meaning: str, panel: str = _READING, **more: Any) -> Any:
    option = Option(help=meaning, metavar=metavar, rich_help_panel=panel, **more)
    return Annotated[kind | None, option]


def _columns(meaning: str) -> Any:
    return _flag(list[str], "COLUMNS", meaning, _COLUMNS)


_FLAGS = {
    "id_column": _flag(str, "COLUMN", "The ids, or none.", _COLUMNS),
    "text_column": _flag(list[str], "COLUMN", "The text. Repeat it to join several.", _COLUMNS),
    "label_columns": _columns("A column of tags, or 0/1 columns: a,b or 3-8 or is_* or none."),
    "feature_columns": _columns("Features, whatever they look like."),
    "category_columns": _columns("Features that are categories, even if they hold numbers."),
    "ignore_columns": _columns("Left out."),
    "label_names": _flag(Path, "FILE", "For labels given by number: a name a line, from 0."),
    "tag_separator": _flag(str, "TEXT", "What stands between the tags in a cell."),
    "empty_label": _flag(str, "no|unjudged", "What an empty label cell means."),
    "format": _flag(
        str, "NAME", "csv, tsv, xlsx, json, jsonl, parquet, lines, ris, arff, libsvm or fasttext."
    ),
    "encoding": _flag(str, "NAME", "The text's encoding, such as cp1250."),
    "header": _flag(int, "LINE", "The line of the header; 0 if there is none.", min=0),
    "delimiter": _flag(str, "SIGN", "What stands between cells: one character, or tab."),
    "quote": _flag(str, "SIGN", "What encloses a cell: \", ' or none."),
    "decimal": _flag(str, ".|,", "The decimal sign."),
    "sheet": _flag(str, "NAME", "The sheet of a workbook."),
}


def reads_files(command: Command) -> Command:
    """Gives a command the flags above and --config, and hands them to it as `reading`."""
    return with_flags(command, _FLAGS, "reading", _reading)


def _reading(config: Path | None, **flags: Any) -> "ReadOptions":
    from askwise.service.files import ReadOptions

    reading = ReadOptions(**flags, on_open=lambda line: print(line, file=sys.stderr, flush=True))
    if config is None and not _FIELD_VARIABLES & set(map(str.upper, os.environ)):
        return reading
    from askwise.service.settings import load_settings

    return replace(reading, fields=load_settings(config).fields())


def guard_note(cells: int) -> list[str]:
    return [
        f"A ' was put before {counted(cells, 'cell')} that a spreadsheet could run as a formula. "
        "An --out in .xlsx, .jsonl or .parquet changes none."
    ] * bool(cells)


def journal_note(settings: "Settings", *more: str) -> Callable[[], None]:
    """Says, the first time that it is called, what a command does without the journal."""

    @cache
    def say() -> None:
        from askwise.service.settings import Topics

        lacks = " and ".join(["columns are not matched with the stream's labels", *more])
        journal = Topics.of(settings).journal
        print(f"Note: this login may not read {journal}, so {lacks}.", file=sys.stderr)

    return say


def with_stream_labels(
    reading: "ReadOptions", settings: "Settings", on_denied: Callable[[], None] = lambda: None
) -> "ReadOptions":
    """The stream's labels tell a 0/1 label from a 0/1 feature. Before it starts, the settings'."""

    def labels() -> Sequence[str]:
        from askwise.service.storage.journal import ledger_of
        from askwise.service.transports.base import AccessDenied

        try:
            return ledger_of(settings).labels.current.names
        except (InputError, AccessDenied) as error:
            if isinstance(error, AccessDenied):
                on_denied()
            return settings.stream_config.labels

    return replace(reading, known_labels=labels)
