"""What the page sends to search, to label what it found, and to add a label."""

from typing import Annotated

from pydantic import Field

from askwise.service.oracles.web.forms import Form, Name

_Offset = Annotated[int, Field(ge=0, lt=2**63)]


class SearchForm(Form):
    """`left` goes on with what an earlier search did not read."""

    words: str = Field(max_length=200)
    left: Annotated[list[tuple[_Offset, _Offset, _Offset]], Field(max_length=10_000)] | None = None


class ExampleForm(Form):
    """It judges only the labels that it names. Null withdraws the annotator's answer."""

    annotator: Name
    id: str
    labels: Annotated[dict[str, bool], Field(min_length=1)] | None
    digest: str | None = None


class LabelForm(Form):
    annotator: Name
    name: str
    description: str = ""
    keywords: list[str] = Field(default=[])
