"""Rules between labels: how they are written, what they say of an answer, and which sets obey them.

A rule is `a implies b`, `at most one of a, b` or `exactly one of a, b`. Once it is bound to a
stream, its labels are given by their numbers. In `RuleGraph`, a set of labels is an integer, with a
bit for each label that some rule names. `single_label` is the rule of exactly one of all labels.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from pydantic_core import from_json, to_json

from askwise.service.errors import quoted

Kind = Literal["implies", "at_most_one", "exactly_one"]

MAX_RULES_BYTES = 50_000  # every query carries them all
_FORMS = "'A implies B', 'at most one of A, B' or 'exactly one of A, B'"
_SINGLE = "exactly one label"
_QUOTED = re.compile(r'(?<![^\s,;])"(?:[^"\\]|\\.)*"')
_GROUP = re.compile(r"(at\s+most|exactly)\s+one\s+of\s", re.IGNORECASE)
_IMPLIES = r"(?<=\s)implies(?=\s)"
_NEEDS_QUOTES = re.compile(r'[,;"]|^[\s[]|\s$|\bimplies\b|\bone\s+of\b', re.IGNORECASE)


class Rule(NamedTuple):
    kind: Kind
    labels: tuple[str, ...]  # of `implies`, the child and then its parent

    def __str__(self) -> str:
        names = [to_json(n).decode() if _NEEDS_QUOTES.search(n) else n for n in self.labels]
        if self.kind == "implies":
            return " implies ".join(names)
        return f"{self.kind.replace('_', ' ')} of {', '.join(names)}"


def read_rules(texts: tuple[str, ...]) -> list[Rule]:
    """`a, b implies c` is a rule for each of `a` and `b`."""
    return [rule for text in texts for rule in _read(text.strip())]


@lru_cache(maxsize=4)
def rules_bytes(texts: tuple[str, ...]) -> int:
    """What they add to a query."""
    return sum(len(to_json(rule._asdict())) + 1 for rule in read_rules(texts))


def _read(text: str) -> list[Rule]:
    if group := _GROUP.match(text):
        kind: Kind = "exactly_one" if group[1].lower() == "exactly" else "at_most_one"
        members = _names(text[group.end() :], text)
        if len(members) < 2:
            raise ValueError(f"{quoted(text)} needs two labels or more, with commas between them")
        return [Rule(kind, members)]
    sides = list(_split(text, _IMPLIES))
    if len(sides) != 2:
        raise ValueError(f"{quoted(text)} must be {_FORMS}")
    children, parents = (_names(side, text) for side in sides)
    if 10 * len(children) * len(parents) > MAX_RULES_BYTES:
        raise ValueError(f"they may take at most {MAX_RULES_BYTES:,} bytes together")
    return [Rule("implies", (child, parent)) for child in children for parent in parents]


def _names(listed: str, text: str) -> tuple[str, ...]:
    names = tuple(from_json(n) if _QUOTED.fullmatch(n) else n for n in _split(listed, ","))
    if not all(names):
        raise ValueError(f"{quoted(text)} lacks a label's name")
    return names


def _split(text: str, separator: str) -> Iterator[str]:
    """At each separator that is not within a quoted name."""
    masked, start = _QUOTED.sub(lambda name: "_" * len(name[0]), text), 0
    for found in re.finditer(separator, masked, re.IGNORECASE):
        yield text[start : found.start()].strip()
        start = found.end()
    yield text[start:].strip()


def listed_rules(value: object) -> object:
    """One text, as a variable is, holds a JSON list or rules with semicolons between them."""
    if isinstance(value, str):
        return from_json(value) if re.match(r'\s*\[\s*["\]]', value) else [value]
    return value


def tidy_rules(texts: tuple[str, ...]) -> tuple[str, ...]:
    too_long = ValueError(f"they may take at most {MAX_RULES_BYTES:,} bytes together")
    if sum(map(len, texts)) > MAX_RULES_BYTES:
        raise too_long
    each = (part for text in texts for part in _split(text, ";"))
    rules = read_rules(tuple(text for text in each if text.lower() not in ("", "none")))
    tidy = tuple(dict.fromkeys(map(str, rules)))
    if sum(len(text.encode()) for text in tidy) > MAX_RULES_BYTES:
        raise too_long
    return tidy


Numbers = frozenset[int]


class Bound(NamedTuple):
    """A rule, with the numbers of its labels."""

    kind: Kind
    labels: tuple[int, ...]
    written: Rule


class Rules:
    def __init__(
        self,
        rules: Iterable[Rule] = (),
        numbers: Mapping[str, int] | None = None,
        single_label: bool = False,
    ):
        """`revised` records no rule with an unknown name, and a fold must not raise at one."""
        known, self.single_label = numbers or {}, single_label
        if single_label:  # any other rule that `revised` lets stand follows from this one
            rules = [Rule("exactly_one", tuple(known))]
        self.each = tuple(
            Bound(rule.kind, tuple(known[name] for name in rule.labels), rule)
            for rule in rules
            if all(name in known for name in rule.labels)
        )

    def __bool__(self) -> bool:
        return bool(self.each)

    def completed(self, present: Numbers, judged: Numbers) -> tuple[Numbers, Numbers] | None:
        """With all that follows from the answer, or None if it breaks a rule."""
        if self.single_label and present and present.isdisjoint(self.each[0].labels):
            return frozenset(), frozenset()  # its label is retired, so it tells of no other
        yes, no = set(present), set(judged - present)
        return None if self._infer(yes, no) else (frozenset(yes), frozenset(yes | no))

    def broken(self, present: Numbers, judged: Numbers) -> list[str]:
        """The rules that the answer breaks, by itself or by what follows from it."""
        violated = self.violated(present, judged)
        return [_SINGLE if self.single_label else str(rule.written) for rule in violated]

    def violated(self, present: Numbers, judged: Numbers) -> list[Bound]:
        return self._infer(set(present), set(judged - present))

    def _infer(self, yes: set[int], no: set[int]) -> list[Bound]:
        """Adds to the labels that apply and those that do not, until a rule is broken."""
        while not (broken := [rule for rule in self.each if _is_broken(rule, yes, no)]):
            known = len(yes) + len(no)
            for rule in (*self.each, *reversed(self.each)):  # a chain may be listed either way
                _apply(rule, yes, no)
            if len(yes) + len(no) == known:
                break
        return broken


def _is_broken(rule: Bound, yes: set[int], no: set[int]) -> bool:
    if rule.kind == "implies":
        return rule.labels[0] in yes and rule.labels[1] in no
    none = rule.kind == "exactly_one" and no.issuperset(rule.labels)
    return none or len(yes.intersection(rule.labels)) > 1


def _apply(rule: Bound, yes: set[int], no: set[int]) -> None:
    if not (unknown := [label for label in rule.labels if label not in yes and label not in no]):
        return
    if rule.kind == "implies":
        if rule.labels[0] in yes:
            yes.update(unknown)
        elif rule.labels[1] in no:
            no.update(unknown)
    elif not yes.isdisjoint(rule.labels):
        no.update(unknown)
    elif rule.kind == "exactly_one" and len(unknown) == 1:
        yes.update(unknown)


MOST_STEPS = 5_000_000


class OutOfSteps(Exception):
    """Overlapping groups of exactly one are an exact cover problem, so a search has a limit."""


class RuleGraph:
    def __init__(self, rules: Rules) -> None:
        self.numbers = sorted({number for rule in rules.each for number in rule.labels})
        places = {number: place for place, number in enumerate(self.numbers)}
        placed = [(rule.kind, [places[number] for number in rule.labels]) for rule in rules.each]
        self.pairs = [labels for kind, labels in placed if kind == "implies"]
        self.groups = [labels for kind, labels in placed if kind != "implies"]
        self.needed = [labels for kind, labels in placed if kind == "exactly_one"]
        self._needed_bits = [as_bits(group) for group in self.needed]

        self.brings = [1 << place for place in places.values()]
        self.excludes = [0] * len(places)
        for group in self.groups:
            members = as_bits(group)
            for place in group:
                self.excludes[place] |= members & ~(1 << place)
        self._inherit()

    def _inherit(self) -> None:
        children: dict[int, list[int]] = {}
        for child, parent in self.pairs:
            children.setdefault(parent, []).append(child)
        changed = set(children)
        while changed:
            parent = changed.pop()
            for child in children.get(parent, ()):
                before = self.brings[child], self.excludes[child]
                self.brings[child] |= self.brings[parent]
                self.excludes[child] |= self.excludes[parent]
                if before != (self.brings[child], self.excludes[child]):
                    changed.add(child)

    @cached_property
    def any_solution(self) -> int | None:
        return self.solve([0.0] * len(self.numbers), MOST_STEPS)[0]

    def solve(
        self, worth: Sequence[float], steps: int, including: int | None = None
    ) -> tuple[int | None, int]:
        """A set that obeys every rule, or None if there is none, and the steps that are left.

        It tries labels of more `worth` first, in the group that has the fewest left.
        """
        start = (0, 0) if including is None else (self.brings[including], self.excludes[including])
        stack = [] if start[0] & start[1] else [start]
        while stack:
            taken, barred = stack.pop()
            groups = zip(self.needed, self._needed_bits, strict=True)
            empty = [group for group, members in groups if not members & taken]
            if not empty:
                return taken, steps
            steps -= len(self.needed) + sum(map(len, empty))
            if steps < 0:
                raise OutOfSteps
            options = min((list(self._free(group, barred)) for group in empty), key=len)
            for place in sorted(options, key=lambda place: (worth[place], -place)):
                stack.append((taken | self.brings[place], barred | self.excludes[place]))
        return None, steps

    def _free(self, group: list[int], barred: int) -> Iterator[int]:
        return (p for p in group if not self.brings[p] & (barred | self.excludes[p]))


def as_bits(places: Sequence[int]) -> int:
    return sum(1 << place for place in set(places))


def as_places(bits: int) -> list[int]:
    return [place for place, digit in enumerate(reversed(f"{bits:b}")) if digit == "1"]
