"""Who holds which query, and until when. Nothing here outlives the process."""

from collections.abc import Iterable
from typing import NamedTuple

from askwise.service.serialization.read_queries import Key


class Seat(NamedTuple):
    annotator: str
    page: str


class Leases:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._held: dict[Key, tuple[Seat, float]] = {}

    def holders(self, now: float) -> dict[Key, Seat]:
        self._held = {key: lease for key, lease in self._held.items() if lease[1] > now}
        return {key: seat for key, (seat, _) in self._held.items()}

    def grant(self, seat: Seat, keys: Iterable[Key], now: float) -> None:
        """These become all that the seat holds."""
        others = {key: lease for key, lease in self._held.items() if lease[0] != seat}
        self._held = others | dict.fromkeys(keys, (seat, now + self._seconds))
