"""Texts that stand in no table: one a line, one a file, fastText's lines, and RIS."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path

from askwise.service.errors import InputError
from askwise.service.files.columns.labels import FASTTEXT
from askwise.service.files.columns.records import Records
from askwise.service.files.columns.tools import RIS
from askwise.service.files.columns.values import as_text
from askwise.service.files.source import InputFile
from askwise.service.files.table import fault

logger = logging.getLogger(__name__)

_TAG = re.compile(r"^([A-Z][A-Z0-9])\s{1,3}[-\u2013](?:\s|$)")  # also if an editor has respelled it


def read_lines(source: InputFile) -> Records:
    records = ((n, {"text": text.rstrip("\r\n")}) for n, text in source.lines() if text.strip())
    return Records(source.shown(records))


def read_fasttext(source: InputFile) -> Records:
    records = (
        (line, {"text": FASTTEXT.sub("", text).strip(" ,\t\r\n"), "labels": labels or None})
        for line, text in source.lines()
        if (labels := FASTTEXT.findall(text)) or text.strip()
    )
    return Records(source.shown(records))


def text_files(folder: Path) -> tuple[list[Path], int]:
    """With the number of other files. Hidden ones are neither."""
    inside = (each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    shown = [each for each in inside if not any(part.startswith(".") for part in each.parts)]
    texts = sorted(each for each in shown if each.suffix.lower() in (".txt", ".md"))
    return texts, len(shown) - len(texts)


def read_folder(source: InputFile) -> Records:
    paths, others = text_files(source.path)
    if not paths:
        raise InputError(f"{source.path} is a folder with no .txt or .md file; name a file")
    if others:
        logger.warning("%s: %d files that are not .txt or .md are left out", source.path, others)

    def record(path: Path) -> dict[str, str]:
        with ExitStack() as files:
            lines = InputFile(source.path / path, source.options, None, files).lines()
            return {"id": path.as_posix(), "text": "".join(text for _, text in lines).strip()}

    return Records(source.shown(enumerate(map(record, paths), 1)))


def read_ris(source: InputFile) -> Records:
    from rispy import RisParser

    lines = [
        (number, _TAG.sub(r"\1  - ", text).rstrip("\r\n"))
        for number, text in source.lines()
        if text.strip()
    ]
    starts = [number for number, text in lines if text.startswith("TY  - ")]
    parser = RisParser(skip_unknown_tags=True, enforce_list_tags=False)
    try:
        entries = parser.parse_lines(text for _, text in lines)
    except (LookupError, TypeError):
        raise InputError(f"{source.path}: a line in a reference has no tag of RIS") from None
    if len(entries) != len(starts):
        raise fault(source.path, starts[-1], "this or an earlier reference does not end with ER")

    def record(entry: dict[str, object]) -> dict[str, str]:
        title = entry.pop("title", None) or entry.pop("primary_title", None)
        abstract = entry.pop("abstract", None) or entry.pop("notes_abstract", None)
        rest = {name: as_text(value).replace("\n\n", "; ") for name, value in entry.items()}
        return {"title": as_text(title), "abstract": as_text(abstract), **rest}

    return Records(source.shown(zip(starts, map(record, entries), strict=True)), tool=RIS)
