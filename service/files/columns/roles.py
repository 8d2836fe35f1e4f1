"""Each column's role, from the flags and a sample of its cells."""

import logging
import re
from collections.abc import Sequence
from itertools import chain, filterfalse
from pathlib import Path

from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.columns import names, tools, values
from askwise.service.files.columns.labels import as_vector, is_judgement, readable
from askwise.service.files.columns.values import as_text, is_missing, is_number, truth, unpacked
from askwise.service.files.options import ReadOptions, listed
from askwise.service.files.table import FEATURE_ROLES, Role, Sample, fault

logger = logging.getLogger(__name__)

_MOSTLY = 0.75
_CODE = re.compile(r"\s*0[0-9]+\s*")  # such as a postcode
_CLAIMED: dict[str, Role] = {"id": "id", "text": "text", "category": "category"}


class RoleFinder:
    def __init__(
        self, path: Path, columns: Sequence[str], sample: Sample, options: ReadOptions
    ) -> None:
        self._path, self._columns, self._sample, self._options = path, columns, sample, options
        cells = {name: [row.get(name) for _, row in sample] for name in columns}
        self._cells = {name: list(filterfalse(is_missing, cells[name])) for name in columns}
        self._is_output = any(name.startswith(names.PROBABILITY_PREFIX) for name in columns)
        self.roles: dict[str, Role] = {}
        self.guessed_labels = False  # whether they are 0/1 columns that only their cells speak for
        self.guessed_features: list[str] = []

    def find(self, tool: tools.Tool, closed: bool) -> dict[str, Role]:
        """Named columns come first, in the order given. If `closed`, none is a feature unasked."""
        self.follow_flags()
        self.follow_tool(tool)
        self.find_id()
        self.leave_out_vector()
        if not self._options.label_columns and "tags" not in self.roles.values():
            self.find_labels(closed)
            if tool is tools.FLAT_TASKS and not {"label", "tags"} & set(self.roles.values()):
                self.find_choices()
        for name in self.free():
            self.roles[name] = self.other_role(name, closed)
            self.guessed_features += [name] * (self.roles[name] in FEATURE_ROLES)
        self.find_short_text()
        if self._options.to_be_labelled and not self._options.label_columns:
            self._check_no_labels_are_missed()
        repeats = {label_key(name): role for name, role in self.roles.items()}
        for name, role in self.roles.items():
            if role == "label" and repeats.get(label_key(f"{name} (2)"), "ignored") != "ignored":
                cause = f"two columns are named {quoted(name)}; rename one, or leave it out"
                raise InputError(f"{self._path}: {cause} with --ignore-columns")
        return self.roles

    def find_short_text(self) -> None:
        """Words are the text, however few, if the file has nothing else to go by."""
        content = [
            n for n in self.roles if self.roles[n] in ("text", "all features", *FEATURE_ROLES)
        ]
        if len(content) == 1 and content == self.guessed_features and not self._options.text_column:
            cells = map(unpacked, self._cells[content[0]])
            words = [isinstance(cell, str) and not is_number(cell) for cell in cells]
            if self.roles[content[0]] == "category" and 2 * sum(words) > len(words):
                self.roles[self.guessed_features.pop()] = "text"

    def free(self) -> list[str]:
        return [name for name in self._columns if name not in self.roles]

    def follow_flags(self) -> None:
        claims = self._options.claims(self._path, self._columns)
        alone = list(claims.values()).count("--label-columns") == 1
        for at, flag in claims.items():
            name = self._columns[at]
            if flag == "--label-columns":
                self.roles[name] = self._label_role(name, alone)
            elif flag == "--feature-columns":
                self.roles[name] = self._feature_role(name, insisted=True)
            else:
                self.roles[name] = _CLAIMED.get(flag.split("-")[2], "ignored")
        for name in self.free():
            is_index = names.INDEX.fullmatch(name) and self._is_unique(name)
            is_index = is_index and all(as_text(cell).isdecimal() for cell in self._cells[name])
            if is_index or names.is_ours(name):
                self.roles[name] = "ignored"

    def follow_tool(self, tool: tools.Tool) -> None:
        if not self._options.id_column:
            self.roles |= dict.fromkeys(tools.matching(tool.id, self.free()), "id")
        if not self._options.label_columns:
            self._take_tags(tools.matching(tool.labels, self.free()))
        self.roles |= dict.fromkeys(tools.matching(tool.left_out, self.free()), "ignored")

    def find_choices(self) -> None:
        """Label Studio names the column as the project's owner did."""
        found = [name for name in self.free() if self._cells[name] and not self._is_text(name)]
        self._take_tags([name for name in found if "choices" in str(self._cells[name])] or found)

    def _take_tags(self, found: list[str]) -> None:
        if len(found) > 1:
            raise self._doubt(f"{listed(found)} could each hold the labels")
        self.roles |= dict.fromkeys(found, "tags")

    def leave_out_vector(self) -> None:
        """SetFit's data has a column for each label, and the same again as one vector."""
        for name in [name for name in self.free() if name.casefold() in names.LABELS]:
            vectors = list(map(as_vector, readable(row.get(name) for _, row in self._sample)))
            if all(vectors):
                flags = {tuple(truth(row.get(n)) for _, row in self._sample) for n in self._columns}
                if flags.issuperset(zip(*filter(None, vectors), strict=False)):
                    self.roles[name] = "ignored"

    def find_id(self) -> None:
        # "Photo ID" may well be a yes/no column.
        found = [name for name in self.free() if names.ID.search(name)]
        flags = [name for name in found if self._is_flag(name) and not self._is_unique(name)]
        found = [name for name in found if names.key(name) == "id" or name not in flags]
        if not self._options.id_column and "id" not in self.roles.values():
            plain = [name for name in found if name.casefold() == "id"]
            for name in (plain or list(filter(self._is_unique, found)))[:1]:
                self.roles[name] = "id"
        self.roles |= {name: "meta" for name in found if name not in self.roles}

    def find_labels(self, closed: bool) -> None:
        free = self.free()
        prefixed = [name for name in free if name.casefold().startswith(names.LABEL_PREFIX)]
        named = [name for name in free if name.casefold().partition(".")[0] in names.LABELS]
        if len(whole := [name for name in named if "." not in name]) > 1:
            raise self._doubt(f"{listed(whole)} could each hold the labels")
        named = named or list(filter(names.NUMBERED_LABEL.fullmatch, free))
        found = prefixed or named
        declared = [] if closed else self._declared([name for name in free if name not in found])
        found = found or ([] if closed or declared else self._unnamed_labels(free))
        for name in found:
            self.roles[name] = "label" if prefixed else self._label_role(name, len(found) == 1)
        self.roles |= dict.fromkeys(declared, "label")

    def _declared(self, free: list[str]) -> list[str]:
        """The columns that are named after a label. To `label`, their cells do not matter."""
        insists = self._options.to_be_labelled
        found = [n for n in free if (insists or self._could_be_flag(n)) and not self._is_text(n)]
        known = {*map(label_key, self._options.known_labels() if found else ())}
        return [name for name in found if label_key(name) in known]

    def _unnamed_labels(self, free: list[str]) -> list[str]:
        flags = [name for name in free if self._is_flag(name) and not self._is_text(name)]
        tags = [name for name in free if names.key(name) in names.MAYBE_LABELS]
        single = [name for name in free if names.key(name) in names.MAYBE_ONE_LABEL]
        if known := {
            *map(label_key, self._options.known_labels() if flags + tags + single else ())
        }:
            return [name for name in tags + single if self._names_any(name, known)][:1]
        tags = [name for name in tags if name not in flags]
        if tags and not any(truth(cell) for name in flags for cell in self._cells[name]):
            flags = []
        if len(tags or ([] if flags else single)) + bool(flags) > 1:
            raise self._doubt(f"the labels could be in {listed((tags or single) + flags)}")
        others = [name for name in free if name not in flags and self._cells[name]]
        if flags and not others and not {"text", "category"} & set(self.roles.values()):
            raise self._doubt("every column is 0/1, so any could be a label or a feature")
        for name in others if flags else ():
            self._check_not_mistyped(name)
        if len(flags) == 1 and flags != single and not all(map(self._is_text, others)):
            raise self._doubt(f"{quoted(flags[0])} could be a label or a feature")
        self.guessed_labels = bool(flags)
        return flags or tags or single

    def _check_no_labels_are_missed(self) -> None:
        """A column of the labels' names may hold earlier decisions, or someone's mere guesses."""
        known = {*map(label_key, self._options.known_labels())}
        for name in () if {"label", "tags"} & set(self.roles.values()) else self.guessed_features:
            cells = self._cells[name]
            read = zip(cells, readable(cells, self._options.tag_separator), strict=True)
            spelled = (
                label_key(as_text(cell)) in known or (tags and known >= {*map(label_key, tags)})
                for cell, tags in read
            )
            if known and self.roles[name] == "category" and all(spelled):
                raise self._doubt(f"{quoted(name)} holds the labels' names, and may hold labels")

    def _check_not_mistyped(self, name: str) -> None:
        """One slip in a label column would make it a feature, and give the answer away."""
        strays = [cell for cell in self._cells[name] if not _is_truth(cell)]
        if 0 < 5 * len(strays) <= len(self._cells[name]):
            doubt = self._stray(name, strays[0], "0 or 1", "--feature-columns")
            if len(strays) == 1 and len(self._cells[name]) >= 20:
                raise doubt
            if len(set(map(as_text, strays))) == 1:
                logger.warning("%s; it is read as a feature, not as a label", doubt)

    def _stray(self, name: str, cell: object, kind: str, flag: str) -> InputError:
        line = next(line for line, row in self._sample if row.get(name) == cell)
        cause = f"{quoted(name)} is {quoted(cell)}, but mostly holds {kind}"
        return fault(self._path, line, f"{cause}; mend the cell, or name the column in {flag}")

    def _doubt(self, cause: str) -> InputError:
        return InputError(f"{self._path}: {cause}; --label-columns names them, or is `none`")

    def _names_any(self, name: str, known: set[str]) -> bool:
        signs = (self._options.tag_separator, " ", "#")
        cells = [cell for _, row in self._sample if not isinstance(cell := row.get(name), bytes)]
        split = (tags for sign in signs for tags in readable(cells, sign))
        read = chain(([as_text(cell)] for cell in cells), split)
        return any(label_key(tag) in known for tags in read for tag in tags or ())

    def _label_role(self, name: str, alone: bool) -> Role:
        cells = self._cells[name]
        if not alone and not any(isinstance(cell, list | dict) for cell in cells):
            return "label" if self._could_be_flag(name) else "tags"
        # Label numbers are mostly 0 and 1 too, so a single column must be nothing else.
        is_plural = names.key(name) in names.MAYBE_LABELS | {"labels"}
        if is_plural or not cells or not all(map(is_judgement, cells)):
            return "tags"
        known = {*map(label_key, self._options.known_labels())}
        return "tags" if known.issuperset(label_key(as_text(cell)) for cell in cells) else "label"

    def other_role(self, name: str, closed: bool) -> Role:
        cells = self._cells[name]
        whole = all(isinstance(unpacked(cell), dict | list) for cell in cells)
        if name.casefold() in ("features", "meta") and whole:
            return "all features" if name.casefold() == "features" else "all meta"
        if closed and (not self._is_output or "text" in map(str.casefold, self._columns)):
            return "text" if name.casefold() == "text" else "ignored"
        if not self._options.text_column and self._is_text(name):
            return "text"
        if not cells:
            return "empty"
        if closed and (self._could_be_flag(name) or names.key(name).endswith(":labels")):
            return "ignored"  # in an output, these would give its labels away
        is_time: object = names.TIME.search(name) and not self._is_flag(name)
        is_time = is_time or all(map(values.is_date, cells))
        return "meta" if is_time else self._feature_role(name, insisted=False)

    def _feature_role(self, name: str, insisted: bool) -> Role:
        cells = self._cells[name]
        if all(map(is_number, cells)):
            is_code = any(isinstance(cell, str) and _CODE.fullmatch(cell) for cell in cells)
            return "category" if is_code and not insisted else "number"
        if self._is_flag(name):
            return "yes/no"
        if not insisted and sum(map(_is_truth, cells)) >= _MOSTLY * len(cells):
            if {"label", "tags"} & set(self.roles.values()) or self._options.known_labels():
                return "category"
            stray = next(filterfalse(_is_truth, cells))  # it may be meant as a label
            raise self._stray(name, stray, "yes or no", "--category-columns")
        is_mostly = sum(map(is_number, cells)) >= _MOSTLY * len(cells)
        return "number" if is_mostly and not insisted else "category"

    def _is_flag(self, name: str) -> bool:
        return bool(self._cells[name]) and all(map(_is_truth, self._cells[name]))

    def _could_be_flag(self, name: str) -> bool:
        return 2 * sum(map(is_judgement, self._cells[name])) >= len(self._cells[name])

    def _is_unique(self, name: str) -> bool:
        cells = self._cells[name]
        return len(set(map(as_text, cells))) == len(cells) > len(self._sample) / 2

    def _is_text(self, name: str) -> bool:
        cells = self._cells[name]
        texts = [cell for cell in cells if isinstance(cell, str) and not is_number(cell)]
        if names.key(name) in names.TEXTS:
            return bool(texts) or names.key(name) == "text"
        if 2 * len(set(texts)) <= len(cells) or all(map(values.is_date, texts)):
            return False
        return 2 * sum(map(_is_prose, texts)) >= len(texts)


def _is_truth(cell: object) -> bool:
    return truth(cell) is not None


def _is_prose(text: str) -> bool:
    """In Thai and the scripts of East Asia, spaces do not count the words."""
    unspaced = sum(sign >= "\u0e00" and sign.isalpha() for sign in text[:100])
    return (len(text.split()) > 3 or unspaced > 6) and isinstance(unpacked(text), str)
