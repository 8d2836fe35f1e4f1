"""fastText's lines, in which a word that starts with __label__ is a label."""

from askwise.service.files.columns.labels import FASTTEXT
from askwise.service.files.columns.records import read_records
from askwise.service.files.source import InputFile
from askwise.service.files.table import Table


def read_fasttext(source: InputFile) -> Table:
    records = (
        (line, {"text": FASTTEXT.sub("", text).strip(" ,\t\r\n"), "labels": labels or None})
        for line, text in source.lines()
        if (labels := FASTTEXT.findall(text)) or text.strip()
    )
    return read_records(source, source.shown(records))
