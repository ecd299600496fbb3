"""What all rows share: the programs and folders, a checked run of the monitor or of Flink, and the figures of a pair."""
import functools
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import peers
from measure import Command, Run, cached, timed
from workload import RULE, check, generate, lines_of, tally

# By side and unit. A side is "ours", "other" or "ratio".
Figures = dict[tuple[str, str], float]
LONGEST_PAUSE = "ms longest pause"


@dataclass(frozen=True)
class Bench:
    binary: Path
    generated: Path
    """The library's benchmark of that name."""
    orders: int
    disk: Path
    memory: Path
    """A folder on a memory file system."""

    @functools.cache  # noqa: B019 (there is only one)
    def data(self, orders: int, *kind: str) -> tuple[Path, dict[str, int]]:
        folder = self.disk / "-".join(["orders", str(orders), *kind])
        return folder, generate(folder, orders, *kind)

    def monitor(
        self, *options: str, data: tuple[Path, dict[str, int]] | None = None, out: Path | None = None, rule: list[str] = RULE
    ) -> Run:
        (folder, truth), out = data or self.data(self.orders), out or self.memory / "out"
        workers = [] if "--workers" in options else ["--workers", "2"]
        files: Command = [*sorted(cached(folder).iterdir()), "--output", out / "lines", "--state", out / "state"]
        run = timed([self.binary, "deadline", *files, *rule, *workers, *options], out)
        check(lines_of([out / "lines"]), truth, remembers="--remember" not in options)
        run.written_mb -= (out / "lines").stat().st_size / 1e6
        shutil.rmtree(out)
        return run

    def flink(self, backend: str, flags: list[str], out: Path) -> Run:
        folder, truth = self.data(self.orders)
        run = timed(peers.flink(flags, "OrderJob", cached(folder), out, backend, "2"), out)
        got = tally(lines_of((out / "out").glob("*/part-*")))
        # It takes events as they arrive, so it may miss a payment that it reads before its order.
        if got["completed"] + got["timed_out"] != self.orders or got["completed"] < truth["completed"] / 2:
            sys.exit(f"Flink did not close each order once, or missed most payments: {dict(got)}")
        print(f"Flink closed each order once, and saw {got['completed'] / truth['completed']:.1%} of the payments.", file=sys.stderr)
        shutil.rmtree(out)
        return run


def against(ours: Run, peer: Run) -> Figures:
    return {
        ("ratio", ""): peer.seconds / ours.seconds,
        ("ours", "s"): ours.seconds,
        ("ours", "MB"): ours.peak_mb,
        ("other", "s"): peer.seconds,
        ("other", "MB"): peer.peak_mb,
    }
