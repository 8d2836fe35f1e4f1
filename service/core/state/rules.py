"""What the rules between labels say about an answer. Labels are given by their numbers."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from askwise.service.core.state.rule_text import Kind, Rule

Numbers = frozenset[int]


class Bound(NamedTuple):
    """A rule, with the numbers of its labels."""

    kind: Kind
    labels: tuple[int, ...]
    written: Rule


class Rules:
    def __init__(self, rules: Iterable[Rule] = (), numbers: Mapping[str, int] | None = None):
        """`revised` records no rule with an unknown name, and a fold must not raise at one."""
        known = numbers or {}
        self.each = tuple(
            Bound(rule.kind, tuple(known[name] for name in rule.labels), rule)
            for rule in rules
            if all(name in known for name in rule.labels)
        )

    def __bool__(self) -> bool:
        return bool(self.each)

    def completed(self, present: Numbers, judged: Numbers) -> tuple[Numbers, Numbers] | None:
        """With all that follows from the answer, or None if it breaks a rule."""
        yes, no = set(present), set(judged - present)
        return None if self._infer(yes, no) else (frozenset(yes), frozenset(yes | no))

    def broken(self, present: Numbers, judged: Numbers) -> list[str]:
        """The rules that the answer breaks, by itself or by what follows from it."""
        return [str(rule.written) for rule in self.violated(present, judged)]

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
