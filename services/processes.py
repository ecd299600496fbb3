"""Looks at and signals processes, by id."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterable

from common import Failure, require


def _ps(*options: str) -> str:
    return subprocess.run([require("ps", "procps"), *options], capture_output=True, text=True, check=False).stdout


def command_line(pid: int) -> str:
    return _ps("-ww", "-o", "args=", "-p", str(pid))


def family(pid: int) -> list[int]:
    """Returns a process and its descendants, which need not share its group."""
    pairs = [[int(field) for field in line.split()] for line in _ps("-A", "-o", "pid=", "-o", "ppid=").splitlines()]
    found = [pid]
    for member in found:
        found.extend(child for child, parent in pairs if parent == member)
    return found


def send(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def await_end(pids: Iterable[int], seconds: float = 30) -> None:
    """A zombie counts as ended, since a container may have nothing that reaps it. One that still has threads holds its ports."""
    listed = ",".join(map(str, pids))
    deadline = time.monotonic() + seconds
    while any(not state.startswith("Z") or "l" in state for state in _ps("-o", "stat=", "-p", listed).split()):
        if time.monotonic() > deadline:
            raise Failure(f"processes {listed} did not end")
        time.sleep(0.02)


def kill_family(pid: int) -> None:
    # Stopped first, so that it starts no child that we would miss.
    send([pid], signal.SIGSTOP)
    members = [pid]
    try:
        members = family(pid)
    finally:
        send(members, signal.SIGKILL)
    await_end(members)
