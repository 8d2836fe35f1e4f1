"""Telling a file from `export --pending` from any other that is sent."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from askwise.service.errors import InputError
from askwise.service.files.options import ReadOptions
from askwise.service.files.source import InputFile
from askwise.service.operations import filled_sheet, pending_sheet, pending_tasks
from askwise.service.operations.filled_sheet import Filled


def read_filled(path: Path, options: ReadOptions) -> list[Filled | None] | None:
    """None stands for each untouched query, and for a file that is not from `export --pending`."""
    if str(path) == "-" or not path.is_file():  # a pipe cannot be looked into and then read again
        return None
    with ExitStack() as files:
        # With an encoding given, this first look at a file of another kind warns of nothing.
        head = InputFile(path, replace(options, encoding="latin-1"), None, files).head
        opening = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
        if opening.startswith((b"[", b"{")):
            return pending_tasks.read_tasks(InputFile(path, options, None, files))
        if filled_sheet.may_open_with(opening):
            return filled_sheet.read_sheet(InputFile(path, options, None, files))
    return None


def refuse_as_table(record: dict[str, Any]) -> None:
    """For `ReadOptions.on_record`. Read as any table, its suggestions could pass as labels."""
    if pending_sheet.QUERY in record or pending_tasks.is_ours(record):
        raise InputError(
            "these are queries from `askwise export --pending`; send them with --labelled and not "
            "through a pipe, as CSV, .xlsx or, from Label Studio, its full JSON export"
        )
