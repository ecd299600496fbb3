#!/usr/bin/env python3
"""Runs the standard workload in turn as one process with two workers and as two with one each.

Prints the ratio, and what each event costs. Under `services/run exec` it also measures a cluster from Kafka to Kafka.
It needs Linux, and nothing else that uses the loopback interface meanwhile.
"""
import argparse
import json
import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measure import Command, empty, kafka_address, written_bytes
from workload import LEAN, RULE, SERVICES, check, generate, lines_of

KAFKA_ORDERS = 2_000_000


@dataclass
class Cost:
    seconds: float
    cpu_seconds: list[float]
    """Of each process."""
    written_bytes: int
    loopback_bytes: int


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def run(commands: list[Command], folder: Path) -> Cost:
    """Runs them together, with `folder` empty; as a cluster if they are several."""
    empty(folder)
    if len(commands) > 1:
        peers = ",".join(free_address() for _ in commands)
        commands = [[*command, "--peers", peers, "--index", str(index)] for index, command in enumerate(commands)]
    environment = {**os.environ, "TIDEWATCH_CLUSTER_SECRET": secrets.token_hex(32)}
    began, sent, cpu, written = time.monotonic(), loopback_bytes(), [], 0
    with (folder / "log").open("wb") as log:
        processes = [subprocess.Popen([*it, "--state", folder / "state"], stderr=log, env=environment) for it in commands]
    for process in processes:
        written += written_bytes(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        cpu.append(usage.ru_utime + usage.ru_stime)
        if status:
            for other in processes[len(cpu) :]:
                other.kill()
            sys.exit(f"it failed: {(folder / 'log').read_text()[-600:]}")
    return Cost(time.monotonic() - began, cpu, written, loopback_bytes() - sent)


def on_files(binary: Path, data: Path, out: Path, truth: dict[str, int]) -> dict[str, float]:
    def monitor(processes: int) -> Cost:
        outputs = [out / f"{index}.jsonl" for index in range(processes)]
        job: Command = [binary, "deadline", *sorted(data.iterdir()), *RULE, *LEAN, "--workers", str(2 // processes)]
        cost = run([[*job, "--output", output] for output in outputs], out)
        check(lines_of(outputs), truth)
        return cost

    one, two, events = monitor(1), monitor(2), truth["events"]
    output_bytes = sum(path.stat().st_size for path in out.glob("*.jsonl"))
    return {
        "seconds_1x2": one.seconds,
        "seconds_2x1": two.seconds,
        "share_of_throughput": one.seconds / two.seconds,
        "cpu_us_an_event_1x2": sum(one.cpu_seconds) / events * 1e6,
        "cpu_us_an_event_2x1": sum(two.cpu_seconds) / events * 1e6,
        # Half of the events belong to the other process.
        "wire_bytes_a_sent_event": two.loopback_bytes / (events / 2),
        "input_bytes_an_event": sum(path.stat().st_size for path in data.iterdir()) / events,
        "output_bytes_an_event": output_bytes / events,
        # A cluster writes its output twice: staged, and published.
        "state_bytes_an_event": (two.written_bytes - 2 * output_bytes) / events,
    }


def on_kafka(binary: Path, data: Path, out: Path) -> dict[str, float]:
    truth, broker = generate(data, KAFKA_ORDERS), f"kafka://{kafka_address()}"
    inputs = [f"orders{number}" for number, _ in enumerate(data.iterdir())]
    for topic in [*inputs, "outcomes"]:
        subprocess.run([SERVICES, "topic", topic, "1"], check=True, stdout=subprocess.DEVNULL)
    for topic, path in zip(inputs, data.iterdir()):
        with path.open("rb") as lines:
            subprocess.run([SERVICES, "produce", topic], stdin=lines, check=True, stdout=subprocess.DEVNULL)
    # A source spreads by partition, so each process reads one topic.
    job: Command = [binary, "deadline", f"{broker}/{','.join(inputs)}", *RULE, *LEAN, "--from", "earliest", "--until", "now"]
    first, second = run([[*job, "--workers", "1", "--output", f"{broker}/outcomes"]] * 2, out).cpu_seconds
    outcomes = subprocess.check_output([SERVICES, "consume", "outcomes"]).count(b"\n")
    if outcomes != KAFKA_ORDERS + truth["completed_late"]:
        sys.exit(f"{outcomes} outcomes are in Kafka, not {KAFKA_ORDERS + truth['completed_late']}")
    return {
        "kafka_cpu_us_an_event": 2 * second / truth["events"] * 1e6,
        "kafka_cpu_us_an_outcome_in_process_0": (first - second) / outcomes * 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--orders", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory(dir="/dev/shm") as written:
        binary, data, out = args.binary.resolve(), Path(scratch, "data"), Path(written, "out")
        truth = generate(data, args.orders)
        runs = [on_files(binary, data, out, truth) for _ in range(args.runs)]
        figures = {name: statistics.median(it[name] for it in runs) for name in runs[0]}
        if "TIDEWATCH_SERVICES" in os.environ:
            figures |= on_kafka(binary, Path(scratch, "for-kafka"), out)
    print(json.dumps({"events": truth["events"], **{name: round(value, 2) for name, value in figures.items()}}, indent=1))


if __name__ == "__main__":
    main()
