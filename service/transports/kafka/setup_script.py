"""A shell script with which an administrator creates a stream's topics and rights."""

import shlex
from collections.abc import Iterator, Sequence

from askwise.service.settings import Settings, Topics
from askwise.service.settings.rights import rights_of
from askwise.service.transports import log_path
from askwise.service.transports.kafka.topic_settings import (
    COPIES,
    IN_SYNC,
    MESSAGE_BYTES,
    UNCLEAN,
    wanted,
)


def setup_script(settings: Settings, roles: Sequence[str]) -> Iterator[str]:
    topics, copies = Topics.of(settings), settings.replication_factor or COPIES
    broker = "HOST:PORT" if log_path(settings) else shlex.quote(settings.broker.replace(" ", ""))
    login = f'--bootstrap-server {broker} --command-config admin.properties "$@"; }}'
    yield "# admin.properties holds the login of an administrator."
    yield "set -e"
    yield f"create() {{ kafka-topics.sh --create --if-not-exists {login}"
    yield f"allow() {{ kafka-acls.sh --add {login}"
    yield f"\n# If the broker refuses {MESSAGE_BYTES}, {IN_SYNC} or"
    yield f"# {UNCLEAN}, leave it out."
    for spec in topics.specs() + (topics.specs(topics.results) if settings.results else []):
        configs = "".join(f" \\\n  --config {n}={v}" for n, v in wanted(spec, copies).items())
        size = f"--partitions {spec.partitions} --replication-factor {copies}"
        yield f"create --topic {spec.name} {size}{configs}"
    yield "\n# Put your own logins in place of these."
    for role in roles:
        for operation, resources in rights_of(role, topics, settings.results).items():
            names = "".join(f" \\\n  --{resource}" for resource in resources)
            yield f"allow --allow-principal User:{role} --operation {operation}{names}"
