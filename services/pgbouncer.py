"""Sets up PgBouncer in transaction mode, in front of the shared PostgreSQL server."""

import os
import shutil
from pathlib import Path

import postgres
import tools
from common import HOST, UP, USER, VARIABLE, read_facts, write_pairs
from ports import free_port
from server import Server


def create(folder: Path) -> Server:
    shared = read_facts(Path(os.environ.get(VARIABLE) or UP) / "postgres")
    server, port = f"host={HOST} port={shared['address'].rpartition(':')[2]}", free_port()
    folder.mkdir(mode=0o700)
    (folder / "users").write_text(f'"{USER}" "{shared["password"]}"\n')
    (folder / "pgbouncer.ini").write_text(f"""
[databases]
{USER} = {server}
by_statement = {server} dbname={USER} pool_mode=statement
dropped = {server}
down = host={HOST} port={free_port()}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 1
""")
    write_pairs(folder / "facts", {"address": f"{HOST}:{port}", "user": USER})
    # The account that runs it may not be able to reach the repository.
    program = shutil.copy(tools.pgbouncer(), folder / "pgbouncer")
    return Server(folder, [program, folder / "pgbouncer.ini"], "process up", cwd=folder, **postgres.unprivileged(folder))
