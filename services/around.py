"""Runs a command with the shared servers up."""

import contextlib
import os
import signal
import subprocess

import group
import processes
from common import HERE, VARIABLE, Failure


def cargo_test(arguments: list[str]) -> list[str]:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    ours, theirs = arguments[:split], arguments[split + 1 :]
    scope = [] if any(word.startswith(("-p", "--package", "--workspace")) for word in ours) else ["--workspace"]
    # The test binaries refuse to be told twice.
    ignored = [] if {"--ignored", "--include-ignored"} & set(theirs) else ["--include-ignored"]
    return ["cargo", "test", *scope, *ours, "--", *ignored, *theirs]


def run(command: list[str], optimise: bool) -> int:
    """Returns the command's exit status, as a shell would."""
    hold = [str(HERE / "run"), "hold", "shared", *(["--optimise"] if optimise else [])]
    # In a session of its own, it is there to clean up even if our whole process group is killed.
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True) as holder:
        try:
            assert holder.stdout
            folder = holder.stdout.readline().strip()
            return _run_command(command, folder) if folder else holder.wait() or 1
        finally:
            group.ignore_endings()
            # It may still be starting the servers, and not yet reading its input.
            holder.terminate()


def _run_command(command: list[str], folder: str) -> int:
    # Put off until we know the child's id. They can't be blocked instead, since it would inherit that.
    early: list[int] = []
    handlers = {number: signal.signal(number, lambda got, _: early.append(got)) for number in group.ENDINGS}
    try:
        child = subprocess.Popen(command, env={**os.environ, VARIABLE: folder})
    except OSError as error:
        raise Failure(f"can't run {command[0]}: {error.strerror}") from error
    try:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        status = -early[0] if early else child.wait()
    finally:
        if child.poll() is None:
            group.ignore_endings()
            # Cargo doesn't pass a signal on to the test that it is running.
            members = processes.family(child.pid)
            processes.send(members, signal.SIGTERM)
            with contextlib.suppress(Failure):
                processes.await_end(members, seconds=10)
            if child.poll() is None:
                processes.kill_family(child.pid)
    return status if status >= 0 else 128 - status
