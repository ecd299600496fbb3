"""The commands of kind `timers`, which other kinds reuse."""

from random import Random

from .common import I64_MAX, I64_MIN, Json, nudge, weighted

MAX_ARM_DEPTH = 3
OP_WEIGHTS = {
    "register": 16,
    "delete": 9,
    "arm": 10,
    "value_set": 4,
    "value_clear": 2,
    "list_add": 5,
    "list_clear": 2,
    "map_put": 6,
    "map_remove": 3,
    "map_clear": 1,
    "emit": 6,
    "side": 4,
}


def timer_time(rng: Random, now: int, known: list[int]) -> int:
    """A time for a timer: one used before, about now, in the past, or ahead."""
    roll = rng.random()
    if known and roll < 0.2:
        return rng.choice(known[-4:])
    if roll < 0.35:
        return nudge(rng, now)
    if roll < 0.48:
        return now - rng.randint(1, 12)
    if roll < 0.52:
        return nudge(rng, 0)
    return now + rng.randint(1, 25)


def state_command(rng: Random, op: str) -> Json:
    """A command that has nothing to do with timers."""
    if op in ("value_set", "list_add", "reducing_add", "aggregating_add"):
        return {"op": op, "value": rng.randint(0, 9)}
    if op in ("map_put", "broadcast_put"):
        return {"op": op, "name": rng.choice("xyz"), "value": rng.randint(0, 9)}
    if op in ("map_remove", "map_get", "map_contains", "broadcast_remove"):
        return {"op": op, "name": rng.choice("xyz")}
    return {"op": op}


def commands(rng: Random, now: int, known: list[int], depth: int = 0) -> list[Json]:
    """Commands for a callback at about `now`; adds their timer times to `known`."""
    result: list[Json] = []
    for op in weighted(rng, OP_WEIGHTS, rng.randint(1, 4)):
        if op == "register" and rng.random() < 0.02:
            result.append({"op": op, "time": rng.choice([I64_MIN, I64_MAX])})
        elif op in ("register", "arm"):
            time = timer_time(rng, now, known)
            known.append(time)
            if op == "arm" and depth < MAX_ARM_DEPTH:
                result.append({"op": "arm", "time": time, "commands": commands(rng, time, known, depth + 1)})
            if op == "register" or rng.random() < 0.9:
                result.append({"op": "register", "time": time})
        elif op == "delete":
            result.append({"op": op, "time": nudge(rng, rng.choice(known[-4:] or [now]))})
        else:
            result.append(state_command(rng, op))
    return result
