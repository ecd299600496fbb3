"""Servers that stay up between commands, for trying things out."""

import os
from pathlib import Path

import group
import ports
from common import BUILD, HOST, UP, VARIABLE, Failure, read_facts


def up(kafka_port: int, postgres_port: int) -> None:
    if UP.is_symlink() and group.running(UP.resolve()):
        raise Failure("the services are already up: services/run down stops them")
    _forget()
    for name, port in {"kafka": kafka_port, "postgres": postgres_port}.items():
        if port and not ports.is_free(port):
            raise Failure(f"{HOST}:{port} is not free: choose another port with --{name}-port, or 0 for any")
    BUILD.mkdir(parents=True, exist_ok=True)
    with group.removed_on_failure() as folder:
        # Recorded first, so that `down` finds the servers even if we are killed while they start.
        UP.symlink_to(folder)
        group.start_shared(folder, kafka_port, postgres_port, optimise=True)
    kafka, postgres = read_facts(folder / "kafka"), read_facts(folder / "postgres")
    print(f"Kafka            {kafka['address']}")
    print(f"  TLS            {kafka['tls_address']}")
    print(f"  SASL over TLS  {kafka['sasl_address']}, user {kafka['user']}, password {kafka['password']}")
    print(f"PostgreSQL       {postgres['url']}, password {postgres['password']}")
    print(f"CA certificate   {kafka['ca_file']}")
    print(f"Data and logs    {folder}")
    print("services/run down stops them and deletes their data.")


def down() -> None:
    print("Stopped the services." if _forget() else "The services are not up.")


def _forget() -> bool:
    """Removes what `up` recorded, and returns whether any of it was running."""
    if not UP.is_symlink():
        return False
    folder = UP.resolve()
    was_running = bool(group.running(folder))
    group.remove(folder)
    UP.unlink()
    return was_running


def kafka_address() -> str:
    folder = Path(os.environ.get(VARIABLE) or UP).resolve()
    if "kafka" not in group.running(folder):
        raise Failure("Kafka is not up: run services/run up")
    return read_facts(folder / "kafka")["address"]
