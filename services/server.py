"""Starts and ends the process of a server whose files are all in one folder."""

import signal
import subprocess
import time
from pathlib import Path
from typing import Any

import processes
from common import Command, Failure

START_SECONDS = 180


class Server:
    def __init__(self, folder: Path, command: Command, ready: str, **options: Any) -> None:
        """`command` must name `folder`, and log `ready` once it serves requests. `options` are for `Popen`."""
        self.folder = folder
        self._command = command
        self._ready = ready.encode()
        self.options = options
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self._process is not None:
            raise Failure(f"{self.folder.name} is already running")
        path = self.folder / "log"
        with path.open("ab") as log:
            offset = log.tell()
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        (self.folder / "pid").write_text(str(self._process.pid))
        deadline = time.monotonic() + START_SECONDS
        while self._ready not in path.read_bytes()[offset:]:
            if self._process.poll() is not None or time.monotonic() > deadline:
                tail = path.read_bytes()[offset:][-6_000:].decode(errors="replace")
                raise Failure(f"{self.folder.name} did not start. Its log ends:\n{tail}")
            time.sleep(0.05)

    def kill(self) -> None:
        if self._process is None:
            return
        if self._process.poll() is None:
            processes.kill_family(self._process.pid)
        self._process.wait()
        self._process = None

    def is_killed(self) -> bool:
        return self._process is None


def recorded_pid(folder: Path) -> int | None:
    """Returns the id of the server in `folder`, unless it has ended: the id may be another program's by now."""
    try:
        pid = int((folder / "pid").read_text())
    except (FileNotFoundError, ValueError):
        return None
    return pid if str(folder) in processes.command_line(pid) else None


def stop(folder: Path, number: signal.Signals) -> None:
    pid = recorded_pid(folder)
    if pid is None:
        return
    processes.send([pid], number)
    try:
        processes.await_end([pid], seconds=10)
    except Failure:
        processes.kill_family(pid)
