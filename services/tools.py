"""Finds the programs that the tests run, and installs them if it can."""

import fcntl
import os
import shutil
import sys
import tempfile
from pathlib import Path

from common import BUILD, Failure, quietly, require

FOLDER = BUILD / "bin"
CONFLUENT = ["confluent-kafka[avro,json,protobuf]==2.16.2", "grpcio-tools==1.86.1"]
GUIDE = ["duckdb-cli==2.0.1", "ipykernel==7.4.0", "nbclient==0.11.0", "pandas==3.1.1"]


def can_install() -> bool:
    return os.geteuid() == 0 and shutil.which("apt-get") is not None


def install(*packages: str) -> None:
    print("Installing", *packages, file=sys.stderr)
    quietly(["apt-get", "update", "-qq"])
    quietly(["apt-get", "install", "-y", "-qq", *packages], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def _unpack(program: str, *packages: str, data: str | None = None) -> None:
    """Takes one program out of whichever of the packages exist, since installing them would start a server or a daily job.

    A folder of `data` is copied to where the package would put it.
    """
    print("Fetching", Path(program).name, file=sys.stderr)
    quietly(["apt-get", "update", "-qq"])
    with tempfile.TemporaryDirectory() as folder:
        quietly(["apt-get", "download", "|".join(f"?exact-name({package})" for package in packages)], cwd=folder)
        for package in Path(folder).glob("*.deb"):
            quietly(["dpkg", "--extract", package, folder])
        FOLDER.mkdir(parents=True, exist_ok=True)
        if data:
            shutil.copytree(Path(folder, data), Path("/", data), dirs_exist_ok=True)
        shutil.move(Path(folder, program), FOLDER / Path(program).name)


def pgbouncer() -> Path:
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(FOLDER)])
    if not shutil.which("pgbouncer", path=path) and can_install():
        # The names of its libraries differ between Debian's releases.
        install(*(f"?reverse-depends(?exact-name(pgbouncer)) ?name(^{name})" for name in ("libc.?ares", "libevent")))
        _unpack("usr/sbin/pgbouncer", "pgbouncer")
    if not (found := shutil.which("pgbouncer", path=path)):
        raise Failure("the tests need pgbouncer on PATH")
    return Path(found)


def alertmanager() -> Path:
    name, path = "prometheus-alertmanager", os.pathsep.join([os.environ["PATH"], str(FOLDER)])
    # Debian's build reads its templates from there, and no flag moves them.
    data = "usr/share/prometheus/alertmanager"
    if not (shutil.which(name, path=path) and Path("/", data).exists()) and can_install():
        _unpack(f"usr/bin/{name}", name, data=data)
    if not (found := shutil.which(name, path=path) or shutil.which("alertmanager")):
        raise Failure(f"the tests need {name} or alertmanager on PATH")
    return Path(found)


def minio() -> Path:
    """Debian has no package of it."""
    folder = BUILD / "minio"
    if not (found := shutil.which("minio") or shutil.which("minio", path=folder / "bin")):
        print("Fetching MinIO", file=sys.stderr)
        installer = require("micromamba", "it, or put minio on PATH")
        quietly([installer, "create", "-y", "-q", "-p", folder, "-c", "conda-forge", "minio-server"])
    return Path(found or folder / "bin" / "minio")


def mosquitto() -> None:
    """The MQTT broker and its clients."""
    if not shutil.which("mosquitto_sub") and can_install():
        install("mosquitto-clients")
    if not shutil.which("mosquitto") and can_install():
        # The names of its libraries differ between Debian's releases.
        libraries = ("libcjson", "libdlt", "libwebsockets", "libwrap")
        install(*(f"?reverse-depends(?exact-name(mosquitto)) ?name(^{name})" for name in libraries))
        _unpack("usr/sbin/mosquitto", "mosquitto")


def _environment(name: str, packages: list[str]) -> Path:
    """Returns the programs' folder of a Python environment that has the packages."""
    # Its scripts hold this path, so it must outlast any link to the folder.
    folder = (BUILD / name).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # Several tests may be the first to need it.
    with (folder / "installed").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if str(packages) not in stamp.read().splitlines()[-1:]:
            print("Fetching", *packages, file=sys.stderr)
            quietly([sys.executable, "-m", "venv", folder])
            quietly([folder / "bin" / "python", "-m", "pip", "install", "-q", *packages])
            print(packages, file=stamp)
    return folder / "bin"


def confluent_python() -> Path:
    """The Python of an environment that has Confluent's serializers, and `protoc`."""
    return _environment("confluent", CONFLUENT) / "python"


def guide_programs() -> None:
    """Links the programs that the guide has its readers install with pip. The environment's Python stays off PATH."""
    programs = _environment("guide", GUIDE)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in ("duckdb", "jupyter", "jupyter-execute"):
        (FOLDER / name).unlink(missing_ok=True)
        (FOLDER / name).symlink_to(programs / name)


def provide() -> None:
    """Puts them on this process's PATH."""
    os.environ["PATH"] = os.pathsep.join([str(FOLDER), os.environ["PATH"], "/usr/sbin"])
    if not shutil.which("chromedriver") and can_install():
        install("chromium", "chromium-driver")
    if not shutil.which("promtool") and can_install():
        _unpack("usr/bin/promtool", "prometheus", "promtool")
    if not shutil.which("logrotate") and can_install():
        install("libpopt0", "libacl1")
        _unpack("usr/sbin/logrotate", "logrotate")
    if not (shutil.which("socat") and shutil.which("ip")) and can_install():
        install("socat", "iproute2")
    if not shutil.which("faketime") and can_install():
        install("faketime")
    if not (shutil.which("curl") and shutil.which("kcat")) and can_install():
        install("curl", "kcat")
    mosquitto()
    guide_programs()
    confluent_python()
    minio()
    pgbouncer()
    alertmanager()
    needed = ("chromedriver", "promtool", "logrotate", "faketime", "socat", "ip", "curl", "kcat", "mosquitto", "mosquitto_sub")
    if missing := [program for program in needed if not shutil.which(program)]:
        raise Failure(f"the tests need {' and '.join(missing)} on PATH")
