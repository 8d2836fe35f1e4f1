"""What all of kafka-python's clients share here: their settings and how their failures read."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from askwise.service.errors import InputError, did_you_mean, explain
from askwise.service.settings import Settings
from askwise.service.settings.kafka import KafkaSettings
from askwise.service.transports.base import AccessDenied, BrokerRefusal, BrokerUnavailable
from askwise.service.transports.kafka.internals import watched_network
from askwise.service.transports.kafka.security import refusal_in, security_options
from askwise.service.transports.retry import Retry

T = TypeVar("T")

PATIENCE = 8.0  # seconds of silence from the broker before a call gives up
PATIENCE_MS = int(PATIENCE * 1000)
_RETRY_PAUSE = 0.05
_PASSING = (
    errors.RetriableError,
    errors.UnknownBrokerIdError,
    OSError,
    # A leader that lacks a producer's last records refuses its next. A new producer is taken.
    errors.OutOfOrderSequenceNumberError,
    errors.UnknownProducerIdError,
)
_DEFAULTS: dict[str, Any] = {
    name: default
    for client in (KafkaAdminClient, KafkaConsumer, KafkaProducer)
    for name, default in client.DEFAULT_CONFIG.items()
}
_PROMISED = """
    acks allow_auto_create_topics api_version auto_commit_interval_ms auto_offset_reset batch_size
    delivery_timeout_ms enable_auto_commit enable_idempotence group_id group_instance_id
    isolation_level max_in_flight_requests_per_connection max_poll_records max_request_size
    partition_assignment_strategy partitioner retries transaction_timeout_ms transactional_id
"""
_OBJECTS = """
    default_offset_commit_callback kafka_client key_deserializer key_serializer metric_reporters
    selector socket_options ssl_context value_deserializer value_serializer
"""
_REFUSED = {
    **dict.fromkeys(_PROMISED.split(), "cannot be changed, since askwise's promises rest on it"),
    **dict.fromkeys(_OBJECTS.split(), "takes a Python object, which a setting cannot hold"),
    "bootstrap_servers": "use the setting broker",
    "session_timeout_ms": "use the setting session_timeout",
    "sasl_username": "use kafka.sasl_plain_username, for SCRAM too",
    "sasl_password": "use kafka.sasl_plain_password, for SCRAM too",
    "sasl_oauth_token_provider": "use kafka.sasl_oauth_token_url or kafka.sasl_oauth_token_file",
    "sasl_oauthbearer_token_endpoint_url": "use kafka.sasl_oauth_token_url",
    "socks5_proxy": "use kafka.proxy_url",
}
_CHOICES = {
    "compression_type": ("gzip", "snappy", "lz4", "zstd"),
    "client_dns_lookup": ("use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"),
}


class Cluster:
    """Opens clients of one cluster."""

    def __init__(self, servers: Sequence[str], settings: Settings) -> None:
        self._address = ",".join(servers)
        self._settings = settings.kafka
        self._refusal: str | None = None  # since the last connection that was accepted
        self.chosen = chosen_options(settings.kafka)
        self._options: dict[str, Any] = {
            "bootstrap_servers": list(servers),
            "client_id": f"askwise-{settings.name}",
            "bootstrap_timeout_ms": PATIENCE_MS,
            "request_timeout_ms": PATIENCE_MS,
            "reconnect_backoff_max_ms": 1000,
            "retry_backoff_ms": 20,
            "metadata_max_age_ms": 3000,  # so that added partitions are soon seen
            **security_options(settings.kafka),
        }
        # It logs every attempt to reconnect as an error; what matters reaches us as an exception.
        # Never DEBUG, at which it logs its options and requests, with the password in both.
        verbose = settings.log_level == "debug"
        logging.getLogger("kafka").setLevel(logging.INFO if verbose else logging.CRITICAL)

    def open(self, kind: Any, **options: object) -> Any:
        chosen = {name: value for name, value in self.chosen.items() if name in kind.DEFAULT_CONFIG}
        networks = []

        def network(**config: object) -> Any:
            networks.append(watched_network(self._note_handshake, **config))
            return networks[-1]

        with self.explained("connect"):
            try:
                return kind(**self._options | options | chosen, kafka_client=network)
            except BaseException as error:
                for opened in networks:  # or each failed attempt would leave a thread behind
                    with suppress(Exception):
                        opened.close()
                if chosen and isinstance(error, errors.KafkaConfigurationError | ValueError):
                    raise InputError(f"setting kafka: {_brief(error)}") from None
                raise

    @contextmanager
    def explained(self, action: str, right: str = "Describe") -> Iterator[None]:
        try:
            yield
        except (errors.KafkaError, OSError) as error:
            # A login that is renewed fails the request itself, and no handshake.
            if refusal := self._refusal or refusal_in(error, self._settings):
                raise BrokerRefusal(f"Kafka at {self._address} {refusal}") from error
            if lacking := lacking_right(error, right):
                raise AccessDenied(
                    f"Kafka at {self._address} refused to {action}: "
                    f"this login lacks the right {lacking}"
                ) from error
            if isinstance(error, _PASSING):
                raise BrokerUnavailable(
                    f"Kafka at {self._address} is not available: cannot {action} ({_brief(error)})"
                ) from error
            raise BrokerRefusal(
                f"Kafka at {self._address} refused to {action}: {_brief(error)}"
            ) from error

    def retried(self, action: str, call: Callable[[], T], right: str = "Describe") -> T:
        """Sit out short failures, such as the election of a new topic's leaders."""
        with self.explained(action, right):
            return Retry(_RETRY_PAUSE, _RETRY_PAUSE, patience=PATIENCE).run(call, _PASSING)

    def _note_handshake(self, error: BaseException | None) -> bool:
        refusal = None if error is None else refusal_in(error, self._settings)
        if refusal or error is None:
            self._refusal = refusal
        return refusal is not None


def _brief(error: Exception) -> str:
    if isinstance(error, errors.KafkaTimeoutError):
        return "no answer in time"
    if isinstance(error, errors.NodeNotReadyError):
        return "no connection"
    return " ".join(str(error).split())[:300]


def chosen_options(settings: KafkaSettings) -> dict[str, Any]:
    """No error repeats a value."""
    options = {}
    for name, value in (settings.model_extra or {}).items():
        try:
            options[name] = _checked(name, value.get_secret_value())
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"setting kafka.{name[:60]}: {cause}") from None
    return options


def _checked(name: str, value: object) -> object:
    if refusal := _REFUSED.get(name.replace(".", "_")):  # also as Java's clients spell it
        raise ValueError(refusal)
    if name not in _DEFAULTS:
        known = (_DEFAULTS.keys() | KafkaSettings.model_fields.keys()) - _REFUSED.keys()
        raise ValueError(f"there is no such setting{did_you_mean(name, known)}")
    if isinstance(_DEFAULTS[name], bool):
        return TypeAdapter(bool).validate_python(value)
    if isinstance(_DEFAULTS[name], int | float) or name.endswith(("_ms", "_bytes")):
        return TypeAdapter(NonNegativeInt).validate_python(value)
    text = TypeAdapter(str).validate_python(value)
    if name in _CHOICES and text not in _CHOICES[name]:
        raise ValueError(f"must be one of {', '.join(_CHOICES[name])}")
    if name == "proxy_url" and not _is_proxy(text):
        raise ValueError("must be socks5://, socks5h:// or http://[USER:PASSWORD@]HOST:PORT")
    return text


def _is_proxy(url: str) -> bool:
    """Checked here, since the client's own error would quote a part of the password."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("socks5", "socks5h", "http") and bool(parts.hostname and parts.port)
    except ValueError:
        return False


def lacking_right(error: BaseException, operation: str) -> str | None:
    """`operation` is the one that the request needs, by its name in an ACL."""
    if isinstance(error, errors.TopicAuthorizationFailedError):
        implied = " (which comes with Read or Write)" if operation == "Describe" else ""
        return f"{operation} on {_named('topic', error)}{implied}"
    if isinstance(error, errors.GroupAuthorizationFailedError):
        implied = " (which comes with Read)" if operation == "Describe" else ""
        return f"{operation} on {_named('group', error)}{implied}"
    if operation == "Write" and errors.ClusterAuthorizationFailedError.__name__ in str(error):
        # A producer gets its id only if it may write to some topic. The client wraps that error.
        return "Write on that topic, or, before Kafka 2.8, IdempotentWrite on the cluster"
    return None


def _named(kind: str, error: BaseException) -> str:
    """The client gives a set of names, one name, or nothing."""
    given = error.args[0] if error.args else None
    if isinstance(given, set | frozenset):
        return f"{kind} {', '.join(sorted(given))}"
    name = str(given or "").partition(": ")[0]
    return f"{kind} {name}" if name and " " not in name else f"that {kind}"
