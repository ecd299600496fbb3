"""Kind `processing_timers`."""

from random import Random

from .commands import MAX_ARM_DEPTH, OP_WEIGHTS, state_command, timer_time
from .common import I64_MAX, I64_MIN, Json, advance, all_times, element_time, nudge, times_by_key, weighted

# The two clocks, named by the suffix of their commands.
EVENT = ""
PROCESSING = "_processing"


def commands(rng: Random, now: dict[str, int], known: dict[str, list[int]], depth: int = 0) -> list[Json]:
    """Commands for a callback at about `now`; adds their timer times to `known`. Both are by clock."""
    result: list[Json] = []
    for op in weighted(rng, OP_WEIGHTS, rng.randint(1, 4)):
        clock, other = (PROCESSING, EVENT) if rng.random() < 0.65 else (EVENT, PROCESSING)
        # An instant of the other clock shows whether the two sets of timers are kept apart.
        aim = known[other if rng.random() < 0.2 else clock]
        if op == "register" and rng.random() < 0.02:
            result.append({"op": op + clock, "time": rng.choice([I64_MIN, I64_MAX])})
        elif op in ("register", "arm"):
            time = timer_time(rng, now[clock], aim)
            known[clock].append(time)
            if op == "arm" and depth < MAX_ARM_DEPTH:
                armed = commands(rng, {**now, clock: time}, known, depth + 1)
                result.append({"op": op + clock, "time": time, "commands": armed})
            if op == "register" or rng.random() < 0.9:
                result.append({"op": "register" + clock, "time": time})
        elif op == "delete":
            result.append({"op": op + clock, "time": nudge(rng, rng.choice(aim[-4:] or [now[clock]]))})
        else:
            result.append(state_command(rng, op))
    return result


def scenario(rng: Random) -> Json:
    start = rng.choice([0, 0, 0, 20, 20, 1_700_000_000_000])
    now = {PROCESSING: start, EVENT: start + rng.choice([-200, -10, 0, 0, 0, 100])}
    event = times_by_key(rng)
    known: dict[str, dict[str, list[int]]] = {EVENT: event, PROCESSING: {key: [] for key in event}}
    steps: list[Json] = [{"clock": start}] if start else []
    for _ in range(rng.randint(8, 28)):
        roll = rng.random()
        if roll < 0.45:
            clock, step = (PROCESSING, "clock") if roll < 0.3 else (EVENT, "watermark")
            now[clock] = advance(rng, now[clock], all_times(known[clock]), 5)
            steps.append({step: now[clock]})
            continue
        key = rng.choice(list(event))
        own = {clock: by_key[key] for clock, by_key in known.items()}
        steps.append({"key": key, "time": element_time(rng, now[EVENT]), "commands": commands(rng, now, own)})
    if rng.random() < 0.7:  # The rest end with processing timers pending.
        steps.append({"clock": now[PROCESSING] + 100})
    return {"steps": [*steps, {"watermark": I64_MAX}]}
