"""Kind `timers`."""

from random import Random

from .commands import commands
from .common import I64_MAX, ORIGINS, Json, advance, all_times, element_time, times_by_key


def element(rng: Random, now: int, known: dict[str, list[int]]) -> Json:
    edges = all_times(known)
    key = rng.choice(list(known))
    if edges and rng.random() < 0.15:
        known[key].append(rng.choice(edges[-4:]))  # Aim at another key's timer too.
    return {"key": key, "time": element_time(rng, now), "commands": commands(rng, now, known[key])}


def scenario(rng: Random) -> Json:
    now = rng.choice(ORIGINS)
    known = times_by_key(rng)
    steps: list[Json] = []
    for _ in range(rng.randint(6, 28)):
        if rng.random() < 0.33:
            now = advance(rng, now, all_times(known), 5)
            steps.append({"watermark": now})
        else:
            steps.append(element(rng, now, known))
    return {"steps": [*steps, {"watermark": I64_MAX}]}
