"""Kind `async`.

The harness fires a timer on its instant and a running job a millisecond later. Clock values are even and waits are odd,
so the clock is never on an instant where the two would differ.
"""

from dataclasses import dataclass
from random import Random

from .common import I64_MAX, ORIGINS, Json, advance, element_time, weighted


@dataclass
class Call:
    deadline: int
    failures: int = 0
    retry_at: int | None = None


class Script:
    """Writes steps, and tracks the open calls so that each step is legal and has one right outcome."""

    def __init__(self, rng: Random, ordered: bool, timeout: int, retry: dict[str, int] | None) -> None:
        self.rng, self.ordered, self.timeout, self.retry = rng, ordered, timeout, retry
        self.clock = 0
        self.watermark = rng.choice(ORIGINS)
        self.started = 0
        self.calls: dict[int, Call] = {}
        self.steps: list[Json] = []

    def start(self) -> None:
        self.calls[self.started] = Call(self.clock + self.timeout)
        self.steps.append({"id": self.started, "time": element_time(self.rng, self.watermark)})
        self.started += 1

    def raise_watermark(self) -> None:
        self.watermark = advance(self.rng, self.watermark, [], 5)
        self.steps.append({"watermark": self.watermark})

    def running(self) -> list[int]:
        return [number for number, call in self.calls.items() if call.retry_at is None]

    def complete(self) -> None:
        if running := self.running():
            # Favouring the newest makes results wait behind older calls.
            number = self.rng.choice([running[-1], self.rng.choice(running)])
            del self.calls[number]
            results = [self.rng.randint(0, 99) for _ in range(self.rng.choice([0, 1, 1, 1, 2, 3]))]
            self.steps.append({"complete": number, "results": results})

    def fail(self) -> None:
        if self.retry is None or not (running := self.running()):
            return
        number = self.rng.choice(running)
        call, retry_at = self.calls[number], self.clock + self.retry["delay"]
        # Two calls that can only time out, and at one instant, would leave in no promised order.
        tied = not self.ordered and sum(other.deadline == call.deadline for other in self.calls.values()) > 1
        if call.failures == self.retry["max_retries"] or retry_at == call.deadline or (tied and retry_at > call.deadline):
            return
        call.failures += 1
        call.retry_at = retry_at
        self.steps.append({"fail": number})

    def tick(self) -> None:
        deadlines = sorted(call.deadline for call in self.calls.values())
        retries = {call.retry_at for call in self.calls.values() if call.retry_at is not None}
        target = self.clock + 2 * self.rng.randint(1, 2)
        if deadlines and self.rng.random() < 0.5:
            target = self.rng.choice(sorted([*deadlines, *retries])[:3]) + self.rng.choice([-1, 1])
        # Stop short of a second timeout if unordered, and of the timeout of a call that this step retries.
        stops = [] if self.ordered else deadlines[1:2]
        stops += [call.deadline for call in self.calls.values() if call.retry_at and call.retry_at < call.deadline]
        target = min([target, *(stop - 1 for stop in stops)])
        if target <= self.clock:
            return
        self.clock = target
        self.steps.append({"clock": target})
        self.calls = {number: call for number, call in self.calls.items() if call.deadline > target}
        for call in self.calls.values():
            if call.retry_at is not None and call.retry_at < target:
                call.retry_at = None


def scenario(rng: Random) -> Json:
    ordered = rng.random() < 0.45
    timeout = rng.choice([1, 5, 9, 15, 21, 41])
    retry = None
    if rng.random() < 0.4:
        timeout += 8
        retry = {"max_retries": rng.randint(1, 3), "delay": rng.choice([1, 3, 3, 7])}
    script = Script(rng, ordered, timeout, retry)
    actions = {
        "start": script.start,
        "watermark": script.raise_watermark,
        "complete": script.complete,
        "fail": script.fail,
        "tick": script.tick,
    }
    for name in weighted(rng, {"start": 6, "watermark": 3, "complete": 4, "fail": 5, "tick": 4}, rng.randint(30, 90)):
        actions[name]()
    while script.calls:
        rng.choice([script.complete, script.fail, script.tick])()
    return {"ordered": ordered, "timeout": timeout, "retry": retry, "steps": [*script.steps, {"watermark": I64_MAX}]}
