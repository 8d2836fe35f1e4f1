"""The policy that labels a file: learn, mend the likeliest wrong rows, and check what is left.

Theory of operation. A *check* freezes the model and asks for a random sample of the other rows.
Its answers go into the file, but that model does not learn them, so the report is on the very
labels that are delivered. Without a target, the last of the budget pays for one check.

With a target, an early check measures how far there is to go. If that is far, the model is thawed,
and the rows with the most expected errors are asked for for most of the way. Then
comes the next check. One that is near enough goes on until its bound clears the target.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import islice
from math import ceil, inf, log2
from typing import Any, NamedTuple

import numpy as np

from askwise.service.core.batch import Batch
from askwise.service.core.finishing.check import Check, Findings, frozen
from askwise.service.core.finishing.frame import File, scored
from askwise.service.core.finishing.goals import (
    expected_errors,
    in_force,
    read_goals,
    shortfalls,
    spelled,
)
from askwise.service.core.finishing.verdict import Verdict, judge, report_of
from askwise.service.core.reports.learning_gain import learning
from askwise.service.core.selection.selector import Steering
from askwise.service.core.state.entries import Entry, Frozen, Goal, Targeted, Thawed
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained

_CHECK_SHARE, _LONGEST_CHECK = 0.3, 400  # of the budget, for the report at its end
_FIRST_CHECK = 100  # answers
_YOUNG, _YOUNG_FOR_RECALL = 200, 50  # answers, up to which the stream's strategy chooses
_FEWEST_CHECKS = 20  # for a report, or for a target to be met
_TELLING_CHECKS = 40  # for a forecast to act on
_STRETCH = 0.7  # of the way that is left, or of the answers so far, until the next check


class Standing(NamedTuple):
    """The labels of the file as they are now."""

    trained: Trained  # which labels the rows that have no answer
    report: dict[str, Any] | None  # of exactly those labels
    why_none: str | None = None  # a clause, such as "the check has only just begun"


class Outlook(NamedTuple):
    """Cheap enough to show after every answer."""

    targets: list[str]
    is_checking: bool
    is_met: bool
    more_answers: int | None  # about how many the targets still need, once a check has told
    estimates: dict[str, float]  # by target, while a check shows them


class _Reading(NamedTuple):
    check: Check
    findings: Findings
    verdicts: list[Verdict]
    is_enough: bool

    @property
    def is_met(self) -> bool:
        return self.is_enough and bool(self.verdicts) and all(each.met for each in self.verdicts)


class Finisher:
    """All that it decides is in the journal. Set `file` once all the rows are there.

    `labelled` holds the ids that must not be asked for. Each `trained` is the ledger's latest
    model, though it may lack the answers of a check that is on.
    """

    def __init__(
        self,
        ledger: Ledger,
        record: Callable[[Sequence[Entry]], object],
        labelled: Container[str] = (),
    ) -> None:
        self._ledger, self._record, self._labelled = ledger, record, labelled
        self.file: File | None = None
        self._check: tuple[object, Check | None] = None, None
        self._reading: tuple[object, _Reading | None] = None, None
        self._worst: tuple[object, int, Batch] = None, 0, Batch.of([])
        self._open: tuple[object, int] = None, 0

    @property
    def goals(self) -> list[Goal]:
        return in_force(self._ledger.plan.goals, self._ledger.labels.current)

    def aim(self, until: str | Iterable[str] | None) -> None:
        """Replaces the targets. A check that is on goes on, and is judged by the new ones."""
        if (goals := read_goals(until, self._ledger.labels)) != self._ledger.plan.goals:
            self._record([Targeted(goals)])

    def batch(self) -> int:
        """How many answers are worth waiting for at a time, where they come at once."""
        freeze, spent = self._ledger.plan.freeze, self._ledger.account.spent
        return max(10, (spent - freeze.spent) // 20) if freeze else max(15, spent // 10)

    def review(self, trained: Trained, left: float) -> None:
        """Ends a check that is of no more use. `left` is the rest of the budget, or infinity."""
        ledger, spare = self._ledger, self._spare(left)
        if not (ledger.plan.freeze and self.file and self._open_rows()):
            return
        if not self.goals and spare > 0:
            self._record([Thawed()])
        elif (reading := self._read(trained, left)) and not reading.is_met:
            checked, heard = reading.findings.checked, self._heard()
            far = [each.by_mending for each in reading.verdicts if each.is_far(checked)]
            if reading.findings.outside > max(_YOUNG, reading.check.freeze.known):
                self._record([Thawed()])  # the frozen model has missed too much
            elif far and spare > 0 and checked >= _TELLING_CHECKS:
                stretch = ceil(_STRETCH * min(max(far), heard))
                self._record([Thawed(heard + stretch, heard + self._more(reading))])
            elif left and not len(self._next_of(reading.check.frame.batch, 1)):
                self._record([Thawed()])

    def steer(self, trained: Trained, left: float, most: int) -> Steering:
        """What to ask for now, up to `most` rows. It begins a check when one is due."""
        ledger, goals, most = self._ledger, self.goals, int(min(most, left))
        # A first annotator would run ahead of the people whose answers a check needs.
        awaited = len(ledger.pending) if ledger.config.web_after else 0
        if not ledger.plan.freeze:
            if (wait := self._until_check(left)) > 0:
                most, labelled = int(min(most, wait)), ledger.examples.labelled
                is_general = any(goal.measure != "recall" for goal in goals)
                if not goals or labelled < (_YOUNG if is_general else _YOUNG_FOR_RECALL):
                    return Steering(most)
                return Steering(most, self._likeliest_wrong(trained, most) if self.file else None)
            if left and self.file and self._open_rows() and not awaited:
                self._record([Frozen()])
        if ledger.config.web_after:
            most = max(0, min(most, ledger.config.max_pending - awaited))
        reading = self._read(trained, left) if most else None
        if reading is None or reading.is_met:
            return Steering(0)
        return Steering(most, self._next_of(reading.check.frame.batch, most), blind=True)

    def outlook(self, trained: Trained, left: float) -> Outlook:
        plan, labels = self._ledger.plan, self._ledger.labels.current
        names = [spelled(goal, labels) for goal in self.goals]
        reading = self._read(trained, left) if names else None
        if reading and reading.is_enough:
            shown = {n: float(v.estimate) for n, v in zip(names, reading.verdicts, strict=True)}
            more = self._more(reading)
            return Outlook(names, plan.freeze is not None, reading.is_met, more, shown)
        end = plan.thawed.expected_end if names and plan.thawed else None
        forecast = None if end is None else max(end - self._heard(), _TELLING_CHECKS)
        return Outlook(names, plan.freeze is not None, False, forecast, {})

    def standing(self, trained: Trained, left: float) -> Standing:
        """`trained` must have learned every answer."""
        ledger, reading = self._ledger, self._read(trained, left)
        if self.file is None:
            return Standing(frozen(trained, ledger), None, "the file has not been read to its end")
        if reading is None:
            late = "the budget was spent before the present labels could be checked"
            return Standing(trained, None, "the labels have not been checked yet" if left else late)
        check, findings, verdicts, is_enough = reading
        if not is_enough:
            has_changed = findings.outside > len(ledger.pending) + findings.checked or not left
            changed = "the rows, the labels or the model have changed since they were checked"
            young = "the check has too few answers so far"
            return Standing(check.trained, None, changed if has_changed else young)
        more = self._more(reading) if verdicts else None
        voters = {name for each in ledger.examples.by_id.values() for name in each.votes}
        report = report_of(findings, verdicts, check.trained.labels, more) | {
            "rows": int(self.file.copies.sum()),
            "answers": ledger.account.spent - len(ledger.pending),
            "truth": sorted({name or "" for name in voters} - {ledger.config.web_after}),
            **findings.trust.report(),
        }
        return Standing(check.trained, report)

    def prospect(self, score: float, more: int) -> tuple[float, bool]:
        """About what a spent budget's `score` would be after `more` answers, and if any is learned.

        Each answer mends a row. Those that the next check leaves over also teach the model.
        """
        ledger, open_rows = self._ledger, self._open_rows()
        if more >= open_rows or not self.file:
            return 1.0, True
        freeze, known, spare = ledger.plan.freeze, len(ledger.examples.by_id), self._spare(more)
        pace = found["gain_per_doubling"] if (found := learning(ledger)) else 0.0
        doublings = (
            log2((known + spare) / max(freeze.known if freeze else known, 1)) if spare > 0 else 0
        )
        taught = min(pace * doublings * open_rows / len(self.file.copies), (1 - score) / 2)
        return 1 - (1 - score - taught) * (1 - more / open_rows), spare > 0

    def _spare(self, left: float) -> float:
        """The queries that are not kept for a check at the budget's end."""
        if self.file and left >= self._open_rows():
            return inf
        return left - ceil(min(_CHECK_SHARE * (self._ledger.account.spent + left), _LONGEST_CHECK))

    def _until_check(self, left: float) -> float:
        if not self.goals:
            return self._spare(left)
        thawed, rows = self._ledger.plan.thawed, len(self.file.copies) if self.file else inf
        due = thawed.next_check if thawed else min(_FIRST_CHECK, rows // 4)
        return min(self._spare(left), due - self._heard())

    def _more(self, reading: _Reading) -> int:
        return ceil(min(max(each.more for each in reading.verdicts), self._open_rows()))

    def _heard(self) -> int:
        return len(self._ledger.examples.by_id) + self._ledger.queries.untouched

    def _is_closed(self, id_: str) -> bool:
        return self._ledger.rules_out(id_) or id_ in self._labelled

    def _open_rows(self) -> int:
        """How many can still be asked for."""
        if self.file and self._open[0] != (basis := (self.file, self._ledger.offset)):
            known = self.file.copies_of(self._ledger).items()
            closed = sum(self._is_closed(id_) for id_, copies in known if copies)
            self._open = basis, len(self.file.copies) - closed
        return self._open[1]

    def _next_of(self, rows: Batch, count: int) -> Batch:
        places = (place for place, id_ in enumerate(rows.ids) if not self._is_closed(id_))
        return rows.take(np.fromiter(islice(places, count), int))

    def _likeliest_wrong(self, trained: Trained, count: int) -> Batch:
        """The rows are ranked again only once the model has learned a batch."""
        ledger, (basis, until, rows), heard = self._ledger, self._worst, self._heard()
        now = self.file, ledger.revision, ledger.generation, ledger.plan
        if self.file and count and (basis != now or heard >= until):
            frame = self.file.frame(ledger, 2**32 + heard, heard, self._is_closed)
            errors = expected_errors(trained.decider.decide(scored(trained, frame.batch)))
            each = (shortfalls(goal, errors, trained.labels) for goal in self.goals)
            gains = frame.copies * sum(own / max(own.sum(), 1e-30) for own in each)
            rows = frame.batch.take(np.argsort(-gains))
            self._worst = now, heard + self.batch(), rows
        return self._next_of(rows, count)

    def _read(self, trained: Trained, left: float) -> _Reading | None:
        ledger, file = self._ledger, self.file
        if file is None:
            return None
        # Where every row has had its reply, no sample is needed, and nothing has to stay frozen.
        is_whole = not (self._open_rows() or ledger.queries.untouched)
        if not (freeze := ledger.freeze_now() if is_whole else ledger.plan.freeze):
            return None
        basis = file, freeze, ledger.revision, ledger.generation, trained.pipeline, trained.left_out
        if (check := self._check[1]) is None or self._check[0] != basis:
            self._check = basis, (check := Check(ledger, freeze, trained, file))
        if self._reading[0] != (state := (check, ledger.offset, left)):
            findings = check.findings(self._is_closed, self.goals)
            checked, asked = findings.checked, ledger.account.spent - freeze.spent
            is_last = not (left or ledger.pending) and 0 < asked <= 2 * checked
            is_enough = checked >= min(_FEWEST_CHECKS, len(check.frame.batch)) or is_last
            verdicts = [judge(goal, check, findings) for goal in self.goals]
            self._reading = state, _Reading(check, findings, verdicts, is_enough)
        return self._reading[1]
