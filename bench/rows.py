"""The comparisons. Each runs its sides in turn, checks their answers, and returns its figures."""
import functools
import itertools
import shlex
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import forms
import peers
import programs
import variants
from measure import Command, Run, cached, kafka_address, timed
from sides import LONGEST_PAUSE, Bench, Figures, against
from workload import LEAN, RULE, SERVICES, check, lines_of, tally


def standard(bench: Bench) -> Figures:
    return against(bench.monitor(*LEAN), bench.flink("hashmap", peers.HEAP, bench.memory / "out"))


def floor(bench: Bench) -> Figures:
    (folder, truth), out = bench.data(bench.orders), bench.memory / "out"
    program, ours = programs.floor(), bench.monitor(*LEAN)
    peer = timed([program, out, "0", *sorted(cached(folder).iterdir())], out)
    check(lines_of([out / "out.jsonl"]), truth)
    return against(ours, peer)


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


def language(bench: Bench) -> Figures:
    """Every order meets the condition and all time is within the hours, so that the outcomes can be checked."""
    rule = shlex.split(
        """--key userId,orderId --time eventTime --start "(eventType = 'CREATE' and amount >= 0 and userId != 'test')" """
        "--end eventType=PAY --within 30m --hours 'Mon-Sun 00:00-12:00 12:00-24:00' --time-zone Europe/Berlin"
    )
    return against(bench.monitor(*LEAN, rule=rule), bench.monitor(*LEAN))


def expected(bench: Bench) -> Figures:
    """A million devices that are listed and never send, against the same devices sending once."""
    count, devices, one, out = 1_000_000, bench.disk / "devices.csv", bench.disk / "one.csv", bench.memory / "out"
    devices.write_text("device,at\n" + "".join(f"device-{it * 7919 % count},1700000000\n" for it in range(count)))
    one.write_text("device,at\ndevice-0,1700000000\n")
    rule: Command = [*shlex.split("--key device --time at --within 5m --until now --workers 2 --output"), out / "lines"]

    def run(*inputs: str | Path) -> Run:
        ran = timed([bench.binary, "silence", *inputs, *rule], out)
        if tally(lines_of([out / "lines"])) != {"silent": count}:
            sys.exit("not every device was reported silent")
        return ran

    return against(run(one, "--expect", devices), run(devices))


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


# Each with what it is measured against.
ROWS: dict[str, tuple[Callable[[Bench], Figures], str]] = {
    "standard": (standard, "Flink, heap state"),
    "floor": (floor, "the floor"),
    "spilled": (spilled, "Flink, RocksDB state"),
    "defaults": (defaults, "standard"),
    "orders": (generated("orders"), "Flink, heap state"),
    "timers": (generated("timers"), "Flink, heap timers"),
    "sliding": (generated("sliding"), "Flink, heap state"),
    "sessions": (generated("sessions"), "Flink, heap state"),
    "kafka": (kafka, "the better of Flink and Kafka Streams"),
    "start": (start, "Flink"),
    "disk": (on_disk, "Flink, heap state"),
    "workers": (workers, "one worker"),
    "language": (language, "standard"),
    "expected": (expected, "each sending once"),
    "hot": (hot_key, "standard"),
    "tenfold": (tenfold, "disk, for each event"),
    **{name: (functools.partial(forms.against_duckdb, name), "DuckDB") for name in forms.FORMS},
    **{name: (functools.partial(variants.against_standard, run), "standard") for name, run in variants.VARIANTS.items()},
}
