"""Kind `broadcast`."""

from random import Random

from .commands import state_command
from .common import Json, all_times, element_time, times_by_key, weighted
from .timers import element
from .watermark_pair import WatermarkPair

OP_WEIGHTS = {"broadcast_put": 8, "broadcast_remove": 3, "broadcast_clear": 1, "visit": 7}


def broadcast_command(rng: Random, op: str) -> Json:
    if op != "visit":
        return state_command(rng, op)
    changes = rng.choice([[], [], ["value_set"], ["value_set"], ["value_clear"]])
    return {"op": op, "commands": [state_command(rng, change) for change in changes]}


def scenario(rng: Random) -> Json:
    marks = WatermarkPair(rng)
    known = times_by_key(rng)
    steps: list[Json] = []
    for _ in range(rng.randint(12, 30)):
        if rng.random() < 0.36:
            steps.append(marks.step(all_times(known), 5))
        elif marks.open_input() == 1:
            step = {"input": 1, **element(rng, marks.now, known)}
            if rng.random() < 0.5:  # Only keys with a value are visited.
                step["commands"].append(state_command(rng, "value_set"))
            steps.append(step)
        else:
            commands = [broadcast_command(rng, op) for op in weighted(rng, OP_WEIGHTS, rng.randint(1, 3))]
            steps.append({"input": 2, "time": element_time(rng, marks.now), "commands": commands})
    return {"steps": steps + marks.end()}
