"""What a newcomer waits for: the README's two commands, and the first build of a small agent."""

import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .builds import LIBRARY
from .measure import Limit, Row, Target, Work
from .programs import BENCHES, ENVIRONMENT, TARGET, call, mock_url

RELEASE = "4aace06"
TOKIO = 'tokio = { version = "1", features = ["macros", "rt-multi-thread"] }'
RIG = """rig-agent = "=0.44.0"
rig-core = { version = "=0.44.0", features = ["reqwest"] }"""


@dataclass
class Command:
    """A cargo command that has passed."""

    seconds: float
    output: str
    log: str

    @property
    def crates(self) -> int:
        return len(re.findall(r"^ +Compiling ", self.log, re.MULTILINE))

    @property
    def tests(self) -> int:
        return sum(map(int, re.findall(r"^test result: ok\. (\d+)", self.output, re.MULTILINE)))


def cargo(*words: str, cwd: Path) -> Command:
    """Runs it with none of the user's settings for cargo's builds, such as a shared target folder."""
    is_build_setting = re.compile(
        r"CARGO_(BUILD|INCREMENTAL|PROFILE|TARGET|TERM)|RUSTC_WRAPPER"
    ).match
    environment = {name: it for name, it in ENVIRONMENT.items() if not is_build_setting(name)}
    before = os.times()
    done = subprocess.run(
        ["cargo", *words], cwd=cwd, env=environment, capture_output=True, text=True
    )
    after = os.times()
    if done.returncode:
        sys.exit(f"{done.stdout[-5000:]}{done.stderr[-5000:]}\n`cargo {words[0]}` failed in {cwd}")
    seconds = after.children_user + after.children_system
    return Command(
        seconds - before.children_user - before.children_system, done.stdout, done.stderr
    )


@cache
def checkout(commit: str) -> Path:
    """A new copy of the commit, with its dependencies downloaded and nothing built."""
    # Outside this project, so that cargo finds no other workspace above it.
    FOLDERS.append(tempfile.TemporaryDirectory())
    folder = Path(FOLDERS[-1].name)
    archive = subprocess.check_output(["git", "archive", commit], cwd=BENCHES.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    call("cargo", "fetch", "--locked", cwd=folder)
    return folder


# Keeps each copy until the process ends.
FOLDERS: list[tempfile.TemporaryDirectory[str]] = []


@cache
def first_example(commit: str) -> Command:
    return cargo("run", "--example", "writer", cwd=checkout(commit))


@cache
def whole_test(commit: str) -> Command:
    """`cargo test` after the first example, all of whose build it needs too."""
    first = first_example(commit)
    test = cargo("test", cwd=checkout(commit))
    return Command(first.seconds + test.seconds, test.output, test.log)


@dataclass
class Readme:
    """One figure of one of the README's commands, each of which is run once for each commit."""

    commit: str

    def prepare(self) -> None:
        checkout(self.commit)

    def sample(self, work: Work) -> tuple[float, str]:
        command = whole_test if work["command"] == "test" else first_example
        figure = getattr(command(self.commit), str(work["figure"]))
        return figure, first_example(self.commit).output


@dataclass
class FirstAgent:
    """`cargo build` of first-agent/NAME.rs in a new crate, which then talks to the mock."""

    name: str
    dependencies: str

    @property
    def folder(self) -> Path:
        return TARGET / "crates" / f"first-{self.name}"

    def prepare(self) -> None:
        mock_url()
        (self.folder / "src").mkdir(parents=True, exist_ok=True)
        (self.folder / "Cargo.toml").write_text(
            f'[workspace]\n[package]\nname = "first-agent"\nedition = "2024"\n'
            f"[dependencies]\n{self.dependencies}\n{TOKIO}\n"
            # Cargo builds a registry's crates so, and ours are here by path.
            '[profile.dev.package."*"]\nincremental = false\n'
        )
        shutil.copy(BENCHES / f"first-agent/{self.name}.rs", self.folder / "src/main.rs")
        # For the versions that it pins.
        shutil.copy(BENCHES / "Cargo.lock", self.folder)
        call("cargo", "fetch", cwd=self.folder)

    def sample(self, work: Work) -> tuple[float, str]:
        with tempfile.TemporaryDirectory(dir=TARGET) as empty:
            build = cargo("build", "--target-dir", empty, cwd=self.folder)
            return build.seconds, call(f"{empty}/debug/first-agent", f"{mock_url()}/loop/3")


def readme_row(title: str, unit: str, target: Target | Limit, command: str, figure: str) -> Row:
    sides = {"ours": Readme("HEAD"), "release": Readme(RELEASE)}
    return Row(title, unit, sides, [target], {"command": command, "figure": figure}, rounds=1)


EXAMPLE, TEST = "cargo run --example writer, from cold", "cargo test, from cold"
CPU = "seconds of CPU"
ROWS = {
    "example-crates": readme_row(EXAMPLE, "crates", Limit(at_most=140), "example", "crates"),
    "example": readme_row(EXAMPLE, CPU, Target("release", at_most=1 / 3), "example", "seconds"),
    "test": readme_row(TEST, CPU, Target("release", at_most=1 / 2), "test", "seconds"),
    "test-count": readme_row(TEST, "tests passed", Target("release", at_least=1), "test", "tests"),
    "agent-build": Row(
        "cargo build of a small agent with default features, from cold",
        CPU,
        {"ours": FirstAgent("ours", f"agent-core.path = {LIBRARY}"), "rig": FirstAgent("rig", RIG)},
        [Target("rig", at_most=1 / 2)],
        rounds=1,
    ),
}
