"""Finds the programs that the tests run, and installs them if it can."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from common import BUILD, Failure, quietly, require

FOLDER = BUILD / "bin"


def can_install() -> bool:
    return os.geteuid() == 0 and shutil.which("apt-get") is not None


def install(*packages: str) -> None:
    print("Installing", *packages, file=sys.stderr)
    quietly(["apt-get", "update", "-qq"])
    quietly(["apt-get", "install", "-y", "-qq", *packages], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def _unpack_promtool() -> None:
    """Installing its package would also start a server on every interface."""
    print("Fetching promtool", file=sys.stderr)
    quietly(["apt-get", "update", "-qq"])
    with tempfile.TemporaryDirectory() as folder:
        quietly(["apt-get", "download", "?exact-name(prometheus)|?exact-name(promtool)"], cwd=folder)
        for package in Path(folder).glob("*.deb"):
            quietly(["dpkg", "--extract", package, folder])
        FOLDER.mkdir(parents=True, exist_ok=True)
        shutil.move(Path(folder, "usr/bin/promtool"), FOLDER)


def minio() -> Path:
    """Debian has no package of it."""
    folder = BUILD / "minio"
    if not (found := shutil.which("minio") or shutil.which("minio", path=folder / "bin")):
        print("Fetching MinIO", file=sys.stderr)
        installer = require("micromamba", "it, or put minio on PATH")
        quietly([installer, "create", "-y", "-q", "-p", folder, "-c", "conda-forge", "minio-server"])
    return Path(found or folder / "bin" / "minio")


def provide() -> None:
    """Puts them on this process's PATH."""
    os.environ["PATH"] += f"{os.pathsep}{FOLDER}"
    if not shutil.which("chromedriver") and can_install():
        install("chromium", "chromium-driver")
    if not shutil.which("promtool") and can_install():
        _unpack_promtool()
    if not (shutil.which("socat") and shutil.which("ip")) and can_install():
        install("socat", "iproute2")
    minio()
    if missing := [program for program in ("chromedriver", "promtool", "socat", "ip") if not shutil.which(program)]:
        raise Failure(f"the tests need {' and '.join(missing)} on PATH")
