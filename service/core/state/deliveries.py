"""How far the stream's partitions have been read, as far as the journal tells."""

from collections.abc import Mapping

from askwise.service.core.state.entries import Progress


class Deliveries:
    def __init__(self) -> None:
        self.progress: dict[int, Progress] = {}
        self.topic_ids: dict[int, str] = {}  # whose offsets those are, by partition
        self.total = 0  # of the instances, over all partitions

    def seen(self, progress: Mapping[int, Progress]) -> int:
        """The instances delivered, given news of some partitions. No count ever falls."""
        total = self.total
        for partition, news in progress.items():
            known = self.progress.get(partition)
            total += news.seen if known is None else max(0, news.seen - known.seen)
        return total

    def note(self, progress: Mapping[int, Progress], topic_id: str) -> None:
        for partition, news in progress.items():
            if (known := self.progress.get(partition)) is None or news.seen > known.seen:
                self.total += news.seen - (known.seen if known else 0)
                self.progress = self.progress | {partition: news}  # others may hold the old one
                self.topic_ids = self.topic_ids | {partition: topic_id}
