"""A row: sides that take turns at one piece of work, and the targets on their medians."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Protocol

# The settings that each side is given, and each side's median.
Work = dict[str, object]
Medians = dict[str, float]


class Side(Protocol):
    def prepare(self) -> object:
        """Installs or builds it."""

    def sample(self, work: Work) -> tuple[float, str]:
        """Does the work once, and gives the figure and the result."""


class Mismatch(Exception):
    """Two sides did not do the same work."""


@dataclass
class Target:
    """A bound on `side`'s median as a multiple of `peer`'s."""

    peer: str
    at_most: float = 0
    at_least: float = 0
    side: str = "ours"

    def judge(self, medians: Medians) -> tuple[bool, str]:
        """Whether it holds, and the ratio and the bound in words."""
        ratio = medians[self.side] / medians[self.peer]
        if self.at_least:
            holds, words = ratio >= self.at_least, f"{ratio:.2f}x, at least {self.at_least:g}x"
        elif self.at_most < 1:
            holds = ratio <= self.at_most
            found = f"{1 / ratio:.2f}x below" if ratio < 1 else f"{ratio:.2f}x"
            words = f"{found}, at least {1 / self.at_most:g}x below"
        else:
            holds, words = ratio <= self.at_most, f"{ratio:.2f}x, at most {self.at_most:g}x"
        return holds, f"{self.side} / {self.peer}: {words}"


@dataclass
class Limit:
    """A bound on our median itself."""

    at_most: float

    def judge(self, medians: Medians) -> tuple[bool, str]:
        ours = medians["ours"]
        return ours <= self.at_most, f"ours: {figure(ours)}, at most {figure(self.at_most)}"


class Either:
    """Holds when one of its targets does."""

    def __init__(self, *targets: Target) -> None:
        self.targets = targets

    def judge(self, medians: Medians) -> tuple[bool, str]:
        holds, words = zip(*(target.judge(medians) for target in self.targets), strict=True)
        return any(holds), "; or ".join(words)


@dataclass
class Row:
    title: str
    unit: str
    sides: Mapping[str, Side]
    targets: Sequence[Target | Limit | Either]
    work: Work = field(default_factory=dict)
    rounds: int = 9
    # Sides that take so long for one sample that they join only every third round.
    slow: Sequence[str] = ()

    def prepare(self) -> None:
        for side in self.sides.values():
            side.prepare()

    def run(self, name: str, short: bool) -> bool:
        """Measures and prints the row, and says whether every target holds."""
        samples = self.sample(name, max(1, self.rounds // 2 | 1) if short else self.rounds)
        medians = {side: median(figures) for side, figures in samples.items()}
        print(f"{name}: {self.title} ({self.unit})")
        for side, figures in samples.items():
            spread = f"{figure(min(figures))} to {figure(max(figures))}"
            print(f"  {side:<28}{figure(medians[side]):>11}   ({spread})")
        verdicts = [target.judge(medians) for target in self.targets]
        for holds, words in verdicts:
            print(f"  {'ok  ' if holds else 'MISS'} {words}")
        print(flush=True)
        return all(holds for holds, _ in verdicts)

    def sample(self, name: str, rounds: int) -> dict[str, list[float]]:
        samples: dict[str, list[float]] = {side: [] for side in self.sides}
        results: dict[str, str] = {}
        for number in range(rounds):
            order = [side for side in self.sides if side not in self.slow or number % 3 == 0]
            for side in order[:: -1 if number % 2 else 1]:
                value, result = self.sides[side].sample(self.work)
                samples[side].append(value)
                results.setdefault(result, side)
                if len(results) > 1:
                    gave = "; ".join(f"{side} gave {result!r}" for result, side in results.items())
                    raise Mismatch(f"{name}: the results differ: {gave}")
        return samples


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = next((places for places in range(5) if value >= 10 ** (2 - places)), 5)
    return f"{value:,.{decimals}f}"
