"""The sides that are crates to compile. They are written under target/crates."""

import json
import resource
import shutil
import sys
import tempfile

from . import charts
from .measure import Mismatch
from .programs import BENCHES, TARGET, call

LIBRARY = json.dumps(str(BENCHES.parent / "agent-core"))
ALONE = f"agent-core = {{ path = {LIBRARY}, default-features = false }}"
# The default features, in a form that lets the walk be built without them.
DEFAULT = f'{ALONE}\n[features]\ndefault = ["agent-core/default"]'
WITH_MODELS = f"agent-core = {{ path = {LIBRARY} }}"
STATIG = 'statig = "=0.4.1"'
SMLANG = 'smlang = "=0.8.0"'


def cpu_seconds(*command, cwd):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    call(*command, cwd=cwd)
    return used() - before


class Crate:
    """A user's crate with one machine and one dependency."""

    def __init__(self, name, dependency, language, states=100):
        self.name, self.dependency, self.language, self.states = name, dependency, language, states
        self.folder = TARGET / "crates" / name
        self.edits = 0

    def create(self):
        (self.folder / "src").mkdir(parents=True, exist_ok=True)
        (self.folder / "Cargo.toml").write_text(
            f'[workspace]\n[package]\nname = "{self.name}"\nedition = "2024"\n'
            f"[dependencies]\n{self.dependency}\n"
        )
        # For the versions that it pins.
        shutil.copy(BENCHES / "Cargo.lock", self.folder)
        return self.edit()

    def edit(self):
        self.edits += 1
        rows = charts.chart(self.states, self.edits)
        (self.folder / "src/main.rs").write_text(self.language(rows))
        return rows


class Check(Crate):
    """`cargo check` after an edit that gives one arm another target."""

    def prepare(self):
        print(f"building {self.name}", file=sys.stderr)
        expected = charts.walk(self.create())
        walk = ["cargo", "run", "--no-default-features", "--target-dir", TARGET]
        if (result := call(*walk, cwd=self.folder).strip()) != expected:
            raise Mismatch(f"{self.name} ended at {result}, and its chart ends at {expected}")
        self.sample({})

    def sample(self, work):
        self.edit()
        return cpu_seconds("cargo", "check", "--target-dir", TARGET, cwd=self.folder), "checked"


class CleanBuild(Crate):
    """`cargo build` with nothing compiled yet."""

    def prepare(self):
        self.create()
        call("cargo", "fetch", cwd=self.folder)

    def sample(self, work):
        with tempfile.TemporaryDirectory(dir=TARGET) as empty:
            folders = ["--target-dir", empty, "--config", f"build.build-dir={json.dumps(empty)}"]
            seconds = cpu_seconds("cargo", "build", *folders, cwd=self.folder)
            return seconds, call(f"{empty}/debug/{self.name}")
