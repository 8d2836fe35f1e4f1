"""What an annotator says of an instance, and what several such votes come to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from askwise.models.features import Floats
from askwise.service.core.state.entries import Check, Source
from askwise.service.core.state.rules import Rules


class Judgement(NamedTuple):
    """Label numbers. Those judged and not present are absent; the rest are unknown."""

    present: frozenset[int]
    judged: frozenset[int]

    def only(self, labels: frozenset[int]) -> "Judgement":
        return Judgement(self.present & labels, self.judged & labels)

    def without(self, labels: frozenset[int]) -> "Judgement":
        return Judgement(self.present - labels, self.judged - labels)

    def over(self, other: "Judgement") -> "Judgement":
        """With what the other says of the labels that this one leaves open."""
        return Judgement(self.present | (other.present - self.judged), self.judged | other.judged)


NOTHING = Judgement(frozenset(), frozenset())


class Vote(NamedTuple):
    source: Source
    judgement: Judgement
    overrules: bool = False
    checks: Check | None = None
    at_desk: bool = False


Votes: TypeAlias = Mapping[str | None, Vote]  # by annotator


def completed(judgement: Judgement, rules: Rules) -> Judgement:
    """With all that follows by the rules. Nothing follows from one that breaks a rule."""
    whole = rules.completed(*judgement) if rules else None
    return judgement if whole is None or whole == judgement else Judgement(*whole)


def as_targets(judgements: Sequence[Judgement], label_numbers: Sequence[int]) -> Floats:
    """Rows x labels: 1, 0, or NaN where not judged."""
    columns = {number: column for column, number in enumerate(label_numbers)}
    kinds: dict[frozenset[int], int] = {}
    kind_of_row = [kinds.setdefault(judged, len(kinds)) for _, judged in judgements]
    blanks = [[0 if number in judged else np.nan for number in columns] for judged in kinds]
    targets = np.array(blanks, dtype=np.float32).reshape(len(kinds), len(columns))[kind_of_row]
    positives = [
        row * len(columns) + columns[number]
        for row, (present, _) in enumerate(judgements)
        for number in present
        if number in columns
    ]
    targets.put(positives, 1)
    return targets


@dataclass(frozen=True)
class Voting:
    """How the votes on an instance come to a consensus."""

    weights: Mapping[str, float] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)

    def consensus(self, votes: Votes) -> Judgement:
        """Label by label, the latest vote that overrules wins, or else the heavier side.

        A tie is not judged. The result breaks a rule only if one annotator's own answer does.
        """
        if len(votes) == 1 and not self.weights:  # by far the commonest case
            (vote,) = votes.values()
            return completed(vote.judgement, self.rules)
        counted = self._counted(votes)
        leads = _leads(counted)
        present = frozenset(number for number, lead in leads.items() if lead > 0)
        result = Judgement(present, frozenset(number for number, lead in leads.items() if lead))
        return completed(self._reconciled(result, [vote for vote, _ in counted]), self.rules)

    def tied(self, votes: Votes) -> frozenset[int]:
        """The labels that were judged, and on which there is no consensus."""
        if len(votes) < 2:
            return frozenset()
        judged = (vote.judgement.judged for vote, _ in self._counted(votes))
        return frozenset[int]().union(*judged) - self.consensus(votes).judged

    def disputed(self, votes: Votes) -> frozenset[int]:
        """The labels on which votes differ. Overruling settles that, until someone differs anew."""
        if len(votes) < 2:
            return frozenset()
        yes, no = set[int](), set[int]()
        for vote, _ in sorted(self._counted(votes), key=lambda each: each[0].source):
            present, judged = vote.judgement
            if vote.overrules:
                yes, no = yes - judged, no - judged
            yes, no = yes | present, no | (judged - present)
        return self.tied(votes) | (yes & no)

    def _counted(self, votes: Votes) -> list[tuple[Vote, float]]:
        """A vote that overrules or checks does so on what follows from it too."""
        counted = {
            annotator: (vote, weight)
            for annotator, vote in votes.items()
            if vote.judgement.judged and (weight := self.weights.get(annotator or "", 1.0))
        }
        decisive = [name for name, (vote, _) in counted.items() if vote.overrules or vote.checks]
        for annotator in decisive:
            vote, weight = counted[annotator]
            whole = completed(vote.judgement, self.rules)
            counted[annotator] = vote._replace(judgement=whole), weight
            if vote.checks and (name := vote.checks.annotator) in counted:
                checked, weight = counted[name]
                rest = checked.judgement.without(whole.judged)
                counted[name] = checked._replace(judgement=rest), weight
        return list(counted.values())

    def _reconciled(self, result: Judgement, votes: list[Vote]) -> Judgement:
        """Where votes break a rule only together, its labels are tied. Decisive ones go last."""
        rules = self.rules
        meant = {rule for vote in votes for rule in rules.violated(*vote.judgement)}
        firm = {n for vote in votes if vote.overrules or vote.checks for n in vote.judgement.judged}
        while broken := set(rules.violated(*result)) - meant:
            near, ruled = (
                result.judged & {n for rule in some for n in rule.labels}
                for some in (broken, rules.each)
            )
            result = result.without(near - firm or ruled - firm or near or ruled)
        return result


def _leads(votes: Sequence[tuple[Vote, float]]) -> dict[int, float]:
    """For each label that is judged, by how much those who say that it applies are ahead."""
    leads: dict[int, float] = {}
    for vote, weight in votes:
        for number in vote.judgement.judged:
            side = 1 if number in vote.judgement.present else -1
            leads[number] = round(leads.get(number, 0.0) + side * weight, 9)
    for vote in sorted((vote for vote, _ in votes if vote.overrules), key=lambda vote: vote.source):
        present, judged = vote.judgement
        leads |= {number: 1 if number in present else -1 for number in judged}
    return leads
