"""Records in Confluent's framing, and the Schema Registry that explains them."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any
from uuid import UUID

from cachetools import LRUCache, TTLCache
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.formats import JSON
from askwise.service.serialization.formats.avro import AvroDeserializer
from askwise.service.serialization.formats.base import MAX_VALUES, Decoded, Deserializer
from askwise.service.serialization.formats.protobuf import ProtobufDeserializer
from askwise.service.settings import Settings
from askwise.service.timer import Timer
from askwise.service.transports.base import RegistryUnavailable

_NOT_FOUND = (40401, 40402, 40403)  # any other 404 is from a wrong address, and blames no record
_TIMEOUT_SECONDS = 5.0
_PAUSE_SECONDS = 2.0
_REFUSED_SECONDS = 10.0


class RegistryDeserializer(Deserializer):
    """Asks for each schema once, when the first record needs it."""

    def __init__(self, settings: Settings) -> None:
        self._url, self._client = settings.schema_registry, _client(settings)
        self._readers: LRUCache[int | UUID, Deserializer] = LRUCache(1000)
        self._refused: TTLCache[int | UUID, tuple[str, str]] = TTLCache(1000, _REFUSED_SECONDS)
        self._outage, self._pause = "", Timer(_PAUSE_SECONDS)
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
        try:
            reader = self._readers[id_] = self._compile(id_)
        except RegistryUnavailable:
            raise
        except SchemaRegistryError as error:
            what = "schema" if error.error_code == 40403 else "reference for schema"
            refusal = "unknown_schema", f"the schema registry has no {what} {id_}"
        except Exception as error:
            refusal = "undecodable", f"schema {id_} cannot be used: {error!s:.200}"
        else:
            return reader
        self._refused[id_] = refusal
        raise Rejected(*refusal)

    def _compile(self, id_: int | UUID) -> Deserializer:
        client = self._client
        fetch = client.get_schema_by_guid if isinstance(id_, UUID) else client.get_schema
        key = str(id_) if isinstance(id_, UUID) else id_
        schema = self._ask(fetch, key)
        match schema.schema_type or "AVRO":
            case "JSON":
                return JSON
            case "AVRO":
                references = self._references(schema, None, {})
                return AvroDeserializer(schema.schema_str, references.values())
            case "PROTOBUF":
                schema = self._ask(fetch, key, fmt="serialized")
                references = self._references(schema, "serialized", {})
                return ProtobufDeserializer(schema.schema_str, references)
        raise ValueError(f"its type is {schema.schema_type}")

    def _references(self, schema: Any, fmt: str | None, found: dict[str, str]) -> dict[str, str]:
        for each in schema.references or ():
            if each.name not in found:
                version = self._ask(
                    self._client.get_version, each.subject, each.version, deleted=True, fmt=fmt
                )
                self._references(version.schema, fmt, found)
                found[each.name] = version.schema.schema_str
        return found

    def _ask(self, call: Callable[..., Any], *args: object, **options: object) -> Any:
        """No reply's text is passed on, since a proxy may echo the login."""
        if not self._pause.is_running:
            self._client.clear_caches()  # they take no account of the format
            try:
                reply = call(*args, **options)
                if getattr(reply, "schema", reply).schema_str:
                    return reply
                cause = "its reply holds no schema"
            except SchemaRegistryError as error:
                if error.error_code in _NOT_FOUND:
                    raise
                cause = f"it answers with status {error.http_status_code}"
                if error.http_status_code in (401, 403):
                    cause += ", so check schema_registry_username and its password and rights"
            except Exception as error:
                untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
                cause = "its certificate is not trusted" if untrusted else type(error).__name__
            self._outage = f"the schema registry at {self._url} cannot be used: {cause}"
            self._pause.start()
        raise RegistryUnavailable(self._outage)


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
