"""What the page can do beyond answering, where its stream labels one file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from askwise.service.core.instance import Instance, Json
from askwise.service.oracles.web.forms import Filter


class FileResults(Protocol):
    def find(self, form: Filter) -> tuple[list[str], Json]:
        """The ids on the page that the form asks for, and how that page stands among the rest."""

    def labelled(self, ids: Sequence[str]) -> dict[str, tuple[Instance, Json]]:
        """Those that are rows of the file and not erased, with the labels that they would get."""

    def row(self, id_: str) -> bytes | None:
        """Its instance as JSON."""


class FileWork(Protocol):
    """`askwise label` provides it. Only the oracle's thread may use it."""

    @property
    def results(self) -> FileResults: ...

    @property
    def guidelines(self) -> str: ...

    def guide(self, guidelines: str) -> None: ...

    def standing(self) -> Json:
        """How much is done and left, and at the end, what came of it."""

    def report(self) -> Json:
        """How good the labels are, in words."""

    def go_on(self, answers: int) -> None: ...

    def written(self, report: bool) -> Path:
        """The output or its report, brought up to date."""
