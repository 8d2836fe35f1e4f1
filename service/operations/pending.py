"""The open queries as a file for people to answer away from the stream, and their answers in it."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path

from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.queries import Round
from askwise.service.core.state.revisions import texts_at
from askwise.service.core.state.votes import Judgement
from askwise.service.errors import InputError, did_you_mean, quoted
from askwise.service.files.options import ReadOptions
from askwise.service.files.table import fault
from askwise.service.operations.corrections import CorrectionCheck
from askwise.service.operations.pending_files import Filled, read_filled, write_sheet, write_tasks
from askwise.service.serialization.answers import answer_record, answer_to
from askwise.service.serialization.queries import QueryFields
from askwise.service.serialization.write import query_fields
from askwise.service.settings import Settings, Topics
from askwise.service.storage.output import Kind, Output
from askwise.service.transports.base import Transport

SUFFIXES = (".csv", ".xlsx", ".json")
_QUERIES = Kind(
    "an earlier export of queries", lambda path: read_filled(path, ReadOptions()) is not None
)
_LONGEST_NAME = 200  # as in `messages.Answer`


def export_pending(
    ledger: Ledger, path: Path, stream: str, annotator: str | None, force: bool = False
) -> int:
    """Oldest first, and only those that `annotator` may answer. Returns how many."""
    queries = [
        _as_of_now(latest, ledger)
        for id_, latest in ledger.pending.items()
        if annotator is None or ledger.may_answer(id_, annotator)
    ]
    if not queries:
        return 0
    output = Output(path, _QUERIES, force)
    if not force:
        _check_nothing_is_lost(ledger, path)
    if path.suffix.lower() == ".json":
        write_tasks(output, queries, ledger.revision, stream)
    else:
        descriptions = queries[0].get("label_descriptions", {})
        labels = {name: descriptions.get(name, "") for name in ledger.labels.current.names}
        write_sheet(output, queries, labels, ledger.revision, annotator)
    return len(queries)


def _as_of_now(query: Round, ledger: Ledger) -> QueryFields:
    """One file has one set of labels, whichever its queries were asked with."""
    fields, labels = query_fields(query, ledger), ledger.labels
    suggested = labels.current.named(labels.numbers(fields["suggested"], query.asked.revision))
    now = {"label_set": list(labels.current.names), "suggested": suggested}
    return fields | now | texts_at(ledger, ledger.revision)


def _check_nothing_is_lost(ledger: Ledger, path: Path) -> None:
    advice = "send it with `askwise send --labelled` first, or choose another name"
    rows = read_filled(path, ReadOptions()) or []
    for id_, round_ in (row.key for row in rows if row):
        query, past = ledger.pending.get(id_), ledger.erased.past_rounds(id_)
        is_open = query is not None and ledger.public_round(query.asked) == round_
        if is_open or (round_ > past and id_ not in ledger.examples.by_id):
            cause = f"holds answers that were not sent, such as for {quoted(id_)}"
            raise InputError(f"{path} {cause}; {advice}")


class Fate(Enum):
    NEW = auto()
    REPLACES = auto()  # the same annotator's earlier answer
    KNOWN = auto()
    OUTDATED = auto()  # the same annotator has answered a later round
    OWN_OPINION = auto()  # where the query waits for someone else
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
    query, example = ledger.queries.of(id_), ledger.examples.by_id.get(id_)
    earlier = example.votes.get(row.annotator) if example else None
    is_same = earlier and earlier.judgement == judgement and earlier.overrules >= overrules
    has_replied = row.annotator in query.steps
    if query.repeat and row.key.round < ledger.public_round(query.repeat.asked):
        if has_replied and earlier and earlier.judgement != judgement:
            return Fate.OUTDATED, row
    elif not ledger.may_answer(id_, row.annotator):
        return Fate.KNOWN if is_same and not query.repeat else Fate.OWN_OPINION, row
    elif query.repeat and not has_replied:
        return Fate.NEW, row
    elif query.repeat and row.verdict is None:  # declining to look again takes nothing back
        return Fate.KNOWN, row
    return Fate.KNOWN if is_same else Fate.REPLACES if earlier else Fate.NEW, row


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
