"""The sides that are programs: how each is installed or built, and how it is called."""

import os
import resource
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path

from .measure import Work

BENCHES = Path(__file__).resolve().parent.parent
TARGET = BENCHES / "target"
XSTATE = BENCHES / "peers/xstate"

# No side gets the user's keys, servers or tracing, and none reaches the mock through a proxy.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("OPENAI_", "LANGCHAIN_", "LANGSMITH_", "OTEL_", "DBOS_", "PG"))
} | {"LANGSMITH_TRACING": "false", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def call(*parts: object, cwd: Path = BENCHES) -> str:
    """What the command prints. If it fails, so does the run, with the command's own message."""
    command = [str(part) for part in parts]
    try:
        done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is needed for this row, and is not on PATH")
    if done.returncode:
        sys.exit(f"{done.stderr}\n`{' '.join(command)}` failed")
    return done.stdout


@cache
def built(package: str, binary: str) -> Path:
    print(f"building {binary}", file=sys.stderr)
    which = ["--package", package, "--bin", binary]
    call("cargo", "build", "--release", *which, "--target-dir", TARGET)
    return TARGET / "release" / binary


@cache
def mock_url() -> str:
    """Starts the mock server, which ends when this process does."""
    # A thousand loops at once need more sockets than the usual soft limit allows.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    program = built("bench-mock", "bench-mock")
    server = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    SERVERS.append(server)
    assert server.stdout
    return f"http://127.0.0.1:{int(server.stdout.readline())}"


# Keeps each server's input open.
SERVERS: list[subprocess.Popen[str]] = []


class Program(ABC):
    """Takes `TASK name=value...`, and prints a figure and a result.

    Work with a `script` is given the mock's `url`, and all work a new `file` on the project's disk.
    """

    def __init__(self, task: str) -> None:
        self.task = task

    @abstractmethod
    def command(self) -> list[object]:
        """Installs or builds it, once, and gives what calls it."""

    def prepare(self) -> None:
        built("bench-mock", "bench-mock")
        self.command()

    def sample(self, work: Work) -> tuple[float, str]:
        with tempfile.TemporaryDirectory(dir=TARGET) as folder:
            work = work | {"file": f"{folder}/runs.db"}
            if "script" in work:
                work["url"] = f"{mock_url()}/{work['script']}"
            line = call(*self.command(), self.task, *(f"{k}={v}" for k, v in work.items()))
        value, result = line.strip().split(" ", 1)
        return float(value), result


class Rust(Program):
    def __init__(self, package: str, task: str, binary: str | None = None) -> None:
        super().__init__(task)
        self.package, self.binary = f"bench-{package}", f"bench-{binary or package}"

    def command(self) -> list[object]:
        return [built(self.package, self.binary)]


class XState(Program):
    def command(self) -> list[object]:
        install_xstate()
        return ["node", "--expose-gc", XSTATE / "main.js"]


class Python(Program):
    def __init__(self, script: str, task: str) -> None:
        super().__init__(task)
        self.script = BENCHES / "peers" / script

    def command(self) -> list[object]:
        return [python_with_peers(), self.script]


@cache
def install_xstate() -> None:
    call("npm", "ci", "--prefer-offline", "--no-audit", "--no-fund", cwd=XSTATE)


@cache
def python_with_peers() -> Path:
    python = TARGET / "venv/bin/python"
    if not python.exists():
        call(sys.executable, "-m", "venv", TARGET / "venv")
    call(python, "-m", "pip", "install", "--requirement", BENCHES / "peers/requirements.txt")
    return python
