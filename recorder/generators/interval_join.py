"""Kind `interval_join`."""

from random import Random

from .common import Json, nudge
from .watermark_pair import WatermarkPair


def scenario(rng: Random) -> Json:
    width = rng.choice([0, 1, 2, 3, 4, 5, 6, 8, 10, 12])
    lower = rng.choice([0, -width, -(width // 2), rng.randint(-width, 0), rng.randint(1, 5), -width - rng.randint(1, 5)])
    upper = lower + width
    # Exclusive bounds can leave a narrow interval empty, which is worth only a few scenarios.
    lower_inclusive, upper_inclusive = (rng.random() < (0.55 if width > 1 else 0.85) for _ in range(2))
    # Where each input's partners lie, relative to its own time.
    reach = {1: (lower, upper), 2: (-upper, -lower)}
    marks = WatermarkPair(rng)
    partners: dict[tuple[str, int], list[int]] = {}
    keys = "ab"[: rng.randint(1, 2)]
    edges: list[int] = []
    steps: list[Json] = []
    for _ in range(rng.randint(20, 55)):
        if rng.random() < 0.3:
            steps.append(marks.step(edges, 3))
            continue
        key, side = rng.choice(keys), marks.open_input()
        aims = [aim for aim in partners.get((key, side), []) if aim >= marks.now - 1]
        roll = rng.random()
        if roll < 0.25:  # On the edge of being late.
            time = nudge(rng, marks.now)
        elif aims and roll < 0.75:
            time = nudge(rng, rng.choice(aims[-6:]))
        else:
            time = marks.now + rng.randint(-3, width + 6)
        bounds = [time + bound for bound in reach[side]]
        partners.setdefault((key, 3 - side), []).extend(bounds)
        edges.append(max(time, *bounds))
        steps.append({"input": side, "key": key, "time": time, "value": rng.randint(0, 99)})
    return {
        "lower": lower,
        "upper": upper,
        "lower_inclusive": lower_inclusive,
        "upper_inclusive": upper_inclusive,
        "late_output": rng.random() < 0.7,
        "steps": steps + marks.end(),
    }
