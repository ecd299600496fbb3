#!/usr/bin/env python3
"""Generates seeded scenarios, runs them on Apache Flink, and prints them with its outputs as JSON Lines."""

import argparse
import json
import subprocess
import sys
from random import Random

from build import build
from generators import KINDS


def generate(kind: str, seed: int, index: int) -> str:
    # Seeding by name makes a scenario the same whatever the count.
    name = f"{kind}-{seed}-{index}"
    return json.dumps({"id": name, "kind": kind, **KINDS[kind](Random(name))}, separators=(",", ":"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("count", type=int)
    parser.add_argument("seed", type=int)
    args = parser.parse_args()
    scenarios = "".join(generate(args.kind, args.seed, index) + "\n" for index in range(args.count))
    return subprocess.run(["java", "-cp", build(), "Recorder"], input=scenarios, text=True, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
