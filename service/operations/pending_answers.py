"""Filled-in queries, held against what the stream has come to since they were exported."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path

from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement
from askwise.service.errors import did_you_mean, quoted
from askwise.service.files.table import fault
from askwise.service.operations.corrections import CorrectionCheck
from askwise.service.operations.pending_files import Filled
from askwise.service.serialization.answers import answer_record, answer_to
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Transport

_LONGEST_NAME = 200  # as in `messages.Answer`


class Fate(Enum):
    NEW = auto()
    REPLACES = auto()  # the same annotator's earlier answer
    KNOWN = auto()
    OUTDATED = auto()  # the same annotator has answered a later round
    OWN_OPINION = auto()  # a second opinion from who gave the first
    ERASED = auto()
    RETIRED = auto()  # all that it judges


SENT = (Fate.NEW, Fate.REPLACES)


def sort_out(
    path: Path, rows: Iterable[Filled], ledger: Ledger, overrules: bool = False
) -> dict[Fate, list[Filled]]:
    """Each with its labels named as a worker will take them. A bad row raises InputError."""
    sorted_out: dict[Fate, list[Filled]] = {fate: [] for fate in Fate}
    seen: dict[object, Filled] = {}
    for row in rows:
        first = seen.setdefault((row.key, row.annotator), row)
        try:
            if first.verdict != row.verdict:
                cause = f"{quoted(row.key.id)} has another answer on line {first.line}"
                raise ValueError(f"{cause}; keep one, or name each one's annotator")
            if first is row:
                fate, row = _fate(row, ledger, overrules)
                sorted_out[fate].append(row)
        except ValueError as error:
            raise fault(path, row.line, error) from None
    return sorted_out


def _fate(row: Filled, ledger: Ledger, overrules: bool) -> tuple[Fate, Filled]:
    id_, erased = row.key.id, ledger.erased
    if erased.bars(id_) or row.key.round <= erased.past_rounds(id_):
        return Fate.ERASED, row
    if not ledger.knows(id_):
        raise ValueError(f"this stream never asked for {quoted(id_)}; check --name and --broker")
    if len(row.annotator or "") > _LONGEST_NAME:
        raise ValueError(f"an annotator's name has at most {_LONGEST_NAME} characters")
    judgement, named = _translated(row, ledger)
    if row.verdict is not None:
        if not named:
            return Fate.RETIRED, row
        row = row._replace(verdict=named)
    example = ledger.examples.by_id.get(id_)
    earlier = example.votes.get(row.annotator) if example else None
    if earlier is None:
        return Fate.NEW, row
    if repeat := ledger.queries.of(id_).repeat:
        is_repeat = row.key.round == repeat.asked.round + erased.past_rounds(id_)
        answered_since = earlier.source.timestamp > repeat.time
        if is_repeat and not answered_since:
            is_own = repeat.asked.reason == "second-opinion"
            return Fate.OWN_OPINION if is_own else Fate.NEW, row
        if is_repeat and row.annotator in repeat.asked.not_for:
            return Fate.OWN_OPINION, row
        if is_repeat and row.verdict is None:  # declining to look again takes nothing back
            return Fate.KNOWN, row
        if not is_repeat and answered_since and earlier.judgement != judgement:
            return Fate.OUTDATED, row
    is_same = earlier.judgement == judgement and earlier.overrules >= overrules
    return Fate.KNOWN if is_same else Fate.REPLACES, row


def _translated(row: Filled, ledger: Ledger) -> tuple[Judgement, dict[str, bool]]:
    """From the file's names for the labels to those of the query, by which a worker reads them."""
    history, id_ = ledger.labels, row.key.id
    query = ledger.queries.of(id_).round_for(row.annotator)
    asked = query.asked.revision if query else ledger.revision
    written = asked if row.revision is None else row.revision
    if written not in history.revisions:
        raise ValueError("it was exported from another stream; check --name and --broker")
    said = row.verdict if isinstance(row.verdict, dict) else dict.fromkeys(row.verdict or (), True)
    offered = history.revisions[written].every if isinstance(row.verdict, list) else ()
    verdicts = dict.fromkeys(sorted(offered), False)
    for name, applies in said.items():
        if (number := history.number(name, written)) is None:
            hint = did_you_mean(name, ledger.config.labels)
            raise ValueError(f"the stream has no label {quoted(name)}{hint}")
        verdicts[number] = applies
    nameable = history.revisions[asked].every | history.current.every
    names = {n: history.name(n, asked) for n in verdicts if n in nameable}
    names = {n: name for n, name in names.items() if history.number(name, asked) == n}
    judgement = Judgement(frozenset(n for n in names if verdicts[n]), frozenset(names))
    return judgement, {name: verdicts[n] for n, name in names.items()}


def send_filled(
    transport: Transport, settings: Settings, rows: Sequence[Filled], overrules: bool
) -> Iterator[CorrectionCheck]:
    """Sends one annotator's answers at each step, and gives what they come to beside the others."""
    topic = Topics.of(settings).labels
    for annotator in dict.fromkeys(row.annotator for row in rows):
        check, records = CorrectionCheck(transport, settings, annotator, overrules), []
        for row in (row for row in rows if row.annotator == annotator):
            if row.verdict is not None:
                check.see({"id": row.key.id}, row.verdict)
            ruling = overrules and row.verdict is not None
            answer = answer_to(row.key, row.verdict, annotator=annotator or None, overrules=ruling)
            records.append(answer_record(topic, answer))
        transport.publish(records)
        yield check
