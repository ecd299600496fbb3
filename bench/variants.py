"""The standard workload with other options, input or output. Each variant returns a run whose answers it has checked."""
import contextlib
import functools
import shlex
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import duck
from measure import Command, Run, cached, timed
from sides import Bench, Figures, against
from workload import LEAN, RULE, check, check_tally, lines_of, tally

SILENCE = shlex.split("--key userId --time eventTime --within 30m --keep userId,amount")
JOB_FILE = """
[source.orders]
input = '{input}'
key = 'orderId'
time = 'eventTime'
keep = ['userId', 'amount']

[deadline.unpaid]
start = {{ source = 'orders', where = 'eventType=CREATE' }}
end = {{ source = 'orders', where = 'eventType=PAY' }}
within = '30m'
remember = '0s'

[deadline.slow]
start = {{ source = 'orders', where = 'eventType=CREATE' }}
end = {{ source = 'orders', where = 'eventType=PAY' }}
within = '5m'
remember = '0s'

[silence.users]
source = 'orders'
key = 'userId'
within = '30m'

[output.unpaid]
to = '{out}/unpaid'
rules = ['unpaid']

[output.alerts]
to = '{out}/alerts'
rules = ['slow', 'users']
only = ['timed_out', 'silent']
"""
# Each record has one of six orders of its members.
VARIED = """copy (select '{' || (case hash(orderId, eventType) % 6
        when 0 then concat_ws(',', k, u, e, a, t) when 1 then concat_ws(',', t, k, u, e, a)
        when 2 then concat_ws(',', e, t, a, k, u) when 3 then concat_ws(',', u, a, k, t, e)
        when 4 then concat_ws(',', a, e, t, u, k) else concat_ws(',', k, t, e, u, a) end) || '}'
    from (select *, '"orderId":"' || orderId || '"' k, '"userId":"' || userId || '"' u, '"eventType":"' || eventType || '"' e,
          '"amount":' || amount a, '"eventTime":' || eventTime t from EVENTS)) to FILE (format csv, header false, quote '')"""
QUOTED = "copy (from EVENTS) to FILE (format csv, force_quote *)"
# The log is from November, when Berlin is an hour ahead of UTC.
LOCAL = """copy (select * replace (strftime(epoch_ms(eventTime) + interval 1 hour, '%Y-%m-%d %H:%M:%S.%g') as eventTime)
    from EVENTS) to FILE (format json)"""
LONG_KEYS = """copy (select * replace ('urn:shop:eu-central:orders:' || orderId || ':' || md5(orderId) as orderId)
    from EVENTS) to FILE (format json)"""


def against_standard(variant: Callable[[Bench], Run], bench: Bench) -> Figures:
    return against(variant(bench), bench.monitor(*LEAN))


def run_on_orders(bench: Bench, rule: str, *options: str, output: str = "lines") -> tuple[Run, Path]:
    """Also returns the output's file."""
    out, inputs = bench.memory / "out", sorted(cached(bench.data(bench.orders)[0]).iterdir())
    files: Command = [*inputs, "--output", out / output, "--state", out / "state"]
    return timed([bench.binary, rule, *files, *options, "--workers", "2"], out), out / output


def truth_of(bench: Bench) -> dict[str, int]:
    return bench.data(bench.orders)[1]


def silence(bench: Bench) -> Run:
    run, output = run_on_orders(bench, "silence", *SILENCE)
    users = duck.run(f"select count(distinct userId) from '{bench.data(bench.orders)[0]}/*.jsonl'").number
    got = tally(lines_of([output]))
    if got["silent"] - got["recovered"] + got["open"] != users:
        sys.exit(f"not each of the {users} users ended silent or open: {dict(got)}")
    return run


def csv_output(bench: Bench) -> Run:
    run, output = run_on_orders(bench, "deadline", *RULE, *LEAN, output="lines.csv")
    check_tally(Counter(row.partition(b",")[0].decode() for row in lines_of([output])) - Counter(["outcome"]), truth_of(bench))
    return run


def per_case(bench: Bench) -> Run:
    run, output = run_on_orders(bench, "deadline", *RULE, *LEAN, "--per-case")
    # A payment whose order is forgotten is of no case, and so has no line.
    check(lines_of([output]), truth_of(bench) | {"completed_late": 0})
    return run


def follow(bench: Bench) -> Run:
    """Until every payment in time has its line. Counting those takes some of the machine too."""
    (folder, truth), out = bench.data(bench.orders), bench.memory / "out"
    offset, completed, give_up_at = 0, 0, time.monotonic() + 60 + truth["events"] / 50_000

    def is_done() -> bool:
        nonlocal offset, completed
        with contextlib.suppress(FileNotFoundError), (out / "lines").open("rb") as lines:
            lines.seek(offset)
            while whole := lines.read(1 << 20).rpartition(b"\n")[0]:
                offset, completed = lines.seek(offset + len(whole) + 1), completed + whole.count(b'"outcome":"completed"')
        return completed >= truth["completed"] or time.monotonic() > give_up_at

    files: Command = [*sorted(cached(folder).iterdir()), "--output", out / "lines", "--state", out / "state"]
    run = timed([bench.binary, "deadline", *files, *RULE, *LEAN, "--follow", "--max-delay", "5s", "--workers", "2"], out, is_done)
    if completed != truth["completed"]:
        sys.exit(f"{completed} orders were completed, not {truth['completed']}")
    return run


def rules(bench: Bench) -> Run:
    job, out = bench.disk / "rules.toml", bench.memory / "out"
    job.write_text(JOB_FILE.format(input=cached(bench.data(bench.orders)[0]), out=out))
    run = timed([bench.binary, "run", job, "--workers", "2", "--state", out / "state"], out)
    check(lines_of([out / "unpaid"]), truth_of(bench))
    return run


def standard_output(bench: Bench) -> Run:
    """Through a pipe, and with no state."""
    out, inputs = bench.memory / "out", sorted(cached(bench.data(bench.orders)[0]).iterdir())
    piped: Command = ["bash", "-o", "pipefail", "-c", '"$@" | cat > "$0"', out / "lines"]
    run = timed([*piped, bench.binary, "deadline", *inputs, *RULE, *LEAN, "--workers", "2"], out)
    check(lines_of([out / "lines"]), truth_of(bench))
    return run


@functools.cache
def rewritten(bench: Bench, name: str, statement: str) -> Path:
    """A folder with each of the standard workload's files as `statement` writes it."""
    folder = bench.disk / name
    folder.mkdir()
    for file in bench.data(bench.orders)[0].iterdir():
        duck.run(statement.replace("EVENTS", f"'{file}'").replace("FILE", f"'{folder / file.stem}'"))
    return folder


def on_input(name: str, statement: str, *options: str) -> Callable[[Bench], Run]:
    return lambda bench: bench.monitor(*LEAN, *options, data=(rewritten(bench, name, statement), truth_of(bench)))


VARIANTS: dict[str, Callable[[Bench], Run]] = {
    "silence": silence,
    "csv-output": csv_output,
    "per-case": per_case,
    "follow": follow,
    "rules": rules,
    "stdout": standard_output,
    "varied-order": on_input("varied-order", VARIED),
    "quoted-csv": on_input("quoted-csv", QUOTED),
    "local-times": on_input("local-times", LOCAL, "--time-zone", "Europe/Berlin"),
    "long-keys": on_input("long-keys", LONG_KEYS),
}
