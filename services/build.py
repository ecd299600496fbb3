"""Fetches Kafka and compiles the Java client, with javac's lints as errors."""

import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

from common import BUILD, HERE, quietly, require

CLASSPATH_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
# Kafka's jars name annotations and jars that they don't ship.
LINTS = "-Xlint:all,-classfile,-path"
JDK = "a JDK, 17 or later (Debian: default-jdk-headless)"
KAFKA = "4.4.0"
# From 4.3 on, a broker takes a partition with no leader for a deleted one, and writes no transaction marker to it.
# A restart after a kill can then leave any client's transaction open for ever.
KAFKA_TO_KILL = "4.2.2"


def classpath(version: str = KAFKA) -> str:
    """Returns the class path of the broker and of `Client`, building only if something has changed."""
    pom, sources = HERE / "pom.xml", sorted((HERE / "java").glob("*.java"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in [pom, *sources])).hexdigest()
    folder = BUILD / f"kafka-{version}"
    listing, classes, stamp = folder / "classpath.txt", folder / "classes", folder / "stamp"
    folder.mkdir(parents=True, exist_ok=True)
    # Tests start their private brokers at the same time.
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        fresh = stamp.exists() and stamp.read_text() == digest
        if not (fresh and all(Path(jar).exists() for jar in listing.read_text().split(os.pathsep))):
            print(f"Fetching Kafka {version} and compiling its client", file=sys.stderr)
            stamp.unlink(missing_ok=True)
            properties = [f"-Dkafka.version={version}", f"-Dmdep.outputFile={listing}"]
            quietly([require("mvn", "Maven"), "-B", "-q", "-f", pom, CLASSPATH_GOAL, *properties])
            shutil.rmtree(classes, ignore_errors=True)
            quietly([require("javac", JDK), LINTS, "-Werror", "-proc:none", "-cp", listing.read_text(), "-d", classes, *sources])
            stamp.write_text(digest)
        return f"{classes}{os.pathsep}{listing.read_text()}"


def java(*options: str, optimise: bool = False, version: str = KAFKA) -> list[str]:
    """Returns the command that runs a class. It starts sooner, and runs slower, without `optimise`."""
    quick = [] if optimise else ["-XX:TieredStopAtLevel=1"]
    # A killed JVM would leave its file of performance data behind.
    flags = ["-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"]
    return [require("java", JDK), *quick, *flags, *options, "-cp", classpath(version)]
