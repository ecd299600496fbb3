"""The standard order workload, and the check of a monitor's outcomes on it."""
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
SERVICES = HERE.parent / "services/run"
CACHE = Path(tempfile.gettempdir(), "tidewatch-bench")
RULE = shlex.split("--key orderId --time eventTime --start eventType=CREATE --end eventType=PAY --within 30m")
# With these the monitor has the Flink job's state and fields.
LEAN = shlex.split("--remember 0s --keep userId,amount")


def generate(folder: Path, orders: int, *kind: str, rate: int = 2000, files: int = 2, seed: int = 1) -> dict[str, int]:
    """Returns the number of events and of each outcome."""
    CACHE.mkdir(exist_ok=True)
    generator = CACHE / "orders_gen"
    subprocess.run(["rustc", "-O", "--edition", "2024", HERE / "orders_gen.rs", "-o", generator], check=True)
    folder.mkdir()
    numbers = [str(number) for number in (orders, rate, files, seed)]
    truth: dict[str, int] = json.loads(subprocess.check_output([generator, folder, *numbers, *kind]))
    return truth | ({"hot": truth["events"]} if "hot" in kind else {})


def tally(lines: Iterable[bytes]) -> Counter[str]:
    """Of each outcome. The hot key's lines are counted apart, as `hot`."""
    return Counter(
        "hot" if b"the-one-hot-order" in line else line.partition(b'"outcome":"')[2].partition(b'"')[0].decode() for line in lines
    )


def lines_of(files: Iterable[Path]) -> Iterator[bytes]:
    for file in files:
        with file.open("rb") as lines:
            yield from lines


def check(lines: Iterable[bytes], truth: dict[str, int], remembers: bool = False) -> None:
    check_tally(tally(lines), truth, remembers)


def check_tally(got: Counter[str], truth: dict[str, int], remembers: bool = False) -> None:
    want = Counter({name: truth[name] for name in ("completed", "timed_out", "open")})
    # With `--remember 0s` the case is forgotten by the time a late payment comes.
    want["completed_late" if remembers else "unmatched"] = truth["completed_late"]
    # Each of the hot key's creates gives one line.
    want["hot"] = truth.get("hot", 0)
    if got != want:
        sys.exit(f"wrong outcomes: {dict(got)}, not {dict(want)}")
