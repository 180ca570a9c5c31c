"""A PostgreSQL server of the harness's own, on loopback, and the floor of the rows that use it."""

import atexit
import os
import re
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .measure import Side, Work
from .programs import call


@cache
def programs() -> Path:
    """The folder of PostgreSQL's programs, which Debian keeps off PATH."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    if initdb is None:
        sys.exit("PostgreSQL 13 or later is needed for this row, and initdb is not on PATH")
    return Path(initdb).resolve().parent


@cache
def server_url() -> str:
    """Starts the server with its default settings, `fsync` among them. It ends with this process."""
    # /tmp may be in memory, where a sync costs nothing.
    folder, password = Path(tempfile.mkdtemp(dir="/var/tmp")), secrets.token_hex(16)
    atexit.register(shutil.rmtree, folder)
    (folder / "password").write_text(password)
    # The server refuses to run as root.
    as_owner = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []
    if as_owner:
        call("chown", "-R", "nobody", folder)
    options = "--username bench --pwfile password --auth scram-sha-256 --encoding UTF8 --locale C"
    call(*as_owner, programs() / "initdb", "--pgdata", "data", *options.split(), cwd=folder)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    pg_ctl = [*as_owner, str(programs() / "pg_ctl"), "--pgdata", "data", "--log", "log"]
    call(*pg_ctl, "start", "--options", f"-h 127.0.0.1 -p {port} -k ''", cwd=folder)
    atexit.register(call, *pg_ctl, "stop", "--mode", "immediate", cwd=folder)
    return f"postgresql://bench:{password}@127.0.0.1:{port}"


def query(database: str, sql: str) -> str:
    options = ["--no-psqlrc", "--tuples-only", "--dbname", database, "--command", sql]
    return call(programs() / "psql", *options).strip()


@contextmanager
def new_database() -> Iterator[str]:
    """Dropping it makes a checkpoint, so no sample pays for the writes of another."""
    query(f"{server_url()}/postgres", "CREATE DATABASE sample")
    yield f"{server_url()}/sample?sslmode=disable"
    query(f"{server_url()}/postgres", "DROP DATABASE sample WITH (FORCE)")


class OnPostgres:
    """Gives a side the URL of a new `database` for each sample."""

    def __init__(self, side: Side) -> None:
        self.side = side

    def prepare(self) -> None:
        programs()
        self.side.prepare()

    def sample(self, work: Work) -> tuple[float, str]:
        with new_database() as database:
            return self.side.sample(work | {"database": database})


class BareCommits:
    """One small row in one commit for each step, by pgbench, with a connection for each run."""

    def prepare(self) -> None:
        programs()

    def sample(self, work: Work) -> tuple[float, str]:
        database = str(work["database"])
        query(database, "CREATE TABLE steps (run integer, count integer)")
        with tempfile.NamedTemporaryFile("w") as script:
            print("INSERT INTO steps VALUES (:client_id, 1);", file=script, flush=True)
            options = ["--no-vacuum", "--protocol=prepared", f"--file={script.name}"]
            size = [f"--client={work['runs']}", f"--transactions={work['steps']}"]
            report = call(programs() / "pgbench", *options, *size, database)
        rate = re.findall(r"tps = ([\d.]+)", report)[-1]
        return float(rate), f"{query(database, 'SELECT count(*) FROM steps')} steps"
