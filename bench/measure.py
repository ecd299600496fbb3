"""Runs one program, and says what it cost. It needs Linux."""
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Command = list[str | Path]


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    written_mb: float
    printed: str


def kafka_address() -> str:
    facts = Path(os.environ["TIDEWATCH_SERVICES"], "kafka/facts").read_text().splitlines()
    return dict(line.split("=", 1) for line in facts)["address"]


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()


def cached(folder: Path) -> Path:
    """Reads its files, so that each side finds them in the page cache."""
    subprocess.run(["cat", *folder.iterdir()], stdout=subprocess.DEVNULL, check=True)
    return folder


def written_bytes(pid: int) -> int:
    """Waits for the process to end, and leaves it to be reaped."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return int(Path(f"/proc/{pid}/io").read_text().split("wchar: ")[1].split()[0])


def timed(command: Command, folder: Path, until: Callable[[], bool] | None = None) -> Run:
    """Runs the command with `folder` empty. One that never ends is stopped as soon as `until` returns true."""
    empty(folder)
    # Or it would share the machine with the writing of what came before it.
    os.sync()
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as log:
        began = time.monotonic()
        process = subprocess.Popen(command, stdout=printed, stderr=log)
        while until and not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
            if until():
                os.kill(process.pid, signal.SIGTERM)
                break
            time.sleep(0.05)
        written = written_bytes(process.pid)
        seconds, (_, status, usage) = time.monotonic() - began, os.wait4(process.pid, 0)
        printed.seek(0)
        log.seek(0)
        if status:
            sys.exit(f"{command[0]} failed: {log.read()[-1500:]}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, written / 1e6, printed.read())
