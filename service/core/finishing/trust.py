"""How wrong the labels are that a first annotator gave and no person saw.

Where people check an annotator, their answers alone are the truth. Its other answers stand in the
file, outside any check. The random share that people get is a sample of those: it is drawn by the
id, so of the answers that routing would have trusted, the checked ones stand for the rest.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from askwise.models.features import Bools, Floats
from askwise.service.core.finishing.sample import GIVEN, MISSED, WHOLE_ROWS, Totals, tallies
from askwise.service.core.instance import Json
from askwise.service.core.reports.accuracy import accuracy
from askwise.service.core.state.examples import Example
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.routing import Route, is_sampled, route
from askwise.service.core.state.votes import Judgement, as_targets, completed


class Trust:
    """Of the rows with these ids. Without a sample, no answer `stands`."""

    def __init__(self, ledger: Ledger, ids: Iterable[str], copies: Mapping[str, int]) -> None:
        self._ledger, self._copies, first = ledger, copies, ledger.config.web_after
        self._said: dict[str, Judgement] = {}  # where people have looked, or were to
        self._weights: dict[str, float] = {}  # of the sample
        self.standing: set[str] = set()
        for id_ in filter(copies.__getitem__, ids) if first else ():
            example, query = ledger.examples.by_id[id_], ledger.queries.of(id_)
            vote = example.votes.get(first)
            if not (vote and query.first and query.check and ledger.is_whole(vote.judgement)):
                continue
            if route(query.first.asked, vote.judgement, ledger.labels, 0) is not Route.TRUSTED:
                continue
            if is_sampled(id_, query.check.share):
                self._weights[id_] = 1 / query.check.share
            elif not ledger.by_people(example).judged and example.consensus.judged:
                self.standing.add(id_)
                continue
            self._said[id_] = completed(vote.judgement, ledger.labels.current.rules)
        if not self._weights:
            self.standing = set()

    @property
    def sampled(self) -> int:
        return len(self._weights) if self.standing else 0

    def is_settled(self, id_: str, example: Example) -> bool:
        """Whether its labels may be counted as they are, before `added_to` adds their errors."""
        is_true = self._ledger.labels.current.every <= self._ledger.by_people(example).judged
        return id_ in self.standing or (is_true and id_ not in self._said)

    def unseen(self, examples: Mapping[int, Example], rows: int) -> Bools:
        """Rows x labels. True where only the first annotator has judged."""
        ledger, numbers = self._ledger, self._ledger.labels.current.numbers
        unseen = np.zeros((rows, len(numbers)), bool)
        if first := ledger.config.web_after:
            theirs = {at: each for at, each in examples.items() if first in each.votes}
            truths = as_targets(list(map(ledger.by_people, theirs.values())), numbers)
            unseen[list(theirs)] = np.isnan(truths)
        return unseen

    def added_to(
        self, totals: Totals, ids: Sequence[str], truth: Floats, is_chance: bool
    ) -> Totals:
        """With the errors of the standing answers. `ids` and `truth` are of the unsettled rows."""
        if not self.standing:
            return totals
        seen = [at for at, id_ in enumerate(ids) if id_ in self._said]
        names = [ids[at] for at in seen]
        said, single = [self._said[id_] for id_ in names], self._ledger.config.single_label
        errors = tallies(self._table(said), truth[seen], single, is_chance)
        errors[GIVEN] = 0
        weights = np.array([self._weights.get(id_, 0.0) for id_ in names])
        weights /= weights.sum()
        # A review is no sample. What it found has left the errors that the sample stands for.
        reviewed = np.array([self._copies[id_] for id_ in names]) * (weights == 0)
        copies = np.array([self._copies[id_] for id_ in self.standing])
        given = self._table([self._ledger.examples.by_id[x].consensus for x in self.standing])
        most = np.maximum(
            *(copies @ tallies(given, np.full(given.shape, x), single) for x in (0.0, 1.0))
        )
        most[GIVEN] = most[MISSED, WHOLE_ROWS] = 0

        rows, mean = copies.sum() + reviewed.sum(), weights @ errors
        estimate = np.clip(rows * mean - reviewed @ errors, 0, most)
        unit = rows * (weights @ weights) + copies @ copies / copies.sum()
        spread = weights @ np.square(errors - mean[:, None])
        # The variance changes with the total, most of all where the sample has found no error.
        slopes = np.array([rows * unit * spread / np.maximum(rows * mean, 1e-9), unit + 0 * mean])
        return totals._replace(
            values=totals.values + np.array([estimate, estimate, 0 * most, most]),
            variance=totals.variance + rows * unit * spread,
            slopes=np.where(most > 0, np.maximum(totals.slopes, slopes), totals.slopes),
        )

    def report(self) -> Json:
        if not (name := self._ledger.config.web_after):
            return {}
        rows = sum(self._copies[id_] for id_ in self.standing)
        about = {"name": name, "unchecked_rows": rows, "sampled": self.sampled}
        return {"first_annotator": about | {"accuracy": accuracy(self._ledger).get(name)}}

    def _table(self, answers: list[Judgement]) -> Bools:
        return np.asarray(as_targets(answers, self._ledger.labels.current.numbers) == 1)
