"""How far the labelling of a whole file has come: its targets, and the check that is on."""

from dataclasses import dataclass
from typing import NamedTuple

from askwise.service.core.state.entries import Frozen, Goal, Targeted, Thawed


class Freeze(NamedTuple):
    """The moment at which a check began. Its model and its order of rows follow from this."""

    number: int
    goals: tuple[Goal, ...]  # those that shaped its chances, though others may be set since
    learned: range  # of the log of answers
    known: int  # how many of the examples were there
    spent: int
    labels: frozenset[int]


@dataclass(frozen=True)
class Plan:
    goals: tuple[Goal, ...] = ()
    freeze: Freeze | None = None
    checks: int = 0  # that have begun
    thawed: Thawed | None = None  # the latest, while the targets are the same

    def with_labels(self, labels: frozenset[int]) -> "Plan":
        """The answers of a check say nothing of a label that is added."""
        stands = self.freeze is None or labels <= self.freeze.labels
        return self if stands else Plan(self.goals, None, self.checks)

    def after(self, entry: Targeted | Frozen | Thawed, now: Freeze) -> "Plan":
        """It refuses nothing, so that a retraction or an erasure leaves each entry accepted."""
        match entry:
            case Targeted():
                return Plan(entry.goals, self.freeze, self.checks)
            case Frozen():
                return Plan(self.goals, now, now.number, self.thawed)
            case Thawed():
                return Plan(self.goals, None, self.checks, entry)
