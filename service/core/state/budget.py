"""The three forms of budget, and the account that judges queries against them."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from math import inf
from numbers import Integral, Real
from typing import TypeAlias

_WINDOWS = {"second": 1_000, "minute": 60_000, "hour": 3_600_000, "day": 86_400_000}
_FORMS = "write a share (5%), a rate (200/hour, or /second, /minute, /day) or a total (5000)"


@dataclass(frozen=True)
class Share:
    percent: Decimal

    def of(self, seen: int) -> int:
        """Rounded down, in whole numbers: as floats, 29% of 100 would be 28."""
        numerator, denominator = self._ratio
        return numerator * seen // (100 * denominator)

    @cached_property
    def _ratio(self) -> tuple[int, int]:
        return self.percent.as_integer_ratio()

    def __str__(self) -> str:
        return f"{self.percent.normalize():f}%"


@dataclass(frozen=True)
class Rate:
    count: int
    unit: str

    @property
    def window(self) -> int:
        """In milliseconds."""
        return _WINDOWS[self.unit]

    def __str__(self) -> str:
        return f"{self.count}/{self.unit}"


@dataclass(frozen=True)
class Total:
    count: int

    def __str__(self) -> str:
        return f"{self.count} total" if self.count == 1 else str(self.count)


Limit: TypeAlias = Share | Rate | Total


def parse_limit(value: object) -> Limit:
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ValueError(f"{value!r} is not a budget: {_FORMS}")
    text = str(value).replace(" ", "").lower()
    if text in ("1", "1.0"):
        raise ValueError("a bare 1 is ambiguous: write 100% for everything, or '1 total' for one")
    if isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) < 1:
        return Share(round(Decimal(text) * 100, 12))
    if match := re.fullmatch(r"(\d{1,3}(?:\.\d{1,12})?|\.\d{1,12})%", text):
        if Decimal(match[1]) > 100:
            raise ValueError(f"{value} is more than all of the instances")
        return Share(Decimal(match[1]))
    if match := re.fullmatch(rf"(\d{{1,15}})/({'|'.join(_WINDOWS)})", text):
        return Rate(int(match[1]), match[2])
    if match := re.fullmatch(r"(\d{1,15})(total)?", text):
        return Total(int(match[1]))
    if re.fullmatch(r"0?\.\d{1,12}", text):
        return Share(Decimal(text) * 100)
    raise ValueError(f"{value!r} is not a budget: {_FORMS}")


def spell_limits(value: object) -> tuple[str, ...]:
    """One limit or several, in the spelling that the journal keeps."""
    values = value if isinstance(value, list | tuple) else [value]
    if not values:
        raise ValueError(f"a budget needs at least one limit: {_FORMS}")
    return tuple(dict.fromkeys(str(parse_limit(each)) for each in values))


def budget_flags(limits: Iterable[Limit]) -> str:
    """A new budget replaces every limit, so advice has to name them all."""
    return " ".join(f"--budget {limit}" for limit in limits)


class Account:
    """What has been spent, and how much more each limit allows."""

    def __init__(self) -> None:
        self.limits: tuple[Limit, ...] = ()
        self._times: list[int] = []
        self._credit_cap = 0
        self._forfeited: dict[Share, int] = {}

    @property
    def spent(self) -> int:
        return len(self._times)

    def set_limits(self, budget: tuple[str, ...], credit_cap: int) -> None:
        self.limits = tuple(parse_limit(limit) for limit in budget)
        self._credit_cap = credit_cap
        shares = [limit for limit in self.limits if isinstance(limit, Share)]
        self._forfeited = {share: self._forfeited.get(share, 0) for share in shares}

    def used(self, limit: Limit, now: int) -> int:
        if isinstance(limit, Rate):
            return self.spent - bisect_right(self._times, now - limit.window)
        return self.spent

    def left(self, limit: Limit, seen: int, now: int) -> int:
        if isinstance(limit, Share):
            return max(0, min(self._credit(limit, seen), self._credit_cap))
        return max(0, limit.count - self.used(limit, now))

    def room(self, seen: int, now: int) -> int:
        """How many queries every limit allows at once."""
        return min([self.left(limit, seen, now) for limit in self.limits] or [0])

    def lasting(self, seen: int) -> float:
        """How many more the totals and shares allow in all. Infinite if there are only rates."""
        totals = [each.count - self.spent for each in self.limits if isinstance(each, Total)]
        credits = [self._credit(share, seen) for share in self._forfeited]
        return max(0, min(totals + credits, default=inf))

    def spend(self, seen: int, now: int) -> None:
        # Credit beyond the cap is lost for good, or a long pause would end in a long splurge.
        for share, forfeited in self._forfeited.items():
            if (excess := share.of(seen) - len(self._times) - self._credit_cap) > forfeited:
                self._forfeited[share] = excess
        self._times.append(now)

    def _credit(self, share: Share, seen: int) -> int:
        return share.of(seen) - self.spent - self._forfeited[share]
