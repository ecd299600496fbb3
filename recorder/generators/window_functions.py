"""Kind `window_functions`."""

from random import Random

from . import windows
from .common import Json


def scenario(rng: Random) -> Json:
    # Kind `windows` already covers full contents, and rarely drops its late elements.
    settings = {"function": rng.choice(["contents", "reduce", "reduce", "aggregate", "aggregate"])}
    return {**settings, "all": rng.random() < 0.35, **windows.scenario(rng), "late_output": rng.random() < 0.5}
