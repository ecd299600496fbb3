"""Fetches Flink and Kafka Streams, and compiles their jobs with javac's lints as errors."""
import functools
import subprocess
import sys
import zipfile
from pathlib import Path

from measure import Command
from workload import CACHE, HERE

FLINK = "apache-flink-libraries==2.3.0"
CLASSPATH_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
HEAP = ["-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-Xms8g", "-Xmx8g", "-Xmn5g"]
SMALL_HEAP = ["-XX:+UseParallelGC", "-Xmx2g"]
QUICK_START = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def _compile(name: str, *jars: str) -> str:
    CACHE.mkdir(exist_ok=True)
    listing, classes = CACHE / f"{name}.txt", CACHE / name
    maven: Command = ["mvn", "-B", "-q", "-f", HERE / name / "pom.xml", CLASSPATH_GOAL, f"-Dmdep.outputFile={listing}"]
    # Even when quiet it writes colour codes, which would land in the table.
    subprocess.run(maven, stdout=sys.stderr, check=True)
    path = ":".join([*jars, listing.read_text()])
    lints = ["-Xlint:all,-path,-serial,-classfile", "-Werror", "-proc:none"]
    subprocess.run(["javac", *lints, "-cp", path, "-d", classes, *sorted((HERE / name).glob("*.java"))], check=True)
    # The JVM archives classes only from jars.
    subprocess.run(["jar", "cf", f"{classes}.jar", "-C", classes, "."], check=True)
    return f"{classes}.jar:{path}"


@functools.cache
def flink_classpath() -> str:
    """Flink's own distribution is on PyPI, and not on Maven Central."""
    lib = CACHE / "pyflink/lib"
    if not lib.is_dir():
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", CACHE, FLINK], check=True)
        zipfile.ZipFile(next(CACHE.glob("apache_flink*.whl"))).extractall(CACHE)
    return _compile("flink", f"{lib}/*")


@functools.cache
def streams_classpath() -> str:
    return _compile("streams")


def flink(flags: list[str], *arguments: str | Path) -> Command:
    return ["java", *flags, "-cp", flink_classpath(), *arguments]


def streams(*arguments: str | Path) -> Command:
    return ["java", *HEAP, "-cp", streams_classpath(), *arguments]
