"""One generator for each kind. Each returns a scenario's settings and steps.

A change to the order or number of random draws changes what a seed generates, so record the kind again after one.
"""

from collections.abc import Callable
from random import Random

from . import (
    async_calls,
    broadcast,
    interval_join,
    processing_timers,
    processing_windows,
    timers,
    ttl,
    two_inputs,
    window_functions,
    windows,
)
from .common import Json

KINDS: dict[str, Callable[[Random], Json]] = {
    "timers": timers.scenario,
    "windows": windows.scenario,
    "processing_timers": processing_timers.scenario,
    "processing_windows": processing_windows.scenario,
    "window_functions": window_functions.scenario,
    "ttl": ttl.scenario,
    "two_inputs": two_inputs.scenario,
    "broadcast": broadcast.scenario,
    "interval_join": interval_join.scenario,
    "async": async_calls.scenario,
}
