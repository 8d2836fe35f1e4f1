"""The stream's side of the progress view."""

from collections import Counter
from typing import Any

from askwise.service.core.reports.label_estimates import learning_curve, targets
from askwise.service.core.reports.quality import label_counts
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import target_of
from askwise.service.operations.status import stream_status
from askwise.service.oracles.web.suggestions import ModelSource
from askwise.service.settings import Topics
from askwise.service.timer import Timer
from askwise.service.transports.base import AccessDenied, BrokerRefusal, Transport
from askwise.service.view import View

_REST = 10  # times as long as the last report took, so that a long stream cannot slow the answers
_DENIED_SECONDS = 60.0  # between two tries, each of which the broker logs


class ProgressView:
    """It works nothing out until someone looks."""

    def __init__(self, transport: Transport, topics: Topics, view: View) -> None:
        self._transport, self._topics, self._view = transport, topics, view
        self._report: dict[str, Any] = {}
        self._rest = Timer()

    def report(self, model: ModelSource = lambda: None) -> dict[str, Any]:
        if (ledger := self._view.ledger) is None:
            return {"caveat": self._view.caveat}
        try:
            if not self._rest.is_running:
                with self._rest.resting_after(_REST):
                    self._report = self._figures(ledger, model)
        except AccessDenied:
            self._rest.start(_DENIED_SECONDS)
            self._report = {"caveat": "This page's Kafka login may not read the stream's figures."}
        except BrokerRefusal as error:
            return {"caveat": f"The stream's figures cannot be read: {error}"}
        return self._report

    def _figures(self, ledger: Ledger, model: ModelSource) -> dict[str, Any]:
        trained = found[1] if (found := model()) else None
        is_present = trained is not None and trained.labels.names == ledger.labels.current.names
        return {
            "status": stream_status(self._transport, self._topics, ledger),
            "targets": targets(ledger, trained) if trained and is_present else None,
            "counts": label_counts(ledger),
            "labels": answers_by_label(ledger),
            "curve": learning_curve(ledger),
        }


def answers_by_label(ledger: Ledger) -> list[dict[str, Any]]:
    """The commonest label first."""
    present, judged = Counter[int](), Counter[int]()
    for verdict, count in Counter(
        each.consensus for each in ledger.examples.by_id.values()
    ).items():
        present.update(dict.fromkeys(verdict.present, count))
        judged.update(dict.fromkeys(verdict.judged, count))
    labels = ledger.labels.current
    named = sorted(zip(labels.names, labels.numbers, strict=True), key=lambda x: -present[x[1]])
    return [
        {"name": name, "present": present[n], "judged": judged[n]}
        | ({"target": str(target)} if (target := target_of(ledger.config.decide, name)) else {})
        for name, n in named
    ]
