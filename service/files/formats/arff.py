"""ARFF, as MEKA and Mulan write it."""

import logging
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import call
from pathlib import Path
from typing import Any, Literal, TypeAlias
from xml.etree import ElementTree

from askwise.service.core.instance import Json
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.source import InputFile, Lines
from askwise.service.files.table import Labels, Reading, Role, Table, checked_rows, fault

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|[{{}},]|%.*|[^\s{{}},%'"][^\s{{}},%]*|\S""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", **{sign: sign for sign in "\\'\"%"}}
Kind = Literal["numeric", "nominal", "string", "date"]
_KINDS: dict[str, Kind] = {
    "numeric": "numeric",
    "real": "numeric",
    "integer": "numeric",
    "string": "string",
    "date": "date",
}
logger = logging.getLogger(__name__)
_LABEL_COUNT = re.compile(r"[\s:'\"]-C\s*(-?\d{1,9})\b")
_MOVING_FILTER = re.compile(r"weka\.filters\.[\w.]{0,99}attribute\.(Remove|Reorder)\b")
Cells: TypeAlias = dict[int, Any]  # a float, a string, or None for missing
TRUTH = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), 0.0),
}
_PLAIN_DENSE = re.compile(r"[-+.,0-9eE ]+")
_PLAIN_SPARSE = re.compile(r"\{(?: *+[0-9]++ ++[-+.0-9eE]++ *+(?:,|(?=\})))*+\}")


@dataclass(frozen=True)
class Attribute:
    line: int
    name: str
    kind: Kind
    values: tuple[str, ...] = ()


def tokens(line: str) -> list[str]:
    """Words, quoted strings (still in their quotes), braces and commas, without the comment."""
    found: list[str] = _TOKEN.findall(line)
    if found and found[-1].startswith("%"):
        found.pop()
    if "'" in found or '"' in found:
        raise ValueError("a quote is not closed")
    return found


def unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    text = _ESCAPE.sub(_unescaped, token[1:-1])
    if "\\u" not in token:
        return text
    try:  # Java writes a character beyond 16 bits as two escapes
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise ValueError(f"{quoted(token)} holds half of a character") from None


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, match[0])


def separated(parts: list[str]) -> list[str]:
    """The values, which commas or spaces separate."""
    for before, part in zip([",", *parts], parts, strict=False):
        if before == part == ",":
            raise ValueError("a value is empty; ARFF writes a missing one as ?")
        if part in ("{", "}"):
            raise ValueError(f"a stray {part} (weights on rows are not supported)")
    return [part for part in parts if part != ","]


def attribute(line: int, parts: list[str]) -> Attribute:
    """From the tokens that follow @attribute."""
    if len(parts) < 2:
        raise ValueError("@attribute needs a name and a type")
    name, kind = unquoted(parts[0]), parts[1].lower()
    if kind == "{":
        if parts[-1] != "}" or not (values := separated(parts[2:-1])):
            raise ValueError(f"the values of {quoted(name)} must be listed as {{a,b,c}}")
        return Attribute(line, name, "nominal", tuple(map(unquoted, values)))
    if kind not in _KINDS:
        raise ValueError(
            f"the type {quoted(parts[1])} of {quoted(name)} is not numeric, {{a,b,c}}, string or "
            "date (a name with spaces needs quotes)"
        )
    return Attribute(line, name, _KINDS[kind])


def read_header(path: Path, lines: Lines, marked: bool) -> tuple[list[Attribute], list[int]]:
    """Reads up to and including @data. Returns the attributes, and the positions of the labels.

    With `marked`, the user has named the labels, so the file need not.
    """
    attributes: list[Attribute] = []
    relation = (1, "")
    for number, line in lines:
        if line.lstrip().lower().startswith("@relation"):
            relation = (number, line)
            continue
        try:
            if not (parts := tokens(line)):
                continue
            if [part.lower() for part in parts] == ["@data"]:
                break
            if parts[0].lower() != "@attribute":
                raise ValueError(f"expected @attribute or @data, found {quoted(line.strip())}")
            attributes.append(attribute(number, parts[1:]))
        except ValueError as error:
            raise fault(path, number, error) from None
    else:
        raise InputError(f"{path} has no @data line")
    if marked:
        return attributes, []
    # Mulan's list comes first: its files may keep a -C from before their labels were moved.
    listing = path.with_name(Path(path.name.removesuffix(".gz")).stem + ".xml")
    if listing != path and listing.is_file():
        return attributes, _listed_labels(listing, attributes)
    return attributes, _counted_labels(path, *relation, len(attributes))


def _counted_labels(path: Path, line: int, relation: str, width: int) -> list[int]:
    if not (match := _LABEL_COUNT.search(relation)):
        cause = (
            "@relation does not say which attributes are labels: write 'name: -C 6' for the "
            "first 6, -C -6 for the last 6 or -C 0 for none, or set --label-columns"
        )
        raise fault(path, line, cause)
    count = int(match[1])
    if abs(count) >= width:
        raise fault(path, line, f"-C {count} leaves no features among the {width} attributes")
    if _MOVING_FILTER.search(relation, match.end()):
        logger.warning(
            "%s, line %d: a Weka filter has moved attributes since -C %d was written; "
            "check that it still marks the labels",
            path,
            line,
            count,
        )
    return list(range(count) if count >= 0 else range(width + count, width))


def _listed_labels(listing: Path, attributes: list[Attribute]) -> list[int]:
    try:
        elements = ElementTree.parse(listing).findall(".//{*}label")
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise InputError(f"{listing}: the list of labels cannot be read: {error}") from None
    names = {element.get("name", "") for element in elements}
    if not names:
        raise InputError(f"{listing} lists no labels; move it away if it is not Mulan's")
    if unknown := names - {each.name for each in attributes}:
        raise InputError(f"{listing}: the label {quoted(min(unknown))} is not an attribute")
    return [position for position, each in enumerate(attributes) if each.name in names]


def is_number(attribute: Attribute) -> bool:
    """{0,1} counts, as that is how word counts and other flags are often declared."""
    return attribute.kind == "numeric" or set(attribute.values) == {"0", "1"}


class CellReader:
    def __init__(self, attributes: Sequence[Attribute], labels: Collection[int]) -> None:
        self._attributes = attributes
        self._labels = frozenset(labels)
        self._all_numbers = all(
            is_number(each) for at, each in enumerate(attributes) if at not in self._labels
        )
        self._quick: list[Callable[[str], float]] = [
            TRUTH.__getitem__ if at in self._labels or each.values else float
            for at, each in enumerate(attributes)
        ]
        # What a sparse row leaves out is zero, which for a nominal attribute is its first value.
        self._defaults: Cells = {
            at: first
            for at, each in enumerate(attributes)
            if each.values and (first := self._value(at, each.values[0])) != 0
        }

    def read(self, line: str) -> Cells:
        if self._all_numbers:
            with suppress(ValueError, LookupError):  # the careful way names the fault
                return self._read_plain(line)
        parts = tokens(line)
        if parts[0] != "{":
            return self._read_dense(separated(parts))
        if parts[-1] != "}":
            raise ValueError("a sparse row must end with }")
        return self._read_sparse(separated(parts[1:-1]))

    def _read_plain(self, line: str) -> Cells:
        """The quick way, for a line of bare numbers."""
        if _PLAIN_SPARSE.fullmatch(line):
            words = line[1:-1].replace(",", " ").split()
            positions: Sequence[int] = list(map(int, words[::2]))
            values = list(map(call, map(self._quick.__getitem__, positions), words[1::2]))
        elif _PLAIN_DENSE.fullmatch(line) and line.count(",") + 1 == len(self._quick):
            positions = range(len(self._quick))
            values = list(map(call, self._quick, line.split(",")))
        else:
            raise ValueError
        cells = dict(zip(positions, values, strict=True))
        if len(cells) < len(values):
            raise ValueError
        return self._defaults | cells if self._defaults else cells

    def _read_dense(self, words: list[str]) -> Cells:
        if len(words) != len(self._attributes):
            raise ValueError(
                f"{len(words)} values, but the header declares {len(self._attributes)} attributes"
            )
        return {at: self._cell(at, word) for at, word in enumerate(words)}

    def _read_sparse(self, words: list[str]) -> Cells:
        if len(words) % 2:
            raise ValueError("a sparse row needs pairs of an index and a value, as in {0 1, 7 0.5}")
        cells: Cells = {}
        for index, word in zip(words[::2], words[1::2], strict=True):
            if not index.isdecimal() or int(index) >= len(self._attributes):
                last = len(self._attributes) - 1
                raise ValueError(f"the index {quoted(index)} is not between 0 and {last}")
            if int(index) in cells:
                raise ValueError(f"the index {index} appears twice")
            cells[int(index)] = self._cell(int(index), word)
        return self._defaults | cells

    def _cell(self, at: int, token: str) -> float | str | None:
        return None if token == "?" else self._value(at, unquoted(token))

    def _value(self, at: int, word: str) -> float | str:
        attribute = self._attributes[at]
        if at in self._labels:
            if word.lower() in TRUTH:
                return TRUTH[word.lower()]
            expected = "0 or 1, as a label must be"
        elif attribute.kind == "numeric":
            with suppress(ValueError):
                if "_" not in word and math.isfinite(number := float(word)):
                    return number
            expected = "a finite number (a missing value is ?)"
        elif attribute.values and word not in attribute.values:
            expected = f"one of {quoted(list(attribute.values))}"
        else:
            return float(word) if is_number(attribute) else word
        raise ValueError(f"{quoted(attribute.name)} is {quoted(word)}, which is not {expected}")


def read_arff(source: InputFile) -> Table:
    lines = source.lines()
    attributes, labels = read_header(source.path, lines, bool(source.options.label_columns))
    claims = source.options.claims(source.path, [each.name for each in attributes])
    labels = [at for at in labels if at not in claims]
    labels += [at for at, flag in claims.items() if flag == "--label-columns"]
    data = ((n, text) for n, line in lines if (text := line.strip()) and text[0] != "%")
    first = list(islice(data, 1))
    sparse = any(text.startswith("{") for _, text in first)
    # Among the words of a sparse file, `id` is one more word unless it comes first.
    opening = next((at for at in range(len(attributes)) if at not in labels), 0)
    attributes = [
        _as_claimed(each, claims.get(at), may_be_id=not sparse or at == opening)
        for at, each in enumerate(attributes)
    ]
    _check_labels(source.path, [attributes[at] for at in labels])
    layout = _Layout(source.path, attributes, labels, sparse, claims)
    cells = CellReader(attributes, labels).read
    rows = checked_rows(source.path, chain(first, data), lambda text, _: layout.read(cells(text)))
    columns = tuple(layout.features.values()) if sparse and layout.only_numbers else ()
    return Table(source.path, rows, tuple(layout.labels.values()), columns, layout.roles)


def _as_claimed(attribute: Attribute, flag: str | None, may_be_id: bool) -> Attribute:
    is_id = flag is None and attribute.kind == "numeric" and label_key(attribute.name) == "id"
    if (is_id and may_be_id) or flag in ("--id-column", "--text-column"):
        return replace(attribute, kind="string", values=())
    if flag == "--category-columns" or (
        flag == "--feature-columns" and attribute.kind != "numeric" and not attribute.values
    ):
        return replace(attribute, kind="nominal")
    return attribute


class _Layout:
    """Which attribute goes where in an instance. It is decided once, so all rows agree."""

    def __init__(
        self,
        path: Path,
        attributes: Sequence[Attribute],
        labels: Sequence[int],
        sparse: bool,
        claims: Mapping[int, str],
    ) -> None:
        self.labels = {at: attributes[at].name for at in labels}
        others = {
            at: each
            for at, each in enumerate(attributes)
            if at not in self.labels and claims.get(at) != "--ignore-columns"
        }
        strings = [at for at, each in others.items() if each.kind == "string"]
        named = [at for at, flag in claims.items() if flag == "--id-column"]
        self._id = next(
            iter(named or (at for at in strings if label_key(others[at].name) == "id")), -1
        )
        self._texts = [at for at in strings if at != self._id]
        self._dates = {at: each.name for at, each in others.items() if each.kind == "date"}
        features = {at: each for at, each in others.items() if each.kind in ("numeric", "nominal")}
        self.features = {at: each.name for at, each in features.items()}
        self._numbers = [at for at, each in features.items() if is_number(each)]
        self.only_numbers = len(self._numbers) == len(features) and not self._texts
        self._sparse = sparse
        roles: dict[int, Role] = {self._id: "id"}
        groups: list[tuple[Iterable[int], Role]] = [
            (features, "category"),
            (self._numbers, "number"),
            (labels, "label"),
            (self._texts, "text"),
            (self._dates, "meta"),
        ]
        roles |= {at: role for group, role in groups for at in group}
        self.roles = tuple(
            (each.name, roles.get(at, "ignored")) for at, each in enumerate(attributes)
        )
        self._as_list = not sparse and len(self._numbers) == len(features)
        if not features and not self._texts:
            raise fault(path, 1, "no attribute holds a feature or text")
        if not self._as_list:
            _check_distinct(path, list(features.values()), str)
        for name in self._dates.values():
            logger.warning("%s: the date %s goes in meta, and is not a feature", path, quoted(name))

    def read(self, cells: Cells) -> Reading:
        instance: Json = {"id": cells.get(self._id) or None}
        if self.features:
            instance["features"] = self._features(cells)
        if self._texts:
            instance["text"] = "\n".join(cells[at] for at in self._texts if cells.get(at))
        if self._dates:
            instance["meta"] = {name: cells.get(at) for at, name in self._dates.items()}
        return instance, self._judgements(cells)

    def _features(self, cells: Cells) -> object:
        names = self.features
        if self._as_list:
            return [cells.get(at, 0.0) for at in names]
        if not self._sparse:
            return {name: cells.get(at, 0.0) for at, name in names.items()}
        given = {names[at]: value for at, value in cells.items() if value != 0 and at in names}
        return given or {names[at]: 0.0 for at in self._numbers[:1]}  # a row of zeros is not empty

    def _judgements(self, cells: Cells) -> Labels | None:
        given = {at: cells[at] for at in sorted(cells.keys() & self.labels.keys())}
        if None not in given.values():
            return [self.labels[at] for at in given if given[at]] if self.labels else None
        judged = [at for at in self.labels if given.get(at, 0) is not None]
        return {self.labels[at]: bool(given.get(at)) for at in judged} or None


def _check_labels(path: Path, labels: Sequence[Attribute]) -> None:
    for label in labels:
        if not label.name.strip():
            raise fault(path, label.line, "a label needs a name")
        yes_or_no = label.values and all(value.lower() in TRUTH for value in label.values)
        if label.kind != "numeric" and not yes_or_no:
            cause = f"{quoted(label.name)} is marked as a label, but is not declared as {{0,1}}"
            raise fault(path, label.line, cause)
    _check_distinct(path, labels, label_key)


def _check_distinct(path: Path, attributes: Sequence[Attribute], key: Callable[[str], str]) -> None:
    lines: dict[str, int] = {}
    for each in attributes:
        if (first := lines.setdefault(key(each.name), each.line)) != each.line:
            raise fault(path, each.line, f"{quoted(each.name)} repeats the name on line {first}")
