"""Uses of kafka-python's private API. Check them at each of its upgrades.

One is a guard. kafka-python expands a whole fetch at once, and a megabyte of it can stand for
gigabytes. So it is made to pass each compressed batch on as one record, which `pop_record` later
takes apart.
"""

import gzip
import io
import socket
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import lz4.frame
import zstandard
from kafka import ConsumerRebalanceListener, errors
from kafka.codec import snappy_decode
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from askwise.service.transports.base import (
    MAX_EXPANDED_BYTES,
    BrokerRefusal,
    Headers,
    Oversized,
    Record,
)

OnHandshake = Callable[[BaseException | None], bool]
_Fields = tuple[int, int, bytes | None, bytes | None, Headers]
_JOIN_RETRIES, _JOIN_PAUSE = 10, 0.1
_PIECE_BYTES = 2**20
_KEPT_BYTES = 10_000  # of an oversized value, to show what it was
_OPENERS: dict[int, Callable[[bytes], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: lambda data: gzip.open(io.BytesIO(data)),  # noqa: SIM115
    DefaultRecordBatch.CODEC_LZ4: lambda data: lz4.frame.open(io.BytesIO(data)),
    DefaultRecordBatch.CODEC_ZSTD: lambda data: zstandard.ZstdDecompressor().stream_reader(
        data, read_across_frames=True
    ),
    # Snappy has no such stream, but neither can it expand more than 22 times.
    DefaultRecordBatch.CODEC_SNAPPY: lambda data: io.BytesIO(snappy_decode(data)),
}


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    """Tells why a connection failed. The client only logs that, and tries until its time is up."""

    on_handshake: OnHandshake
    _refused = False

    def maybe_raise_auth_failure(self, node_id: object) -> None:
        """Called before each attempt to connect. Raising ends the wait for the first one."""
        if self._refused and not self.bootstrapped:
            raise errors.KafkaConnectionError("refused")

    async def _connect(self, node: Any, conn: Any, **options: object) -> None:
        def report(error: BaseException | None) -> None:
            self._refused = self.on_handshake(error)

        conn.init_future.add_callback(lambda _: report(None))
        conn.init_future.add_errback(report)
        await super()._connect(node, conn, **options)

    async def _build_transport(self, node: Any, timeout_at: float) -> Any:
        # The client gives TLS's handshake no deadline, so a frozen broker would hold us for ever.
        # Ours also replaces its deadline for TCP, after which it leaves the socket open.
        transport = await self._finish_by(timeout_at, partial(super()._build_transport, node))
        receive, is_plain = transport._sock_recv, type(transport._sock) is socket.socket

        def receive_before_closing() -> tuple[bytes, Exception | None]:
            if is_plain and transport._sock:  # the client would read 4 KB at a time
                with suppress(OSError):
                    if data := transport._sock.recv(2**20):
                        return data, None
            # The client drops what it reads along with a hang-up, such as the reason for it.
            data, error = receive()
            return data, None if data else error

        transport._sock_recv = receive_before_closing
        return transport

    async def _finish_by(self, deadline: float, work: Callable[[], Awaitable[Any]]) -> Any:
        """`wait_for` alone would leave the work running, with its socket open."""
        outcome = Future()

        async def settle() -> None:
            try:
                outcome.success(await work())
            except Exception as error:
                outcome.failure(error)

        task = self._net.call_soon(settle)
        try:
            return await self.wait_for(outcome, (deadline - time.monotonic()) * 1000)
        finally:
            self._net.cancel(task)


def watched_network(on_handshake: OnHandshake, **config: object) -> Any:
    """`on_handshake` gets each new connection's error or None, and says whether to give up."""
    selector = NetworkSelector(**config)
    manager = _Manager(selector, **config)
    manager.on_handshake = on_handshake
    return KafkaNetClient(net=selector, manager=manager)


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Joins the group in the background.

    kafka-python throws away a join that ends between two polls, so short polls never finish
    one. Waiting inside a poll would deadlock two workers, each in the other's second group.
    """

    def __init__(self, consumer: Any) -> None:
        self._coordinator = consumer._coordinator
        self._manager = consumer._manager
        self._idle = threading.Event()
        self._idle.set()
        self._failure: Exception | None = None
        self.reassigned = False

    def on_partitions_revoked(self, revoked: object) -> None:
        """Already known: the eager protocol revokes everything at each join."""

    def on_partitions_assigned(self, assigned: object) -> None:
        self.reassigned = True

    def is_joining(self) -> bool:
        """Starts a join if one is due, and raises what the last one raised."""
        if not self._idle.is_set():
            return True
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure
        if not (self._coordinator.rejoining or self._coordinator.need_rejoin()):
            return False
        self._coordinator.request_rejoin()
        self._idle.clear()
        self._manager.call_soon(self._join)
        return True

    def wait(self, timeout: float) -> None:
        self._idle.wait(timeout)

    async def _join(self) -> None:
        try:
            for _ in range(_JOIN_RETRIES):
                # The client gives up if it asks a broker that has just died about the others.
                with suppress(errors.KafkaConnectionError):
                    await self._coordinator.ensure_active_group_async()
                    return
                await self._manager._net.sleep(_JOIN_PAUSE)
            await self._coordinator.ensure_active_group_async()
        except Exception as error:
            self._failure = error
        finally:
            self._idle.set()


def fetch_offsets(consumer: Any) -> dict[int, int]:
    """The next of each partition, if known. `position` would wait for the network thread."""
    states = consumer._subscription.assignment.copy()
    return {place.partition: at.offset for place, state in states.items() if (at := state.position)}


def require_stable_offsets(admin: Any) -> Any:
    """Returns the client. A new coordinator would otherwise answer from before the last commit."""
    requests = admin._list_group_offsets_requests

    def stable(groups: object) -> Iterator[tuple[object, Any]]:
        for group, request in requests(groups):
            request.require_stable = True
            yield group, request

    admin._list_group_offsets_requests = stable
    return admin


def forget_coordinators(admin: Any) -> None:
    """The client would ask a group's first coordinator for ever, even one that has stopped."""
    admin._manager.cluster._coordinators.clear()


def forget_controller(admin: Any) -> None:
    """Likewise the broker that it first asked to create topics."""
    admin._controller_id = None


def group_operations(admin: Any, group: str) -> list[str] | None:
    """What the login may do with it. Later versions of the request refuse an unknown group."""
    try:
        coordinator = admin._manager.run(admin._find_coordinator_ids, [group])[group]
    except errors.GroupAuthorizationFailedError:
        return []

    async def ask() -> Any:
        request = DescribeGroupsRequest(
            groups=[group], include_authorized_operations=True, max_version=5
        )
        return await admin._manager.send(request, node_id=coordinator)

    (found,) = admin._manager.run(ask).groups
    if found.error_code:
        forget_coordinators(admin)
        raise errors.for_code(found.error_code)(group)
    return admin._process_acl_operations(found.to_dict()).get("authorized_operations") or None


def live_brokers(admin: Any) -> int:
    """`describe_cluster` raises KeyError on Kafka 2.8 to 3.6, whose answer lacks a field."""
    return len(admin._manager.cluster.brokers())


def stop_sending(producer: Any) -> None:
    """`close` alone gives up, with the sender still running, if a record is unsent."""
    producer._sender.force_close()


class _Packed(bytes):
    """The value of the record that stands for a compressed batch."""

    records: Iterator[_Fields]


class _Unexpanded(DefaultRecordBatch):  # type: ignore[misc]
    first_wanted: int

    def __iter__(self) -> Iterator[Any]:
        value = _Packed()
        value.records = (each for each in _expand(self) if each[0] >= self.first_wanted)
        yield DefaultRecord(
            0, self.last_offset, self.max_timestamp, self.timestamp_type, None, value, []
        )


class _Batches:
    """One partition's part of a fetch, in place of kafka-python's `MemoryRecords`."""

    def __init__(self, fetched: Any, first_wanted: int) -> None:
        self._fetched, self._first_wanted = fetched, first_wanted

    def next_batch(self) -> Any:
        batch = self._fetched.next_batch()
        if isinstance(batch, DefaultRecordBatch) and batch.compression_type:
            batch = _Unexpanded(batch._buffer)
            batch.first_wanted = self._first_wanted
        return batch


def defer_expansion(consumer: Any) -> Any:
    """Returns the consumer, whose records must from now on go through `pop_record`."""
    unpack = consumer._fetcher.PartitionRecords

    def deferring(offset: int, place: Any, fetched: Any, *args: Any, **options: Any) -> Any:
        return unpack(offset, place, _Batches(fetched, offset), *args, **options)

    consumer._fetcher.PartitionRecords = deferring
    return consumer


def pop_record(fetched: deque[Record]) -> Record | None:
    while fetched:
        first = fetched[0]
        if not isinstance(first.value, _Packed):
            return fetched.popleft()
        fields = next(first.value.records, None)
        if fields is None or fields[0] == first.offset:  # which is the batch's last
            fetched.popleft()
        if fields is not None:
            return Record(first.topic, first.partition, *fields)
    return None


def _expand(batch: Any) -> Iterator[_Fields]:
    """The offset, timestamp, key, value and headers of each record."""
    data = bytes(batch._buffer[batch.HEADER_STRUCT.size :])
    with io.BufferedReader(_OPENERS[batch.compression_type](data)) as stream:
        for _ in range(batch.records_count):
            size = _read_length(stream)
            fits = size <= MAX_EXPANDED_BYTES
            body = _read(stream, size if fits else _PIECE_BYTES)
            for left in range(size - len(body), 0, -_PIECE_BYTES):
                _read(stream, min(left, _PIECE_BYTES))
            delay, at = decode_varint(body, 1)
            step, at = decode_varint(body, at)
            key, at = _field(body, at)
            value, at = _field(body, at) if fits or at + _KEPT_BYTES < len(body) else (None, at)
            headers = _headers(body, at) if fits and body[at] else ()
            del body
            if not fits:
                key, value = None, Oversized((value or b"")[:_KEPT_BYTES])
                value.size = size
            by_broker = batch.timestamp_type == batch.LOG_APPEND_TIME
            time = batch.max_timestamp if by_broker else batch.first_timestamp + delay
            yield batch.base_offset + step, time, key, value, headers


def _headers(body: bytes, at: int) -> Headers:
    count, at = decode_varint(body, at)
    headers = []
    for _ in range(count):
        name, at = _field(body, at)
        value, at = _field(body, at)
        headers.append(((name or b"").decode(errors="replace"), value))
    return tuple(headers)


def _read_length(stream: io.BufferedReader) -> int:
    encoded = _read(stream, 1)
    while encoded[-1] & 0x80:
        encoded += _read(stream, 1)
    return int(decode_varint(encoded, 0)[0])


def _read(stream: io.BufferedReader, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise BrokerRefusal("the broker sent a compressed batch that ends within a record")
    return data


def _field(body: bytes, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(body, at)
    return (None, at) if size < 0 else (body[at : at + size], at + size)
