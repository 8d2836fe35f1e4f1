"""Texts that stand in no table: one a line, one a file, fastText's lines, and RIS."""

import logging
from contextlib import ExitStack
from pathlib import Path

from askwise.service.errors import InputError
from askwise.service.files.columns.labels import FASTTEXT
from askwise.service.files.columns.records import Records
from askwise.service.files.source import InputFile

logger = logging.getLogger(__name__)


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
