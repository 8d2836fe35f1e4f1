"""A sitting of `askwise label` from start to end, and what the terminal shows of it."""

import shlex
import socket
import sys
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from threading import Event, Thread

from typer import echo

from askwise.cli.console import SINGLE_LABEL_HINT, counted, progress_bar
from askwise.cli.file_options import guard_note
from askwise.cli.label_progress import Progress
from askwise.cli.oracles import exit_soon
from askwise.service.core.reports.words import in_words
from askwise.service.errors import AskwiseError, InputError, quoted
from askwise.service.files import open_table
from askwise.service.files.summary import is_single_label
from askwise.service.http import serving
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.function import Answering
from askwise.service.labelling.output import LabelledFile
from askwise.service.labelling.sitting import Sitting
from askwise.service.oracles.call.caller import Function, Service
from askwise.service.oracles.llm.meter import CapReached
from askwise.service.oracles.web import WebOracle, listen_safely, web_app
from askwise.service.settings import Settings
from askwise.service.timer import Timer
from askwise.service.view import View

_FAILURES_IN_A_ROW = 3  # each spends a query, so a function that is broken must not go on
_PATIENCE_SECONDS, _IDLE_SECONDS = 1.0, 0.05
_EMBEDDING_PATIENCE_SECONDS = 3.0
_FOR_OTHERS = "The open queries are second opinions, which someone else must give."
_TO_CHECK = (
    "{} answers first, and the page gets the rows that need a person. With nobody to check, "
    "give --no-check or --after off."
)
_SOURCES = {
    "answer": "answered",
    "unchecked": "answered and not checked",
    "file": "labelled in the file",
    "mixed": "partly answered",
    "model": "labelled by the model",
    "blank": "blank",
}


def _say(text: str) -> None:
    echo(text, file=sys.stderr)  # which a progress bar replaces, to keep below the text


class Conductor:
    def __init__(self, output: LabelledFile, sitting: Sitting, stop: Event) -> None:
        self._output, self._sitting, self._stop = output, sitting, stop
        self._settings = sitting.settings
        self._written: object = None
        self._progress = Progress(sitting)
        self._oracle: Answering | None = None
        self._bar = ExitStack()
        self._show_embedded: Callable[[int, int | None], None] | None = None
        self._halt: CapReached | None = None
        self.exit_status = 0

    def conduct(
        self,
        function: Function | Service | None,
        folder: Folder,
        browser: bool,
        greet: Callable[[], None] = lambda: None,
    ) -> None:
        """People answer, or the function, or both if it is the annotator who answers first.

        `greet` is called before any of the budget is spent.
        """
        self._greet, first = greet, self._sitting.ledger.config.web_after
        if function is None:
            if first:
                _say(f"New queries wait for {quoted(first)}: give --llm, --oracle or --after off.")
            self._on_the_page(folder, browser)
            self._write()
            return
        with closing(Answering(self._sitting, function)) as oracle:
            self._oracle = oracle
            if first == self._settings.call.annotator:
                self._on_the_page(folder, browser)
            else:
                self._by_function(oracle)
            oracle.finish(_PATIENCE_SECONDS)
            if oracle.is_calling:
                self._write()  # whoever stops it may not wait for slow calls
                _say("Waiting for the calls under way, to add their answers.")
                oracle.finish()
        self._write()
        trouble = self._trouble()
        is_broken = trouble is not None and not isinstance(trouble, CapReached)
        if oracle.may_have_hung:
            exit_soon(int(is_broken) or self.exit_status)
        if oracle.failed:
            _say(
                f"The function failed on {counted(oracle.failed, 'row')}. `askwise dead-letters "
                "--reason oracle_failed` says why, and with --resend the next sitting asks again."
            )
        if trouble and is_broken:
            raise trouble
        if trouble:
            _say(f"It stopped early: {trouble}.")

    def _on_the_page(self, folder: Folder, browser: bool) -> None:
        sitting, settings, stop = self._sitting, self._settings, self._stop
        with _listener(settings, folder) as listener, self._reading(hurried=not self._oracle):
            while not (self._is_over() or sitting.ledger.pending or sitting.is_finished()):
                self._go_on(stop.wait)
            if any(sitting.ledger.queries.unanswered()) and not self._is_over():
                shown = settings.model_copy(update={"name": self._output.file.name})
                with (
                    _page_of(sitting) as oracle,
                    serving(web_app(oracle, shown), listener, grace=0) as url,
                ):
                    _say(f"Answer at {url}\nCtrl-C stops, and writes {self._output.path}.")
                    if self._oracle:
                        _say(_TO_CHECK.format(quoted(settings.call.annotator)))
                    if browser:  # a browser of the terminal returns only when it is closed
                        Thread(target=webbrowser.open, args=(url,), daemon=True).start()
                    self._serve(oracle)

    def _by_function(self, oracle: Answering) -> None:
        sitting, stop = self._sitting, self._stop
        with self._reading(hurried=False), progress_bar("Asking the function") as update:
            while not (stop.is_set() or self._trouble()):
                update(sitting.ledger.account.spent, self._progress.expected_total())
                self._progress.tell()
                if not sitting.is_ready:  # `configure` has turned an embedding on
                    sitting.read_on()
                elif not oracle.step():
                    if sitting.is_finished():
                        break
                    if sitting.ledger.pending:
                        _say(_FOR_OTHERS)
                        break
                    stop.wait(_IDLE_SECONDS)  # for a rate's next query
                sitting.step()

    def _trouble(self) -> AskwiseError | None:
        """Why the function is asked no more."""
        if self._oracle and self._oracle.failed_in_a_row >= _FAILURES_IN_A_ROW:
            return AskwiseError("the function keeps failing, so the rest of the budget is kept")
        return self._halt or (self._oracle.halt if self._oracle else None)

    def _is_over(self) -> bool:
        """People may finish what they were given, though the function has stopped."""
        ledger = self._sitting.ledger
        theirs = (not ledger.awaits_first_annotator(q) for _, q in ledger.queries.unanswered())
        return self._stop.is_set() or (self._trouble() is not None and not any(theirs))

    @contextmanager
    def _reading(self, hurried: bool) -> Iterator[None]:
        """Keeps the file open, since a hurried sitting reads the rest between the answers."""
        file, sitting = self._output.file, self._sitting
        with ExitStack() as stack, self._bar:
            with progress_bar(f"Reading {file.name}") as update:
                table = stack.enter_context(open_table(file, self._output.reading, update))
                for _ in sitting.begin(table, hurried):
                    if self._stop.is_set():
                        break
            self._tell_of_rows()
            for _ in sitting.embed(hurried):
                self._tell_of_embedding()
                if self._stop.is_set():
                    break
            try:
                if not (self._stop.is_set() or sitting.is_finished()):
                    self._greet()
            except CapReached as halt:
                self._halt = halt
            if not (self._stop.is_set() or self._halt):
                sitting.step()
            self._keep_edits()
            yield

    def _serve(self, oracle: WebOracle) -> None:
        """The page outlasts the budget, so that the last answers can be undone too."""
        sitting, ended_at, has_told = self._sitting, None, False
        while not self._is_over():
            if (trouble := self._trouble()) and not has_told:
                _say(f"No more calls are made: {trouble}. The page still has rows to check.")
                has_told = True
            oracle.is_being_fed = not sitting.is_ready
            self._go_on(oracle.step)
            if not sitting.is_finished():
                oracle.say_when_empty(None)
                self._progress.tell()
            elif ended_at != sitting.ledger.offset:
                ended_at, report = sitting.ledger.offset, sitting.standing().report
                oracle.say_when_empty(self._progress.for_the_page(report))
                if self._write():
                    _say("The page stays open for corrections until Ctrl-C.")

    def _go_on(self, wait: Callable[[float], object]) -> None:
        """`wait` returns whether something came, which goes before the rest of the file."""
        sitting = self._sitting
        if not wait(_IDLE_SECONDS * sitting.is_ready) and not sitting.is_ready:
            tell = self._tell_of_embedding if sitting.is_read else self._tell_of_rows
            sitting.read_on()
            tell()
        if self._oracle and self._trouble():
            self._oracle.finish(0)
            sitting.learn()
            return
        if self._oracle:
            self._oracle.step(wait=0)
        sitting.step()

    def _tell_of_rows(self) -> None:
        if (sitting := self._sitting).is_read:
            labelled = f"; {sitting.labelled_rows:,} with labels" if sitting.labelled_rows else ""
            rows = counted(sitting.read_rows, "row")
            _say(f"Read {rows}: {sitting.register.new:,} new{labelled}.")
            config = sitting.ledger.config
            if is_single_label(sitting.label_sets) and not (config.single_label or config.rules):
                _say(f"{SINGLE_LABEL_HINT}.")

    def _tell_of_embedding(self) -> None:
        done, total = self._sitting.embedded.done, len(self._sitting.rows)
        if done >= total:
            self._bar.close()
            self._show_embedded = None
            return
        show = self._show_embedded or self._bar.enter_context(progress_bar("Embedding the texts"))
        self._show_embedded = show
        show(done, total)

    def _embed_the_rest(self) -> None:
        patience = Timer(_EMBEDDING_PATIENCE_SECONDS).start()
        with progress_bar("Embedding the rest, for the output") as update:
            for _ in self._sitting.embed(hurried=False):
                update(self._sitting.embedded.done, len(self._sitting.rows))
                if self._stop.is_set() and not patience.is_running:
                    break

    def _keep_edits(self) -> None:
        if kept := self._output.keep_edits(self._sitting.register, self._sitting.ledger):
            _say(f"{self._output.path} is not as this work left it, so it is kept as {kept.path}.")
            if kept.corrections:
                flags = [str(kept.corrections), "--labelled", "--overrule"]
                flags += self._settings.stream_flags()
                _say(
                    f"It changes the labels of {counted(kept.corrected, 'row')}. To take them as "
                    f"corrections, run:\n  askwise send {shlex.join(flags)}"
                )
            if kept.unmatched:
                _say(
                    f"The labels of {counted(kept.unmatched, 'edited row')} cannot be taken: a "
                    "label is unknown, or the row cannot be told from others or has left the file."
                )

    def _write(self) -> bool:
        """False if the file already says all that is known."""
        (sitting := self._sitting).learn()
        self._embed_the_rest()
        ledger, standing, path = sitting.ledger, sitting.standing(), self._output.path
        trained, reports = standing.trained, self._output.reports
        state = ledger.revision, ledger.generation, ledger.examples.version, standing.report
        if self._written == state:
            return False
        self._written = state
        self._keep_edits()
        with progress_bar(f"Writing {path.name}") as update:
            tally = self._output.write(sitting.register, ledger, trained, update)
        blank = tally.sources["blank"]
        _, report, why_none = reports.write(standing, ledger, tally.sources.total() - blank)
        parts = [f"{n:,} {what}" for key, what in _SOURCES.items() if (n := tally.sources[key])]
        echo(f"Wrote {counted(tally.sources.total(), 'row')} to {path}: {', '.join(parts)}.")
        if blank:
            echo("Rows with no text get no labels, unless --feature-columns names what to go by.")
        for note in guard_note(tally.guarded):
            echo(note)
        if sitting.lacks_embeddings:
            echo("Not all texts are embedded yet, so the model went by their words alone.")
        if not trained.version:
            echo("The model has had no answer to learn from yet.")
        if tally.orphans:
            gone = f"{counted(tally.orphans, 'answered row')} changed or left the file"
            echo(f"{gone}; the model still knows them, and `askwise export` has them.")
        if report:
            echo(
                f"\n{in_words(report).text()}\nThe report is in {reports.page} and {reports.json}."
            )
        else:
            echo(f"There is no report on its quality: {why_none}.")
        echo(self._progress.next_step(report))
        self.exit_status = self._progress.exit_status(report)
        return True


def _page_of(sitting: Sitting) -> WebOracle:
    transport, settings = sitting.transport, sitting.settings
    view = View(transport, settings, journal=sitting.journal)
    oracle = WebOracle(transport, sitting.topics, settings.web_lease, view=view, alone=True)
    oracle.suggestions.model = lambda: (sitting.ledger, sitting.trained)
    oracle.rows = sitting.rows
    return oracle


def _listener(settings: Settings, folder: Folder) -> socket.socket:
    if "web_http" in settings.model_fields_set:
        return listen_safely(settings.web_http, settings.web_token)
    with suppress(InputError):
        if folder.port:
            return listen_safely(f"127.0.0.1:{folder.port}", settings.web_token)
    listener = listen_safely("127.0.0.1:0", settings.web_token)
    folder.remember_port(listener.getsockname()[1])
    return listener
