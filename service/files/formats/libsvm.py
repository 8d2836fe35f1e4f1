"""LIBSVM's multi-label lines, such as `2,7 1:0.5 40:1`. A feature is named by its index."""

import re

from askwise.service.errors import InputError, quoted
from askwise.service.files.columns.labels import Numbering
from askwise.service.files.source import InputFile
from askwise.service.files.table import Reading, Table, checked_rows

_SIZES = re.compile(r"[0-9]+ [0-9]+ [0-9]+")  # the first line, in the extreme classification sets
_LABEL = re.compile(r"([-+]?[0-9]+)(\.0*)?")


def read_libsvm(source: InputFile) -> Table:
    if flags := source.options.column_flags():
        raise InputError(f"{source.path}: LIBSVM has no columns for {', '.join(flags)}")
    numbering = Numbering(source.options)
    notes = ("labels by number, then index:value features",)
    lines = ((line, text.partition("#")[0].strip()) for line, text in source.lines())
    data = ((n, text) for n, text in lines if text and not (n == 1 and _SIZES.fullmatch(text)))
    rows = checked_rows(source.path, data, lambda text, _: _read(text.split(), numbering))
    return Table(source.path, rows, numbering.names, notes=notes)


def _read(words: list[str], numbering: Numbering) -> Reading:
    first = next((at for at, word in enumerate(words) if ":" in word), len(words))
    tags = " ".join(words[:first]).split(",")
    labels = [numbering.name(_label(tag.strip())) for tag in tags if tag.strip()]
    features = _features([word for word in words[first:] if not word.startswith("qid:")])
    return {"id": None, "features": features}, labels


def _label(tag: str) -> str:
    if not (match := _LABEL.fullmatch(tag)):
        raise ValueError(f"the label {quoted(tag)} is not a whole number")
    return str(int(match[1]))


def _features(words: list[str]) -> dict[str, float]:
    features = {}
    for word in words:
        index, _, written = word.partition(":")
        try:
            name, value = str(int(index)), float(written)
        except ValueError:
            value = None
        if value is None or not index.isdecimal() or "_" in word:
            raise ValueError(f"{quoted(word)} is not an index and a finite number, as in 7:0.5")
        if name in features:
            raise ValueError(f"the index {name} appears twice")
        features[name] = value
    return features
