"""The labelled set: each annotator's latest vote, and the log of what the votes came to."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from askwise.models.features import Floats, Ints
from askwise.models.lessons import Lessons
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance
from askwise.service.core.state.entries import Source
from askwise.service.core.state.rules import Rules
from askwise.service.core.state.votes import NOTHING, Judgement, Vote, Voting, as_targets


@dataclass(slots=True)
class Example:
    instance: Instance
    first_source: Source
    votes: dict[str | None, Vote]
    consensus: Judgement = NOTHING
    lesson: int = -1  # the row of the log that holds the consensus
    retracted: dict[str | None, Vote] | None = None  # each annotator's latest, if it is retracted

    @property
    def heard(self) -> Mapping[str | None, Vote]:
        """Each annotator's latest vote, whether or not it counts."""
        return self.votes | self.retracted if self.retracted else self.votes

    @property
    def is_answered(self) -> bool:
        """Not only skipped, withdrawn or retracted."""
        return any(vote.judgement.judged for vote in self.votes.values())


class Examples:
    def __init__(self) -> None:
        self.by_id: dict[str, Example] = {}
        self.labelled = 0
        self.excluded: Mapping[int, str] = {}  # rows on which training raised, with the causes
        self.left_out: frozenset[int] = frozenset()  # those, and the rows of another width
        self.breaking: dict[str, None] = {}  # the ids whose consensus breaks a rule
        self.checked: set[str] = set()  # the annotators whose answers others check
        self.voting = Voting()
        self._misfits: frozenset[int] = frozenset()
        self._width: int | None = None
        self._log: list[tuple[Instance, Judgement]] = []
        self._replaces = array("q")
        self._informative = array("b")
        self._outdated: tuple[dict[int, int], list[int]] = {}, []  # a cache

    @property
    def version(self) -> int:
        return len(self._log)

    def vote(self, instance: Instance, annotator: str | None, vote: Vote) -> None:
        if vote.checks:
            self.checked.add(vote.checks.annotator)
        example = self._opened(instance, vote.source)
        if not vote.checks and (earlier := example.votes.get(annotator)):
            vote = vote._replace(checks=earlier.checks)  # a corrected check is still one
        example.votes[annotator] = vote
        if example.retracted:
            example.retracted = {a: v for a, v in example.retracted.items() if a != annotator}
        self._settle(example, self.voting.consensus(example.votes))

    def hear_retracted(self, instance: Instance, annotator: str | None, vote: Vote) -> None:
        """The instance stays known, as other answers may name it, but the log gains no row."""
        example = self._opened(instance, vote.source)
        example.retracted = {**(example.retracted or {}), annotator: vote}

    def copy(self) -> "Examples":
        """It takes votes of its own. Both share the examples, so a vote replaces its example."""
        twin = Examples()
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        return twin

    def without_checked(self, example: Example) -> Example:
        """The example as it would stand if the annotators who are checked had not answered."""
        return self.without(example, self.checked)

    def without(self, example: Example, annotators: set[str]) -> Example:
        if annotators.isdisjoint(example.votes):
            return example
        votes = {name: vote for name, vote in example.votes.items() if name not in annotators}
        return replace(example, votes=votes, consensus=self.voting.consensus(votes))

    def row_of(self, id_: str, consensus: Judgement) -> int | None:
        """The latest row of the log that holds this consensus on the instance."""
        row = self.by_id[id_].lesson if id_ in self.by_id else -1
        while row >= 0 and self._log[row][1] != consensus:
            row = self._replaces[row]
        return None if row < 0 else row

    def set_tallying(self, weights: Mapping[str, float], rules: Rules) -> None:
        """The votes stay as they were given, so other rules complete them afresh."""
        before, self.voting = self.voting, Voting(weights, rules)
        if weights != before.weights or rules.each != before.rules.each:
            self.breaking = {}
            self._settle_all()

    def set_width(self, width: int) -> None:
        """Withdraws the consensus on vectors of another width. Their votes stay."""
        self._width = width
        self._settle_all()
        rows = enumerate(self._log)
        self._misfits = frozenset(row for row, (instance, _) in rows if not self._fits(instance))
        self.set_excluded(self.excluded)

    def set_excluded(self, causes: Mapping[int, str]) -> None:
        self.excluded, self.left_out = causes, self._misfits.union(causes)

    def set_aside(self) -> dict[str, str]:
        """The ids whose latest answer the model does not learn, each with the cause."""
        causes = {}
        for row in sorted(self.left_out):
            instance, _ = self._log[row]
            if self.by_id[instance.id].lesson == row:
                misfit = f"it has {instance.width} features where {self._width} are expected"
                causes[instance.id] = self.excluded.get(row, misfit)
        return causes

    def lesson(self, row: int) -> tuple[Instance, Judgement]:
        return self._log[row]

    def positives(self) -> Counter[int]:
        """For each label's number, the instances that it applies to."""
        return Counter(n for example in self.by_id.values() for n in example.consensus.present)

    def answered_by_version(self) -> Ints:
        """For each length of the log, from 0, how many instances had a consensus by then."""
        return np.cumsum(np.concatenate([[0], np.array(self._replaces, dtype=np.int64) < 0]))

    def first_verdicts(self, rows: range) -> Iterator[tuple[int, Instance, Judgement]]:
        """Those rows of the log that are no corrections."""
        return ((row, *self._log[row]) for row in rows if self._replaces[row] < 0)

    def lessons(
        self,
        label_numbers: Sequence[int],
        seed: int,
        start: int = 0,
        outdated: Mapping[int, int] | None = None,
    ) -> Lessons:
        """The log from row `start` on. Later votes leave it as it is, so any thread may read it.

        `outdated` gives, by column, how many of those rows leave that label unjudged.
        """
        outdated = outdated or {}

        def read(rows: Ints) -> list[tuple[Instance, Judgement]]:
            return [self._log[row] for row in (start + rows).tolist()]

        def targets(rows: Ints) -> Floats:
            given = as_targets([consensus for _, consensus in read(rows)], label_numbers)
            for column, count in outdated.items():
                given[rows < count, column] = np.nan
            return given

        informative = np.array(self._informative, dtype=bool)
        informative[list(self.left_out)] = False
        ends = {label_numbers[column]: start + count for column, count in outdated.items()}
        informative[self._wholly_outdated(ends)] = False
        return Lessons(
            label_count=len(label_numbers),
            seed=seed,
            replaces=np.maximum(np.array(self._replaces, dtype=np.int64)[start:] - start, -1),
            informative=informative[start:],
            features=lambda rows: encode([instance for instance, _ in read(rows)]),
            targets=targets,
            outdated=outdated,
        )

    def _wholly_outdated(self, ends: dict[int, int]) -> list[int]:
        """The rows that judge only labels whose meaning has changed since."""
        if ends != self._outdated[0]:
            log = enumerate(self._log[: max(ends.values(), default=0)])
            rows = [row for row, (_, v) in log if all(row < ends.get(n, 0) for n in v.judged)]
            self._outdated = ends, rows
        return self._outdated[1]

    def _fits(self, instance: Instance) -> bool:
        return self._width is None or instance.width in (None, self._width)

    def _opened(self, instance: Instance, source: Source) -> Example:
        if (known := self.by_id.get(instance.id)) is None:
            example = Example(instance, source, {})
        elif self._fits(known.instance):
            example = replace(known, votes=dict(known.votes))
        else:  # sent again, now with the right width
            example = replace(known, instance=instance, votes={}, retracted=None)
        self.by_id[instance.id] = example
        return example

    def _settle_all(self) -> None:
        for example in self.by_id.values():
            fits = self._fits(example.instance)
            self._settle(example, self.voting.consensus(example.votes) if fits else NOTHING)

    def _settle(self, example: Example, consensus: Judgement) -> None:
        if (rules := self.voting.rules) and rules.violated(*consensus):
            self.breaking[example.instance.id] = None
        else:
            self.breaking.pop(example.instance.id, None)
        if consensus == example.consensus:
            return
        self.labelled += bool(consensus.judged) - bool(example.consensus.judged)
        self._replaces.append(example.lesson)
        self._informative.append(bool(consensus.judged))
        example.consensus, example.lesson = consensus, len(self._log)
        self._log.append((example.instance, consensus))
