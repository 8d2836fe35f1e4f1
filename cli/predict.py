"""askwise predict"""

import gc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from askwise.cli import file_options, options
from askwise.cli.console import counted, progress_bar
from askwise.cli.loading import load_model
from askwise.service.errors import InputError
from askwise.service.storage.garbage import no_collection

if TYPE_CHECKING:
    from askwise.service.files import ReadOptions
    from askwise.service.operations.predict import KeptAnswers


@file_options.reads_files
@options.on_stream
def predict(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help=file_options.FORMATS, show_default=False)
    ] = None,
    model: Annotated[
        Path | None,
        Option(metavar="FILE", help="An exported model.", show_default="the stream's current one"),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help=file_options.OUTPUT, show_default="standard output"),
    ] = None,
    keep_answers: Annotated[
        bool,
        Option("--keep-answers", help="Answered rows keep their answers, and are marked."),
    ] = False,
    http: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Serve --model at /predict, in place of reading a FILE."),
    ] = None,
    force: options.Force = False,
    *,
    reading: "ReadOptions",
    open_stream: options.OpenStream,
) -> None:
    """Label a file's rows with the stream's model, or with an exported one and no broker."""
    if http is not None and (model is None or file or out or keep_answers):
        raise InputError("--http needs --model, and takes no FILE, --out or --keep-answers")
    if http is not None and model is not None:
        _serve(model, http, open_stream)
        return
    if file is None:
        raise InputError("give a FILE to label, or --model FILE --http HOST:PORT to serve a model")

    with no_collection():
        from askwise.service.files import open_table
        from askwise.service.files.writing import output_format
        from askwise.service.operations.predict import predict_file, predictions_for
        from askwise.service.storage.output import Output

    output_format(out)
    with open_stream() as stream:
        ledger, trained, _ = load_model(model, stream)
    gc.freeze()  # all this lasts to the end, and a search for garbage need not go through it
    reading = replace(reading, known_labels=lambda: trained.labels.names, give_back=bool(out))
    with (
        progress_bar(f"Labelling {file.name}") as update,
        open_table(file, reading, update) as table,
    ):
        top = stream.settings.top_probabilities
        inputs = [file, model, reading.label_names]
        output = Output(out, predictions_for(table), force, inputs) if out else None
        count, guarded, answers = predict_file(table, ledger, trained, output, top, keep_answers)
    place = out or "standard output"
    echo(f"Labelled {count:,} rows with model version {trained.version:,}, to {place}.", err=True)
    if (column := table.original.free(["labels"])[0]) != "labels":
        echo(f"The file's own `labels` are kept, and the model's are in `{column}`.", err=True)
    for note in (*file_options.guard_note(guarded), *_notes(answers, keep_answers)):
        echo(note, err=True)


def _serve(model: Path, address: str, open_stream: options.OpenStream) -> None:
    from askwise.service.http import listen, serving
    from askwise.service.process import stop_on_signals
    from askwise.service.worker.routes import model_app

    with open_stream() as stream:
        ledger, trained, _ = load_model(model, stream)
    stop = stop_on_signals()
    with serving(model_app(stream.settings, trained, ledger), listen(address)) as url:
        echo(f"Serving model version {trained.version:,} at {url}/predict", err=True)
        stop.wait()


def _notes(answers: "KeptAnswers", kept: bool) -> Iterator[str]:
    answered, contradicted = counted(answers.answered, "answered row"), answers.contradicted
    if kept and answers.answered:
        yield f"Kept the answers of {answered}; the model differs on {contradicted:,} of them."
    elif kept:
        yield "No row has the id and content of an answered instance, so no answer was kept."
    elif contradicted:
        yield (
            f"{contradicted:,} of {answered} came out with other labels than were answered; "
            "--keep-answers keeps the answers."
        )
    if kept and answers.same_id_only:
        yield (
            f"The model labelled {counted(answers.same_id_only, 'row')} whose id was answered "
            "with another text or other features."
        )
