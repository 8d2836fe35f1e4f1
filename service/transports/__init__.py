"""The two ways in which a stream's records travel: Kafka, and a log in one SQLite file."""

import re
from pathlib import Path

from askwise.service.errors import InputError
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Outgoing, Transport

__all__ = ["Outgoing", "Transport", "connect"]

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")
_SHORTEST_SESSION = 0.1


def connect(settings: Settings, *, create: bool = True) -> Transport:
    """Open the Kafka cluster or the embedded log that `settings.broker` names.

    Args:
        settings: The broker, with its login and timeouts.
        create: Whether to make an embedded log that does not exist. If false, that is an error.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder, connect(Settings(broker=f"{folder}/log.db")) as log:
    ...     log.partitions("tickets.queries")
    []
    """
    if settings.session_timeout < _SHORTEST_SESSION:
        raise InputError(f"setting session_timeout: must be at least {_SHORTEST_SESSION} seconds")
    if path := log_path(settings):
        from askwise.service.transports.embedded import EmbeddedTransport

        return EmbeddedTransport(path, settings.session_timeout, create=create)

    servers = [server.strip() for server in settings.broker.split(",")]
    if "@" in settings.broker:  # not repeated, since it may hold a password
        raise InputError("setting broker: give HOST:PORT alone, and the login in the kafka section")
    if not all(map(_is_address, servers)):
        raise InputError(
            f"setting broker: {settings.broker!r} is neither HOST:PORT[,HOST:PORT...] for Kafka "
            "nor a path that ends in .db for the embedded log"
        )
    from askwise.service.transports.kafka.transport import KafkaTransport

    return KafkaTransport(servers, settings)


def log_path(settings: Settings) -> Path | None:
    """None for Kafka."""
    return Path(settings.broker).expanduser() if settings.broker.endswith(".db") else None


def labelling_folder(transport: Transport, settings: Settings) -> Path | None:
    """Where the stream lies, if it is one of `askwise label`."""
    log = log_path(settings)
    return log.parent if log and transport.partitions(Topics.of(settings).rows) else None


def _is_address(server: str) -> bool:
    match = _ADDRESS.fullmatch(server)
    return match is not None and 0 < int(match[1]) < 65536
