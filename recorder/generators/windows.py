"""Kind `windows`."""

from random import Random

from .common import I64_MAX, ORIGINS, Json, advance, nudge, times_by_key


def assigner(rng: Random) -> Json:
    """A window definition that Flink accepts."""
    shape = rng.choice(["tumbling", "sliding", "sliding", "session", "session"])
    size = rng.choice([1, 2, 3, 4, 5, 6, 7, 8, 10, 12])
    if shape == "session":
        return {"type": shape, "gap": size}
    slide = size
    if shape == "sliding":
        overlapping = rng.randint(max(1, size // 4), max(1, 2 * size // 3))
        slide = overlapping if rng.random() < 0.7 else size + rng.randint(0, 4)
    offset = rng.choice([0, rng.randint(1 - slide, slide - 1), rng.randint(1 - slide, slide - 1)])
    if shape == "tumbling":
        return {"type": shape, "size": size, "offset": offset}
    return {"type": shape, "size": size, "slide": slide, "offset": offset}


def scenario(rng: Random) -> Json:
    window = assigner(rng)
    size = window["gap"] if window["type"] == "session" else window["size"]
    lateness = rng.choice([0, 0, 0, 1, 2, size, rng.randint(1, 3 * size)])
    now = rng.choice(ORIGINS)
    seen = times_by_key(rng)
    edges: list[int] = []
    steps: list[Json] = []
    for _ in range(rng.randint(10, 50)):
        if rng.random() < 0.3:
            now = advance(rng, now, edges, size)
            steps.append({"watermark": now})
            continue
        key = rng.choice(list(seen))
        time = now + rng.randint(-size - lateness - 1, 3 * size)
        roll = rng.random()
        if roll < 0.2:  # On the edge of being late.
            time = nudge(rng, now - rng.choice([0, lateness]) - rng.choice([0, size - 1]))
        elif seen[key] and roll < 0.55:  # In, beside, or one window clear of an earlier one.
            time = nudge(rng, rng.choice(seen[key][-3:]) + size * rng.choice([-1, 0, 1, 1, 2]))
        start = time
        if window["type"] != "session":
            start -= (time - window["offset"]) % window.get("slide", size)
            if rng.random() < 0.3:
                time = start + rng.choice([-1, 0, size - 1, size])
        seen[key].append(time)
        edges += [start + size - 1, start + size - 1 + lateness]
        steps.append({"key": key, "time": time, "value": rng.randint(0, 99)})
    return {
        "window": window,
        "allowed_lateness": lateness,
        "late_output": rng.random() < 0.85,
        "steps": [*steps, {"watermark": I64_MAX}],
    }
