#!/usr/bin/env python3
"""Fetches Flink and compiles the Java recorder, with javac's lints as errors."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "target" / "recorder"
CLASSPATH_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
# Flink's functions are Serializable but never stored here, and its jars name annotations and jars that they don't ship.
LINTS = "-Xlint:all,-serial,-classfile,-path"


def flink_classpath() -> str:
    listing = BUILD / "classpath.txt"
    # Standard output is kept for the recording.
    command = ["mvn", "-B", "-q", "-f", str(HERE / "pom.xml"), CLASSPATH_GOAL, f"-Dmdep.outputFile={listing}"]
    subprocess.run(command, stdout=sys.stderr, check=True)
    return listing.read_text().strip()


def build() -> str:
    """Returns the class path that runs `Recorder`."""
    flink = flink_classpath()
    classes = BUILD / "classes"
    shutil.rmtree(classes, ignore_errors=True)
    sources = sorted((HERE / "java").glob("*.java"))
    subprocess.run(["javac", LINTS, "-Werror", "-proc:none", "-cp", flink, "-d", classes, *sources], check=True)
    return f"{classes}{os.pathsep}{flink}"


if __name__ == "__main__":
    build()
