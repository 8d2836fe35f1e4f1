"""askwise export"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from askwise.cli import options
from askwise.cli.console import counted, progress_bar
from askwise.cli.loading import read_all_answers
from askwise.service.errors import InputError, quoted

if TYPE_CHECKING:
    from askwise.service.stream import Stream


@options.on_stream
def export(
    file: Annotated[
        Path | None,
        Argument(
            metavar="[FILE]",
            help="For the labelled set or results: .csv, .xlsx, .jsonl or .parquet. With "
            "--pending: .csv, .xlsx, or .json for Label Studio.",
            show_default="standard output",
        ),
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Write the model to this file, e.g. tags.askwise.")
    ] = None,
    without_data: Annotated[
        bool,
        Option("--without-data", help="With --model: hold no instance. It cannot be taught more."),
    ] = False,
    include_ties: Annotated[
        bool,
        Option("--include-ties", help="Also write rows whose annotators are tied on every label."),
    ] = False,
    pending: Annotated[
        bool,
        Option("--pending", help="Write the open queries, to fill in for `send --labelled`."),
    ] = False,
    annotator: Annotated[
        str | None, Option(help="With --pending: who will answer, so only what they may.")
    ] = None,
    results: Annotated[
        bool, Option("--results", help="Write each instance's final labels, from NAME.results.")
    ] = False,
    follow: Annotated[
        bool, Option("--follow", help="With --results: print them as JSON Lines as they come.")
    ] = False,
    force: options.Force = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Write the labelled set with its provenance, the model, the open queries or the results."""
    from askwise.service.files.writing import output_format
    from askwise.service.operations.current_model import stream_model
    from askwise.service.operations.export import (
        LABELLED_SET,
        count_ties,
        export_examples,
        export_without_data,
    )
    from askwise.service.storage.archive import SAVED_LEARNER, Archive, write_archive
    from askwise.service.storage.output import Output
    from askwise.service.storage.without_data import WITHOUT_DATA

    if without_data and model is None:
        raise InputError("--without-data needs --model FILE")
    if annotator is not None and not pending:
        raise InputError("--annotator names who will answer, so it needs --pending")
    if pending and (model or include_ties):
        raise InputError("--pending goes with neither --model nor --include-ties")
    if results and (model or include_ties or pending):
        raise InputError("--results goes with none of --model, --include-ties and --pending")
    if follow and (file or not results):
        raise InputError("--follow prints to standard output, so it needs --results and no FILE")
    if results:
        with open_stream() as stream:
            _export_results(file, stream, follow, force)
        return
    if pending:
        with open_stream() as stream:
            _export_pending(file, stream, annotator or None, force)
        return
    try:
        output_format(file)
    except InputError as error:
        raise InputError(f"{error}; for the model, use --model FILE") from None
    if file and model and file.resolve() == model.resolve():
        raise InputError("the labelled set and the model each need a file of their own")
    answers = Output(file, LABELLED_SET, force) if file else None
    saved = Output(model, WITHOUT_DATA if without_data else SAVED_LEARNER, force) if model else None
    with open_stream() as stream:
        ledger = read_all_answers(stream)
        if saved is not None:
            with progress_bar("Training the model"):
                _, trained = stream_model(ledger, stream.settings)
                if without_data:
                    likeness = export_without_data(
                        ledger, trained, saved, stream.transport, stream.settings
                    )
                    notes = [*_likeness_notes(likeness)]
                else:
                    notes = []
                    write_archive(saved, Archive.of(ledger, trained))
            for note in [f"Wrote model version {trained.version:,} to {model}.", *notes]:
                echo(note, err=True)
    if file is not None or model is None:
        count = export_examples(ledger, answers, include_ties)
        echo(f"Wrote {count:,} labelled instances to {file or 'standard output'}.", err=True)
        for note in _tie_notes(*count_ties(ledger), include_ties):
            echo(note, err=True)


def _export_results(file: Path | None, stream: "Stream", follow: bool, force: bool) -> None:
    from askwise.service.files.writing import output_format
    from askwise.service.operations.results import RESULTS, export_results, follow_results
    from askwise.service.storage.output import Output
    from askwise.service.transports.retry import Retry

    output_format(file)
    output = Output(file, RESULTS, force) if file else None
    with progress_bar("Reading the journal") as update:
        ledger = stream.recorded(update)
    if not ledger.results.was_on:
        raise InputError(
            f"stream {stream.settings.name!r} has no results: `askwise configure --results` "
            "turns them on for the instances that come from then on"
        )
    source = stream.transport, stream.topics.results, ledger
    if follow:
        retry = Retry(0.5, 5, on_failure=lambda error, _: echo(f"{error}; trying again", err=True))
        follow_results(*source, retry)
        return
    count = counted(export_results(*source, output), "result")
    echo(f"Wrote {count} to {file or 'standard output'}.", err=True)
    if waiting := len(ledger.results.waiting):
        echo(f"Still waiting for an answer: {counted(waiting, 'instance')}.", err=True)


def _export_pending(
    file: Path | None, stream: "Stream", annotator: str | None, force: bool
) -> None:
    from askwise.service.operations.pending import SUFFIXES, export_pending
    from askwise.service.operations.pending_files import config_path

    if file is None or file.suffix.lower() not in SUFFIXES:
        raise InputError("--pending needs a FILE that ends in .csv, .xlsx or .json (Label Studio)")
    count = export_pending(read_all_answers(stream), file, stream.settings.name, annotator, force)
    if not count:
        whom = f" for {annotator}" if annotator else ""
        echo(f"No query is open{whom}; no file was written.", err=True)
        return
    echo(f"Wrote {counted(count, 'open query', 'open queries')} to {file}.", err=True)
    if file.suffix.lower() == ".json":
        how = (
            f"Import it into a Label Studio project whose labelling config is {config_path(file)}."
        )
        then = "Export the project as JSON, and give that file to `askwise send --labelled`."
    else:
        how = (
            'In each row, put an x under the labels that apply, or under "none applies" or "skip".'
        )
        then = f"Then run `askwise send {file} --labelled`."
    echo(f"{how}\n{then}", err=True)


def _tie_notes(wholly: int, partly: int, included: bool) -> Iterator[str]:
    if wholly and not included:
        yield f"Left out {counted(wholly, 'row')} with only ties; --include-ties writes them."
    if written := partly + wholly * included:
        where = "provenance has them as `tied`" if included else "--include-ties names them"
        yield f"In {counted(written, 'row')}, tied labels are written as not judged; {where}."
    if wholly or partly:
        yield "`askwise send FILE --labelled --overrule` settles ties."


def _likeness_notes(likeness: dict[str, Any]) -> Iterator[str]:
    yield "It holds no instance and cannot be taught, but shows which words go with which labels."
    kind = "answered" if likeness["answered"] else "unanswered"
    yield (
        f"It gives {likeness['same_labels']:.1%} of {likeness['instances']:,} {kind} instances "
        f"exactly the full model's labels (micro-F1 {likeness['micro_f1']:.3f} between the two)."
    )
    if likeness["weakened"]:
        names = ", ".join(map(quoted, likeness["weakened"]))
        yield f"It may miss {names}, which the full model finds by comparing with their examples."
