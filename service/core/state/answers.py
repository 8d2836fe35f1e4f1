"""From what an oracle said to the entry that proposes it."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from askwise.service.core.instance import Instance, check_width, is_part_of
from askwise.service.core.state.entries import Answered, Check, Source
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import Rejected, did_you_mean, quoted

# The labels that apply, or those that were judged; None is a skip.
Annotation: TypeAlias = list[str] | dict[str, bool] | None


def erased_id(id_: str) -> Rejected:
    return Rejected("erased", f"id {quoted(id_)} was erased, and has not been allowed again")


def unknown_id(id_: str) -> Rejected:
    cause = "was never asked for; an example that was not asked for needs its instance"
    return Rejected("unknown_id", f"id {quoted(id_)} {cause}")


def check_same_content(given: Instance | None, known: Instance | None) -> None:
    if given and known and not is_part_of(given, known):
        cause = "already stands for other features or another text; give this example its own id"
        raise Rejected("reused_id", f"id {quoted(known.id)} {cause}")


def propose_answer(
    ledger: Ledger,
    id_: str,
    said: Annotation,
    annotator: str | None,
    source: Source,
    instance: Instance | None = None,
    overrules: bool = False,
    revision: int | None = None,
    checks: Check | None = None,
) -> Answered:
    """Whether the id is known is left to the caller, which may be about to introduce it.

    The names are those of `revision`, or else of the query.
    """
    query = ledger.queries.of(id_)
    answered = query.round_for(annotator)
    revision = revision or (answered.asked.revision if answered else ledger.revision)
    known = ledger.instance_of(id_)
    if known and ledger.fits(known):
        check_same_content(instance, known)
        instance = None
    elif instance := instance or known:
        check_width(instance.width, ledger.width)

    judged = said if isinstance(said, Mapping) else dict.fromkeys(said or (), True)
    verdicts: dict[int, bool] = {}
    for name, applies in judged.items():
        number = ledger.labels.number(name, revision)
        if number is None:
            hint = did_you_mean(name, ledger.config.labels)
            raise Rejected("unknown_label", f"label {quoted(name)} is unknown{hint}")
        if verdicts.setdefault(number, applies) != applies:
            raise Rejected("invalid_answer", f"label {quoted(name)} is both true and false")

    present = tuple(ledger.labels.name(n, revision) for n, applies in verdicts.items() if applies)
    absent = tuple(
        ledger.labels.name(n, revision) for n, applies in verdicts.items() if not applies
    )
    denied = None if isinstance(said, Sequence) else absent
    return Answered(
        id_,
        annotator or None,
        source,
        revision,
        present,
        denied,
        instance,
        overrules=overrules,
        earlier_round=answered is not query.repeat and query.repeat is not None,
        checks=None if checks and checks.annotator == annotator else checks,
    )
