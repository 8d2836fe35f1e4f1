"""What the page of `askwise label` shows of the file, and what people can do to the work there."""

import socket
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from typer import echo

from askwise.cli.console import counted
from askwise.cli.label_progress import Progress
from askwise.service.core.instance import Json
from askwise.service.core.reports.words import Report, in_words, spelled
from askwise.service.errors import InputError
from askwise.service.files import ReadOptions
from askwise.service.http import serving
from askwise.service.labelling.first_screen import first_screen
from askwise.service.labelling.folder import Folder
from askwise.service.labelling.output import LabelledFile
from askwise.service.labelling.results import Results
from askwise.service.labelling.sitting import Sitting
from askwise.service.oracles.web import listen_safely
from askwise.service.settings import Settings

_FURTHER = 100  # answers


class FilePage:
    """`write` brings the output up to date, and `instruct` is told of new guidelines."""

    def __init__(
        self,
        sitting: Sitting,
        output: LabelledFile,
        write: Callable[[], object],
        instruct: Callable[[str], None],
    ) -> None:
        self._sitting, self._output, self._write, self._instruct = sitting, output, write, instruct
        self._progress, self.results = Progress(sitting), Results(sitting)
        self.guidelines = sitting.settings.llm.instructions
        self._end: Json | None = None

    def guide(self, guidelines: str) -> None:
        self._output.folder.remember_guidelines(guidelines)
        self.guidelines = guidelines
        self._instruct(guidelines)

    def standing(self) -> Json:
        done, total = self._progress.done(), self._progress.total()
        return {"done": done, "total": total and max(done, total)} | (
            {"end": self._end} if self._end else {"aim": self._progress.aim()}
        )

    def report(self) -> Json:
        self._sitting.learn()
        _, report, why_none = self._sitting.standing()
        if not report:
            return {"why_none": why_none}
        return {"lead": _how_good(report), **in_words(report)._asdict()}

    def end(self, is_written: bool) -> str:
        """For a sitting that has nothing more to ask. Returns what was reached."""
        _, report, why_none = self._sitting.standing()
        path, title = self._output.path.resolve(), "Your file is labelled"
        if self._sitting.outlook().targets:
            title = "The target is met" if report and report["met"] else "The target is not met yet"
        when = "are in" if is_written else "are written, when you download them or stop, to"
        self._end = {
            "title": title,
            "lines": [f"The rows and their labels {when} {path}"],
            "prospect": self._prospect(report) if self._progress.askable() else None,
        }
        unmeasured = f"There is no report on how good the labels are: {why_none}."
        reached = [_how_good(report), *in_words(report).verdict] if report else [unmeasured]
        return "\n".join([*reached, self._progress.why_ended(report)])

    def resume(self) -> None:
        self._end = None

    def go_on(self, answers: int) -> None:
        if self._sitting.is_finished():  # or a second click would add them again
            self._sitting.extend(answers)
            self.resume()

    def written(self, report: bool) -> Path:
        if not self._sitting.is_read:
            raise InputError("the file is still being read")
        self._write()
        if report and not self._output.reports.page.exists():
            why = self._output.folder.report["why_none"]
            raise InputError(f"there is no report yet, as {why}")
        return self._output.reports.page if report else self._output.path

    def _prospect(self, report: Report | None) -> str:
        more = min(_FURTHER, self._progress.askable() or _FURTHER)
        another = f"Another {counted(more, 'answer')}"
        if not (report and (found := report["micro_f1"])):
            return f"{another} would bring a report on how good the labels are."
        name = "the accuracy" if "accuracy" in report else "micro-F1, which is 1 at best,"
        then, teaches = self._sitting.prospect(now := found["estimate"], more)
        before, after = (f"{x:.0%}" if "accuracy" in report else f"{x:.2f}" for x in (now, then))
        change = (
            f"leave {name} at about" if before == after else f"lift {name} from {before} to about"
        )
        check = " So few would all go to the random check, and teach the model nothing."
        dropped = " Going on drops the target." * bool(report["met"])
        return f"{another} would probably {change} {after}.{check * (not teaches)}{dropped}"


def _how_good(report: Report) -> str:
    right = "the right label" if "accuracy" in report else "exactly the right labels"
    share, rows = spelled(report["rows_right"], "%"), counted(report["rows"], "row")
    if not report["checks"]:
        return f"{share} of the {rows} have {right}, if the answers are right."
    return f"About {share} of the {rows} have {right}, by a random check."


def listener_for(settings: Settings, folder: Folder) -> socket.socket:
    """At the last sitting's port if that is free, so that a tab that is still open finds it."""
    if "web_http" in settings.model_fields_set:
        return listen_safely(settings.web_http, settings.web_token)
    with suppress(InputError):
        if folder.port:
            return listen_safely(f"127.0.0.1:{folder.port}", settings.web_token)
    return listen_safely("127.0.0.1:0", settings.web_token)


def name_labels(
    file: Path,
    reading: ReadOptions,
    settings: Settings,
    check: Callable[[Settings], None],
    listener: socket.socket,
    browser: bool,
    stop: Event,
) -> Settings:
    """Serves the first screen until it is filled in. The listener stays open for the sitting."""
    app, chosen = first_screen(file, reading, settings, check)
    with serving(app, listener.dup()) as url:
        echo(f"Name the labels at {url}\nOr stop with Ctrl-C, and give --labels a,b,c.", err=True)
        if browser:
            open_browser(url)
        while not chosen.done():
            if stop.wait(0.05):
                listener.close()
                raise InputError("it was stopped before the labels were named, so nothing is kept")
    return chosen.result()


def open_browser(url: str) -> None:
    """A browser of the terminal returns only when it is closed."""
    Thread(target=webbrowser.open, args=(url,), daemon=True).start()
