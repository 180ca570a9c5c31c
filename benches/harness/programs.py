"""The sides that are programs: how each is installed or built, and how it is called."""

import os
import resource
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
TARGET = BENCHES / "target"
XSTATE = BENCHES / "peers/xstate"
LANGGRAPH = BENCHES / "peers/langgraph"

# No side gets the user's keys, servers or tracing, and none reaches the mock through a proxy.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("OPENAI_", "LANGCHAIN_", "LANGSMITH_", "OTEL_"))
} | {"LANGSMITH_TRACING": "false", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def call(*command, cwd=BENCHES):
    """What the command prints. If it fails, so does the run, with the command's own message."""
    command = [str(part) for part in command]
    try:
        done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    except FileNotFoundError:
        sys.exit(f"{command[0]} is needed for this row, and is not on PATH")
    if done.returncode:
        sys.exit(f"{done.stderr}\n`{' '.join(command)}` failed")
    return done.stdout


@cache
def built(package, binary):
    print(f"building {binary}", file=sys.stderr)
    which = ["--package", package, "--bin", binary]
    call("cargo", "build", "--release", *which, "--target-dir", TARGET)
    return TARGET / "release" / binary


@cache
def mock_url():
    """Starts the mock server, which ends when this process does."""
    # A thousand loops at once need more sockets than the usual soft limit allows.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    program = built("bench-mock", "bench-mock")
    server = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    SERVERS.append(server)
    return f"http://127.0.0.1:{int(server.stdout.readline())}"


# Keeps each server's input open.
SERVERS = []


class Program:
    """Takes `TASK name=value...`, and prints a figure and a result.

    Work with a `script` is given the mock's `url`, and all work a new `file` on the project's disk.
    """

    def __init__(self, task):
        self.task = task

    def prepare(self):
        self.command()

    def sample(self, work):
        with tempfile.TemporaryDirectory(dir=TARGET) as folder:
            work = work | {"file": f"{folder}/runs.db"}
            if "script" in work:
                work["url"] = f"{mock_url()}/{work['script']}"
            line = call(*self.command(), self.task, *(f"{k}={v}" for k, v in work.items()))
        value, result = line.strip().split(" ", 1)
        return float(value), result


class Rust(Program):
    def __init__(self, package, task, binary=None):
        super().__init__(task)
        self.package, self.binary = f"bench-{package}", f"bench-{binary or package}"

    def command(self):
        built("bench-mock", "bench-mock")
        return [built(self.package, self.binary)]


class XState(Program):
    @staticmethod
    @cache
    def command():
        call("npm", "ci", "--prefer-offline", "--no-audit", "--no-fund", cwd=XSTATE)
        return ["node", "--expose-gc", XSTATE / "main.js"]


class LangGraph(Program):
    @staticmethod
    @cache
    def command():
        python = TARGET / "venv/bin/python"
        if not python.exists():
            call(sys.executable, "-m", "venv", TARGET / "venv")
        call(python, "-m", "pip", "install", "--requirement", LANGGRAPH / "requirements.txt")
        return [python, LANGGRAPH / "main.py"]
