"""Kind `ttl`."""

from random import Random

from .commands import state_command
from .common import Json, advance, nudge, weighted

# Each state's commands, its write first.
STATES = [
    {"value_set": 6, "value_get": 12, "value_clear": 1},
    {"list_add": 9, "list_get": 10, "list_clear": 1},
    {"map_put": 14, "map_get": 6, "map_contains": 6, "map_entries": 6, "map_remove": 2, "map_clear": 1},
    {"reducing_add": 8, "reducing_get": 11, "reducing_clear": 1},
    {"aggregating_add": 8, "aggregating_get": 11, "aggregating_clear": 1},
]


def probe(rng: Random, key: str, now: int, ttl: int, state: dict[str, int]) -> list[Json]:
    """A write, a read before it expires, and a read whose result shows whether the first read renewed it."""
    write = state_command(rng, next(iter(state)))
    reads = [op for op in state if op.endswith(("_get", "_contains", "_entries"))]
    first, second = (state_command(rng, rng.choice(reads)) for _ in range(2))
    for read in (first, second):
        if "name" in read and rng.random() < 0.8:
            read["name"] = write["name"]
    renewed = now + rng.randint(1, ttl - 1)
    checked = max(renewed + 1, rng.choice([now + ttl, renewed + ttl - 1, nudge(rng, renewed + ttl)]))
    return [
        element(rng, key, [write]),
        {"clock": renewed},
        element(rng, key, [first]),
        {"clock": checked},
        element(rng, key, [second]),
    ]


def element(rng: Random, key: str, commands: list[Json]) -> Json:
    return {"key": key, "time": rng.randint(-20, 99), "commands": commands}


def scenario(rng: Random) -> Json:
    ttl = rng.choice([1, 3, 4, 5, 8, 10, 12, 20])
    # With few states and keys, an item is touched again while its stamp still matters.
    states = rng.choices(STATES, [2, 2, 5, 2, 2], k=rng.choice([1, 1, 2, 3]))
    ops = {op: weight for state in states for op, weight in state.items()}
    keys = "ab"[: rng.choice([1, 1, 2])]
    now = rng.choice([0, 0, 0, 7, 1_700_000_000_000])
    steps: list[Json] = [{"clock": now}] if now else []
    edges: list[int] = []
    for _ in range(rng.randint(14, 34)):
        roll = rng.random()
        if roll < 0.12 and ttl > 1:
            steps += probe(rng, rng.choice(keys), now, ttl, rng.choice(states))
            now = steps[-2]["clock"]
        elif roll < 0.45:
            now = advance(rng, now, edges, ttl) if rng.random() < 0.4 else now + rng.randint(1, max(1, ttl - 1))
            steps.append({"clock": now})
        else:
            edges.append(now + ttl)
            commands = [state_command(rng, op) for op in weighted(rng, ops, rng.randint(1, 4))]
            steps.append(element(rng, rng.choice(keys), commands))
    return {"ttl": ttl, "renew": rng.choice(["write", "read_and_write", "read_and_write"]), "steps": steps}
