"""Compares the values of random expressions with DuckDB's, on generated rows that have no null.

    python3 bench/expressions.py target/release/tidewatch [--count N] [--seed N]

Tidewatch's text ignores letter case and its division is exact, so compared text is in lower case with no ß, and divisors divide evenly.
"""
import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import duck

ROWS = 200
PER_RUN = 250
WORDS = ["pay", "paid", "create", "a", "ab", "b%c", "x_y", "grüne", "é", "it's", "p-1"]
COLUMNS = "{'id': 'int', 'at': 'int', 'n': 'decimal(9,2)', 'm': 'decimal(9,2)', 's': 'text', 't': 'text', 'b': 'boolean'}"

Row = dict[str, str]


class Grammar:
    """Makes expressions of each type, with no more than `depth` levels."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def choose(self, depth: int, leaves: list[str], forms: list[str]) -> str:
        if depth == 0 or self.rng.random() < 0.15:
            return self.rng.choice(leaves)
        makers: dict[str, Callable[[int], str]] = {"N": self.number, "T": self.text, "B": self.truth}
        return "".join(makers[it](depth - 1) if it in makers else it for it in self.rng.choice(forms))

    def number(self, depth: int) -> str:
        forms = ["N + N", "N - N", "(N - N)", "(N) * 1.5", "3 * N", "-(N)", "length(T)", "coalesce(N, N)",
                 "case when B then N else N end", "case T when T then N when 'pay' then N else N end"]
        return self.choose(depth, ["n", "m", '"n"', "0", "1", "2.5", "100.50"], forms)

    def text(self, depth: int) -> str:
        place, length = self.rng.randint(-4, 4), self.rng.randint(-3, 4)
        forms = ["T || T", "lower(T)", "lower(upper(substr(s, 1, 2)))", f"substr(T, {place}, {length})",
                 f"substr(T, {place})", "coalesce(T, T)", "case when B then T else T end"]
        return self.choose(depth, ["s", "t", "'" + self.rng.choice(WORDS).replace("'", "''") + "'"], forms)

    def truth(self, depth: int) -> str:
        order, negation = self.rng.choice(["=", "!=", "<>", "<", "<=", ">", ">="]), self.rng.choice(["", "not "])
        pattern = self.rng.choice(["p%", "%a%", "_", "b%c", "%_y", "gr__e%", "p.%"])
        forms = [f"N {order} N", f"T {order} T", "B and B", "B or B", "(B or B)", "not B", f"N {negation}between N and N",
                 f"N {negation}in (N, 1, N)", f"T {negation}in ('pay', T)", f"T {negation}like '{pattern}'",
                 "(T) ~ '^p.*[dy]$'", f"(T) is {negation}null", f"n / 4 {order} 0.625"]
        return self.choose(depth, ["b", "true", "false", "n < m", "s = t"], forms)


def write_rows(rng: random.Random, folder: Path) -> None:
    def number() -> str:
        return rng.choice(["0", "1", "2.50", "100.5", "-3", f"{rng.randint(-999, 999) / 100}"])

    rows = [{"id": str(row), "at": "1700000000", "n": number(), "m": number(), "s": rng.choice(WORDS),
             "t": rng.choice(WORDS), "b": rng.choice(["true", "false"])} for row in range(ROWS)]
    with open(folder / "rows.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def by_duckdb(expressions: list[str], folder: Path) -> list[Row]:
    columns = ", ".join(f"{it}::text as c{index}" for index, it in enumerate(expressions))
    rows = f"read_csv('{folder}/rows.csv', header = true, columns = {COLUMNS})"
    duck.run(f"copy (select {columns} from {rows} order by id) to '{folder}/duck.json'")
    lines = (folder / "duck.json").read_text(encoding="utf-8").splitlines()
    return [dict(zip(expressions, json.loads(line).values(), strict=True)) for line in lines]


def by_tidewatch(binary: str, expressions: list[str], folder: Path) -> list[Row]:
    command = [binary, "silence", str(folder / "rows.csv"), "--key", "id", "--time", "at", "--within", "1h"]
    ran = subprocess.run(command + [f"--keep={it}" for it in expressions], capture_output=True, check=False)
    if ran.returncode:
        sys.exit(ran.stderr.decode())
    return [line["event"] for line in sorted(map(json.loads, ran.stdout.splitlines()), key=lambda it: int(it["key"]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    grammar = Grammar(random.Random(args.seed))
    compared = 0
    with tempfile.TemporaryDirectory() as name:
        write_rows(grammar.rng, Path(name))
        for _ in range(0, args.count, PER_RUN):
            makers = grammar.rng.choices([grammar.number, grammar.text, grammar.truth], [1, 1, 3], k=PER_RUN)
            is_number = {f"({make(3)})": make == grammar.number for make in makers}
            expressions = list(is_number)
            rows = zip(by_tidewatch(args.binary, expressions, Path(name)), by_duckdb(expressions, Path(name)), strict=True)
            for index, (ours, theirs) in enumerate(rows):
                for it in expressions:
                    if ours[it] != theirs[it] and not (is_number[it] and Decimal(ours[it]) == Decimal(theirs[it])):
                        sys.exit(f"in row {index}, {it} is {ours[it]!r}, but DuckDB gives {theirs[it]!r}")
            compared += len(expressions)
    print(f"{compared} expressions agree with DuckDB on each of {ROWS} rows")


if __name__ == "__main__":
    main()
