"""The comparisons. Each runs its sides in turn, checks their answers, and returns its figures."""
import functools
import itertools
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import peers
from measure import Command, Run, cached, kafka_address, timed
from workload import LEAN, RULE, SERVICES, check, generate, lines_of, tally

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

    def monitor(self, *options: str, data: tuple[Path, dict[str, int]] | None = None, out: Path | None = None) -> Run:
        (folder, truth), out = data or self.data(self.orders), out or self.memory / "out"
        workers = [] if "--workers" in options else ["--workers", "2"]
        files: Command = [*sorted(cached(folder).iterdir()), "--output", out / "lines", "--state", out / "state"]
        run = timed([self.binary, "deadline", *files, *RULE, *workers, *options], out)
        check(lines_of([out / "lines"]), truth, remembers="--remember" not in options)
        # Output is written twice: staged, and published.
        run.written_mb -= 2 * (out / "lines").stat().st_size / 1e6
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


def standard(bench: Bench) -> Figures:
    return against(bench.monitor(*LEAN), bench.flink("hashmap", peers.HEAP, bench.memory / "out"))


def on_disk(bench: Bench) -> Figures:
    out = bench.disk / "out"
    return against(bench.monitor(*LEAN, out=out), bench.flink("hashmap", peers.HEAP, out))


def spilled(bench: Bench) -> Figures:
    out = bench.disk / "out"
    ours = bench.monitor(*LEAN, "--memory", "64M", out=out)
    return against(ours, bench.flink("rocksdb", peers.SMALL_HEAP, out)) | {("ours", "MB of state written"): ours.written_mb}


def defaults(bench: Bench) -> Figures:
    return against(bench.monitor(), bench.monitor(*LEAN))


def workers(bench: Bench) -> Figures:
    return against(bench.monitor(*LEAN), bench.monitor(*LEAN, "--workers", "1"))


def hot_key(bench: Bench) -> Figures:
    """Half as many orders, so that there are about as many events."""
    return against(bench.monitor(*LEAN, data=bench.data(bench.orders // 2, "hot")), bench.monitor(*LEAN))


def tenfold(bench: Bench) -> Figures:
    out = bench.disk / "out"
    large, usual = bench.monitor(*LEAN, data=bench.data(10 * bench.orders), out=out), bench.monitor(*LEAN, out=out)
    return against(large, usual) | {("ratio", ""): 10 * usual.seconds / large.seconds}


def generated(job: str) -> Callable[[Bench], Figures]:
    def row(bench: Bench) -> Figures:
        out = bench.memory / "out"
        ours = timed([bench.generated, job, str(bench.orders), out], out)
        peer = timed(peers.flink(peers.HEAP, "Generated", job, str(bench.orders), out), out)
        answer, pause_ms = ours.printed.splitlines()
        if answer != peer.printed.strip():
            sys.exit(f"{job}: we give {answer}, and Flink gives {peer.printed}")
        return against(ours, peer) | {("ours", LONGEST_PAUSE): float(pause_ms)}

    return row


def start(bench: Bench) -> Figures:
    """Each side runs twice, and its second run counts."""
    small, out = bench.disk / "small", bench.memory / "out"
    small.mkdir(exist_ok=True)
    (small / "orders.jsonl").write_bytes(b"".join(itertools.islice(lines_of(bench.data(1_000)[0].iterdir()), 100)))
    files: Command = [small, "--output", out / "lines", "--state", out / "state"]
    for _ in range(2):
        ours = timed([bench.binary, "deadline", *files, *RULE, *LEAN, "--until", "now"], out)
    our_lines = tally(lines_of([out / "lines"])).total()
    # The first run archives the classes that it loads, and the second starts from those.
    for archive in ["ArchiveClassesAtExit", "SharedArchiveFile"]:
        flags = [*peers.QUICK_START, f"-XX:{archive}={bench.disk / 'classes.jsa'}"]
        peer = timed(peers.flink(flags, "OrderJob", small, out, "hashmap", "1"), out)
    if (our_lines, tally(lines_of((out / "out").glob("*/part-*"))).total()) != (100, 100):
        sys.exit("100 orders did not give 100 outcomes")
    return against(ours, peer)


def kafka(bench: Bench) -> Figures:
    """Compares CPU seconds, since the broker shares the cores."""
    (folder, truth), out, broker = bench.data(bench.orders // 2), bench.memory / "out", kafka_address()
    topics = {name: f"{name}-{uuid.uuid4().hex}" for name in ["orders", "tidewatch", "flink", "streams"]}
    merged = bench.disk / "merged"
    # Each file is in order of arrival, and the time is the last field.
    with merged.open("wb") as lines:
        subprocess.run(["sort", "-t:", "-k6,6", *folder.iterdir()], stdout=lines, env={"LC_ALL": "C"}, check=True)
    timed(peers.streams("Load", broker, merged, *topics.values()), out)

    def written(name: str) -> Iterator[bytes]:
        """Never all at once: a child's peak memory starts from this process's."""
        with subprocess.Popen([SERVICES, "consume", topics[name]], stdout=subprocess.PIPE) as consumer:
            yield from consumer.stdout or []

    ends = [f"kafka://{broker}/{topics['orders']}", "--output", f"kafka://{broker}/{topics['tidewatch']}"]
    options: Command = ["--from", "earliest", "--until", "now", "--workers", "2", "--state", out / "state"]
    runs = {"tidewatch": timed([bench.binary, "deadline", *ends, *RULE, *LEAN, *options], out)}
    # By now every deadline has passed.
    check(written("tidewatch"), truth | {"timed_out": truth["timed_out"] + truth["open"], "open": 0})
    runs["flink"] = timed(peers.flink(peers.HEAP, "KafkaJob", broker, topics["orders"], topics["flink"], out), out)
    runs["streams"] = timed(peers.streams("StreamsJob", broker, topics["orders"], topics["streams"], out, str(truth["events"])), out)
    for peer in ["flink", "streams"]:
        # Where its watermark lags, a peer takes a late payment for one in time.
        got = tally(written(peer))
        taken = got["completed"] - truth["completed"]
        if not 0 <= taken <= truth["completed_late"] or got["timed_out"] < 0.98 * (truth["timed_out"] - taken):
            sys.exit(f"{peer} has the wrong outcomes: {dict(got)}")
    cpu = {name: run.cpu_seconds / truth["events"] * 1e6 for name, run in runs.items()}
    ratio = min(cpu["flink"], cpu["streams"]) / cpu["tidewatch"]
    others = {("other", f"µs for {peer}"): cpu[peer] for peer in ["flink", "streams"]}
    return {("ratio", ""): ratio, ("ours", "µs"): cpu["tidewatch"], **others}


# Each with what it is measured against, and the ratio that is aimed for.
ROWS: dict[str, tuple[Callable[[Bench], Figures], str, float | None]] = {
    "standard": (standard, "Flink, heap state", 6),
    "spilled": (spilled, "Flink, RocksDB state", 15),
    "defaults": (defaults, "standard", 0.5),
    "orders": (generated("orders"), "Flink, heap state", 8),
    "timers": (generated("timers"), "Flink, heap timers", 8),
    "sliding": (generated("sliding"), "Flink, heap state", 5),
    "sessions": (generated("sessions"), "Flink, heap state", 5),
    "kafka": (kafka, "the better of Flink and Kafka Streams", 4),
    "start": (start, "Flink", 100),
    "disk": (on_disk, "Flink, heap state", None),
    "workers": (workers, "one worker", 1.7),
    "hot": (hot_key, "standard", None),
    "tenfold": (tenfold, "disk, for each event", 1),
}
