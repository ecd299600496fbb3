"""What every part needs: paths, the error that users see, set-up commands and a server's facts."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "target" / "services"
HOST = "127.0.0.1"
USER = "tidewatch"
# Names the folder of the shared servers. Without it, they are those that `up` has linked to from UP.
VARIABLE = "TIDEWATCH_SERVICES"
UP = BUILD / "up"

Command = Sequence[str | Path]


class Failure(Exception):
    """Is shown without a traceback."""


def require(program: str, package: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise Failure(f"{program} is missing: install {package}")
    return path


def quietly(command: Command, **options: Any) -> None:
    """Runs a command, and shows its output only if it fails."""
    options.setdefault("input", "")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options)
    if done.returncode != 0:
        raise Failure(f"{Path(command[0]).name} failed:\n{done.stdout}")


def write_pairs(path: Path, pairs: Mapping[str, object]) -> None:
    path.write_text("".join(f"{name}={value}\n" for name, value in pairs.items()))


def read_facts(folder: Path) -> dict[str, str]:
    """Returns how to reach the server in `folder`. The Rust crate reads the same file."""
    return dict(line.split("=", 1) for line in (folder / "facts").read_text().splitlines())
