"""The label names of each revision. A label keeps its number through renames and retirement."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from askwise.service.core.state.config import LABEL_TEXTS, MODEL_SETTINGS, StreamConfig
from askwise.service.core.state.rules import Rules, read_rules
from askwise.service.core.state.settings import label_key, target_of
from askwise.service.core.state.votes import Judgement


class LabelSet(NamedTuple):
    names: tuple[str, ...]
    numbers: tuple[int, ...]
    every: frozenset[int]
    by_key: Mapping[str, int]
    by_name: Mapping[str, int]
    columns: Mapping[int, int]
    rules: Rules
    decided_by: Mapping[int, object]  # by number, the settings that make the label's decisions

    def decided_as_in(self, other: "LabelSet") -> frozenset[int]:
        """The labels for which a measurement of the other's decisions holds for these too."""
        return frozenset(n for n, how in self.decided_by.items() if other.decided_by.get(n) == how)

    @property
    def is_single(self) -> bool:
        return self.rules.single_label

    def judged(self, judgement: Judgement) -> dict[str, bool]:
        """Whether each of these labels applies, leaving out those that were not judged."""
        pairs = zip(self.names, self.numbers, strict=True)
        return {name: n in judgement.present for name, n in pairs if n in judgement.judged}

    def numbered(self, by_name: Mapping[str, float]) -> dict[int, float]:
        """Such as a query's probabilities, by the numbers of those that are among these labels."""
        return {self.by_name[n]: value for n, value in by_name.items() if n in self.by_name}

    def named(self, numbers: frozenset[int]) -> list[str]:
        """The names of those that are among these labels, in their order."""
        return [
            self.names[column] for column in sorted(self.columns[n] for n in numbers & self.every)
        ]


def next_names(labels: Sequence[str], renames: Mapping[str, str]) -> dict[str, str]:
    """By `label_key`, the next revision's names. One that is being renamed has both keys."""
    renamed = {label_key(old): new for old, new in renames.items() if new in labels}
    return renamed | {label_key(name): name for name in labels}


def _decided_by(
    config: StreamConfig, numbers: Mapping[str, int], rules: Rules
) -> dict[int, object]:
    """A description is left out, since it moves decisions no more than a few answers do."""
    model = [getattr(config, name) for name in MODEL_SETTINGS if name not in LABEL_TEXTS]
    bound = {(rule.kind, rule.labels, rules.single_label) for rule in rules.each}
    ruled = {number for rule in rules.each for number in rule.labels}
    return {
        number: (model, target_of(config.decide, name), number in ruled and bound)
        for name, number in numbers.items()
    }


class LabelHistory:
    def __init__(self) -> None:
        self.revisions: dict[int, LabelSet] = {}
        self.current = LabelSet((), (), frozenset(), {}, {}, {}, Rules(), {})
        self.latest_names: list[str] = []  # by number
        self._judgements: dict[object, Judgement] = {}  # equal answers share one
        self._alike: dict[int, frozenset[int]] = {}

    def add(self, revision: int, config: StreamConfig, renames: Mapping[str, str]) -> None:
        names = config.labels
        known = {label_key(name): number for number, name in enumerate(self.latest_names)}
        known |= self.current.by_key
        moved = {new: known.pop(label_key(old), None) for old, new in renames.items()}
        known |= {label_key(new): number for new, number in moved.items() if number is not None}
        by_key = {}
        for name in names:
            number = by_key[label_key(name)] = known.get(label_key(name), len(self.latest_names))
            self.latest_names[number : number + 1] = [name]
        numbers = tuple(by_key.values())
        columns = {number: column for column, number in enumerate(numbers)}
        by_name = dict(zip(names, numbers, strict=True))
        rules = Rules(read_rules(config.rules), by_name, config.single_label)
        how = _decided_by(config, by_name, rules)
        self.current = LabelSet(
            names, numbers, frozenset(numbers), by_key, by_name, columns, rules, how
        )
        self.revisions[revision] = self.current
        self._judgements, self._alike = {}, {}

    def decided_as_at(self, revision: int) -> frozenset[int]:
        """The present labels that are still decided as they were at that revision."""
        if revision not in self._alike:
            self._alike[revision] = self.current.decided_as_in(self.revisions[revision])
        return self._alike[revision]

    def decides_as_at(self, revision: int) -> bool:
        return len(self.decided_as_at(revision)) == len(self.current.names)

    def judgement(
        self, present: tuple[str, ...], absent: tuple[str, ...] | None, revision: int
    ) -> Judgement | None:
        """None if a name is unknown. With `absent` None, all other labels of the revision are."""
        key = (present, absent, revision)
        if key not in self._judgements:
            found = [self.number(name, revision) for name in (*present, *(absent or ()))]
            numbers = [number for number in found if number is not None]
            if len(numbers) < len(found):
                return None
            applying, judged = frozenset(numbers[: len(present)]), frozenset(numbers)
            if absent is None:
                every = self.revisions[revision].every
                judged = every if applying <= every else every | applying
            self._judgements[key] = Judgement(applying, judged)
        return self._judgements[key]

    def numbers(self, names: Sequence[str], revision: int) -> frozenset[int]:
        """Of those names that the revision has, as it spells them."""
        labels = self.revisions[revision]
        return frozenset([labels.by_name[name] for name in names if name in labels.by_name])

    def name(self, number: int, revision: int) -> str:
        """The inverse of `number`."""
        labels = self.revisions[revision]
        labels = labels if number in labels.every else self.current
        return labels.names[labels.columns[number]]

    def number(self, name: str, revision: int) -> int | None:
        """What the name meant at that revision, or else what it means now."""
        if (number := self.revisions[revision].by_name.get(name)) is not None:
            return number
        key = label_key(name)
        return self.revisions[revision].by_key.get(key, self.current.by_key.get(key))

    def latest_number(self, name: str) -> int | None:
        """A file may still use a name that the stream has changed or retired."""
        found = (self.number(name, revision) for revision in reversed(self.revisions))
        return next((number for number in found if number is not None), None)
