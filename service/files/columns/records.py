"""Named records, from any format that has columns, as rows that are ready for the wire."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from askwise.service.core.instance import Json, tidy
from askwise.service.errors import InputError, quoted
from askwise.service.files import table
from askwise.service.files.columns import names, tools, values
from askwise.service.files.columns.labels import LabelReader, check_sample, with_positives
from askwise.service.files.columns.roles import RoleFinder
from askwise.service.files.options import ReadOptions
from askwise.service.files.source import InputFile
from askwise.service.files.table import FEATURE_ROLES, NamedRows, Reading, Role, Sample, Table

logger = logging.getLogger(__name__)

_ROUNDED_ID = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_HASHED = re.compile(r"[^[|;]*#[^|;]+$")  # as in doccano's CSV, and not a list that holds C#
_MOST_WARNINGS = 20
_NO_CONTENT = frozenset({"id", "text", "label", "tags", "ignored"})


class Records(NamedTuple):
    """What a format with columns finds in a file, before any column has a role."""

    records: NamedRows
    columns: Sequence[str] = ()
    notes: Sequence[str] = ()
    closed: bool = False  # whether no column is a feature unasked
    point: str | None = "."  # the decimal sign to assume for 1.234 if nothing else shows it
    tool: tools.Tool | None = None


def read_records(source: InputFile, found: Records) -> Table:
    records, columns, notes, closed, point, tool = found
    path, options = source.path, source.options
    options = replace(options, known_labels=cache(options.known_labels))
    sample, records = table.sampled(records)
    if not sample:
        raise InputError(f"{path} has no rows")
    columns = columns or list(dict.fromkeys(name for _, row in sample for name in row))
    exported = any(map(names.is_ours, columns))
    tool = tool or (tools.NO_TOOL if exported else tools.find_tool(columns, sample))
    if tool.answers:
        sample, records = table.sampled(tools.with_answers(path, records, tool, options.give_back))
        columns = list(dict.fromkeys([*columns, *tools.matching(tool.labels, ["labels"])]))
    if tool is tools.FLAT_TASKS:  # a cell that is no list is one choice, commas and all
        options = replace(options, tag_separator=options.tag_separator or "\0")
    if tool.name == "doccano" and any(_HASHED.match(str(row.get("label"))) for _, row in sample):
        options = replace(options, tag_separator=options.tag_separator or "#")
    finder = RoleFinder(path, columns, sample, options)
    roles = finder.find(tool, closed or exported)
    is_bare = not set(roles.values()) & {"text", "all features", *FEATURE_ROLES}
    if is_bare and not (options.bare_ids and "id" in roles.values()):
        raise InputError(f"{path}: no column holds text or features; name one in --text-column")
    points = _decimal_signs(roles, sample, options, point)
    telling = ("number",) if point else ("number", "ignored")
    typed = (row.get(name) for name in roles if roles[name] in telling for _, row in sample)
    source.original.decimal = options.decimal or values.decimal_sign(typed) or point or ","
    labels = LabelReader(roles, sample, options)
    if not exported:
        check_sample(path, sample, labels, finder.guessed_features)
    reader = _RowReader(path, dict(roles), points, labels, tool, closed or exported, is_bare)
    said = [*notes, *[f"{tool.name}'s export"] * bool(tool.name), *labels.notes()]
    said += ["decimal commas"] * ("," in points.values())
    rows = table.checked_rows(path, records, reader.read, is_bare)
    if finder.guessed_labels and not is_bare:
        rows = with_positives(path, rows, labels.names)
    declared = options.feature_columns or options.category_columns
    by_text = "text" in roles.values() and not (declared or "all features" in roles.values())
    named = tuple((name, roles[name]) for name in columns)
    return Table(path, rows, labels.names, (), named, tuple(said), by_text=by_text)


def _decimal_signs(
    roles: Mapping[str, Role], sample: Sample, options: ReadOptions, assumed: str | None
) -> dict[str, str | None]:
    """A column's own cells decide, then those of the others. Else 1.234 is `either` or refused."""
    cells = {
        name: [row.get(name) for _, row in sample] for name in roles if roles[name] == "number"
    }
    own = {name: options.decimal or values.decimal_sign(cells[name]) for name in cells}
    shown = set(own.values()) - {None}
    common = shown.pop() if len(shown) == 1 else None
    either = {name: assumed and "either" for name in own if "," not in values.as_text(cells[name])}
    return {name: own[name] or common or either.get(name) for name in own}


@dataclass
class _RowReader:
    _path: Path
    _roles: dict[str, Role]
    _points: dict[str, str | None]
    _labels: LabelReader
    _tool: tools.Tool
    _verbatim: bool
    _bare: bool
    _warned: set[tuple[str, Role]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._roles[tools.ANSWERS] = "ignored"
        self._texts = [name for name, role in self._roles.items() if role == "text"]
        self._id = next((name for name, role in self._roles.items() if role == "id"), None)
        self._passed = {name for name, role in self._roles.items() if role in _NO_CONTENT}

    def read(self, record: Mapping[str, Any], line: int) -> Reading:
        instance = {"id": None} | self._content(record, line)
        if self._bare:  # a column that was empty at first may still bring a row's content
            instance = {name: part for name, part in instance.items() if part != {}}
        labels, instance["answers"] = self._labels.read(record)
        instance["id"] = self._given_id(record) if self._id else None
        return instance, labels

    def _given_id(self, record: Mapping[str, Any]) -> str | None:
        cell = record.get(self._id or "")
        if isinstance(cell, (list, dict, bool)):
            raise ValueError(f"the id is {quoted(cell)}; --id-column names another column")
        given = values.as_text(cell)
        if "E" in given and _ROUNDED_ID.fullmatch(given):
            raise ValueError(f"a spreadsheet has rounded the id to {given}; format ids as text")
        return (given if self._verbatim else given.strip()) or None

    def _content(self, record: Mapping[str, Any], line: int) -> Json:
        features: Any = {}
        meta: dict[str, Any] = {}
        whole = None
        for name, cell in record.items():
            if name in self._passed or values.is_blank(cell):
                continue
            role = self._roles.get(name, "empty")
            if role == "empty" and not values.is_missing(cell):
                role = self._roles[name] = self._late_role(name, cell, line)
            if role == "all features":
                whole = _nested(name, cell, list | dict)
            elif role == "all meta":
                meta |= _nested(name, cell, dict)
            elif role == "meta" and not isinstance(cell, bytes):
                meta[name] = values.as_text(cell).strip()
            elif role in FEATURE_ROLES and (value := self._feature(name, cell, line)) is not None:
                features[name.casefold()] = value
        if whole is not None:
            if isinstance(whole, list) and features:
                cause = "a list of features cannot go with named ones; use --ignore-columns"
                raise ValueError(cause)
            features = whole if isinstance(whole, list) else whole | features
        parts = []
        for name in self._texts:
            part = values.as_text(record.get(name))
            if part := part if self._verbatim else tidy(part):
                parts.append(part)
        text = "\n\n".join(parts)
        instance: Json = {"features": features} if features or not self._texts else {}
        if text or not instance:
            instance["text"] = text
        return instance | {"meta": meta} if meta else instance

    def _feature(self, name: str, cell: Any, line: int) -> object:
        if values.is_missing(cell):
            return None
        if (role := self._roles[name]) == "category":
            cell = values.unpacked(cell)
            if isinstance(cell, list | dict):
                return cell
            return normalize("NFKC", tidy(values.as_text(cell)))
        value = values.truth(cell) if role == "yes/no" else self._number(name, cell)
        if value is None:
            cause = f"{quoted(name)} is {quoted(cell)}, unlike its other {role} cells"
            if not self._texts:
                raise ValueError(f"{cause}; mend the cell, or set --category-columns or --decimal")
            self._warn(name, role, line, f"{cause}; such cells count as empty")
        return value

    def _number(self, name: str, cell: object) -> float | None:
        sign = self._points.get(name, "either")
        if sign in (".", ","):
            return values.number(cell, sign)
        if isinstance(cell, str) and cell.isdecimal():  # it reads the same with either sign
            return values.number(cell, ".")
        point, comma = values.number(cell, "."), values.number(cell, ",")
        if point is None or comma is None or point == comma:
            return comma if point is None else point
        if sign and "," not in values.as_text(cell):
            return point
        cause = f"{quoted(name)} is {quoted(cell)}, which may be {point:g} or {comma:g}"
        raise ValueError(f"{cause}; --decimal . or --decimal , says which")

    def _late_role(self, name: str, cell: object, line: int) -> Role:
        """For a column that had no value in the sample."""
        role: Role = "number" if values.is_number(cell) else "category"
        if tools.matching(self._tool.left_out, [name]):
            return "ignored"
        if self._verbatim or names.is_ours(name):
            role = "ignored"
        elif names.ID.search(name) or values.is_date(cell):
            role = "meta"
        elif values.truth(cell) is not None or names.key(name) in names.LABELS | names.MAYBE_LABELS:
            cause = f"{quoted(name)} has its first value here, and may be a label; move such a row "
            raise ValueError(f"{cause}up, or name it in --label-columns or --feature-columns")
        self._warn(name, "empty", line, f"{quoted(name)} is new; taken as {role}")
        return role

    def _warn(self, name: str, role: Role, line: int, cause: str) -> None:
        if (name, role) not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add((name, role))
            logger.warning("%s", table.fault(self._path, line, cause))


def _nested(name: str, cell: object, kind: Any) -> Any:
    if not isinstance(value := values.unpacked(cell), kind):
        raise ValueError(f"{quoted(name)} is {quoted(cell)}, not JSON as in the rows above it")
    return value
