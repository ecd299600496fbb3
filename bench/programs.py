"""Builds the programs that the benchmarks run."""
import json
import subprocess
from pathlib import Path

from workload import HERE


def build(*arguments: str | Path) -> dict[str, Path]:
    """Runs `cargo build` with these arguments, and returns the programs by their names."""
    command = ["cargo", "build", "--locked", *arguments, "--message-format", "json-render-diagnostics"]
    messages = subprocess.check_output(command, cwd=HERE.parent)
    built = (message for message in map(json.loads, messages.splitlines()) if message.get("executable"))
    return {message["target"]["name"]: Path(message["executable"]) for message in built}


def floor() -> Path:
    return build("--release", "--manifest-path", HERE / "floor/Cargo.toml", "--target-dir", HERE.parent / "target/floor")["floor"]
