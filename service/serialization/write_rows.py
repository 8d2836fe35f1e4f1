"""A file's rows as records: batches of instances, or answered examples."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.transports.base import Outgoing

_OPEN, _CLOSE = b'{"instances":[', b"]}"
EMPTY_BATCH_BYTES = len(_OPEN + _CLOSE)


class Encoded(NamedTuple):
    """An example has a key, and a record of its own. Instances have none, and share one."""

    value: bytes
    key: bytes | None = None

    @property
    def bytes_alone(self) -> int:
        return len(self.value) + (EMPTY_BATCH_BYTES if self.key is None else len(self.key))

    @property
    def bytes_in_batch(self) -> int:
        return len(self.value) + len(b",")


def encode_instance(instance: Json) -> Encoded:
    return Encoded(to_json(instance))


def encode_example(
    instance: Json,
    labels: Sequence[str] | Mapping[str, bool] | None,
    annotator: str | None,
    overrules: bool = False,
) -> Encoded:
    id_ = str(instance["id"])
    content = {} if instance.keys() == {"id"} else {"instance": instance}
    example = {"id": id_, **content, "labels": labels} | ({"overrules": True} if overrules else {})
    signed = {} if annotator is None else {"annotator": annotator}
    return Encoded(to_json(example | signed), id_.encode())


def instances_record(topic: str, batch: Sequence[Encoded]) -> Outgoing:
    return Outgoing(topic, _OPEN + b",".join(each.value for each in batch) + _CLOSE)


def example_records(topic: str, batch: Sequence[Encoded]) -> list[Outgoing]:
    return [Outgoing(topic, each.value, each.key) for each in batch]
