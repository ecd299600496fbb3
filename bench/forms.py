"""One log in seven forms, through Tidewatch and DuckDB in turn. Both list the orders that timed out, and must agree."""
import functools
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import duck
from measure import cached, timed
from sides import Bench, Figures
from workload import generate

RULE = shlex.split("--time eventTime --start eventType=CREATE --end eventType=PAY --within 30m --only timed_out --keep eventType")
QUERY = """copy (
    with orders as (
        select orderId, min(eventTime) filter (eventType = 'CREATE') created, min(eventTime) filter (eventType = 'PAY') paid
        from {source} group by 1)
    select orderId "key", created from orders
    where coalesce(paid > created + interval 30 minute, true)
      and created + interval 30 minute < (select max(greatest(created, paid)) from orders)
) to '{output}' (format json)"""
# The log covers this long at any size, so that orders time out.
LOG_SECONDS = 5_000


class Form(NamedTuple):
    """`write` makes the file from `events`, and `read` gives DuckDB its three columns. FILE is its path."""

    write: str
    read: str = "FILE"
    options: tuple[str, ...] = ("--key", "orderId")


FORMS = {
    "flat.jsonl": Form(
        "copy (select * replace (epoch_ms(eventTime) as eventTime) from events) to FILE (format json)",
        "(select orderId, eventType, epoch_ms(eventTime) eventTime from FILE)",
    ),
    "nested.jsonl": Form(
        """copy (select {id: orderId, buyer: {id: userId, name: 'Zoë "Z" ' || userId}} "order", eventType,
           amount / 100 amount, range(amount % 4) items, strftime(eventTime, '%Y-%m-%dT%H:%M:%S.%gZ') eventTime
           from events) to FILE (format json)""",
        """(select "order".id orderId, eventType, eventTime::timestamp eventTime from FILE)""",
        ("--key", "order.id"),
    ),
    "plain.csv": Form("copy events to FILE"),
    "packed.csv.gz": Form("copy events to FILE"),
    "shuffled.csv": Form("copy (from events order by hash(orderId, eventType)) to FILE"),
    "table.parquet": Form("copy events to FILE"),
    "text.log": Form(
        """copy (select strftime(eventTime, '%Y-%m-%d %H:%M:%S.%g') || ' INFO shop ' || eventType
           || ' order=' || orderId || ' user=' || userId from events) to FILE (header false, quote '')""",
        r"""(select r.k orderId, r.e eventType, r.t::timestamp eventTime
            from (select regexp_extract(line, '^(\S+ \S+) \w+ \w+ (\w+) order=(\w+)', ['t', 'e', 'k']) r
                  from read_csv(FILE, columns = {line: 'varchar'}, header = false, delim = '|')))""",
        ("--key", "orderId", "--pattern", r"^(?P<eventTime>\S+ \S+) \w+ \w+ (?P<eventType>\w+) order=(?P<orderId>\w+)"),
    ),
}


@functools.cache
def log(bench: Bench) -> Path:
    """A fifth of the standard workload's orders, in one file."""
    folder, orders = bench.disk / "log", bench.orders // 5
    generate(folder, orders, rate=orders // LOG_SECONDS, files=1, seed=5)
    return folder / "orders-0.jsonl"


@functools.cache
def file_in(bench: Bench, name: str) -> Path:
    file = bench.disk / f"form-{name}" / name
    file.parent.mkdir()
    events = f"create table events as select * replace (epoch_ms(eventTime) as eventTime) from '{log(bench)}'"
    duck.run(f"""{events}; {FORMS[name].write.replace("FILE", f"'{file}'")}""")
    return file


def against_duckdb(name: str, bench: Bench) -> Figures:
    form, file, out = FORMS[name], file_in(bench, name), bench.memory / "out"
    cached(file.parent)
    ours = timed([bench.binary, "deadline", file, *form.options, *RULE, "--workers", "2", "--output", out / "ours"], out)
    peer = duck.run(QUERY.format(source=form.read.replace("FILE", f"'{file}'"), output=out / "theirs"))
    keys = [f"""(select "key" from read_json('{out / side}', columns = {{"key": 'varchar'}}))""" for side in ["ours", "theirs"]]
    differing = duck.run("select count(*) from (({0} except all {1}) union all ({1} except all {0}))".format(*keys)).number
    if differing or not peer.number:
        sys.exit(f"{name}: DuckDB finds {peer.number} timeouts, and the answers differ in {differing}")
    figures = {("ours", "s"): ours.seconds, ("ours", "MB"): ours.peak_mb, ("other", "s"): peer.seconds}
    return figures | {("ratio", ""): peer.seconds / ours.seconds}
