"""DuckDB, which writes the benchmarks' other forms of input and is the peer for files.

It runs in a process of its own, since a child's peak memory starts from its parent's.
"""
import importlib
import json
import subprocess
import sys
import time
from typing import NamedTuple

from workload import CACHE

PACKAGE = "duckdb==2.0.0"


class Answer(NamedTuple):
    seconds: float
    """Without DuckDB's start-up."""
    number: int
    """The first value of the result, which for `copy` is a count of rows."""


def run(statement: str) -> Answer:
    if not (CACHE / "duckdb").is_dir():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", CACHE / "duckdb", PACKAGE], check=True)
    return Answer(*json.loads(subprocess.check_output([sys.executable, __file__, statement])))


def main() -> None:
    sys.path.append(str(CACHE / "duckdb"))
    database = importlib.import_module("duckdb").connect(config={"threads": 2})
    database.execute("set enable_progress_bar = false")
    began = time.monotonic()
    number = database.execute(sys.argv[1]).fetchone()[0]
    print(json.dumps([time.monotonic() - began, number]))


if __name__ == "__main__":
    main()
