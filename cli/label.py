"""askwise label"""

import logging
import re
import shlex
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, echo

from askwise.cli import file_options, llm, options, oracles
from askwise.cli.options import flag
from askwise.cli.stream_options import takes_file_flags
from askwise.service.errors import InputError, printable, quoted

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions
    from askwise.service.settings import Settings
    from askwise.service.storage.journal import Journal
    from askwise.service.transports.base import Transport


@file_options.reads_files
@takes_file_flags
@llm.takes_llm_flags
@oracles.takes_call_flags("", "concurrency", "rate", "timeout")
def label(
    file: Annotated[Path, Argument(metavar="FILE", help=f"{file_options.FORMAT_NAMES}.")],
    until: Annotated[
        list[str] | None,
        flag("TARGET", False, 'Stop at "f1>=0.9", "rows>=0.9" or "recall:LABEL>=0.9"; or off.'),
    ] = None,
    budget: Annotated[
        list[str] | None,
        flag("LIMIT", "300, or 2000 with --until", "Queries in all sittings: 500, or 10% of rows."),
    ] = None,
    out: Annotated[
        Path | None, flag("FILE", "NAME.labelled.csv, in the format of FILE", file_options.OUTPUT)
    ] = None,
    oracle: Annotated[
        str | None, flag("MODULE:FUNCTION", "people", "Answer with a function, not on the page.")
    ] = None,
    check: Annotated[
        bool | None,
        Option(help="With --llm: people check it on the page, and are the truth of the report."),
    ] = None,
    dry_run: llm.DryRun = False,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
    http: Annotated[
        str | None, flag("HOST:PORT", "a free port", "Where to serve the page, or off.")
    ] = None,
    allow_new_labels: options.AllowNewLabels = None,
    state: Annotated[
        Path | None, flag("FOLDER", "FILE.labelling", "Where the work is kept between sittings.")
    ] = None,
    max_pending: Annotated[
        int | None, flag("N", "4", "Queries chosen ahead of their answers.")
    ] = None,
    config: options.Config = None,
    *,
    stream: dict[str, Any],
    asking: dict[str, Any],
    calling: dict[str, Any],
    reading: "ReadOptions",
) -> None:
    """Label a file: answer some rows, have a model label the rest, and learn how good that is.

    Without --labels, the page first asks for them.
    Stop with Ctrl-C at any time. Run it again to go on, also after the file has grown.
    With --until, the exit status is 0 if the target is met, 3 if the budget ended first,
    and 4 if it was stopped early.
    """
    from askwise.service.process import stop_on_signals

    stop = stop_on_signals()

    from askwise.cli.label_embedding import with_fitting_embedding
    from askwise.cli.label_page import listener_for, name_labels
    from askwise.cli.label_sitting import Conductor
    from askwise.service.core.finishing.goals import read_goals
    from askwise.service.core.state.config import StreamConfig
    from askwise.service.core.state.labels import LabelHistory
    from askwise.service.core.state.ledger import Ledger
    from askwise.service.files.options import listed
    from askwise.service.labelling.folder import (
        Folder,
        for_backlog,
        imagine_settings,
        in_folder,
        labels_in,
        learned_as_categories,
        record_settings,
        without_shares,
    )
    from askwise.service.labelling.output import LabelledFile, destination
    from askwise.service.labelling.report import ReportFiles
    from askwise.service.labelling.sitting import sitting_at
    from askwise.service.operations.configure import spelled_changes
    from askwise.service.oracles.llm.endpoint import Endpoint
    from askwise.service.pipeline.vector_cache import VectorCache
    from askwise.service.process import start_logging
    from askwise.service.settings import load_settings
    from askwise.service.settings.plugins import load_callable
    from askwise.service.storage.journal import ledger_of

    file = file.resolve() if file.name in ("", "..") else file
    if not (file.is_file() or file.is_dir()):
        raise InputError(f"{file} is not a file that can be read again at each sitting")
    own = {"budget": ", ".join(budget or ()) or None, "max_pending": max_pending}
    stream |= {name: value for name, value in own.items() if value is not None}
    folder = Folder(state or file.with_name(f"{file.name}.labelling"))
    given = folder.reading(reading)
    out = destination(file, out, given)
    page = {"web_http": http, "web_allow_new_labels": allow_new_labels}
    settings = in_folder(load_settings(config, **stream, **page, llm=asking, call=calling), folder)
    if settings.results:
        raise InputError("results are for a stream; a file's final labels are in its output")
    if settings.agreement:
        hint = f'--until "rows>={settings.agreement}"'
        raise InputError(f"agreement is for a stream, and means nothing for a file: use {hint}")
    if has_llm := "model" in asking:
        settings = llm.as_annotator(settings)
    elif asking or dry_run or check is not None:
        raise InputError("some of these flags are for a language model: name it with --llm")
    if has_llm and oracle:
        raise InputError("give --llm or --oracle, not both")
    if "log_level" not in settings.model_fields_set:
        settings = settings.model_copy(update={"log_level": "warning"})
    start_logging(settings)
    _warn_only_once()
    function = load_callable(oracle) if oracle else None
    if "instructions" not in settings.llm.model_fields_set:
        guided = settings.llm.model_copy(update={"instructions": folder.guidelines})
        settings = settings.model_copy(update={"llm": guided})
    targets, is_new = _targets(until), not folder.log.exists()
    has_page, listener = settings.web_http != "off", None

    def check_first(settings: "Settings") -> None:
        """What is refused leaves no folder behind."""
        for_backlog(file, replace(given, known_labels=lambda: settings.labels), is_first=True)
        labelled_by = StreamConfig(labels=settings.labels, single_label=settings.single_label)
        (first := LabelHistory()).add(1, labelled_by, {})
        read_goals(targets, first)

    if is_new and not settings.labels:
        if names := labels_in(file, given):
            labels = load_settings(None, labels=names).labels
            settings = settings.model_copy(update={"labels": labels})
            echo(f"The labels are those in the file: {printable(', '.join(names))}.", err=True)
        elif has_page and not (function or dry_run or check is False):
            reading, listener = for_backlog(file, given, True), listener_for(settings, folder)
            settings = name_labels(file, reading, settings, check_first, listener, browser, stop)
        else:
            raise InputError(f"the first sitting on {file} needs the label names: --labels a,b,c")
    if is_new:
        check_first(settings)
    if dry_run:
        ledger = ledger_of(settings) if folder.log.exists() else Ledger()
        known = replace(given, known_labels=lambda: ledger.config.labels or settings.labels)
        reading, settings = for_backlog(file, known), llm.for_sitting(settings, ledger, check)
        imagine_settings(ledger, without_shares(settings, file, reading), bool(targets))
        llm.preview(settings, ledger, file, reading)
        return
    endpoint = Endpoint(settings.llm, settings.call.timeout) if has_llm else None
    reports, cache = ReportFiles(file, out, folder), VectorCache(folder.embeddings)

    def configure(transport: "Transport", journal: "Journal") -> None:
        nonlocal reading, settings
        if has_llm:
            settings = llm.for_sitting(settings, journal.ledger, check)
            stream["web_after"] = settings.web_after
        known = replace(given, known_labels=lambda: journal.ledger.config.labels or settings.labels)
        reading = for_backlog(file, known)
        if kept := learned_as_categories(file, reading, journal.ledger):
            reading = replace(reading, category_columns=(*reading.category_columns, *kept))
            echo(
                f"{listed(kept)} stays a category, as the answers know it. --text-column reads "
                "it as text, which suits words better, but its rows then count as new ones.",
                err=True,
            )
        wanted = without_shares(settings, file, reading)
        if not journal.ledger.revision:
            wanted = with_fitting_embedding(wanted, file, reading, cache)
        changes = record_settings(
            transport, journal, wanted, stream.keys(), folder.labels, bool(targets)
        )
        if "labels" in stream:
            folder.remember_labels(settings.labels)
        folder.remember_reading(file, reading)
        for setting, before, after in spelled_changes(changes):
            echo(f"{setting}: {before} -> {after}", err=True)
        echo(f"The work is kept in {folder.path}.", err=True)
        echo(
            f"For status, export and configure, add: --broker {shlex.quote(settings.broker)}",
            err=True,
        )

    with folder.held(file), ExitStack() as stack:
        if listener:  # that of the first screen, whose tab is open
            browser = False
            folder.remember_guidelines(settings.llm.instructions)
        sitting = stack.enter_context(sitting_at(settings, configure, cache))
        if until:
            sitting.aim(targets)
        is_checked = sitting.ledger.config.web_after == settings.call.annotator
        if has_page and (is_checked or not (function or endpoint)):
            listener = stack.enter_context(listener or listener_for(settings, folder))
            if "web_http" not in settings.model_fields_set:
                folder.remember_port(listener.getsockname()[1])
        output = LabelledFile(file, reading, out, folder, settings.top_probabilities, reports)
        conductor = Conductor(output, sitting, stop)
        if endpoint:
            model = llm.language_model(endpoint, sitting.transport, settings, sitting.journal)
            conductor.conduct(stack.enter_context(model), listener, browser)
        else:
            conductor.conduct(function, listener, browser)
    if conductor.exit_status:
        raise Exit(conductor.exit_status)


def _targets(until: list[str] | None) -> list[str]:
    targets = [] if until == ["off"] else until or []
    if cut := next(
        (each for each in targets if re.fullmatch(r"f1|rows|accuracy|recall:[^>≥]*", each)), None
    ):
        raise InputError(
            f"--until needs a level, and quotes for the shell: {quoted(cut + '>=0.9')}"
        )
    return targets


def _warn_only_once() -> None:
    """The file is read more than once, and its reader would say the same each time."""
    said = set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        if not record.name.startswith("askwise.service.files"):
            return True
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    for handler in logging.getLogger().handlers:
        handler.addFilter(is_new)
