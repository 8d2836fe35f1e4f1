"""What the page sends."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from askwise.service.oracles.session import MAX_ANNOTATOR_LENGTH
from askwise.service.serialization.queries import Key

PAGE = 20  # rows
MOST_GUIDELINES = 20_000  # characters
_MOST_AT_ONCE = 100

_Offset = Annotated[int, Field(ge=0, lt=2**63)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_ANNOTATOR_LENGTH)
]


class Form(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class Ticket(Form):
    id: str
    round: int = 1

    @property
    def key(self) -> Key:
        return Key(self.id, self.round)


class Held(Ticket):
    """With its card's `stamp` and `revision`, so that the page is told of any change."""

    stamp: str | None = None
    revision: int | None = None


class HeldForm(Form):
    held: list[Ticket]


class LeaseForm(Form):
    """Renews `keep`, gives back the seat's other leases, and takes up to `count` more."""

    annotator: Name
    seat: str = Field(default="", max_length=100)  # tells one annotator's pages apart
    keep: list[Held] = []
    count: int = Field(default=1, ge=0, le=_MOST_AT_ONCE)
    label: str | None = None  # only queries in which nobody has judged it


class AnswerForm(Ticket):
    """A list is a whole answer. An object adds to what the annotator has judged before."""

    labels: list[str] | Annotated[dict[str, bool], Field(min_length=1)] | None = None
    revision: int | None = None  # of the card, whose label names these are
    digest: str | None = None  # of the card, whose content was on show
    corrected: int | None = None  # of the card, so that an undo reverts no later correction
    first: bool = False  # the page knows of no earlier answer of theirs that this one replaces
    confirmed: bool = False  # it is meant, although it breaks a rule
    skip: bool = False
    keep: bool = False  # the skip leaves what was saved, even once the query is closed
    withdraw: str | None = None  # but for this label

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.skip == (self.labels is not None):
            raise ValueError('an answer has either "labels" or "skip": true')
        return self


class AnswersForm(Form):
    annotator: Name
    answers: list[AnswerForm] = Field(max_length=_MOST_AT_ONCE)

    @model_validator(mode="after")
    def _one_each(self) -> Self:
        if len({said.key for said in self.answers}) < len(self.answers):
            raise ValueError("two answers are for the same query")
        return self


class Filter(Form):
    """Every condition that is given must hold. `show` may be a source of a file's rows."""

    model_config = ConfigDict(extra="forbid")

    show: str = "answers"  # or "disputed", "waiting" for only the `shown`, or "all" of a file
    words: str = Field(default="", max_length=500)
    label: int | None = None  # its number, which a rename leaves alone
    annotator: str | None = None  # "" finds the answers that have no name
    order: Literal["wrong", "file"] = "wrong"
    after: Annotated[list[_Offset], Field(min_length=1, max_length=3)] | None = None  # a `next`
    shown: list[str] = Field(default=[], max_length=5000)  # the ids that the page has on show


class SearchForm(Form):
    """`left` goes on with what an earlier search did not read."""

    words: str = Field(max_length=500)
    left: Annotated[list[tuple[_Offset, _Offset, _Offset]], Field(max_length=10_000)] | None = None


class ExampleForm(Form):
    """It judges only the labels that it names. Null withdraws the annotator's answer."""

    annotator: Name
    id: str
    labels: Annotated[dict[str, bool], Field(min_length=1)] | None
    digest: str | None = None
    confirmed: bool = False


class LabelForm(Form):
    annotator: Name
    name: str
    description: str = ""
    keywords: list[str] = Field(default=[])


class GuidelinesForm(Form):
    """`before` is the text that was edited."""

    text: str = Field(max_length=MOST_GUIDELINES)
    before: str


class MoreForm(Form):
    answers: int = Field(ge=1, le=1_000_000)
