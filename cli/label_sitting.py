"""A sitting of `askwise label` from start to end, and what the terminal shows of it."""

import shlex
import socket
import webbrowser
from contextlib import ExitStack, suppress
from functools import partial
from threading import Event, Thread

from typer import echo

from askwise.cli.console import counted, progress_bar
from askwise.cli.oracles import exit_soon
from askwise.service.errors import AskwiseError, InputError
from askwise.service.files import open_table
from askwise.service.http import serving
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.output import LabelledFile
from askwise.service.labelling.register import Register
from askwise.service.labelling.sitting import Sitting, sitting_at
from askwise.service.oracles.call import CallOracle
from askwise.service.oracles.call.caller import Function
from askwise.service.oracles.web import WebOracle, listen_safely, web_app
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Transport

_FAILURES_IN_A_ROW = 3  # each spends a query, so a function that is broken must not go on
_PATIENCE_SECONDS = 1.0
_SOURCES = {
    "answer": "answered",
    "file": "labelled in the file",
    "mixed": "partly answered",
    "model": "labelled by the model",
}

_say = partial(echo, err=True)


class Conductor:
    def __init__(
        self, output: LabelledFile, settings: Settings, transport: Transport, stop: Event
    ) -> None:
        self._output, self._settings, self._transport = output, settings, transport
        self._topics, self._stop = Topics.of(settings), stop
        self._written: tuple[int, ...] | None = None
        self._told_of_rows = False

    def on_the_page(self, folder: Folder, browser: bool) -> None:
        settings, stop = self._settings, self._stop
        with ExitStack() as stack:
            listener = stack.enter_context(_listener(settings, folder))
            sitting = self._begin(stack, hurried=True)
            with WebOracle(self._transport, self._topics, settings.web_lease, alone=True) as oracle:
                oracle.suggestions.model = lambda: (sitting.ledger, sitting.worker.trained)
                while not (stop.is_set() or sitting.ledger.pending):
                    if sitting.is_finished():
                        break
                    self._turn(sitting, oracle)
                oracle.step()
                if (sitting.ledger.pending or not oracle.is_idle()) and not stop.is_set():
                    shown = settings.model_copy(update={"name": self._output.file.name})
                    with serving(web_app(oracle, shown), listener, grace=0) as url:
                        _say(f"Answer at {url}\nCtrl-C stops, and writes {self._output.path}.")
                        if browser:  # a browser of the terminal returns only when it is closed
                            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
                        self._serve(sitting, oracle)
            self._end(sitting)

    def by_function(self, function: Function) -> None:
        with ExitStack() as stack:
            sitting = self._begin(stack, hurried=False)
            oracle = CallOracle(self._transport, self._topics, function, self._settings.call)
            with oracle, progress_bar("Asking the function") as update:
                answered = failed_before = 0
                oracle.pass_over(sitting.answered_queries())
                while not (self._stop.is_set() or (sitting.is_finished() and oracle.is_idle())):
                    self._turn(sitting, oracle)
                    update(sitting.ledger.account.spent, sitting.total())
                    if oracle.answered > answered:
                        answered, failed_before = oracle.answered, oracle.failed
                    if oracle.failed - failed_before >= _FAILURES_IN_A_ROW:
                        break
                    if sitting.waits_for_others(self._settings.call.annotator):
                        _say("The open queries are second opinions, which someone else must give.")
                        break
                oracle.finish(_PATIENCE_SECONDS)
                if not oracle.is_idle():
                    self._write(sitting)  # whoever stops it may not wait for slow calls
                    _say("Waiting for the calls under way, to add their answers.")
                    oracle.finish()
            self._end(sitting)
        is_broken = oracle.failed - failed_before >= _FAILURES_IN_A_ROW
        if oracle.may_have_hung:
            exit_soon(int(is_broken))
        if oracle.failed:
            _say(
                f"The function failed on {counted(oracle.failed, 'row')}. `askwise dead-letters "
                "--reason oracle_failed` says why, and with --resend the next sitting asks again."
            )
        if is_broken:
            raise AskwiseError("the function keeps failing, so the rest of the budget is kept")

    def _begin(self, stack: ExitStack, hurried: bool) -> Sitting:
        file, settings = self._output.file, self._settings
        with progress_bar(f"Reading {file.name}") as update:
            table = stack.enter_context(open_table(file, self._output.reading, update))
            sitting = stack.enter_context(sitting_at(table, settings, self._transport))
            for _ in sitting.prepare(hurried):
                if self._stop.is_set():
                    break
        self._tell_of_rows(sitting)
        self._keep_edits(sitting)
        return sitting

    def _serve(self, sitting: Sitting, oracle: WebOracle) -> None:
        """The page outlasts the budget, so that the last answers can be undone too."""
        while not self._stop.is_set():
            self._turn(sitting, oracle)
            oracle.is_being_fed = bool(sitting.feeder.pile) or not sitting.feeder.is_read
            finished = sitting.is_finished()
            oracle.say_when_empty(_outlook(sitting) if finished else None)
            if finished and self._write(sitting):
                _say("The page stays open for corrections until Ctrl-C.")

    def _turn(self, sitting: Sitting, oracle: WebOracle | CallOracle) -> None:
        sitting.turn(oracle)
        self._tell_of_rows(sitting)

    def _tell_of_rows(self, sitting: Sitting) -> None:
        feeder = sitting.feeder
        if feeder.is_read and not self._told_of_rows:
            self._told_of_rows = True
            labelled = f"; {feeder.labelled:,} with labels" if feeder.labelled else ""
            _say(f"Read {counted(feeder.rows, 'row')}: {feeder.new:,} new{labelled}.")

    def _end(self, sitting: Sitting) -> None:
        sitting.finish()
        self._write(sitting)

    def _keep_edits(self, sitting: Sitting) -> None:
        register = partial(Register, self._transport, self._topics)
        if kept := self._output.keep_edits(register, sitting.ledger):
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

    def _write(self, sitting: Sitting) -> bool:
        """False if the file already says all that is known."""
        ledger, trained, path = sitting.ledger, sitting.worker.trained, self._output.path
        state = ledger.revision, ledger.generation, ledger.examples.version
        if self._written == state:
            return False
        self._written = state
        self._keep_edits(sitting)
        with progress_bar(f"Writing {path.name}") as update:
            tally = self._output.write(sitting.feeder.register, ledger, trained, update)
        parts = [f"{n:,} {what}" for key, what in _SOURCES.items() if (n := tally.sources[key])]
        echo(f"Wrote {counted(tally.sources.total(), 'row')} to {path}: {', '.join(parts)}.")
        if not trained.version:
            echo("The model has had no answer to learn from yet.")
        if tally.orphans:
            gone = f"{counted(tally.orphans, 'answered row')} changed or left the file"
            echo(f"{gone}; the model still knows them, and `askwise export` has them.")
        echo(_outlook(sitting))
        return True


def _outlook(sitting: Sitting) -> str:
    used, total = sitting.ledger.account.spent - len(sitting.ledger.pending), sitting.total()
    if not sitting.is_finished():
        of = "" if total is None else f" of {total:,}"
        return f"Queries done: {used:,}{of}. Run the command again to go on."
    if sitting.is_spent():
        return "The budget is spent. Run the command again with a larger --budget to go on."
    if sitting.feeder.labelled == sitting.feeder.rows:
        return "Every row has labels. To be asked anyway, give --ignore-columns and a new --state."
    return "No row is left to ask about."


def _listener(settings: Settings, folder: Folder) -> socket.socket:
    if "web_http" in settings.model_fields_set:
        return listen_safely(settings.web_http, settings.web_token)
    with suppress(InputError):
        if folder.port:
            return listen_safely(f"127.0.0.1:{folder.port}", settings.web_token)
    listener = listen_safely("127.0.0.1:0", settings.web_token)
    folder.remember_port(listener.getsockname()[1])
    return listener
