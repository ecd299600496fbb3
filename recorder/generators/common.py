"""Choices that the kinds share, most of them aimed at edges."""

from random import Random
from typing import Any

Json = dict[str, Any]

I64_MIN = -(2**63)
I64_MAX = 2**63 - 1
ORIGINS = [-200, -60, -30, -30, -10, -10, -1, 0, 0, 1_700_000_000_000]


def nudge(rng: Random, time: int) -> int:
    """Hit `time` or miss it by one."""
    return time + rng.choice([-1, 0, 0, 0, 1])


def advance(rng: Random, now: int, edges: list[int], stride: int) -> int:
    """A time above `now`: on or beside an edge, a short step, or a jump."""
    ahead = sorted({edge for edge in edges if edge > now})
    roll = rng.random()
    if ahead and roll < 0.65:
        return max(now + 1, nudge(rng, rng.choice(ahead[:3])))
    return now + rng.randint(1, stride if roll < 0.88 else 8 * stride)


def element_time(rng: Random, now: int) -> int:
    """A timestamp on, behind or ahead of the watermark `now`."""
    return rng.choice([nudge(rng, now), now + rng.randint(-10, 15)])


def times_by_key(rng: Random) -> dict[str, list[int]]:
    """One to three keys, each with a list for the times that it has used."""
    return {key: [] for key in "abc"[: rng.randint(1, 3)]}


def all_times(by_key: dict[str, list[int]]) -> list[int]:
    return [time for times in by_key.values() for time in times]


def weighted(rng: Random, weights: dict[str, int], count: int) -> list[str]:
    return rng.choices(list(weights), list(weights.values()), k=count)
