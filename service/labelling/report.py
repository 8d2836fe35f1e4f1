"""The report that lies beside an output, and whether the last one still holds.

It is removed before its output is moved or replaced, and written only afterwards. So wherever a
sitting is killed, no report is left beside other labels than its own.
"""

import os
from hashlib import sha256
from pathlib import Path

from pydantic_core import to_json

from askwise.service.core.finishing.finisher import Standing
from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError
from askwise.service.labelling.folder import Folder, digest
from askwise.service.labelling.report_page import MARK, report_page
from askwise.service.storage.output import Kind, Output

_FORMAT = 1
_MARKS = {"json": b'"output_sha256"', "html": MARK.encode()}
_REPORT = Kind("a report", lambda path: _MARKS[path.suffix[1:]] in path.read_bytes())
_SPENDING = {"budget", "max_pending"}  # settings that change no label


class ReportFiles:
    """Make it before the file is read."""

    def __init__(self, file: Path, output: Path, folder: Folder) -> None:
        self._file, self._output, self._folder, self._as_read = file, output, folder, digest(file)
        self.json, self.page = (output.with_name(f"{output.name}.report.{end}") for end in _MARKS)
        for path in self.json, self.page:
            if path.exists() and not (path.is_file() and _REPORT.matches(path)):
                raise InputError(f"{path} is not a report: move it away, or give another --out")

    def remove(self) -> None:
        self._folder.remember_report({"why_none": "the last sitting did not finish its output"})
        for path in self.json, self.page:
            try:
                Output(path, _REPORT).path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"cannot remove {path}: {error.strerror}") from None

    def write(self, standing: Standing, ledger: Ledger, rows: int) -> Standing:
        """For the output that was just written, with so many rows. Returns what is said of it."""
        trained, report, why_none = standing
        if digest(self._file) != self._as_read:
            report, why_none = None, f"{self._file.name} changed while it was being labelled"
        if report:
            about = {"output": self._output.name, "output_sha256": digest(self._output)}
            report = {"format": _FORMAT, **about, **report, "rows_left_out": rows - report["rows"]}
            Output(self.json, _REPORT).write(to_json(report, indent=2) + b"\n")
            Output(self.page, _REPORT).write(report_page(report).encode())
        place = os.path.relpath(self._output.resolve(), self._folder.path.resolve())
        note = {"report": report, "why_none": why_none, "output": place}
        self._folder.remember_report(note | {"basis": _basis(ledger, self._file)})
        return Standing(trained, report, why_none)


def last_report(folder: Folder, ledger: Ledger) -> tuple[Json | None, str | None]:
    """The report on the folder's last output, or else a clause that says why there is none."""
    note = folder.report
    if not (report := note.get("report")):
        return None, note.get("why_none", "no output has been checked yet")
    now = _basis(ledger, folder.file)
    changed = [what for what, then in note["basis"].items() if now.get(what) != then]
    output = folder.path / note["output"]
    if not output.is_file() or digest(output) != report["output_sha256"]:
        changed.append(report["output"])
    if changed:
        return None, f"it was withdrawn after a change to {' and '.join(changed)}"
    return report, None


def _basis(ledger: Ledger, file: Path | None) -> Json:
    """What a report rests on, by the words for it."""
    settings = ledger.config.model_dump_json(exclude=_SPENDING, exclude_defaults=True).encode()
    return {
        "the labels or settings": sha256(settings).hexdigest(),
        "the targets": [list(goal) for goal in ledger.plan.goals],
        "the answers": [ledger.generation, ledger.examples.version],
        "the file's rows": file and digest(file),
    }
