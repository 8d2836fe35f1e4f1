"""askwise configure"""

from typing import Annotated, Any

from typer import Option

from askwise.cli import options
from askwise.cli.console import counted
from askwise.cli.stream_options import takes_stream_flags


@options.on_stream
@takes_stream_flags
def configure(
    *,
    stream: dict[str, Any],
    add_label: Annotated[
        list[str] | None, Option(metavar="NAME", help="Unknown for old answers.")
    ] = None,
    rename_label: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Keeps its answers.")
    ] = None,
    retire_label: Annotated[
        list[str] | None, Option(metavar="NAME", help="Can be added back.")
    ] = None,
    add_rule: Annotated[
        list[str] | None, Option(metavar="RULE", help="Keeps the others, unlike --rule.")
    ] = None,
    drop_rule: Annotated[list[str] | None, Option(metavar="RULE", help="Keeps the others.")] = None,
    width: Annotated[
        int | None,
        Option(metavar="N", min=1, help="The length of vectors. Answers for others are set aside."),
    ] = None,
    open_stream: options.OpenStream,
) -> None:
    """Change a stream's labels, budget, model or strategy. Its workers follow at once.

    What no flag names stays as it is. With no such flag, it takes the variables and --config.
    """
    from askwise.service.core.state.config import LABEL_TEXTS, NO_LIMIT
    from askwise.service.operations.configure import (
        LabelChanges,
        keep_answers,
        reconfigure,
        resize,
        spelled_changes,
    )

    opened = open_stream(**stream)
    labels = LabelChanges(
        add_label or (), rename_label or (), retire_label or (), add_rule or (), drop_rule or ()
    )
    # An old settings file must not undo earlier changes along the way.
    only = stream.keys() if stream or width or labels != LabelChanges() else None
    settings = opened.settings.model_copy(
        update={k: stream[k] for k in (*LABEL_TEXTS, "decide") if k in stream}
    )
    with opened:
        ledger = opened.recorded()
        if "labels" in (settings.stream_changes() if only is None else only):
            keep_answers(opened.transport, settings, ledger)
        changes = reconfigure(opened.journal, settings, only, labels)
        changes |= resize(opened.journal, width) if width else {}
    for setting, before, after in spelled_changes(changes):
        print(f"{setting}: {before} -> {after}")
    if "width" in changes and (set_aside := ledger.examples.set_aside()):
        print(f"Set aside: {counted(len(set_aside), 'answer')}. `askwise status` says why.")
    if changes.keys() & {"rules", "single_label"} and (breaking := len(ledger.examples.breaking)):
        print(f"Against the rules: {counted(breaking, 'answer')}. `askwise review` lists them.")
    if "agreement" in changes and ledger.config.agreement and ledger.config.budget != NO_LIMIT:
        budget = " and ".join(ledger.config.budget)
        print(f"The budget of {budget} stays hard. With --budget 100%, it asks what it needs.")
    done = "is now" if changes else "is unchanged,"
    print(f"Stream {settings.name!r} {done} at revision {ledger.revision}.")
