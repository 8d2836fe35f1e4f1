"""Settings: flags first, then ASKWISE_* variables, then the TOML file."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    Secret,
    SecretStr,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from askwise.service.core.state.budget import Rate, parse_limit
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.settings import json_table, seconds, split_words
from askwise.service.errors import InputError, explain
from askwise.service.settings.fields import FieldMap, as_text
from askwise.service.settings.kafka import KafkaSettings
from askwise.service.settings.labels_file import with_labels_file


def _flat(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML makes tables of a name with dots."""
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _dotted(given: object) -> dict[str, object]:
    if not isinstance(table := json_table(given), Mapping):
        raise ValueError("must be a table of names and values")
    return dict(_flat(table))


def _conditions(given: object) -> dict[str, tuple[str, ...]]:
    conditions = {
        path: tuple(map(as_text, values if isinstance(values, list | tuple) else [values]))
        for path, values in _dotted(given).items()
    }
    if not all(conditions.values()):
        raise ValueError("give each field at least one value")
    return conditions


def _addresses(text: str) -> str:
    if "@" in text:
        raise ValueError("give the login in schema_registry_username and schema_registry_password")
    for url in (urlsplit(each.strip()) for each in text.split(",")):
        if url.scheme not in ("http", "https") or not url.hostname or url.query:
            raise ValueError("must be an address such as https://registry:8081")
    return text


def _id_place(text: str) -> str:
    place, _, name = text.partition(":")
    if place != "key" and not (place == "header" and name):
        raise ValueError("must be key, key:FIELD or header:NAME")
    return text


Duration = Annotated[float, BeforeValidator(seconds), Field(ge=0, le=1e9)]
Words = Annotated[tuple[str, ...], BeforeValidator(split_words)]
Conditions = Annotated[dict[str, tuple[str, ...]], BeforeValidator(_conditions)]
ClientOptions = Annotated[dict[str, Secret[Any]], BeforeValidator(_dotted)]
Addresses = Annotated[str, AfterValidator(_addresses)]
IdPlace = Annotated[str, AfterValidator(_id_place)]


def _topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
        raise ValueError(
            f"{name[:60]!r} names Kafka topics, so it must be 1 to 200 letters without accents, "
            "digits, dots, hyphens or underscores, with no spaces"
        )
    return name


TopicName = Annotated[str, AfterValidator(_topic_name)]
_RECORDED = StreamConfig.model_fields.keys()


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TopicNames(_Section):
    """Each is NAME.<topic> unless it is set."""

    instances: TopicName | None = None
    queries: TopicName | None = None
    labels: TopicName | None = None
    predictions: TopicName | None = None
    dead_letters: TopicName | None = None
    journal: TopicName | None = None
    results: TopicName | None = None


def _rate(value: object) -> str | None:
    if value in (None, "off"):
        return None
    with suppress(ValueError):
        if isinstance(rate := parse_limit(value), Rate) and rate.count:
            return str(rate)
    raise ValueError(f"{value!r} is not a rate such as 5/second, 60/minute or 1000/day")


class CallSettings(_Section):
    """Of `askwise oracle call` and `askwise oracle llm`."""

    annotator: str = "call"
    concurrency: int = Field(default=4, ge=1, le=1000)
    rate: Annotated[str | None, BeforeValidator(_rate)] = None
    timeout: Annotated[Duration, Field(gt=0)] = 60.0
    retries: int = Field(default=4, ge=0, le=1000)
    backoff: Duration = 2.0
    http: str = "off"
    idle_exit: Annotated[Duration | None, BeforeValidator(seconds)] = None
    skip_answered: bool = False


def _endpoint(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("must be an address such as http://localhost:8080/v1")
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("must have no login and no query; put a key in ASKWISE_LLM__KEY")
    return text.rstrip("/").removesuffix("/chat/completions")


def _text_or_file(text: str) -> str:
    try:
        return Path(text[1:]).read_text("utf-8-sig") if text.startswith("@") else text
    except OSError as error:
        raise ValueError(f"{text[1:]}: {error.strerror}") from None


_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
# askwise sets these, and the caps count on it.
_OWN_PARAMS = {"model", "messages", "response_format", "stream", "n"}
_OWN_PARAMS |= {"max_tokens", "max_completion_tokens"}


class LlmSettings(_Section):
    """Of `askwise oracle llm` and `askwise label --llm`."""

    model: str | None = None
    url: Annotated[str, AfterValidator(_endpoint)] | None = None
    key: SecretStr | None = None
    instructions: Annotated[str, AfterValidator(_text_or_file)] = ""
    examples: int = Field(default=0, ge=0, le=100)
    allow_unsure: bool = True
    prices: Annotated[tuple[_Amount, _Amount], BeforeValidator(split_words)] | None = None
    max_cost: _Amount | None = None
    max_tokens: Annotated[int, Field(ge=0)] | None = None
    max_characters: int = Field(default=20_000, ge=200)
    reply_tokens: int = Field(default=1000, ge=16)
    params: Annotated[dict[str, Any], BeforeValidator(json_table)] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _caps_can_hold(self) -> Self:
        if self.max_cost is not None and self.prices is None:
            raise ValueError("max_cost needs the prices, as in --prices 0.15,0.60")
        if own := _OWN_PARAMS & self.params.keys():
            raise ValueError(f"askwise sets {min(own)} itself; --reply-tokens limits a reply")
        return self


class LabelStudioSettings(_Section):
    """Of `askwise oracle label-studio`."""

    url: str | None = None
    token: Annotated[SecretStr, Field(min_length=1)] | None = None
    project: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    poll: Annotated[Duration, Field(gt=0)] = 3.0


_VARIABLES = SettingsConfigDict(
    env_prefix="ASKWISE_",
    env_nested_delimiter="__",
    enable_decoding=False,
    extra="forbid",
    hide_input_in_errors=True,
    frozen=True,
)


class _StreamVariables(StreamConfig, BaseSettings):
    model_config = _VARIABLES


class Settings(BaseSettings):
    """What one process decides for itself, and in `stream_config` what it asks a stream to record.

    Both are given as flat keywords: any of the manual's settings, such as `name`, `broker`,
    `labels` or `budget`. Those that are left out come from ASKWISE_* variables, or have defaults.

    >>> settings = Settings(name="tickets", budget="200/hour")
    >>> settings.name, settings.budget
    ('tickets', ('200/hour',))
    """

    model_config = _VARIABLES

    stream_config: InstanceOf[StreamConfig] = StreamConfig()
    name: TopicName = "askwise"
    broker: str = "askwise.db"
    topics: TopicNames = TopicNames()
    partitions: int = Field(default=4, ge=1)
    replication_factor: int | None = Field(default=None, ge=1)
    session_timeout: Duration = 10.0
    connect_timeout: Duration = 20.0
    kafka: KafkaSettings = KafkaSettings()
    call: CallSettings = CallSettings()
    llm: LlmSettings = LlmSettings()
    label_studio: LabelStudioSettings = LabelStudioSettings()

    http: str = "127.0.0.1:8000"
    http_token: Annotated[SecretStr, Field(min_length=1)] | None = None
    http_examples: bool = False
    max_request_bytes: int = Field(default=4_000_000, ge=1000)
    log_format: Literal["plain", "json"] = "plain"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    allow_modules: Words = ()
    snapshot_dir: str = "askwise-snapshots"
    snapshot_interval: Duration = 300.0
    trim_after: Annotated[Duration | None, BeforeValidator(seconds)] = 7 * 86400.0

    start_from: Literal["earliest", "latest"] = "earliest"
    id_field: str = "id"
    text_fields: Words = ("text",)
    feature_fields: Words = ("features",)
    meta_fields: Words = ()
    id_from: IdPlace | None = None
    only_where: Conditions = Field(default_factory=dict)
    skip_where: Conditions = Field(default_factory=dict)
    decoder: str | None = None
    schema_registry: Addresses | None = None
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_password_file: Path | None = None
    schema_registry_options: ClientOptions = Field(default_factory=dict)
    max_instance_bytes: int = Field(default=500_000, ge=1000)

    pool_size: int = Field(default=50, ge=1)
    pool_wait: Duration = 1.0
    predictions: bool = True
    predictions_format: Literal["json", "arrow"] = "json"
    top_probabilities: int = Field(default=10, ge=0)

    web_http: str = "127.0.0.1:8001"
    web_token: Annotated[SecretStr, Field(min_length=1)] | None = None
    web_lease: Annotated[Duration, Field(ge=1)] = 300.0
    web_allow_new_labels: bool = False

    @model_validator(mode="before")
    @classmethod
    def _set_recorded_apart(cls, given: dict[str, Any]) -> dict[str, Any]:
        local = {name: value for name, value in given.items() if name not in _RECORDED}
        recorded = {name: given[name] for name in given.keys() - local.keys()}
        recorded = with_labels_file(_merged(EnvSettingsSource(_StreamVariables)(), recorded))
        return {"stream_config": StreamConfig.model_validate(recorded), **local}

    @model_validator(mode="after")
    def _source_fits_together(self) -> Self:
        if self.decoder and self.schema_registry:
            raise ValueError("decoder: set it or schema_registry, not both")
        if self.id_from and self.id_field != "id":
            raise ValueError("id_from: set it or id_field, not both")
        if self.schema_registry_password and self.schema_registry_password_file:
            raise ValueError("schema_registry_password: set it or its file, not both")
        has_password = self.schema_registry_password or self.schema_registry_password_file
        if bool(self.schema_registry_username) != bool(has_password):
            raise ValueError("schema_registry_username and its password go together")
        return self

    @model_serializer(mode="wrap")
    def _flat(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        local = dump(self)
        return {**local.pop("stream_config", {}), **local}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        local = {name: value for name, value in (update or {}).items() if name not in _RECORDED}
        recorded = {name: value for name, value in (update or {}).items() if name in _RECORDED}
        config = self.stream_config.model_copy(update=recorded)
        return super().model_copy(update={"stream_config": config, **local}, deep=deep)

    def __getattr__(self, name: str) -> Any:
        if name in _RECORDED:
            return getattr(self.stream_config, name)
        return super().__getattr__(name)  # type: ignore[misc]

    def fields(self) -> FieldMap:
        return FieldMap(self.id_field, self.text_fields, self.feature_fields, self.meta_fields)

    @property
    def reads_foreign_records(self) -> bool:
        """Whether the instances must be decoded, filtered or named before their fields are read."""
        filters = self.only_where or self.skip_where
        return bool(self.schema_registry or self.decoder or self.id_from or filters)

    def stream_flags(self) -> list[str]:
        """What names this stream in a command that is suggested to the user."""
        return [*["--name", self.name] * (self.name != "askwise"), "--broker", self.broker]

    def stream_changes(self) -> dict[str, Any]:
        """The parts of the stream's configuration that the user set, as against defaults."""
        return {name: getattr(self, name) for name in sorted(self.stream_config.model_fields_set)}


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """Settings from `flags`, then from ASKWISE_* variables, then from the TOML file `config`.

    A flag that is None was not given. A bad setting raises `InputError`.

    >>> load_settings(labels="billing,bug", broker=None).labels
    ('billing', 'bug')
    """
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        variables = EnvSettingsSource(Settings)() | EnvSettingsSource(_StreamVariables)()
        return Settings(**_merged(_merged(_read_toml(config), variables), given))
    except ValidationError as error:
        raise InputError(f"setting {explain(error)}") from None
    except SettingsError as error:
        raise InputError(f"an ASKWISE_* variable cannot be read: {error}") from None


def _read_toml(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def _merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if both_tables else value
    return merged
