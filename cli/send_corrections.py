"""What `askwise send --labelled` says of rows that will not have their way."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from askwise.cli.wording import counted
from askwise.service.errors import quoted

if TYPE_CHECKING:
    from askwise.service.operations.corrections import CorrectionCheck

_SHOWN = 3


def correction_notes(check: "CorrectionCheck") -> Iterator[str]:
    if check.refusal:
        yield f"Note: ties with other annotators' answers could not be checked: {check.refusal}"
    if check.ties:
        yield (
            f"Warning: {counted(len(check.ties), 'row')} tied with another annotator's answer, so "
            f"these labels count as not judged: {_examples(check.ties)}."
        )
    if check.outvoted:
        rows = counted(len(check.outvoted), "row")
        yield f"Warning: {rows} lost to other annotators' answers: {_examples(check.outvoted)}."
    if check.ties or check.outvoted:
        yield "To make the file's labels count, send it again with --overrule."
    if check.reused:
        yield (
            f"Warning: a worker will refuse {counted(len(check.reused), 'row')} whose id stands "
            f"for another text or other features, such as {quoted(check.reused[0])}. A correction "
            "needs only the id and the labels; --ignore-columns leaves out the rest."
        )


def _examples(labels: Mapping[str, list[str]]) -> str:
    shown = [
        f"{quoted(id_)} on {', '.join(map(quoted, names))}"
        for id_, names in islice(labels.items(), _SHOWN)
    ]
    return "; ".join(shown + [f"and {len(labels) - _SHOWN:,} more"] * (len(labels) > _SHOWN))
