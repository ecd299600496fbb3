"""Kind `two_inputs`."""

from random import Random

from .common import Json, all_times, times_by_key
from .timers import element
from .watermark_pair import WatermarkPair


def scenario(rng: Random) -> Json:
    marks = WatermarkPair(rng)
    known = times_by_key(rng)
    steps: list[Json] = []
    for _ in range(rng.randint(10, 30)):
        if rng.random() < 0.47:
            steps.append(marks.step(all_times(known), 5))
        else:
            steps.append({"input": marks.open_input(), **element(rng, marks.now, known)})
    return {"steps": steps + marks.end()}
