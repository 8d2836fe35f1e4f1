"""A sitting of `askwise label` from start to end, and what the terminal shows of it."""

import shlex
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from threading import Event

from typer import echo

from askwise.cli.console import SINGLE_LABEL_HINT, counted, progress_bar
from askwise.cli.file_options import guard_note
from askwise.cli.label_page import FilePage, open_browser
from askwise.cli.label_progress import Progress
from askwise.cli.oracles import exit_soon
from askwise.service.core.reports.words import in_words
from askwise.service.errors import AskwiseError, quoted
from askwise.service.files import open_table
from askwise.service.files.summary import is_single_label
from askwise.service.http import serving
from askwise.service.labelling.function import Answering
from askwise.service.labelling.output import LabelledFile
from askwise.service.labelling.sitting import Sitting
from askwise.service.oracles.call.caller import Function, Service
from askwise.service.oracles.llm.meter import CapReached
from askwise.service.oracles.llm.model import LanguageModel
from askwise.service.oracles.web import WebOracle, web_app
from askwise.service.timer import Timer
from askwise.service.view import View

_FAILURES_IN_A_ROW = 3  # each spends a query, so a function that is broken must not go on
_PATIENCE_SECONDS, _IDLE_SECONDS = 1.0, 0.05
_EMBEDDING_PATIENCE_SECONDS = 3.0
_QUICK_ROWS = 20_000  # whose output is written without the page noticing
_FOR_OTHERS = "The open queries are second opinions or checks, which someone else must give."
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
        self._model: LanguageModel | None = None
        self._bar = ExitStack()
        self._show_embedded: Callable[[int, int | None], None] | None = None
        self._halt: CapReached | None = None
        self.exit_status = 0

    def conduct(
        self, function: Function | Service | None, listener: socket.socket | None, browser: bool
    ) -> None:
        """People answer at `listener`, or the function, or both if it is the first to answer."""
        first = self._sitting.ledger.config.web_after
        self._model = function if isinstance(function, LanguageModel) else None
        if function is None:
            if first:
                _say(f"New queries wait for {quoted(first)}: give --llm, --oracle or --after off.")
            if listener:
                self._on_the_page(listener, browser)
            else:
                with self._reading(hurried=False, asks=False):
                    pass
            self._write()
            return
        with closing(Answering(self._sitting, function)) as oracle:
            self._oracle = oracle
            if listener and first == self._settings.call.annotator:
                self._on_the_page(listener, browser)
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

    def _on_the_page(self, listener: socket.socket, browser: bool) -> None:
        sitting, settings, stop = self._sitting, self._settings, self._stop
        with self._reading(hurried=not self._oracle):
            while not (self._is_over() or sitting.ledger.pending or sitting.is_finished()):
                self._go_on(stop.wait)
            if self._is_over():
                return
            shown = settings.model_copy(update={"name": self._output.file.name})
            instruct = self._model.instruct if self._model else lambda _: None
            with _page_of(sitting) as oracle:
                page = FilePage(sitting, self._output, lambda: self._write_for(oracle), instruct)
                oracle.file = page
                with serving(web_app(oracle, shown), listener, grace=0) as url:
                    _say(f"Answer at {url}\nCtrl-C stops, and writes {self._output.path}.")
                    if self._oracle:
                        _say(_TO_CHECK.format(quoted(settings.call.annotator)))
                    if browser:
                        open_browser(url)
                    self._serve(oracle, page)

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
                while not (stop.is_set() or self._trouble()) and sitting.ask_on(oracle.in_a_moment):
                    if not oracle.step():
                        break
                sitting.step(oracle.in_a_moment)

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
    def _reading(self, hurried: bool, asks: bool = True) -> Iterator[None]:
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
                if self._model and not (self._stop.is_set() or sitting.is_finished()):
                    self._model.greet()  # before any of the budget is spent
            except CapReached as halt:
                self._halt = halt
            if asks and not (self._stop.is_set() or self._halt):
                sitting.step()
            self._keep_edits()
            yield

    def _serve(self, oracle: WebOracle, page: FilePage) -> None:
        """The page outlasts the budget, for the results and for corrections."""
        sitting, ended_at, has_told = self._sitting, None, False
        has_asked = False

        def wait(seconds: float) -> object:
            if not page.results.has_work:
                return oracle.step(seconds)
            page.results.step()
            return oracle.drain()

        while not self._is_over():
            if (trouble := self._trouble()) and not has_told:
                _say(f"No more calls are made: {trouble}. The page still has rows to check.")
                has_told = True
            self._go_on(wait)
            if not sitting.is_finished():
                has_asked |= bool(sitting.ledger.pending)
                oracle.say_when_empty(None)
                page.resume()
                self._progress.tell()
            elif ended_at != sitting.ledger.offset:
                # A long file is not written again for each correction.
                writes = has_asked or sitting.read_rows <= _QUICK_ROWS
                if (writes and self._write_for(oracle)) or ended_at is None:
                    _say("The page stays open for corrections until Ctrl-C.")
                ended_at, has_asked = sitting.ledger.offset, False
                oracle.say_when_empty(page.end(writes))

    def _write_for(self, oracle: WebOracle) -> bool:
        if self._sitting.read_rows > _QUICK_ROWS or not self._sitting.is_ready:
            oracle.busy = "the labelled file is being written"
        try:
            return self._write()
        finally:
            oracle.busy = None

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
        if self._written == state and path.exists() and self._output.folder.wrote(path):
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
    return oracle
