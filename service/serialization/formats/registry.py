"""Records in Confluent's framing, and the Schema Registry that explains them."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any
from uuid import UUID

from cachetools import LRUCache, TTLCache
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.serde import AssociatedNameStrategy
from confluent_kafka.serialization import SerializationContext, SerializationError

from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.formats import JSON
from askwise.service.serialization.formats.avro import AvroDeserializer
from askwise.service.serialization.formats.base import MAX_VALUES, Decoded, Deserializer
from askwise.service.serialization.formats.protobuf import ProtobufDeserializer
from askwise.service.settings import Settings, Topics
from askwise.service.timer import Timer
from askwise.service.transports.base import RegistryUnavailable

logger = logging.getLogger(__name__)

_NOT_FOUND = (40401, 40402, 40403)  # any other 404 is from a wrong address, and blames no record
_MAY_BE_THE_SCHEMA = (400, 422, 500, 501)
_OF_THE_STORE = (50001, 50002, 50003)
_NO_SCHEMA = 2**31 - 1
_TRIES = 3
_TIMEOUT_SECONDS = 5.0
_PAUSE_SECONDS = 2.0
_REFUSED_SECONDS = 10.0


class RegistryDeserializer(Deserializer):
    """Asks for each schema once, when the first record needs it."""

    def __init__(self, settings: Settings, field: str) -> None:
        """`field` is "key" or "value". Each has its own subject, and so its own context."""
        self._url, self._client = settings.schema_registry, _client(settings)
        self._place = SerializationContext(Topics.of(settings).instances, field)
        self._subject: str | None = None
        self._reported: LRUCache[int | UUID, str] = LRUCache(1000)
        self._readers: LRUCache[int | UUID, Deserializer] = LRUCache(1000)
        self._refused: TTLCache[int | UUID, tuple[str, str]] = TTLCache(1000, _REFUSED_SECONDS)
        self._outage, self._pause = "", Timer(_PAUSE_SECONDS)
        self._tries = _TRIES
        self._lock = Lock()

    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        """Raises Rejected if the record is at fault, and RegistryUnavailable if it is not."""
        start = 17 if value[0] else 5
        if len(value) < start:
            raise Rejected("undecodable", "the record ends within its schema's id")
        id_ = UUID(bytes=value[1:start]) if value[0] else int.from_bytes(value[1:start])
        with self._lock:
            reader = self._reader(id_)
        if reader is JSON:
            return reader.decode(value[start:])
        if len(value) > MAX_VALUES:  # each byte may become a value
            cause = f"takes {len(value):,} bytes, over the limit of {MAX_VALUES:,}"
            raise Rejected("too_large", f"the record {cause} for Avro and Protobuf")
        try:
            return reader.decode(value[start:])
        except Rejected:
            raise
        except Exception as error:  # the libraries raise errors of many kinds at corrupt bytes
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise Rejected(
                "undecodable", f"the record does not fit schema {id_}: {cause}"
            ) from None

    def _reader(self, id_: int | UUID) -> Deserializer:
        if reader := self._readers.get(id_):
            return reader
        if refusal := self._refused.get(id_):
            raise Rejected(*refusal)
        self._tries = 1 if id_ in self._reported else _TRIES
        try:
            reader = self._readers[id_] = self._compile(id_)
        except RegistryUnavailable as error:
            raise RegistryUnavailable(f"{error} (asked for {self._name(id_)})") from None
        except SchemaRegistryError as error:
            what = "" if error.error_code == 40403 else "reference for "
            refusal = "unknown_schema", f"the schema registry has no {what}{self._name(id_)}"
        except Exception as error:
            refusal = "undecodable", f"{self._name(id_)} cannot be used: {error!s:.200}"
            if self._reported.get(id_) != refusal[1]:
                logger.error("%s; its records are rejected", refusal[1])
            self._reported[id_] = refusal[1]
        else:
            return reader
        self._refused[id_] = refusal
        raise Rejected(*refusal)

    def _name(self, id_: int | UUID) -> str:
        subject = self._subject or topic_subject_name_strategy(self._place, None)
        return f"schema {id_} of subject {subject}"

    def _compile(self, id_: int | UUID) -> Deserializer:
        client, home = self._client, None
        where: tuple[object, ...]
        if isinstance(id_, UUID):
            fetch, where = client.get_schema_by_guid, (str(id_),)
            schema = self._ask(fetch, *where)
        else:
            # An id is unique only within a context, which the registry finds by the subject.
            self._subject = self._subject or self._ask(self._find_subject)
            fetch, where = client.get_schema, (id_, self._subject)
            try:
                schema = self._ask(fetch, *where)
            except SchemaRegistryError:  # some registries look under that subject alone
                where = (id_, None)
                schema = self._ask(fetch, *where)
            if schema.references:
                home = next(iter(self._ask(client.get_schema_versions, *where, True)), None)
        parent = home.subject if home else ""
        match schema.schema_type or "AVRO":
            case "JSON":
                return JSON
            case "AVRO":
                references = self._references(schema, parent, None, {})
                return AvroDeserializer(schema.schema_str, references.values())
            case "PROTOBUF":
                if home:  # Karapace cannot serialize a schema with references by its id
                    schema = self._version(home.subject, home.version, "serialized")
                else:
                    schema = self._ask(fetch, *where, fmt="serialized")
                references = self._references(schema, parent, "serialized", {})
                return ProtobufDeserializer(schema.schema_str, references)
        raise ValueError(f"its type is {schema.schema_type}")

    def _find_subject(self) -> Any:
        """As Confluent's deserializers do: the topic's associated subject, or else TOPIC-FIELD."""
        try:
            return AssociatedNameStrategy()(self._place, None, self._client, None)
        except SchemaRegistryError as error:
            if error.http_status_code not in (400, 403, 405, 501):  # it offers no associations
                raise
        except SerializationError:  # topics of this name in several clusters have one
            pass
        return topic_subject_name_strategy(self._place, None)

    def _references(
        self, schema: Any, parent: str, fmt: str | None, found: dict[str, str]
    ) -> dict[str, str]:
        """A reference that names no context is in that of the subject `parent`."""
        for each in schema.references or ():
            if each.name not in found:
                subject = (
                    each.subject if _context(each.subject) else _context(parent) + each.subject
                )
                referenced = self._version(subject, each.version, fmt)
                self._references(referenced, subject, fmt, found)
                found[each.name] = referenced.schema_str
        return found

    def _version(self, subject: str, version: int, fmt: str | None) -> Any:
        return self._ask(self._client.get_version, subject, version, deleted=True, fmt=fmt).schema

    def _ask(self, call: Callable[..., Any], *args: object, **options: object) -> Any:
        """No reply's text is passed on, since a proxy may echo the login."""
        tries = self._tries
        while not self._pause.is_running:
            self._client.clear_caches()  # they take no account of the format
            try:
                reply = call(*args, **options)
                if getattr(getattr(reply, "schema", reply), "schema_str", True):
                    return reply
                cause = "its reply holds no schema"
            except SchemaRegistryError as error:
                if error.error_code in _NOT_FOUND:
                    raise
                cause = f"it answers with status {error.http_status_code}"
                if error.http_status_code in (401, 403):
                    cause += ", so check schema_registry_username and its password and rights"
                elif args and self._fails_alone(error):
                    if not (tries := tries - 1):
                        raise ValueError(f"the registry works, but for this one {cause}") from None
                    time.sleep(_PAUSE_SECONDS)
                    continue
            except Exception as error:
                untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
                cause = "its certificate is not trusted" if untrusted else type(error).__name__
            self._outage = f"the schema registry at {self._url} cannot be used: {cause}"
            self._pause.start()
            break
        raise RegistryUnavailable(self._outage)

    def _fails_alone(self, failure: Any) -> bool:
        """Whether the registry can still look up another id. If so, waiting would not help."""
        if (
            failure.http_status_code not in _MAY_BE_THE_SCHEMA
            or failure.error_code in _OF_THE_STORE
        ):
            return False
        try:
            self._client.get_schema(_NO_SCHEMA)
        except Exception as error:
            return getattr(error, "error_code", None) in _NOT_FOUND
        return True


def _context(subject: str) -> str:
    return found[0] if (found := re.match(r":\.[^:]*:", subject)) else ""


def _client(settings: Settings) -> Any:
    options = {"url": settings.schema_registry, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
    if settings.schema_registry_username:
        login = f"{settings.schema_registry_username}:{_password(settings)}"
        options["basic.auth.user.info"] = login
    given = {name: x.get_secret_value() for name, x in settings.schema_registry_options.items()}
    if "bearer.auth.token" in given:
        options["bearer.auth.credentials.source"] = "STATIC_TOKEN"
    if any(name.startswith("bearer.") for name in given):
        options["bearer.auth.logical.cluster"] = ""  # demanded, though only Confluent Cloud has one
    try:
        return SchemaRegistryClient(options | given)
    except OSError as error:
        cause = f"a certificate or key cannot be read: {error.strerror}"
    except (TypeError, ValueError) as error:
        cause = str(error)
        for secret in filter(None, map(str, given.values())):
            cause = cause.replace(secret, "***")
    raise InputError(f"setting schema_registry_options: {cause}")


def _password(settings: Settings) -> str:
    if (file := settings.schema_registry_password_file) is None:
        given = settings.schema_registry_password
        return given.get_secret_value() if given else ""
    with suppress(OSError, ValueError):
        return file.expanduser().read_text(encoding="utf-8-sig").rstrip("\r\n")
    raise InputError("setting schema_registry_password_file: cannot read the file as text")
