"""Sets up MinIO, a server of S3's protocol, with one bucket."""

import os
import secrets
from pathlib import Path

import tools
from common import HOST, USER, write_pairs
from ports import free_port
from server import Server


def create(folder: Path) -> Server:
    address, password = f"{HOST}:{free_port()}", secrets.token_hex(16)
    folder.mkdir(mode=0o700)
    (folder / "data" / USER).mkdir(parents=True)
    write_pairs(folder / "facts", {"address": address, "bucket": USER, "user": USER, "password": password})
    # It would otherwise look for updates, and serve a console on every interface.
    settings = {"ROOT_USER": USER, "ROOT_PASSWORD": password, "UPDATE": "off", "BROWSER": "off"}
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)} | {f"MINIO_{name}": it for name, it in settings.items()}
    return Server(folder, [tools.minio(), "server", folder / "data", "--address", address], "API: http", env=environment)
