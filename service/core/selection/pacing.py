"""Spending a rate evenly. The fold only forbids too many queries; this spreads them out."""

from collections.abc import Sequence

from askwise.service.core.state.budget import Limit, Rate

_CARRIED_MILLISECONDS = 1000


class Pacer:
    def __init__(self) -> None:
        self._tokens: dict[Rate, float] = {}
        self._then = 0

    def allowance(self, limits: Sequence[Limit], now: int, share: float) -> int | None:
        """The queries due to a worker that owns `share` of the partitions; None without a rate.

        What was due before and went unused is mostly dropped, so a lull does not end in a burst.
        """
        elapsed, self._then = max(0, now - self._then), now
        earlier, self._tokens = self._tokens, {}
        for rate in limits:
            if not isinstance(rate, Rate):
                continue
            pace = share * rate.count / rate.window
            if rate in earlier:
                carried = min(earlier[rate], 1 + pace * _CARRIED_MILLISECONDS)
                self._tokens[rate] = carried + pace * min(elapsed, rate.window)
            else:
                self._tokens[rate] = 1.0
        return min((int(tokens + 1e-9) for tokens in self._tokens.values()), default=None)

    def spend(self, count: int) -> None:
        self._tokens = {rate: tokens - count for rate, tokens in self._tokens.items()}
