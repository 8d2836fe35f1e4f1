"""The labelled set: each annotator's latest vote, and the log of what the votes came to."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from askwise.models.features import Floats, Ints
from askwise.models.lessons import Lessons
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance
from askwise.service.core.state.entries import Source
from askwise.service.core.state.rules import Rules
from askwise.service.core.state.votes import NOTHING, Judgement, Vote, as_targets, tally


@dataclass(slots=True)
class Example:
    instance: Instance
    first_source: Source
    votes: dict[str | None, Vote]
    consensus: Judgement = NOTHING
    lesson: int = -1  # the row of the log that holds the verdict
    retracted: dict[str | None, Vote] | None = None  # each annotator's latest, if it is retracted

    @property
    def heard(self) -> Mapping[str | None, Vote]:
        """Each annotator's latest vote, whether or not it counts."""
        return self.votes | self.retracted if self.retracted else self.votes


class Examples:
    def __init__(self) -> None:
        self.by_id: dict[str, Example] = {}
        self.labelled = 0
        self.excluded: Mapping[int, str] = {}  # rows on which training raised, with the causes
        self.left_out: frozenset[int] = frozenset()  # those, and the rows of another width
        self.breaking: dict[str, None] = {}  # the ids whose verdict breaks a rule
        self.checked: set[str] = set()  # the annotators whose answers others check
        self._rules = Rules()
        self._misfits: frozenset[int] = frozenset()
        self._width: int | None = None
        self._weights: Mapping[str, float] = {}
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
        if example := self.by_id.get(instance.id):
            self._replace_misfit(example, instance)
            if not vote.checks and (earlier := example.votes.get(annotator)):
                vote = vote._replace(checks=earlier.checks)  # a corrected check is still one
            example.votes[annotator] = vote
            if example.retracted:
                example.retracted.pop(annotator, None)
            self._settle(example, tally(example.votes, self._weights))
        else:
            example = self.by_id[instance.id] = Example(instance, vote.source, {annotator: vote})
            if vote.judgement.judged and self._weights.get(annotator or "", 1.0):
                self._settle(example, vote.judgement)

    def hear_retracted(self, instance: Instance, annotator: str | None, vote: Vote) -> None:
        """The instance stays known, as other answers may name it, but the log gains no row."""
        example = self.by_id.setdefault(instance.id, Example(instance, vote.source, {}))
        self._replace_misfit(example, instance)
        example.retracted = {**(example.retracted or {}), annotator: vote}

    def without_checked(self, example: Example) -> Example:
        """The example as it would stand if the annotators who are checked had not answered."""
        if self.checked.isdisjoint(example.votes):
            return example
        votes = {name: vote for name, vote in example.votes.items() if name not in self.checked}
        verdict = tally(votes, self._weights)
        completed = self._rules.completed(*verdict) if self._rules else None
        return replace(example, votes=votes, consensus=Judgement(*(completed or verdict)))

    def row_of(self, id_: str, verdict: Judgement) -> int | None:
        """The latest row of the log that holds this verdict on the instance."""
        row = self.by_id[id_].lesson if id_ in self.by_id else -1
        while row >= 0 and self._log[row][1] != verdict:
            row = self._replaces[row]
        return None if row < 0 else row

    def set_tallying(self, weights: Mapping[str, float], rules: Rules) -> None:
        """The votes stay as they were given, so other rules complete them afresh."""
        before, self._rules = self._rules, rules
        if weights != self._weights or rules.each != before.each:
            self._weights, self.breaking = weights, {}
            self._settle_all()

    def set_width(self, width: int) -> None:
        """Withdraws the verdicts on vectors of another width. Their votes stay."""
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
        """For each length of the log, from 0, how many instances had a verdict by then."""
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
            given = as_targets([verdict for _, verdict in read(rows)], label_numbers)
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

    def _replace_misfit(self, example: Example, instance: Instance) -> None:
        if not self._fits(example.instance):  # sent again, now with the right width
            example.instance, example.votes, example.retracted = instance, {}, None

    def _settle_all(self) -> None:
        for example in self.by_id.values():
            fits = self._fits(example.instance)
            self._settle(example, tally(example.votes, self._weights) if fits else NOTHING)

    def _ruled(self, id_: str, verdict: Judgement) -> Judgement:
        if completed := self._rules.completed(*verdict):
            self.breaking.pop(id_, None)
            return verdict if completed == verdict else Judgement(*completed)
        self.breaking[id_] = None
        return verdict

    def _settle(self, example: Example, verdict: Judgement) -> None:
        if self._rules:
            verdict = self._ruled(example.instance.id, verdict)
        if verdict == example.consensus:
            return
        self.labelled += bool(verdict.judged) - bool(example.consensus.judged)
        self._replaces.append(example.lesson)
        self._informative.append(bool(verdict.judged))
        example.consensus, example.lesson = verdict, len(self._log)
        self._log.append((example.instance, verdict))
