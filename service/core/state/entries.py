"""The journal's entries, and their stored form. `storage/migration.py` reads earlier forms."""

from dataclasses import dataclass, field
from operator import add
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import from_json, to_json

from askwise.service.core.instance import Instance
from askwise.service.core.state.config import StreamConfig
from askwise.service.errors import AskwiseError, explain

# Of entries and of saved learners. Raise it when an earlier release would fold another state.
FORMAT_VERSION = 5

Reason: TypeAlias = Literal["strategy", "audit", "second-opinion", "review"]


class FutureFormat(AskwiseError):
    """Going on without the entry would split this worker's state from the others'."""


class Progress(NamedTuple):
    offset: int  # of a partition's next record
    seen: int  # the valid instances before it


class Source(NamedTuple):
    """Where an answer stood in the labels topic. The greater one is the later one."""

    timestamp: int
    partition: int
    offset: int


class Check(NamedTuple):
    """An answer was given after this annotator's, whose queries are sampled at this share."""

    annotator: str
    share: Annotated[float, Field(ge=0, le=1)]


class Goal(NamedTuple):
    """A target for the labels of a whole file."""

    measure: Literal["f1", "rows", "recall"]
    level: Annotated[float, Field(gt=0, le=1)]
    label: int | None = None  # the number of the one whose recall it is


def _read_instance(value: object) -> Instance:
    return value if isinstance(value, Instance) else Instance.from_json(value)


_Instance = Annotated[Instance, PlainValidator(_read_instance), PlainSerializer(Instance.to_json)]
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_Counts = tuple[Annotated[float, Field(ge=0, le=2**40)], ...]


_Chance = Annotated[float, Field(ge=0, le=1)]
_Sum = Annotated[float, Field(ge=0, le=2**60)]


class Draw(NamedTuple):
    """How a cascade came to ask for an instance."""

    doubt: _Chance  # that the model's label set is wrong, by its own probabilities
    risk: _Chance  # the same, calibrated
    chance: Annotated[float, Field(ge=1e-12, le=1)]  # of being asked for; below 1 it is a check
    since: int  # the instances of its partition that were settled before its pool


class Unasked(NamedTuple):
    """Sums over instances that a cascade left to the model."""

    instances: Annotated[int, Field(ge=0, le=2**60)] = 0
    unpaid: Annotated[int, Field(ge=0, le=2**60)] = 0  # for want of budget
    errors: _Sum = 0.0  # of their risks
    spread: _Sum = 0.0  # of risk * (1 - risk)

    def plus(self, other: "Unasked") -> "Unasked":
        return Unasked(*map(add, self, other))


@dataclass(frozen=True, slots=True)
class Beginning:
    """Where the partitions of the instances topic ended when a stream began at the latest."""

    topic_id: str
    offsets: dict[int, Annotated[int, Field(ge=0)]]


@dataclass(frozen=True, slots=True)
class Configured:
    revision: int
    config: StreamConfig
    renames: dict[str, str] = field(default_factory=dict)  # a label's old name to its new one
    type: Literal["configured"] = "configured"
    beginning: Beginning | None = None  # only the first revision's counts
    before_format_4: bool = False  # only the migration sets it, and reads it


@dataclass(frozen=True, slots=True)
class Asked:
    instance: _Instance
    reason: Reason
    score: _Finite
    partition: int  # whose owner publishes the query
    progress: dict[int, Progress]  # of each partition that the proposer owned
    revision: int  # of the configuration whose labels are asked about
    model_version: int
    predicted: tuple[str, ...]
    probabilities: dict[str, _Finite]
    stands_for: _Finite = 0.0  # for an audit query, how many instances of the stream it samples
    round: int = 1  # higher when an instance is asked for again on purpose
    not_for: tuple[str, ...] = ()  # annotators whose opinion is in already
    type: Literal["asked"] = "asked"
    topic_id: str = ""  # of the instances topic that the offsets in `progress` belong to
    erasures: int = 0  # of its id so far, so that no erased instance returns under a reused id
    # The labels that targets gave it. Drift is watched on `predicted`, which they do not move.
    decided: tuple[str, ...] | None = None
    withdrawn: bool = False  # it came as an example, and no answer to it stands
    of_backlog: bool = False  # `stands_for` is all of a backlog, which such audits share
    steered: bool = False  # it was chosen to finish a file, so its error says nothing of drift
    draw: Draw | None = None

    @property
    def published(self) -> tuple[str, ...]:
        return self.predicted if self.decided is None else self.decided


@dataclass(frozen=True, slots=True)
class Answered:
    """A skip is an answer that judges nothing."""

    id: str
    annotator: str | None
    source: Source
    revision: int  # of the configuration whose label names these are
    present: tuple[str, ...]
    absent: tuple[str, ...] | None  # None: all other labels of that revision
    instance: _Instance | None = None  # for an example that was not asked for
    type: Literal["answered"] = "answered"
    retracted: bool = False  # it closed its query, but counts for nothing
    overrules: bool = False  # it settles the labels that it judges, whatever the other votes
    unfinished: bool = False  # its query stays pending, for the labels that nobody has judged
    earlier_round: bool = False  # it is a correction, which does not close a later round's query
    checks: Check | None = None  # it overrules that annotator alone
    stepped: tuple[str, ...] | None = None  # judged for this round, if others only still stand
    at_desk: bool = False  # it was given on the annotation page or in Label Studio


@dataclass(frozen=True, slots=True)
class Expired:
    id: str
    type: Literal["expired"] = "expired"
    early: bool = False  # it counts even if `query_ttl` has not passed; the migration sets it


@dataclass(frozen=True, slots=True)
class Overdue:
    """The results that have waited `result_wait` for their answers wait no longer."""

    type: Literal["overdue"] = "overdue"


@dataclass(frozen=True, slots=True)
class Doubted:
    """Queues an answered instance to be asked for again."""

    id: str
    type: Literal["doubted"] = "doubted"
    for_others: bool = False  # those who have answered it may not answer again


@dataclass(frozen=True, slots=True)
class Probed:
    """What the answers between two model versions did to the predictions for recent instances."""

    since: int
    version: int
    held: Annotated[int, Field(ge=1, le=2**40)]  # the answers in the earlier model
    changed: Annotated[float, Field(ge=0, le=1)]  # of the labels that either model predicted
    gain: Annotated[float, Field(ge=-1, le=1)]  # in micro-F1, by the later model's probabilities
    type: Literal["probed"] = "probed"


@dataclass(frozen=True, slots=True)
class Estimated:
    """How each label of the revision fares, in left-out answers and in unanswered instances."""

    generation: int
    revision: int
    start: int  # the first row of the log of answers that the model held
    version: int
    unanswered: Annotated[int, Field(ge=0)]
    answers: Annotated[int, Field(ge=0)]
    hits: _Counts  # an unanswered instance counts by its probability, here and in `present`
    predicted: _Counts
    present: _Counts
    type: Literal["estimated"] = "estimated"
    micro_f1: Annotated[float, Field(ge=0, le=1)] | None = None  # over all the instances

    def __post_init__(self) -> None:
        if not len(self.hits) == len(self.predicted) == len(self.present):
            raise ValueError("each label must have all three counts")

    @property
    def recency(self) -> tuple[int, ...]:
        return self.generation, self.revision, self.start, self.version, self.unanswered


@dataclass(frozen=True, slots=True)
class Resized:
    """Sets the width of the stream's vectors. Answers about others are kept, but not learned."""

    width: Annotated[int, Field(ge=1)]
    type: Literal["resized"] = "resized"


@dataclass(frozen=True, slots=True)
class Excluded:
    """Sets aside a row of the log of answers on which training raises, until the model changes."""

    row: Annotated[int, Field(ge=0)]
    revision: int  # of the configuration whose model raised
    cause: str
    generation: int = 0  # of the log that `row` is in
    type: Literal["excluded"] = "excluded"


@dataclass(frozen=True, slots=True)
class Erased:
    """Forgets the instances of these ids, and bars the ids."""

    digests: tuple[str, ...]
    applied: bool = False  # the entries before it have been rewritten already
    type: Literal["erased"] = "erased"


@dataclass(frozen=True, slots=True)
class Spent:
    """What is left of an `Asked` whose instance was erased: its cost, and the stream's progress."""

    progress: dict[int, Progress]
    topic_id: str = ""
    type: Literal["spent"] = "spent"


@dataclass(frozen=True, slots=True)
class Readmitted:
    """Lets erased ids stand for the instances that are sent from now on."""

    digests: tuple[str, ...]
    type: Literal["readmitted"] = "readmitted"


@dataclass(frozen=True, slots=True)
class Retracted:
    """Takes back the earlier answers that meet every condition. None is no condition."""

    annotators: tuple[str | None, ...] | None = None
    since: int | None = None
    until: int | None = None  # the first time that is spared
    digests: tuple[str, ...] | None = None  # of ids
    undo: bool = False
    applied: bool = False  # the entries before it have been rewritten already
    type: Literal["retracted"] = "retracted"


@dataclass(frozen=True, slots=True)
class Targeted:
    """Replaces the targets up to which a file is labelled."""

    goals: tuple[Goal, ...]
    type: Literal["targeted"] = "targeted"


@dataclass(frozen=True, slots=True)
class Frozen:
    """Begins a check: the model of the answers so far labels the file, whatever follows."""

    type: Literal["frozen"] = "frozen"


@dataclass(frozen=True, slots=True)
class Thawed:
    """Ends a check and its report. Both numbers are of examples, the earlier ones included."""

    next_check: int = 0
    expected_end: int | None = None  # by when the targets should be met
    type: Literal["thawed"] = "thawed"


@dataclass(frozen=True, slots=True)
class Settled:
    """Ends a cascade's decision on a pool: what was not asked for by now is the model's."""

    since: dict[int, int]  # for each of the pool's partitions, the instances that came before
    until: dict[int, int]  # and the same with the pool's own
    progress: dict[int, Progress]  # which is further on if the worker holds more
    unasked: Unasked
    topic_id: str = ""
    type: Literal["settled"] = "settled"


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Stands in for a record that is no valid entry, so that the fold can pass over it."""

    cause: str


Entry: TypeAlias = (
    Configured
    | Asked
    | Answered
    | Expired
    | Overdue
    | Doubted
    | Probed
    | Estimated
    | Resized
    | Excluded
    | Erased
    | Spent
    | Readmitted
    | Retracted
    | Targeted
    | Frozen
    | Thawed
    | Settled
)
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


def _from_json(value: Any) -> Entry | Unreadable:
    version = value.get("v") if isinstance(value, dict) else None
    if not isinstance(version, int) or version < 1:
        return Unreadable("it has no format version")
    if version > FORMAT_VERSION:
        raise FutureFormat(
            f"the journal has an entry of format {version}, and this askwise reads formats up to "
            f"{FORMAT_VERSION}: upgrade askwise"
        )
    try:
        return _ENTRY.validate_python(value)
    except ValidationError as error:
        return Unreadable(explain(error))


def encode_entry(entry: Entry) -> bytes:
    # Settings are written in full, so that a stream keeps them when a default changes.
    value = _ENTRY.dump_python(entry, exclude_defaults=not isinstance(entry, Configured))
    return to_json({"v": FORMAT_VERSION, "type": entry.type, **value})


def decode_entry(record: bytes | None) -> Entry | Unreadable:
    try:
        value = from_json(record or b"")
    except ValueError as error:
        return Unreadable(f"it is not JSON: {error}")
    return _from_json(value)
