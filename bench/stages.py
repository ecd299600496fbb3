#!/usr/bin/env python3
"""Counts the instructions for an event in each stage of the monitor and of the floor, under valgrind's callgrind."""
import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import programs
from measure import Command, empty
from workload import LEAN, RULE, check, generate, lines_of

# Each stage's entry functions, as patterns for their names: ours, and the floor's. A stage has all that they call, but
# for what is within another stage's entry. An entry must not be inlined.
STAGES: dict[str, tuple[list[str], list[str]]] = {
    "first pass": ([r"prescan::scan::Scan::work"], [r"read::scan"]),
    "decode": ([r"SourceTask<.*::step"], [r"Parser::parse"]),
    "exchange": ([r"RouterTask<.*::step"], [r"Store::hold"]),
    "order": ([r"ReorderBuffer<"], [r"Store::release"]),
    "keyed loop": ([r"OperatorTask<.*::step"], [r"Store::advance"]),
    "checkpoints": ([r"OperatorTask<.*::snapshot", r"state::store::save::"], [r"Store::save"]),
    "output": ([r"StagingTask<.*::step", r"StagingTask<.*::snapshot"], [r"floor::write"]),
}
OTHER = "other"
# So few that timers fire in a short log.
ORDERS_A_SECOND = 100
# Callgrind counts a function apart for each chain of callers up to this long, which must reach the stage's entry.
CALLERS = 60


def costs_by_chain(profile: Path) -> Counter[str]:
    """The instructions in each function itself. Its name is followed by those of its callers, each after a `'`."""
    names: dict[str, str] = {}
    costs: Counter[str] = Counter()
    chain, is_call = "", False
    with profile.open() as lines:
        for line in lines:
            if named := re.match(r"(c?)fn=\((\d+)\) ?(.*)", line):
                name = names.setdefault(named[2], named[3])
                chain = chain if named[1] else name
            elif line[0] in "0123456789+-*" and not is_call:
                costs[chain] += sum(map(int, line.split()[1:]))
            # The line after this one has what the callee cost.
            is_call = line.startswith("calls=")
    return costs


def by_stage(costs: Counter[str], entries: dict[str, list[str]]) -> Counter[str]:
    patterns = {re.compile(pattern): stage for stage, its_entries in entries.items() for pattern in its_entries}
    functions = {function for chain in costs for function in chain.split("'")}
    if missing := [pattern.pattern for pattern in patterns if not any(map(pattern.search, functions))]:
        sys.exit(f"No function that ran matches {' or '.join(missing)}. It is renamed or inlined: see STAGES in {__file__}.")
    stage_of = {function: stage for function in functions for pattern, stage in patterns.items() if pattern.search(function)}
    stages: Counter[str] = Counter()
    for chain, cost in costs.items():
        stages[next((stage_of[function] for function in chain.split("'") if function in stage_of), OTHER)] += cost
    return stages


def profiled(command: Command, out: Path) -> Counter[str]:
    empty(out)
    options = [f"--callgrind-out-file={out / 'profile'}", f"--separate-callers={CALLERS}", "--dump-line=no", "--fair-sched=yes"]
    subprocess.run(["valgrind", "-q", "--tool=callgrind", *options, *command], stdout=subprocess.DEVNULL, check=True)
    return costs_by_chain(out / "profile")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=300_000, help="an even number from 1000 (default: %(default)s)")
    parser.add_argument("--monitor", type=Path, help="a build of the benchmark `monitor`, in place of a new one")
    args = parser.parse_args()
    if args.orders < 1000 or args.orders % 2:
        parser.error("--orders must be an even number from 1000")
    if not shutil.which("valgrind"):
        sys.exit("It needs valgrind.")
    packages = ["-p", "tidewatch-monitor", "-p", "tidewatch"]
    monitor = args.monitor or programs.build("--profile", "fast", *packages, "--bench", "monitor")["monitor"]
    floor = programs.floor()
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "orders"), Path(scratch, "out")
        truth = generate(data, args.orders, rate=ORDERS_A_SECOND)
        inputs, lines = sorted(data.iterdir()), out / "out.jsonl"
        ours: Command = [monitor, "deadline", *inputs, *RULE, *LEAN, "--workers", "2", "--output", lines]
        commands: list[Command] = [[*ours, "--state", out / "state"], [floor, out, "0", *inputs]]
        sides = []
        for side, command in enumerate(commands):
            sides.append(by_stage(profiled(command, out), {stage: entries[side] for stage, entries in STAGES.items()}))
            check(lines_of([lines]), truth)
    print(f"Instructions for each of {truth['events']:,} events. The floor formats its lines in its keyed loop.")
    print("Both take a checkpoint each second, which under valgrind is far more often for each event than usual.")
    print("\n| Stage | Tidewatch | The floor |\n|---|---|---|")
    for stage in [*STAGES, OTHER, "total"]:
        cells = (f"{(side.total() if stage == 'total' else side[stage]) / truth['events']:,.0f}" for side in sides)
        print(f"| {stage} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
