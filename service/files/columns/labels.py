"""A record's labels, from 0/1 columns or a cell of tags, and the check that they are labels."""

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.columns import names, tools
from askwise.service.files.columns.values import (
    MARKS,
    as_text,
    is_blank,
    is_missing,
    number,
    truth,
    unpacked,
)
from askwise.service.files.options import ReadOptions, listed
from askwise.service.files.source import InputFile
from askwise.service.files.table import Labels, Role, Row, Sample, positives

SEPARATORS = re.compile(r"[|;,\n]")
FASTTEXT = re.compile(r"(?<![^\s,])__label__([^\s,]+),?")
_QUOTED = r"""(?<!\\)(?:"(?:[^"\\]|\\.|"")*+"|'(?:[^'\\]|\\.|'')*+')"""
_ITEM = re.compile(rf"\s*+(?:({_QUOTED})(?=[\s|;,]|$)\s*+|([^|;,\n]*+))[|;,\n]?", re.DOTALL)
_ALL_QUOTED = re.compile(rf"(?:(?:{_QUOTED})(?:[\s|;,]++|$))++", re.DOTALL)
_CALL = re.compile(r"(?s)(?:np\.)?(?:array|tensor|list|frozenset)\((.*[]}])(?:, *dtype=.{1,20})?\)")
_SCALAR = re.compile(rf"({_QUOTED})|\bnp\.\w{{1,9}}\(({_QUOTED}|[\w.]++)\)|\bnp\.(True|False)_")
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|set)?\((.*)\)", re.DOTALL)
_NUMBERS = re.compile(r"(?:(?:[0-9]++(?:\.0*+)?|true|false)(?:\s++|$))++", re.IGNORECASE)
_HOLDERS = ("choices", "taxonomy", "nodes", "edges")  # Label Studio's, and GraphQL's
_ENCLOSED = re.compile(r"""\s*[\w.]*[\[({'"].*[])}'"]\s*""", re.DOTALL)
_PREFIX = re.compile(rf"^({names.LABEL_PREFIX}\s*|(labels?|cats)\.)", re.IGNORECASE)
logger = logging.getLogger(__name__)
_FEW, _ENOUGH = 5, 20  # rows: fewer show nothing, and fewer than enough may be chance
_UNCLOSED = re.compile(r"[\[{(][^]})]*\w[^]})]*$|^['\"]\D[^'\"]*$|^[\[{].*[|;,'\"].*[]}]$")
_SEPARATE = "--tag-separator says what parts tags; if the name is right, give a sign that it lacks"
_UNJUDGED = "an empty label cell is not judged, though `send --labelled` reads it as no"
_LEAVE_OUT = "--ignore-columns leaves it out, and --feature-columns keeps it"


def read_cell(cell: Any, separator: str | None = None) -> list[str] | dict[str, Any]:
    """The cell's items, or its object of labels and judgements. `separator` overrules `|;,`."""
    if isinstance(cell, str):
        cell = _parsed(cell.strip(), separator)
    if isinstance(cell, dict) and not any(isinstance(cell.get(name), list) for name in _HOLDERS):
        return cell
    names = _names(cell, 0)
    if separator and isinstance(cell, list) and len(names) == 1 and not separator.isspace():
        names = _split(names[0], separator)
    return [name.strip() for name in names if name.strip()]


def _parsed(text: str, separator: str | None) -> Any:
    if text.startswith("__label__"):
        return FASTTEXT.findall(text)
    if re.fullmatch(r"(?:<[^<>]++>)++", text):  # Stack Exchange's
        return text[1:-1].split("><")
    bare = _SCALAR.sub(r"\1\2\3", call[1] if (call := _CALL.fullmatch(text)) else text)
    if match := _BRACKETS.fullmatch(bare):
        inner = match[match.lastindex or 0].strip()
        outside_quotes = re.sub(_QUOTED, "", inner)
        if not inner:
            return []
        with suppress(ValueError, RecursionError):
            return json.loads(bare)
        if re.search(r"[][{}]|(^|,) *:", outside_quotes) and (whole := unpacked(bare)) != bare:
            return whole
        if not re.match(rf"[^{re.escape(bare[-1])}[({{]*+[])}}]", outside_quotes):  # [a] or [b]
            return _items(inner, separator, "NULL" if bare[0] == "{" else None)
    if _ALL_QUOTED.fullmatch(text):
        return _items(text, None)
    return _split(text, separator)


def _items(text: str, separator: str | None, null: str | None = None) -> list[str]:
    if _NUMBERS.fullmatch(text) or (separator and not re.search("[\"',]", text)):
        return _split(text, separator)
    found = _ITEM.findall(text)
    return [_unquoted(inside) if inside else bare for inside, bare in found if bare != null]


def _unquoted(item: str) -> str:
    """Escapes are Python's, which has them for a no-break space and an emoji's joiner too."""
    found = rf"(\\(?:[\\\"'nrt]|x[0-9a-f]{{2}}|u[0-9a-f]{{4}}|U00[0-9a-f]{{6}}))|{item[0] * 2}"
    return re.sub(found, lambda m: (m[1] or item[0]).encode().decode("unicode_escape"), item[1:-1])


def _split(text: str, separator: str | None) -> list[str]:
    if _NUMBERS.fullmatch(text) or separator == " ":
        return text.split()
    if separator == "#":  # the first sign of c##java belongs to the name
        return re.split("#(?=[^#])", text)
    return text.split(separator) if separator else SEPARATORS.split(text)


def _names(value: Any, depth: int) -> list[str]:
    if isinstance(value, dict) and depth < 5:
        if isinstance(paths := value.get("taxonomy"), list):
            return ["/".join(_names(path, depth + 1)) for path in paths]
        for name in (*_HOLDERS, "node", "name"):
            if value.get(name) is not None:
                return _names(value[name], depth + 1)
    if isinstance(value, list) and not any(isinstance(each, list | None) for each in value):
        return [name for each in value for name in _names(each, depth + 1)]
    if isinstance(value, list | dict):
        raise ValueError(f"{quoted(value)} is not a list of label names")
    return [as_text(value)]


def is_judgement(cell: object) -> bool:
    return truth(cell) is not None or _is_minus_one(cell)


def _is_minus_one(cell: object) -> bool:
    return -1 in (number(cell, "."), number(cell, ","))


def as_vector(items: object) -> list[bool] | None:
    """The judgements of a 0/1 vector, if the items can be one."""
    if not isinstance(items, list) or len(items) < 2:
        return None
    judged = [truth(item.removesuffix(".")) for item in items]
    return None if None in judged else list(map(bool, judged))


def readable(cells: Iterable[Any], separator: str | None = None) -> list[Any]:
    """Each cell as it is read, or None, for a guess that leaves the faults to the rows."""
    read: list[Any] = []
    for cell in cells:
        read.append(None)
        with suppress(ValueError):
            read[-1] = None if is_missing(cell) else read_cell(cell, separator)
    return read


def unusual_separator(cells: Sequence[Any]) -> str | None:
    """`#` or a space, if it joins names that also stand alone. Else it is part of a name."""
    read = [each for each in readable(cells) if isinstance(each, list)]
    names = {each[0].casefold() for each in read if each}
    if any(len(each) > 1 for each in read) or any(isinstance(each, list) for each in cells):
        return None
    hashed, spaced = ([p for n in names if len(p := _split(n, sign)) > 1] for sign in "# ")
    firsts, lasts = ({parts[at] for parts in hashed} for at in (0, -1))
    if firsts & lasts or names & (firsts | lasts):
        return "#"
    return " " if len(spaced) > 1 and all(names >= set(parts) for parts in spaced) else None


class Numbering:
    """Names for labels that a file gives by number: the lines of --label-names, from 0."""

    def __init__(self, options: ReadOptions) -> None:
        self.names: tuple[str, ...] = ()
        if options.label_names is not None:
            with ExitStack() as files:
                lines = InputFile(options.label_names, ReadOptions(), None, files).lines()
                self.names = tuple(text.strip() for _, text in lines if text.strip())

    def name(self, tag: str) -> str:
        if not self.names:
            return tag
        if not (tag.isdecimal() and len(tag) < 10 and int(tag) < len(self.names)):
            last = len(self.names) - 1
            raise ValueError(f"the label {quoted(tag)} is not in --label-names, from 0 to {last}")
        return self.names[int(tag)]


class LabelReader:
    """A fault is a ValueError that the caller places."""

    def __init__(self, roles: Mapping[str, Role], sample: Sample, options: ReadOptions) -> None:
        self.options = options
        self._numbering = Numbering(options)
        self._flags = {name: _PREFIX.sub("", name) for name in roles if roles[name] == "label"}
        self.tags = [name for name, role in roles.items() if role == "tags"]
        self.names = (*self._flags.values(), *self._numbering.names)
        cells = {name: [row.get(name) for _, row in sample] for name in self.tags}
        given = options.tag_separator
        is_named = self.tags and not self._numbering.names
        self._known = {*map(label_key, options.known_labels() if is_named else ())}
        self._known_in = lru_cache(maxsize=4096)(self._spelled)
        self._with_noes = {
            n for n in self._flags if any(truth(r.get(n)) is False for _, r in sample)
        }
        self._separators = {name: given or unusual_separator(cells[name]) for name in cells}
        self._vectors = {name for name in self.tags if self._holds_vectors(cells[name])}
        self._first_sign = ""
        exported = any(map(names.is_ours, roles))
        self._marking = {name for name in self._flags if not exported and _marks(name, sample)}
        any_tags = any(not is_blank(cell) for column in cells.values() for cell in column)
        has_blanks = any_tags and any("" in column for column in cells.values())
        self._is_ambiguous = not options.empty_label and bool(self._marking or has_blanks)
        self._empty_is_none = any_tags
        if options.empty_label or options.to_be_labelled:
            self._empty_is_none = options.empty_label == "no"
            self._marking = set(self._flags) if self._empty_is_none else set()

    def notes(self) -> list[str]:
        signs = set(self._separators.values()) - {None, self.options.tag_separator}
        notes = [f"tags separated by {sign!r}" for sign in signs]
        empty = _UNJUDGED if self.options.to_be_labelled else "an empty label cell means no"
        return notes + [empty] * self._is_ambiguous

    def _spelled(self, text: str) -> list[str] | None:
        """The known labels of which a cell is made, whatever their names look like."""
        sign = self.options.tag_separator
        parts, found = re.split(f"({re.escape(sign) if sign else SEPARATORS.pattern})", text), []
        while parts and len(parts) < 200:
            runs = (
                n for n in range(len(parts), 0, -2) if label_key("".join(parts[:n])) in self._known
            )
            if not (length := next(runs, 0)):
                break
            found.append("".join(parts[:length]).strip())
            del parts[: length + 1]
        return None if "".join(parts).strip() else found

    def _holds_vectors(self, cells: list[Any]) -> bool:
        """[0, 1] may also be two labels' numbers, but those do not repeat, and vary in count."""
        read = [items for items in readable(cells) if items]
        repeats = any(len(set(items)) < len(items) for items in read)
        fits = repeats or len(self._numbering.names) in (0, 2)
        return fits and bool(read) and all(map(as_vector, read))

    def read(self, record: Mapping[str, Any]) -> tuple[Labels | None, Mapping[Any, Labels]]:
        """With each annotator's own, if a tool gives all their names."""
        if not (self.tags or self._flags):
            return None, {}
        if tools.ANSWERS not in record:
            return self._judged(record), {}
        given = [(who, self._judged(cells)) for who, cells in record[tools.ANSWERS]]
        is_whole = "annotation_id" in record  # in Label Studio, no choice means that none applies
        given = [(who, said) for who, said in given if said is not None or is_whole]
        votes = tools.by_annotator([(who, said or []) for who, said in given])
        named = all(isinstance(who, str) for who in votes)
        return tools.majority(list(votes.values())), votes if named else {}

    def _judged(self, record: Mapping[str, Any]) -> Labels | None:
        judged = {label: self._flag(name, record.get(name)) for name, label in self._flags.items()}
        listed = False
        for name in self.tags:
            cell = record.get(name)
            is_plain = self._known and isinstance(cell, str | int | float)
            if is_plain and (spelled := self._known_in(as_text(cell))):
                judged |= dict.fromkeys(spelled, True)
                listed = True
            elif not is_missing(cell):
                if isinstance(items := self._items(name, cell), dict):
                    judged |= {label: self._flag(label, each) for label, each in items.items()}
                else:
                    judged |= dict.fromkeys(items, True)
                    listed = True
            elif cell is not None or self.options.empty_label == "no":
                listed |= self._empty_is_none and name not in self._vectors
        if (listed or (self._flags and not self.tags)) and None not in judged.values():
            return [label for label, applies in judged.items() if applies]
        return {label: applies for label, applies in judged.items() if applies is not None} or None

    def _flag(self, name: str, cell: object) -> bool | None:
        if is_missing(cell):
            return False if name in self._marking and as_text(cell).strip() != "?" else None
        if (applies := truth(cell)) is None and _is_minus_one(cell):
            if name not in self._with_noes and not self.options.empty_label:
                cause = f"the label {quoted(name)} is -1 and never 0, so that may mean no"
                raise ValueError(f"{cause}; --empty-label no or unjudged says what it means")
            return None if name in self._with_noes or not self._empty_is_none else False
        if applies is None:
            cause = f"the label {quoted(name)} is {quoted(cell)}, not 0/1, yes/no or true/false"
            raise ValueError(f"{cause}; mend the cell, or set --label-columns or --ignore-columns")
        if not applies and name in self._marking and not self.options.empty_label:
            cause = f"{quoted(name)} is {quoted(cell)}, but its empty cells above were read as no"
            raise ValueError(f"{cause}; --empty-label no or unjudged says what they mean")
        return applies

    def _items(self, name: str, cell: Any) -> list[str] | dict[str, Any]:
        if isinstance(cell, bool):
            raise ValueError(f"{quoted(name)} is {quoted(cell)}, not a list of label names")
        items = read_cell(cell, self._separators[name])
        if isinstance(items, dict):
            return items
        vector, known = as_vector(items), self._numbering.names
        if name in self._vectors or (vector and len(vector) > 2):
            if vector and len(vector) == len(known):
                return [label for label, applies in zip(known, vector, strict=True) if applies]
            cause = "names no labels; --label-names FILE names a 0/1 vector's places, one a line"
            cause = f"is no vector for the {len(known)} names in --label-names" if known else cause
            raise ValueError(f"{quoted(name)} is {quoted(cell)}, which {cause}")
        is_plain = isinstance(cell, str) and len(items) > 1 and not _ENCLOSED.fullmatch(cell)
        for sign in SEPARATORS.findall(cell.strip()) if is_plain else ():
            self._first_sign = self._first_sign or sign
            if sign != self._first_sign and not self._separators[name]:
                cause = f"tags are separated by both {self._first_sign!r} and {sign!r}"
                raise ValueError(f"{cause}; --tag-separator says which one counts")
        return list(map(self._numbering.name, items))


def _marks(name: str, sample: Sample) -> bool:
    """Whether the column marks only the rows that the label applies to."""
    cells = [row.get(name) for _, row in sample]
    filled = [cell for cell in cells if not is_missing(cell)]
    # In JSON, a field that is left out or null is not judged.
    has_gaps = "" in cells or any(as_text(cell).strip().lower() in MARKS for cell in filled)
    return bool(filled) and has_gaps and all(map(truth, filled))


def check_names(
    path: Path, labels: Sequence[Labels], declared: Callable[[], Iterable[str]]
) -> None:
    names = dict.fromkeys(name.casefold() for each in labels for name in each)
    # Where rows have several labels, they were split, and "credit card" may well be a name.
    signs = r"\s*[|;,#]\s*" if any(len(each) > 1 for each in labels) else r"\s*[|;,#/+&]\s*|\s+"
    for name in names:
        is_fragment = len(name) < 200 and _UNCLOSED.search(name)
        if len(known := sorted(names.keys() & re.split(signs, name))) > 1 or is_fragment:
            if label_key(name) in map(label_key, declared()):
                continue
            cause = "a fragment" if is_fragment else f"a combination of {listed(known)}"
            raise InputError(f"{path}: the label {quoted(name)} looks like {cause}; {_SEPARATE}")


def check_sample(path: Path, sample: Sample, reader: LabelReader, guessed: list[str]) -> None:
    """`guessed` are the features that no flag has named."""
    rows = []
    with suppress(ValueError):  # a faulty row is named in its turn, and a copy is no more evidence
        for record in {repr(record): record for _, record in sample}.values():
            rows += [(record, said)] if (said := reader.read(record)[0]) is not None else []
    if reader.tags and not reader.options.tag_separator:
        check_names(path, [labels for _, labels in rows], reader.options.known_labels)
    sets = [frozenset(positives(labels)) for _, labels in rows]
    common = Counter(name for each in sets for name in each).most_common(200 if guessed else 0)
    answers: dict[object, list[str]] = {_groups(sets): []}
    for name, _ in common:
        answers.setdefault(_groups(name in each for each in sets), []).append(name.lower())
    for column in guessed if len(sets) >= _FEW else ():
        cells = [record.get(column) for record, _ in rows]
        groups = _groups("" if isinstance(cell, bytes) else as_text(cell) for cell in cells)
        if groups in answers and any(groups):
            sizes = sorted(Counter(groups).values())
            is_no_chance = 2 * sum(sizes[:-1]) >= _ENOUGH and _FEW * len(sizes) <= len(sets)
            spelled = [frozenset(each or ()) for each in readable(cells)] == sets
            is_named = any(len(name) > 2 and name in column.lower() for name in answers[groups])
            if is_no_chance or spelled or is_named:
                cause = f"the feature {quoted(column)} gives the answer away on {len(sets):,} rows"
                raise InputError(f"{path}: {cause}; {_LEAVE_OUT}")


def with_positives(path: Path, rows: Iterator[Row], guessed: Sequence[str]) -> Iterator[Row]:
    """A rare label may first apply on the last row, so only the file's end can tell."""
    unseen, count = set(guessed), 0
    for row in rows:
        count += row.labels is not None
        unseen.difference_update(positives(row.labels or []))
        yield row
    if unseen and count >= _FEW:
        cause = f"{path}: no row is positive in {listed(sorted(unseen))}, taken for labels; "
        cause += "--label-columns names the right columns, which may include these, or is `none`"
        if count >= _ENOUGH or len(unseen) == len(guessed):
            raise InputError(cause)
        logger.warning("%s", cause)


def _groups(values: Iterable[object]) -> tuple[int, ...]:
    """Equal for two columns if each one's value tells the other's."""
    seen: dict[object, int] = {}
    return tuple(seen.setdefault(value, len(seen)) for value in values)
