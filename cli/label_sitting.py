"""A sitting of `askwise label` from start to end, and what the terminal shows of it."""

import shlex
import socket
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from threading import Event, Thread

from typer import echo

from askwise.cli.console import counted, progress_bar
from askwise.cli.label_progress import Progress
from askwise.cli.oracles import exit_soon
from askwise.service.core.reports.words import in_words
from askwise.service.errors import AskwiseError, InputError
from askwise.service.files import open_table
from askwise.service.http import serving
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.function import Answering
from askwise.service.labelling.output import LabelledFile
from askwise.service.labelling.sitting import Sitting
from askwise.service.oracles.call.caller import Function
from askwise.service.oracles.web import WebOracle, listen_safely, web_app
from askwise.service.settings import Settings
from askwise.service.view import View

_FAILURES_IN_A_ROW = 3  # each spends a query, so a function that is broken must not go on
_PATIENCE_SECONDS, _IDLE_SECONDS = 1.0, 0.05
_FOR_OTHERS = "The open queries are second opinions, which someone else must give."
_SOURCES = {
    "answer": "answered",
    "file": "labelled in the file",
    "mixed": "partly answered",
    "model": "labelled by the model",
}

_say = partial(echo, err=True)


class Conductor:
    def __init__(self, output: LabelledFile, sitting: Sitting, stop: Event) -> None:
        self._output, self._sitting, self._stop = output, sitting, stop
        self._settings = sitting.settings
        self._written: object = None
        self._progress = Progress(sitting)
        self.exit_status = 0

    def on_the_page(self, folder: Folder, browser: bool) -> None:
        sitting, settings, stop = self._sitting, self._settings, self._stop
        with _listener(settings, folder) as listener, self._reading(hurried=True):
            while not (stop.is_set() or sitting.ledger.pending or sitting.is_finished()):
                self._go_on(stop.wait)
            if any(sitting.ledger.queries.unanswered()) and not stop.is_set():
                shown = settings.model_copy(update={"name": self._output.file.name})
                with (
                    _page_of(sitting) as oracle,
                    serving(web_app(oracle, shown), listener, grace=0) as url,
                ):
                    _say(f"Answer at {url}\nCtrl-C stops, and writes {self._output.path}.")
                    if browser:  # a browser of the terminal returns only when it is closed
                        Thread(target=webbrowser.open, args=(url,), daemon=True).start()
                    self._serve(oracle)
        self._write()

    def by_function(self, function: Function) -> None:
        sitting, stop = self._sitting, self._stop
        with closing(Answering(sitting, function)) as oracle, self._reading(hurried=False):
            with progress_bar("Asking the function") as update:
                while not stop.is_set() and oracle.failed_in_a_row < _FAILURES_IN_A_ROW:
                    update(sitting.ledger.account.spent, self._progress.expected_total())
                    self._progress.tell()
                    if not oracle.step():
                        if sitting.is_finished():
                            break
                        if sitting.ledger.pending:
                            _say(_FOR_OTHERS)
                            break
                        stop.wait(_IDLE_SECONDS)  # for a rate's next query
                    sitting.step()
                oracle.finish(_PATIENCE_SECONDS)
            if oracle.is_calling:
                self._write()  # whoever stops it may not wait for slow calls
                _say("Waiting for the calls under way, to add their answers.")
                oracle.finish()
        self._write()
        is_broken = oracle.failed_in_a_row >= _FAILURES_IN_A_ROW
        if oracle.may_have_hung:
            exit_soon(int(is_broken) or self.exit_status)
        if oracle.failed:
            _say(
                f"The function failed on {counted(oracle.failed, 'row')}. `askwise dead-letters "
                "--reason oracle_failed` says why, and with --resend the next sitting asks again."
            )
        if is_broken:
            raise AskwiseError("the function keeps failing, so the rest of the budget is kept")

    @contextmanager
    def _reading(self, hurried: bool) -> Iterator[None]:
        """Keeps the file open, since a hurried sitting reads the rest between the answers."""
        file, sitting = self._output.file, self._sitting
        with ExitStack() as stack:
            with progress_bar(f"Reading {file.name}") as update:
                table = stack.enter_context(open_table(file, self._output.reading, update))
                for _ in sitting.begin(table, hurried):
                    if self._stop.is_set():
                        break
            self._tell_of_rows()
            if not self._stop.is_set():
                sitting.step()
            self._keep_edits()
            yield

    def _serve(self, oracle: WebOracle) -> None:
        """The page outlasts the budget, so that the last answers can be undone too."""
        sitting, ended_at = self._sitting, None
        while not self._stop.is_set():
            oracle.is_being_fed = not sitting.is_read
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
        if not wait(_IDLE_SECONDS * sitting.is_read) and not sitting.is_read:
            sitting.read_on()
            self._tell_of_rows()
        sitting.step()

    def _tell_of_rows(self) -> None:
        if (sitting := self._sitting).is_read:
            labelled = f"; {sitting.labelled_rows:,} with labels" if sitting.labelled_rows else ""
            rows = counted(sitting.read_rows, "row")
            _say(f"Read {rows}: {sitting.register.new:,} new{labelled}.")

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
        ledger, standing, path = sitting.ledger, sitting.standing(), self._output.path
        trained, reports = standing.trained, self._output.reports
        state = ledger.revision, ledger.generation, ledger.examples.version, standing.report
        if self._written == state:
            return False
        self._written = state
        self._keep_edits()
        with progress_bar(f"Writing {path.name}") as update:
            tally = self._output.write(sitting.register, ledger, trained, update)
        _, report, why_none = reports.write(standing, ledger, tally.sources.total())
        parts = [f"{n:,} {what}" for key, what in _SOURCES.items() if (n := tally.sources[key])]
        echo(f"Wrote {counted(tally.sources.total(), 'row')} to {path}: {', '.join(parts)}.")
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
