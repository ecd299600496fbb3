"""Kind `processing_windows`.

The harness fires a window at its end less one and a running job at its end. No even clock value can tell them apart,
so the scenario is drawn in units of two milliseconds.
"""

from random import Random

from .common import Json, advance
from .windows import assigner

UNIT = 2


def scenario(rng: Random) -> Json:
    window = assigner(rng)
    size: int = window["gap"] if window["type"] == "session" else window["size"]
    keys = "abc"[: rng.randint(1, 3)]
    now = rng.choice([0, 0, 0, 3, 850_000_000_000])
    steps: list[Json] = [{"clock": UNIT * now}] if now else []
    edges: list[int] = []
    for _ in range(rng.randint(15, 60)):
        if rng.random() < 0.42:
            # Short steps keep windows open long enough to fill and merge.
            now = advance(rng, now, edges, size) if rng.random() < 0.5 else now + rng.randint(1, max(1, size // 2))
            steps.append({"clock": UNIT * now})
            continue
        if window["type"] == "session":
            edges.append(now + size)
        else:
            slide = window.get("slide", size)
            start = now - (now - window["offset"]) % slide
            edges += [start + slide, *range(start + size, now, -slide)]
        steps.append({"key": rng.choice(keys), "time": rng.randint(-20, 99), "value": rng.randint(0, 99)})
    return {
        "window": {name: value if name == "type" else UNIT * value for name, value in window.items()},
        "function": rng.choice(["contents", "reduce", "aggregate"]),
        "steps": [*steps, {"clock": UNIT * (now + size)}],
    }
