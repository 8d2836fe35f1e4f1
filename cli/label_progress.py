"""How far a sitting has come and what is left to do, as told to people and to scripts."""

import sys

from askwise.cli.console import counted
from askwise.service.core.finishing.frame import File
from askwise.service.core.reports.words import Report, roughly
from askwise.service.errors import printable
from askwise.service.labelling.sitting import Sitting

_NOT_MET, _STOPPED_EARLY = 3, 4  # 1 is an error, and 2 a wrong command line
_ANSWERS_A_LINE, _GROWTH_A_LINE = 50, 1.1
_MARGIN = 1.25  # over the forecast, for a budget that is suggested
_FOR_A_REPORT = 100  # answers
_NONE_LEFT = "No row is left to ask about."


class Progress:
    def __init__(self, sitting: Sitting) -> None:
        self._sitting = sitting
        self._was_checking, self._next_line = False, 0.0
        self._file: File | None = None

    def tell(self) -> None:
        """A line when a check begins or ends, and now and then on the way to a target."""
        outlook, done = self._sitting.outlook(), self.done()
        is_due = outlook.targets and done >= self._next_line
        if self._sitting.is_finished() or not (is_due or outlook.is_checking != self._was_checking):
            return
        self._was_checking = outlook.is_checking
        self._next_line = max(done + _ANSWERS_A_LINE, done * _GROWTH_A_LINE)
        parts = ["checking random rows" if outlook.is_checking else "teaching the model"]
        for target in outlook.targets:
            estimate = outlook.estimates.get(target)
            parts.append(f"for {target}" if estimate is None else f"at {estimate:.2f} for {target}")
        line = printable(f"{self._count()}; {', '.join(parts)}.{self._forecast()}")
        print(line, file=sys.stderr, flush=True)  # `echo` would write into the progress bar

    def expected_total(self) -> int | None:
        more, total = self._sitting.outlook().more_answers, self.total()
        return total if more is None else min(self.done() + more, total or self.done() + more)

    def aim(self) -> str | None:
        """Where the work stands on the way to its targets."""
        outlook = self._sitting.outlook()
        parts = [
            f"{target}, now about {outlook.estimates[target]:.2f}"
            if target in outlook.estimates
            else target
            for target in outlook.targets
        ]
        return f"Target: {'; '.join(parts)}.{self._forecast()}".rstrip(".") if parts else None

    def why_ended(self, report: Report | None) -> str:
        if report and report["met"]:
            return f"That took {counted(self.done(), 'answer')}."
        return "The budget is spent." if self._sitting.is_spent() and self.askable() else _NONE_LEFT

    def next_step(self, report: Report | None) -> str:
        sitting, done = self._sitting, self.done()
        if sitting.is_read and sitting.labelled_rows == sitting.read_rows:
            return (
                "Every row has labels. To be asked anyway, give --ignore-columns and a new --state."
            )
        if report and report["answered_rows"] + report["skipped_rows"] == report["rows"]:
            return _NONE_LEFT
        if not sitting.is_finished():
            forecast = "" if report else self._forecast()
            return f"{self._count()}.{forecast} Run the command again to go on."
        if report and report["met"]:
            return self.why_ended(report)
        if sitting.outlook().is_met:
            return "Run the command again for a new report."
        if not sitting.is_spent() or self.askable() == 0:
            return _NONE_LEFT
        more = sitting.outlook().more_answers or (0 if report else _FOR_A_REPORT)
        budget = (
            f"--budget {roughly(done + round(_MARGIN * more))}" if more else "a larger --budget"
        )
        return f"The budget is spent. Run the command again with {budget} to go on."

    def exit_status(self, report: Report | None) -> int:
        if not self._sitting.outlook().targets or (report and report["met"]):
            return 0
        has_ended = self._sitting.is_finished() and not self._sitting.outlook().is_met
        return _NOT_MET if has_ended else _STOPPED_EARLY

    def done(self) -> int:
        return self._sitting.ledger.account.spent - len(self._sitting.ledger.pending)

    def askable(self) -> int | None:
        """The queries that the file still has room for, once it is read. Copies are asked once."""
        if not (sitting := self._sitting).is_read:
            return None
        ledger, self._file = sitting.ledger, self._file or sitting.rows.whole()
        known = sum(map(bool, self._file.copies_of(ledger).values()))
        return len(sitting.rows) - known + len(ledger.pending) + len(ledger.queries.wanted)

    def total(self) -> int | None:
        """The budget, or less if the rows run out first."""
        budget, askable = self._sitting.total(), self.askable()
        most = None if askable is None else self.done() + askable
        return min((each for each in (budget, most) if each is not None), default=None)

    def _count(self) -> str:
        done, total = self.done(), self.total()
        return f"Queries done: {done:,}{f' of {total:,}' if total and total >= done else ''}"

    def _forecast(self) -> str:
        more, askable = self._sitting.outlook().more_answers, self.askable()
        if not more or askable == 0:
            return ""
        return f" Roughly {min(roughly(more), askable or roughly(more)):,} more are needed."
