"""Noticing that a topic was deleted and created again, after which its offsets start anew."""

import time
from collections.abc import Callable, Mapping

from askwise.service.timer import Timer
from askwise.service.transports.base import (
    BrokerUnavailable,
    Delivery,
    Position,
    Subscription,
    Transport,
)

LOOK_SECONDS = 2.0  # between two looks at a topic that seems unchanged


class TopicRecreated(BrokerUnavailable):
    """Close the subscription, forget its offsets, and make another."""


def is_another_topic(noted_id: str, topic_id: str) -> bool:
    """An earlier release notes no id, and an old broker gives none."""
    return bool(noted_id and topic_id) and noted_id != topic_id


class PinnedSubscription(Subscription):
    """Delivers only records of the topic whose id is `topic_id`. Note that id with each commit."""

    def __init__(
        self,
        transport: Transport,
        group: str,
        topic: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._transport, self._topic, self._looks = transport, topic, Timer(LOOK_SECONDS, clock)
        self.topic_id = transport.topic_id(topic)
        self._subscription = transport.subscribe(group, topic)
        self._unchecked: Delivery | None = None  # kept for the next poll if the check fails

    def poll(self, timeout: float) -> Delivery:
        delivery = self._unchecked = self._unchecked or self._subscription.poll(timeout)
        # Also when idle: a new topic that is just as long as the old one delivers nothing.
        if self._looks.is_due() or delivery.records or delivery.assigned or delivery.passed:
            self.check()
        self._unchecked = None
        return delivery

    def check(self) -> None:
        """No id comes back, so whatever was read before a check that passes is of this topic."""
        if self._transport.topic_id(self._topic) != self.topic_id:
            raise TopicRecreated(
                f"topic {self._topic} was deleted, so the new one will be read from its beginning"
            )

    def seek(self, partition: int, offset: int) -> None:
        self._subscription.seek(partition, offset)

    def commit(self, positions: Mapping[int, Position]) -> bool:
        return self._subscription.commit(positions)

    def close(self) -> None:
        self._subscription.close()
