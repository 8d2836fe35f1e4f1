"""The configuration that a stream records in its journal, and that all its workers follow."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
)

from askwise.service.core.state.budget import spell_limits
from askwise.service.core.state.rule_text import RuleTexts
from askwise.service.core.state.setting_types import (
    Duration,
    Parameters,
    Texts,
    Words,
    json_table,
    seconds,
    split_words,
)
from askwise.service.core.state.targets import Decide, Unsure

DEFAULT_EMBEDDING = "Xenova/all-MiniLM-L6-v2"  # all-MiniLM-L6-v2 in ONNX form
DEFAULT_WORD_VECTORS = "wordllama-l2-supercat-256"
DEFAULT_WORD_VECTORS_DIGEST = "66d5a93ec5d940d8"
LABEL_TEXTS = ("label_descriptions", "label_keywords")
# With another value of one of these, the same answers train another model.
MODEL_SETTINGS = (
    "model",
    "model_params",
    "embedding",
    "word_vectors",
    "word_vectors_digest",
    *LABEL_TEXTS,
)
# These turn probabilities into decisions, and change with no training.
DECISION_SETTINGS = ("decide", "unsure", "rules")
FEWEST_AUDITS = 30  # for an estimate of quality
MAX_LABEL_LENGTH = 200
MAX_LABEL_SET_BYTES = 200_000


def _unless_off(value: object) -> object:
    return None if value == "off" else value


def _switched(value: object, default: str, *aliases: str) -> object:
    """`on` for the default model, `off` for none, or else a model's name."""
    word = str(value).lower() if isinstance(value, bool | str) else None
    if word in ("on", "true", *aliases):
        return default
    return None if word in ("off", "false", "") else value


def _embedding(value: object) -> object:
    return _switched(value, DEFAULT_EMBEDDING, "all-minilm-l6-v2")


def _word_vectors(value: object) -> object:
    return _switched(value, DEFAULT_WORD_VECTORS)


def label_key(name: str) -> str:
    """Label names are matched without regard to letter case, Unicode form or stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _distinct_labels(labels: tuple[str, ...]) -> tuple[str, ...]:
    seen: dict[str, str] = {}
    for label in labels:
        if not label.strip() or len(label) > MAX_LABEL_LENGTH:
            raise ValueError(f"a label needs 1 to {MAX_LABEL_LENGTH} characters: {label[:40]!r}")
        if label_key(label) in seen:
            raise ValueError(f"{seen[label_key(label)]!r} and {label!r} are the same label")
        seen[label_key(label)] = label
    if sum(len(label.encode()) + 3 for label in labels) > MAX_LABEL_SET_BYTES:
        raise ValueError(f"the names take more than {MAX_LABEL_SET_BYTES:,} bytes together")
    return labels


Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class StreamConfig(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    labels: Annotated[Words, AfterValidator(_distinct_labels)] = ()
    budget: tuple[str, ...] = ("5%",)
    max_pending: int = Field(default=1000, ge=1)
    query_ttl: Annotated[Duration | None, BeforeValidator(seconds)] = None
    audit_share: float = Field(default=0.1, ge=0, le=1)
    second_opinions: float = Field(default=0.0, ge=0, le=1)
    drift: bool = True
    label_drift: bool = True
    window: Annotated[Annotated[int, Field(ge=8)] | None, BeforeValidator(_unless_off)] = None
    model: str = "kernel"
    model_params: Parameters = {}
    strategy: str = "variance"
    strategy_params: Parameters = {}
    embedding: Annotated[str | None, BeforeValidator(_embedding)] = None
    word_vectors: Annotated[str | None, BeforeValidator(_word_vectors)] = DEFAULT_WORD_VECTORS
    word_vectors_digest: str | None = None  # of the table's files; filled in when it is recorded
    label_descriptions: Texts = {}
    label_keywords: Annotated[dict[str, Words], BeforeValidator(json_table)] = {}
    predict_from_names: bool = False
    decide: Decide = {}
    unsure: Unsure = None
    rules: RuleTexts = ()
    web_after: Annotated[
        Annotated[str, Field(min_length=1, max_length=200)] | None, BeforeValidator(_unless_off)
    ] = None
    web_after_share: float = Field(default=0.1, ge=0, le=1)
    seed: int = Field(default=0, ge=0)
    annotator_weights: Annotated[dict[str, Weight], BeforeValidator(json_table)] = {}

    @field_validator("budget", mode="before")
    @classmethod
    def _spell_budget(cls, value: Any) -> tuple[str, ...]:
        if isinstance(value, str) and re.search(r"\d,\d", value):
            raise ValueError(f"{value!r} is ambiguous: write each number without a comma")
        return spell_limits(split_words(value))
