"""With `agreement`: the instances that got the model's labels unasked, as sums."""

from dataclasses import replace

from askwise.service.core.state.entries import Answered, Asked, Entry, Settled, Unasked


class Tally:
    """A part of the ledger."""

    def __init__(self) -> None:
        self.settled: dict[int, int] = {}  # for each partition, the instances that are decided
        self._firsts: dict[tuple[str, int], int] = {}  # how many were when each topic began
        self.silent_since: int | None = None  # the time of the first query after the last answer
        self.begin(0)

    def begin(self, offset: int) -> None:
        """Another agreement is another promise, which owes nothing for the one before."""
        self.offset, self.unasked = offset, Unasked()

    def settle(self, entry: Settled) -> bool:
        """False if another worker has decided on some of these instances meanwhile."""
        if any(self.settled.get(p, 0) != seen for p, seen in entry.since.items()):
            return False
        firsts = {(entry.topic_id, partition): seen for partition, seen in entry.since.items()}
        self._firsts, self.settled = firsts | self._firsts, self.settled | entry.until
        self.unasked = self.unasked.plus(entry.unasked)
        return True

    def settled_before(self, topic_id: str, partition: int) -> int:
        """In the topics that this one has replaced."""
        return self._firsts.get((topic_id, partition), self.settled.get(partition, 0))

    def follow(self, entry: Entry, time: int) -> None:
        if isinstance(entry, Answered):
            self.silent_since = None
        elif isinstance(entry, Asked) and self.silent_since is None:
            self.silent_since = time

    def is_overtaken(self, asked: Asked) -> bool:
        """Whether another worker may have made the instance final."""
        return asked.draw is not None and asked.draw.since != self.settled.get(asked.partition, 0)


def merged(earlier: object, later: object) -> Settled | None:
    """One entry that folds as these two do, so that pools without a query take no memory."""
    if not (isinstance(earlier, Settled) and isinstance(later, Settled)):
        return None
    since, until = later.since | earlier.since, earlier.until | later.until
    both = replace(later, since=since, until=until, progress=earlier.progress | later.progress)
    is_alike = earlier.topic_id == later.topic_id
    return replace(both, unasked=earlier.unasked.plus(later.unasked)) if is_alike else None
