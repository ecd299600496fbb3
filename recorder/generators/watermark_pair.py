"""The watermarks of an operator with two inputs."""

from random import Random

from .common import I64_MAX, ORIGINS, Json, advance


class WatermarkPair:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.marks = dict.fromkeys((1, 2), rng.choice(ORIGINS))

    @property
    def now(self) -> int:
        """The operator's watermark once both inputs have sent one, and a time to aim at before that."""
        return min(self.marks.values())

    def open_input(self) -> int:
        """An input that has not ended, to send an element on."""
        return self.rng.choice([side for side, mark in self.marks.items() if mark < I64_MAX])

    def step(self, edges: list[int], stride: int) -> Json:
        """Mostly moves the input that is behind, since only that one moves the operator."""
        behind, ahead = sorted(self.marks, key=lambda side: (self.marks[side], self.rng.random()))
        live = [mark for mark in self.marks.values() if mark < I64_MAX]
        side = ahead if len(live) == 2 and self.rng.random() < 0.2 else behind
        if side == ahead and self.rng.random() < 0.05:
            self.marks[side] = I64_MAX  # One input ends early.
        else:
            self.marks[side] = advance(self.rng, self.marks[side], edges + live, stride)
        return {"input": side, "watermark": self.marks[side]}

    def end(self) -> list[Json]:
        sides = self.rng.sample([1, 2], 2)
        return [{"input": side, "watermark": I64_MAX} for side in sides if self.marks[side] < I64_MAX]
