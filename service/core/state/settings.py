"""The settings that a stream records, each declared once, and how their values are read.

The flags, `StreamConfig` and the parameters of `ActiveLearner` all follow from `RecordedSettings`.
As `--help` needs it, this module loads neither NumPy nor pydantic's models.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from math import inf
from typing import Annotated, Any, Literal, NamedTuple

from pydantic_core import from_json

from askwise.service.core.state.budget import spell_limits
from askwise.service.core.state.rules import listed_rules, tidy_rules
from askwise.service.errors import quoted

ENGLISH, MULTILINGUAL = "english", "multilingual"  # the built-in embeddings
MINILM = "Xenova/all-MiniLM-L6-v2"  # the English one, with weights of full precision
DEFAULT_WORD_VECTORS = "wordllama-l2-supercat-256"
DEFAULT_WORD_VECTORS_DIGEST = "66d5a93ec5d940d8"
MAX_LABEL_LENGTH = 200
MAX_LABEL_SET_BYTES = 200_000
EVERY_LABEL, AUTO = "*", "auto"
_USUAL_ODDS = 2.0
_FORM = re.compile(r"(?:(precision|recall)\s*(?:>=|≥)\s*)?(\d*\.?\d+(?:e-\d+)?)\s*(%?)")
_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(value: object) -> object:
    """Reads `90`, `250ms`, `90s`, `15m`, `12h` or `7d`; `never` is None."""
    if not isinstance(value, str):
        return value
    if value.strip().lower() == "never":
        return None
    if match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|)\s*", value):
        return float(match[1]) * _SECONDS[match[2]]
    raise ValueError(f"{value!r} is not a duration such as 90s, 15m, 12h or 7d")


def split_words(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return from_json(value)
    return [word.strip() for word in value.split(",") if word.strip()]


def json_table(value: object) -> object:
    return from_json(value) if isinstance(value, str) else value


class Target(NamedTuple):
    measure: str  # "threshold", "precision" or "recall"
    level: float

    def __str__(self) -> str:
        return str(self.level) if self.measure == "threshold" else f"{self.measure}>={self.level}"

    @property
    def needs_evidence(self) -> bool:
        return self.measure != "threshold"

    @staticmethod
    def read(text: str) -> "Target":
        if not (match := _FORM.fullmatch(text)):
            raise ValueError("must be a threshold such as 0.7, precision>=0.9, recall>=0.9 or auto")
        target = Target(
            match[1] or "threshold", round(float(match[2]) / ((match[3] and 100) or 1), 9)
        )
        if target.measure == "threshold" and target.level > 1:
            raise ValueError("must be a threshold from 0 to 1")
        if target.measure != "threshold" and not 0 < target.level < 1:
            raise ValueError(f"must be a {target.measure} above 0 and below 1")
        return target


def target_of(decide: Mapping[str, str], label: str) -> Target | None:
    """None where the model's own decision stands."""
    text = decide.get(label) or decide.get(EVERY_LABEL) or AUTO
    return None if text == AUTO else Target.read(text)


def measured_target(decide: Mapping[str, str]) -> str | None:
    """One of the precisions or recalls that are asked for, if any is."""
    given = (text for text in decide.values() if text not in ("", AUTO))
    return next((text for text in given if Target.read(text).needs_evidence), None)


def _targets(value: object) -> object:
    """One target alone is for every label. An empty one takes a label's target away."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = json_table(value)
    table = {EVERY_LABEL: value} if isinstance(value, str | float | int) else value
    if not isinstance(table, Mapping):
        return table
    spelled = {}
    for label, given in table.items():
        text = "" if given is None else str(given).strip().lower()
        try:
            spelled[label] = text if text in ("", AUTO) else str(Target.read(text))
        except ValueError as error:
            raise ValueError(f"{quoted(text)} for {quoted(str(label))} {error}") from None
    return spelled


def _odds(value: object) -> object:
    word = str(value).lower() if isinstance(value, bool | str) else None
    return _USUAL_ODDS if word in ("on", "true") else None if word in ("off", "false") else value


def _unless_off(value: object) -> object:
    return None if value == "off" else value


def _switched(value: object, default: str, *aliases: str) -> object:
    """`on` for the default model, `off` for none, or else a model's name."""
    word = str(value).lower() if isinstance(value, bool | str) else None
    if word in ("on", "true", *aliases):
        return default
    return None if word in ("off", "false", "") else value


def _embedding(value: object) -> object:
    named = {"all-minilm-l6-v2": MINILM, MULTILINGUAL: MULTILINGUAL}
    return named.get(str(value).lower()) or _switched(value, ENGLISH, ENGLISH)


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


def _budget(value: object) -> tuple[str, ...]:
    if isinstance(value, str) and re.search(r"\d,\d", value):
        raise ValueError(f"{value!r} is ambiguous: write each number without a comma")
    return spell_limits(split_words(value))


def _keywords(value: object) -> object:
    table = json_table(value)
    return {k: split_words(v) for k, v in table.items()} if isinstance(table, Mapping) else table


def _parameters(table: dict[str, Any]) -> dict[str, Any]:
    from pydantic import JsonValue, TypeAdapter

    return TypeAdapter(dict[str, JsonValue]).validate_python(table) if table else table


def _weights(table: dict[str, float]) -> dict[str, float]:
    for name, weight in table.items():
        if not 0 <= weight < inf:
            raise ValueError(f"the weight of {quoted(name)} must be a finite number from 0 on")
    return table


class Setting:
    """All about a setting but its name, type and default, which its attribute has.

    Args:
        meaning: The help of its flag, and of its parameter of `ActiveLearner`.
        metavar: How its flag's value is written.
        flag: The flag's name if it is another, or False if it has none.
        shown: Its default as users would give it, if that is not the value itself.
        read: Turns a value as users give it, often as text, into one of its type.
        check: Refuses or tidies a value of its type.
        affects: What must be made anew when it changes.
        limits: Bounds, named as for pydantic's `Field`.
    """

    def __init__(
        self,
        meaning: str,
        metavar: str | None = None,
        *,
        flag: str | bool = True,
        shown: str | None = None,
        read: Callable[[Any], object] | None = None,
        check: Callable[[Any], object] | None = None,
        affects: Literal["model", "strategy", "decisions"] | None = None,
        **limits: Any,
    ) -> None:
        self.meaning, self.metavar, self.flag, self.shown = meaning, metavar, flag, shown
        self.read, self.check, self.affects, self.limits = read, check, affects, limits

    def __get_pydantic_core_schema__(self, kind: Any, handler: Any) -> Any:
        from pydantic import AfterValidator, BeforeValidator, Field

        read = [BeforeValidator(self.read)] if self.read else []
        check = [AfterValidator(self.check)] if self.check else []
        return handler.generate_schema(Annotated[kind, Field(**self.limits), *read, *check])


# ruff: noqa: RUF012
class RecordedSettings:
    labels: Annotated[
        tuple[str, ...],
        Setting(
            "The label names, or a .txt, .toml or .json file.",
            "A,B,C",
            read=split_words,
            check=_distinct_labels,
        ),
    ] = ()
    single_label: Annotated[
        bool, Setting("Each instance has exactly one of the labels.", affects="decisions")
    ] = False
    label_descriptions: Annotated[
        dict[str, str],
        Setting(
            "For a label, a sentence that says what it means.",
            "NAME=TEXT",
            flag="label_description",
            read=json_table,
            affects="model",
        ),
    ] = {}
    label_keywords: Annotated[
        dict[str, tuple[str, ...]],
        Setting(
            "For a label, words or phrases that usually go with it.",
            "NAME=A,B,C",
            read=_keywords,
            affects="model",
        ),
    ] = {}
    predict_from_names: Annotated[bool, Setting("Predict labels before the first answer.")] = False
    decide: Annotated[
        dict[str, str],
        Setting(
            "For a label, or * for all: a threshold, precision>=0.9, recall>=0.9 or auto.",
            "NAME=TARGET",
            shown="auto",
            read=_targets,
            affects="decisions",
        ),
    ] = {}
    unsure: Annotated[
        float | None,
        Setting(
            "List labels too close to act on: on, off or a factor of odds.",
            read=_odds,
            affects="decisions",
            ge=1,
            le=1000,
        ),
    ] = None
    rules: Annotated[
        tuple[str, ...],
        Setting(
            "'A implies B', 'at most one of A, B' or 'exactly one of A, B'.",
            "RULE",
            flag="rule",
            read=listed_rules,
            check=tidy_rules,
            affects="decisions",
        ),
    ] = ()
    budget: Annotated[
        tuple[str, ...],
        Setting(
            "A share (5%), a rate (200/hour) or a total (5000). Of several, all hold.",
            "LIMIT",
            read=_budget,
        ),
    ] = ("5%",)
    agreement: Annotated[
        float | None,
        Setting(
            "Ask just enough for this share of final label sets to be the oracle's, such as 0.95.",
            "SHARE",
            read=_unless_off,
            gt=0,
            lt=1,
        ),
    ] = None
    results: Annotated[
        bool, Setting("Publish each instance's final labels to NAME.results, as --agreement does.")
    ] = False
    result_wait: Annotated[
        float | None,
        Setting(
            "A result waits this long for its answer, and then has the model's labels.",
            "DURATION",
            shown="10m",
            read=seconds,
            ge=0,
            le=1e9,
        ),
    ] = 600.0
    model: Annotated[str, Setting("A built-in name or MODULE:FACTORY.", affects="model")] = "kernel"
    model_params: Annotated[
        dict[str, Any],
        Setting(
            "Keyword arguments for the model.",
            "NAME=VALUE",
            flag="model_param",
            read=json_table,
            check=_parameters,
            affects="model",
        ),
    ] = {}
    strategy: Annotated[
        str,
        Setting("What chooses the queries: a built-in name or MODULE:FACTORY.", affects="strategy"),
    ] = "variance"
    strategy_params: Annotated[
        dict[str, Any],
        Setting(
            "Keyword arguments for the strategy.",
            "NAME=VALUE",
            flag="strategy_param",
            read=json_table,
            check=_parameters,
            affects="strategy",
        ),
    ] = {}
    word_vectors: Annotated[
        str | None,
        Setting(
            "on, off, or a model2vec model's Hugging Face name or folder.",
            shown="on",
            read=_word_vectors,
            affects="model",
        ),
    ] = DEFAULT_WORD_VECTORS
    word_vectors_digest: Annotated[
        str | None,
        Setting(
            "Identifies the files of the word vectors. askwise fills it in.",
            flag=False,
            shown="",
            affects="model",
        ),
    ] = None
    embedding: Annotated[
        str | None,
        Setting(
            "Sentence embeddings: on, multilingual, a Hugging Face name or a folder.",
            read=_embedding,
            affects="model",
        ),
    ] = None
    seed: Annotated[int, Setting("Seeds every random choice.", ge=0)] = 0
    max_pending: Annotated[int, Setting("Asking pauses at this many open queries.", ge=1)] = 1000
    query_ttl: Annotated[
        float | None,
        Setting(
            "An open query frees its slot after this long: seconds, or such as 12h.",
            "DURATION",
            shown="never",
            read=seconds,
            ge=0,
            le=1e9,
        ),
    ] = None
    audit_share: Annotated[
        float, Setting("The share of queries drawn at random, to estimate quality.", ge=0, le=1)
    ] = 0.1
    second_opinions: Annotated[
        float,
        Setting("The share of queries that are asked again, for a second annotator.", ge=0, le=1),
    ] = 0.0
    drift: Annotated[bool, Setting("Let old answers go when the stream changes.")] = True
    label_drift: Annotated[bool, Setting("Let one label's old answers go when it changes.")] = True
    window: Annotated[
        int | None,
        Setting(
            "Learn only about this many of the latest answers.", "COUNT", read=_unless_off, ge=8
        ),
    ] = None
    web_after: Annotated[
        str | None,
        Setting(
            "An annotator who answers first. People get only the queries that need them.",
            "NAME",
            flag="after",
            read=_unless_off,
            min_length=1,
            max_length=200,
        ),
    ] = None
    web_after_share: Annotated[
        float,
        Setting(
            "The share of that annotator's answers that people check.",
            flag="after_share",
            ge=0,
            le=1,
        ),
    ] = 0.1
    annotator_weights: Annotated[
        dict[str, float],
        Setting(
            "How much each annotator's vote counts, where it is not 1.",
            flag=False,
            shown="1 each",
            read=json_table,
            check=_weights,
        ),
    ] = {}


SETTINGS: dict[str, Setting] = {
    name: kind.__metadata__[0] for name, kind in RecordedSettings.__annotations__.items()
}


def shown_default(name: str) -> str:
    """As users would give it. It is empty for an empty list or table."""
    value, shown = getattr(RecordedSettings, name), SETTINGS[name].shown
    if shown is not None:
        return shown
    if value is None or isinstance(value, bool):
        return "on" if value else "off"
    return ", ".join(value) if isinstance(value, tuple | dict) else str(value).removesuffix(".0")
