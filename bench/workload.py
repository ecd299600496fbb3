"""The standard order workload, and the check of a monitor's outcomes on it."""
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(tempfile.gettempdir(), "tidewatch-bench")
RULE = shlex.split("--key orderId --time eventTime --start eventType=CREATE --end eventType=PAY --within 30m")
# With these the monitor has the Flink job's state and fields.
LEAN = shlex.split("--remember 0s --keep userId,amount")


def generate(folder: Path, orders: int) -> dict[str, int]:
    """Returns the number of events and of each outcome."""
    CACHE.mkdir(exist_ok=True)
    generator = CACHE / "orders_gen"
    subprocess.run(["rustc", "-O", "--edition", "2024", HERE / "orders_gen.rs", "-o", generator], check=True)
    folder.mkdir()
    truth: dict[str, int] = json.loads(subprocess.check_output([generator, folder, str(orders), "2000", "2", "1"]))
    return truth


def check(outputs: Iterable[Path], truth: dict[str, int]) -> None:
    got: Counter[str] = Counter()
    for output in outputs:
        with output.open("rb") as lines:
            got.update(line.partition(b'"outcome":"')[2].partition(b'"')[0].decode() for line in lines)
    want = Counter({name: truth[name] for name in ("completed", "timed_out", "open")})
    # With `--remember 0s` the case is forgotten by the time a late payment comes.
    want["unmatched"] = truth["completed_late"]
    if got != want:
        sys.exit(f"wrong outcomes: {dict(got)}, not {dict(want)}")
