"""What a file's answers will come to, beside those that the stream has."""

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.answers import propose_answer
from askwise.service.core.state.entries import Source
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Vote
from askwise.service.errors import InputError, Rejected, quoted
from askwise.service.files.table import Labels
from askwise.service.settings import Settings
from askwise.service.transports.base import BrokerRefusal, Transport
from askwise.service.view import read_view

_LATEST = Source(2**63, 0, 0)


class CorrectionCheck:
    """Make it before sending. A sender may be denied the journal, and then nothing is checked."""

    def __init__(
        self, transport: Transport, settings: Settings, annotator: str | None, overrules: bool
    ) -> None:
        self.ties: dict[str, list[str]] = {}  # each id with its tied labels
        self.outvoted: dict[str, list[str]] = {}
        self.reused: list[str] = []  # ids that stand for another text or other features
        self.refusal: str | None = None  # why the stream's answers could not all be read
        self._annotator, self._overrules = annotator or None, overrules
        self._ledger: Ledger | None = None
        self._introduced: set[str] = set()
        try:
            self._ledger, waiting = read_view(transport, settings)
            self.refusal = waiting.refusal
        except BrokerRefusal as error:
            self.refusal = str(error)
        except InputError:
            pass  # the stream has not started, so it has no answers

    def see(self, instance: Json, labels: Labels | None) -> None:
        """Raises InputError for a row of only an id that the stream does not know."""
        id_, is_bare, ledger = str(instance["id"]), instance.keys() == {"id"}, self._ledger
        if ledger is None:
            return
        if not ledger.knows(id_):
            if is_bare and id_ not in self._introduced and not self.refusal:
                cause = "was never asked for or answered, so its row needs a text or features"
                raise InputError(f"the id {quoted(id_)} {cause}")
            self._introduced.add(id_)
            return
        given = None if is_bare else Instance.from_json(instance)
        try:
            entry = propose_answer(ledger, id_, labels, self._annotator, _LATEST, given)
        except Rejected as error:  # a worker makes a dead letter of it
            self.reused += [id_] * (error.reason == "reused_id")
            return
        judgement = ledger.labels.judgement(entry.present, entry.absent, entry.revision)
        if judgement and (example := ledger.examples.by_id.get(id_)):
            vote = Vote(_LATEST, judgement, self._overrules)
            self._compare(ledger, id_, example.votes | {self._annotator: vote})

    def _compare(self, ledger: Ledger, id_: str, votes: dict[str | None, Vote]) -> None:
        own, voting = votes[self._annotator].judgement, ledger.examples.voting
        consensus, labels = voting.consensus(votes), ledger.labels.current
        lost = (own.present ^ consensus.present) & consensus.judged
        for found, numbers in [(self.ties, voting.tied(votes)), (self.outvoted, lost)]:
            found.pop(id_, None)
            if names := labels.named(numbers & own.judged):
                found[id_] = names
