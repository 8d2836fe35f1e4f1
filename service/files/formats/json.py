"""JSON and JSON Lines: askwise's own instances, annotation tools' exports, or any records."""

import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from pydantic_core import from_json

from askwise.service.core.instance import Json, check_tree
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.columns.labels import check_names
from askwise.service.files.columns.names import is_familiar
from askwise.service.files.columns.records import Records
from askwise.service.files.columns.tools import TASKS
from askwise.service.files.columns.values import flattened
from askwise.service.files.source import MAX_LINE_LENGTH, InputFile
from askwise.service.files.table import Labels, NamedRows, Reading, Role, Table, checked_rows, fault
from askwise.service.settings.fields import FieldMap

_SHAPE_SAMPLE = 100
_REMARKS = frozenset({"Comments", "entities", "relations", "spans", "tokens"})
_TASK_LISTS = ("annotations", "completions", "predictions")
logger = logging.getLogger(__name__)
_CONTENT = ("features", "text", "meta")
_WRAPPERS = ("features", "instance")
_ROLES: dict[str, Role] = {
    "id": "id",
    "text": "text",
    "features": "all features",
    "meta": "all meta",
    "labels": "tags",
    "provenance": "ignored",
}
_FIELDS = frozenset({"instance", *_ROLES})
_MOST_WARNINGS = 20
_MEANT_AS_NUMBER = re.compile(r"\s*([-+]?\d++[.,]?\d*|n/a|nan|null)\s*", re.IGNORECASE)
_PIECE = 1 << 16
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
WRAPPER = re.compile(r'\{\s*"(?:instances|data|rows|records|results)"\s*:\s*\[(?=\s*\{)')
_CUT_WRAPPER = re.compile(r'\{\s*+(?:"\w*+(?:"[\s:\[]*+)?)?')
_NO_NAN = "JSON has no NaN or Infinity, and a missing value is null"


def read_jsonl(source: InputFile) -> Table | Records:
    opening = source.opening()
    whole = opening.startswith(("[", "{\n", "{\r")) or WRAPPER.match(opening)
    return _read(source, streamed_objects(source) if whole else line_objects(source))


def read_json(source: InputFile) -> Table | Records:
    return _read(source, streamed_objects(source))


def _read(source: InputFile, records: NamedRows) -> Table | Records:
    options = source.options
    sample, records = _opening(source.shown(_search_results(records)))
    has_lists = any(isinstance(each.get(name), list) for each in sample for name in _TASK_LISTS)
    if has_lists and all(isinstance(each.get("data"), dict) for each in sample):
        return Records(_reshaped(source, records, _task), tool=TASKS)
    if options.fields != FieldMap() and not options.text_column:
        mapped = _reshaped(source, records, lambda record: _mapped(record, options.fields))
        return Records(mapped, notes=["fields as in the settings"], closed=True)
    flagged = options.column_flags() or options.label_names or options.empty_label
    if not (flagged or options.tag_separator) and is_standard(sample):
        tags = [each.get("labels") for each in sample if "provenance" not in each]
        lists: list[Labels] = [list(map(str, each)) for each in tags if isinstance(each, list)]
        check_names(source.path, lists, options.known_labels)
        return read_standard(source.path, records, sample, options.bare_ids)
    return Records(_reshaped(source, records, _flat))


def _search_results(records: NamedRows) -> NamedRows:
    """Jira and GitHub give the issues that a search finds in pages."""
    for line, record in records:
        is_page = record.keys() & {"startAt", "isLast", "incomplete_results"}
        found: Any = record.get("issues", record.get("items")) if is_page else None
        is_list = isinstance(found, list) and all(isinstance(each, dict) for each in found)
        yield from ((line, each) for each in (found if is_list else [record]))


def _task(task: Json) -> Json:
    """Label Studio's. An id among its data stands before the task's own."""
    if not isinstance(data := task.get("data"), dict):
        raise ValueError("this is not a Label Studio task, as those above it are")
    id_ = {} if "id" in map(str.casefold, data) else {"id": task.get("id")}
    annotations = task.get("annotations") or task.get("completions") or []
    return flattened(id_ | data) | {"annotations": annotations}


def _opening(records: NamedRows) -> tuple[list[Json], NamedRows]:
    """The first records, and all of them again. A fault among them is raised in its turn."""
    first: list[tuple[int, Json]] = []

    def failing(error: InputError) -> NamedRows:
        yield from first
        raise error

    try:
        first.extend(islice(records, _SHAPE_SAMPLE))
    except InputError as error:
        return [record for _, record in first], failing(error)
    return [record for _, record in first], chain(first, records)


def _reshaped(source: InputFile, records: NamedRows, reshape: Callable[[Json], Json]) -> NamedRows:
    """One field keeps one name, in whatever letter case later records write it."""
    spellings: dict[str, str] = {}
    for line, record in records:
        try:
            flat = reshape(record)
        except ValueError as error:
            raise fault(source.path, line, error) from None
        named = {spellings.setdefault(name.casefold(), name): flat[name] for name in flat}
        if len(named) < len(flat):
            raise fault(source.path, line, "one field is given twice, in different spellings")
        yield line, named


def _flat(record: Json) -> Json:
    if isinstance(inner := record.get("instance"), dict):
        record = inner | {name: value for name, value in record.items() if name != "instance"}
    if "text" in record and record.keys() & {"label", "labels", "cats", "accept"}:
        record = {name: value for name, value in record.items() if name not in _REMARKS}
    return flattened(record)


def _mapped(record: Json, fields: FieldMap) -> Json:
    """As a worker with these settings reads it, beside the other fields, which may hold labels."""
    instance = cast(Json, fields.standard(record))
    taken = (fields.id, *fields.texts, *fields.features)
    if instance["text"] is None and instance["features"] is None:
        wanted = ", ".join(map(repr, taken[1:]))
        raise ValueError(f"none of the settings' text_fields and feature_fields is here: {wanted}")
    inside = tuple(f"{path}." for path in taken)
    return {n: v for n, v in _flat(record).items() if not f"{n}.".startswith(inside)} | instance


def is_standard(records: Sequence[Mapping[str, Any]]) -> bool:
    """Whether these are instances or answered examples, and not a user's own records."""
    fields = [{label_key(name): value for name, value in each.items()} for each in records]
    if any(isinstance(each.get(name), list | dict) for each in fields for name in _WRAPPERS):
        return True
    labels = [each["labels"] for each in fields if each.get("labels") is not None]
    named = all(isinstance(each, list | dict) and {str} >= set(map(type, each)) for each in labels)
    return named and all(each.keys() <= _FIELDS for each in fields)


def read_standard(
    path: Path, records: NamedRows, sample: Sequence[Mapping[str, Any]], bare_ids: bool
) -> Table:
    rows = checked_rows(path, records, _LineReader(path).read, bare_ids)
    seen = {label_key(name) for each in sample for name in each}
    for each in sample:
        seen.update(each["instance"] if isinstance(each.get("instance"), dict) else ())
    return Table(path, rows, columns=tuple(pair for pair in _ROLES.items() if pair[0] in seen))


class _LineReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._warned: set[str] = set()

    def read(self, record: object, line: int) -> Reading:
        fields = self._fields(record, line)
        if "instance" in fields:
            fields = _unwrapped(fields, self._fields(fields.pop("instance"), line))
        if isinstance(features := fields.get("features"), dict) and "provenance" not in fields:
            self._warn_of_quoted_numbers(features, line)
        content = {name: fields[name] for name in _CONTENT if name in fields}
        return {"id": _id(fields), **content}, _labels(fields.get("labels"))

    def _fields(self, record: object, line: int) -> dict[str, Any]:
        """The known fields that are not null, whatever the letter case of their names."""
        if not isinstance(record, dict):
            raise ValueError(f"expected a JSON object, found {quoted(record)}")
        fields = {}
        for written, value in record.items():
            name = written if written in _FIELDS else label_key(written)
            if name in fields:
                raise ValueError(f"{name} is given twice")
            if name not in _FIELDS:
                self._warn_once(line, f"the field {quoted(written)} is not read")
            elif value is not None:
                fields[name] = value
        return fields

    def _warn_once(self, line: int, cause: str) -> None:
        if cause not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(cause)
            logger.warning("%s, line %d: %s", self._path, line, cause)

    def _warn_of_quoted_numbers(self, features: dict[str, Any], line: int) -> None:
        for name, value in features.items():
            if isinstance(value, str) and _MEANT_AS_NUMBER.fullmatch(value):
                cause = f"the feature {quoted(name)} is in quotes, so it is read as a category"
                self._warn_once(line, f"{cause}; write a number bare, and a missing one as null")


def _unwrapped(outer: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    if "id" in outer and "id" in inner and _id(outer) != _id(inner):
        raise ValueError(f"two ids: {quoted(outer['id'])} and {quoted(inner['id'])}")
    if twice := outer.keys() & inner.keys() - {"id"}:
        raise ValueError(f'{min(twice)} is given both inside and outside "instance"')
    return outer | inner


def _id(fields: dict[str, Any]) -> object:
    given = fields.get("id")
    if type(given) is float and given.is_integer() and abs(given) < 2**53:
        given = int(given)  # as pandas writes a column of integers with gaps
    return str(given) if type(given) is int else given


def _labels(given: object) -> Labels | None:
    if given is None:
        return None
    if not isinstance(given, list | dict):
        raise ValueError(f"labels must be a list of names or an object, not {quoted(given)}")
    for name in given:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"labels: {quoted(name)} is not a label's name")
    if isinstance(given, list):
        return given
    for name, applies in given.items():
        if applies not in (True, False, None):
            raise ValueError(f"labels: {quoted(name)} is {quoted(applies)}, not true or false")
    if len(set(map(label_key, given))) < len(given):
        raise ValueError("labels: one label is given twice, in different spellings")
    return {name: bool(applies) for name, applies in given.items() if applies is not None} or None


def line_objects(source: InputFile) -> NamedRows:
    for line, text in source.lines():
        if not text.strip():
            continue
        try:
            value = from_json(text.rstrip(), allow_inf_nan=False)
        except ValueError as error:
            cause = str(error).replace("at line 1 column", "at column")
            if re.search(r"\b(NaN|Infinity)\b", text):
                cause += f"; {_NO_NAN}"
            elif cause.startswith("EOF"):
                cause += "; each line must hold one whole object"
            raise fault(source.path, line, f"not valid JSON: {cause}") from None
        yield from _objects(source, line, value)


def streamed_objects(source: InputFile) -> NamedRows:
    """An array of objects, an object that wraps one, or objects one after another."""
    text = _Text(source)
    while sign := text.next_sign():
        if text.take(WRAPPER):
            yield from _items(source, text)
            while text.take(re.compile(",")):  # what else the wrapper holds, such as a count
                if is_familiar(name := str(text.value())):
                    cause = f"a list of records opens an object that has {quoted(name)} too"
                    raise fault(
                        source.path, text.line, f"{cause}; if it is one record, put the list last"
                    )
                text.expect(":")
                text.value()
            text.expect("}")
        elif sign == "[":
            text.expect("[")
            yield from _items(source, text)
        else:
            yield from _objects(source, text.line, text.value())


def _items(source: InputFile, text: "_Text") -> NamedRows:
    while text.next_sign() != "]":
        yield from _objects(source, text.line, text.value())
        if text.next_sign() != "]":
            text.expect(",")
    text.expect("]")


def _objects(source: InputFile, line: int, value: Any) -> NamedRows:
    if not isinstance(value, dict):
        raise fault(source.path, line, f"expected a JSON object, found {quoted(value)}")
    may_wrap = len(value) == 1 or not value.keys().isdisjoint(("instances", "rows", "records"))
    lists = [each for each in value.values() if isinstance(each, list)] if may_wrap else []
    if len(lists) == 1 and lists[0] and all(isinstance(each, dict) for each in lists[0]):
        yield from ((line, each) for each in lists[0])
    else:
        yield line, value


def _refuse(constant: str) -> None:
    raise ValueError(_NO_NAN)


class _Text:
    """A window on the file that the standard parser reads values from."""

    def __init__(self, source: InputFile) -> None:
        self._path, self._pieces = source.path, source.pieces(_PIECE)
        self._decoder = json.JSONDecoder(parse_constant=_refuse)
        self._text, self._at = "", 0
        self.line = 1

    def next_sign(self) -> str:
        """The next character that is not a space, or none at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._advance(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, pattern: re.Pattern[str]) -> bool:
        self.next_sign()
        while _CUT_WRAPPER.fullmatch(self._text, self._at) and self._read_more():
            pass
        if match := pattern.match(self._text, self._at):
            self._advance(match.end())
        return bool(match)

    def expect(self, sign: str) -> None:
        if (found := self.next_sign()) != sign:
            cause = f"expected {sign!r}, found {repr(found) if found else 'the end of the file'}"
            raise fault(self._path, self.line, f"not valid JSON: {cause}")
        self._advance(self._at + 1)

    def value(self) -> Any:
        self.next_sign()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                if _SURROGATE.search(self._text, self._at, end):  # it may be in a column's name
                    check_tree("the record", value)
                if end + 2 < len(self._text) or not self._read_more():  # 1 may go on as 1e+5
                    break
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (cut and self._read_more()):
                    line = self.line + self._text.count("\n", self._at, error.pos)
                    raise fault(self._path, line, f"not valid JSON: {error.msg}") from None
            except (ValueError, RecursionError) as error:
                raise fault(self._path, self.line, f"not valid JSON: {error}") from None
        self._advance(end)
        return value

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_LINE_LENGTH:
            raise fault(self._path, self.line, f"a record is over {MAX_LINE_LENGTH:,} characters")
        pieces, size = [], 0
        for _, piece in self._pieces:
            pieces.append(piece)
            if (size := size + len(piece)) > max(held, _PIECE):
                break
        if pieces:
            self._text, self._at = self._text[self._at :] + "".join(pieces), 0
        return bool(pieces)
