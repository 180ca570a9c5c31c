"""Every other operation, at its usual size and at ten times that."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from .measure import Side, Work, figure
from .programs import Rust


@dataclass
class Operation:
    """`count` is how often the usual size is repeated in a sample. `{}` in `work` is the size."""

    title: str
    sizes: tuple[int, int]
    count: int
    work: Work = field(default_factory=dict)

    def sample(self, side: Side, size: int) -> float:
        work: Work = {name: str(value).format(size) for name, value in self.work.items()}
        count = max(1, self.count * self.sizes[0] // size)
        return side.sample(work | {"size": size, "count": count})[0]


def loop(turns: int | str, result_bytes: int | str = 2048) -> Work:
    return {"script": f"loop/{turns}", "turns": turns, "bytes": result_bytes}


CHAT: Work = {"script": "chat", "bytes": 512}

OPERATIONS = {
    "regions": Operation("1,000 events, each taken by N regions", (3, 30), 500),
    "offer": Operation("the tools on offer, in a machine of N states", (30, 300), 500_000),
    "parse": Operation("an event of N bytes from JSON", (200, 2000), 50_000),
    "snapshot": Operation("to JSON and back, with N lines of 200 bytes", (100, 1000), 1000),
    "explore": Operation("explore N states", (10_000, 100_000), 5),
    "svg": Operation("SVG of N states", (30, 300), 10),
    "mermaid": Operation("Mermaid of N states", (30, 300), 1000),
    "handle": Operation("N events through a run's handle", (10_000, 100_000), 10),
    "observe": Operation("N events through a handle, with an observer", (10_000, 100_000), 5),
    "queued": Operation("N events, all sent before any is awaited", (10_000, 100_000), 10),
    "keys": Operation("N journalled events, each with a key", (1000, 10_000), 10),
    "actors": Operation("N actor calls in a run", (10_000, 100_000), 5),
    "children": Operation("fan out over N child machines", (1000, 10_000), 10),
    "conversation": Operation("N journalled events, each adding 200 bytes", (200, 2000), 2),
    "resume": Operation("resume a run of N steps from SQLite", (1000, 10_000), 200),
    "replay": Operation("read and verify a run of N steps", (1000, 10_000), 30),
    "inspector": Operation("the inspector's page for N steps of a chat", (300, 3000), 10),
    "service": Operation("start, send to and list N runs in a service", (100, 1000), 10),
    "tools": Operation("a loop of 8 turns with N tools", (13, 128), 200, loop(8)),
    "result": Operation(
        "a loop with one result of N bytes", (100_000, 1_000_000), 100, loop(2, "{}")
    ),
    "loops": Operation("N loops of 8 turns at once", (100, 1000), 5, loop(8)),
    "watch": Operation(
        "N streamed chunks to a run's observer",
        (200, 2000),
        100,
        {"script": "stream/{}/0", "turns": 1},
    ),
    "durable-loop": Operation("a journalled loop of N turns", (20, 200), 30, loop("{}")),
    "durable-agent": Operation("a journalled agent's N turns", (20, 200), 30, loop("{}")),
    "chat": Operation("a chat of N turns through a service", (20, 200), 10, CHAT),
    "compaction": Operation("the same, summarised at 4,000 tokens", (100, 1000), 3, CHAT),
    "reload": Operation("load a chat of N turns from SQLite", (100, 1000), 30, CHAT),
    "follow": Operation("follow a chat of N turns from its start", (100, 1000), 30, CHAT),
    "reconnect": Operation("AG-UI: reconnect to a chat of N turns", (100, 1000), 50, CHAT),
    "ag-ui": Operation("AG-UI: a turn of a chat that has had N", (100, 1000), 50, CHAT),
    "listings": Operation("four operators' listings among N runs", (1000, 10_000), 200),
    "purge": Operation("start, cancel and purge N runs", (100, 1000), 10),
    "inbox": Operation("N events at once through another replica", (100, 1000), 10),
    "explore-tools": Operation("explore a model's calls, to a sum of N", (1000, 10_000), 5),
}


class Wide:
    """Has no peers and no targets. It shows the cost, and whether that grows faster than the job."""

    targets = ()

    def __init__(self, tasks: Iterable[str]) -> None:
        self.sides = {task: Rust("agents", task, binary="wide") for task in tasks}

    def prepare(self) -> None:
        for side in self.sides.values():
            side.prepare()

    def run(self, name: str, short: bool) -> bool:
        print(f"{name}: at the usual size N, and at ten times that (µs of CPU)")
        for task, side in self.sides.items():
            operation = OPERATIONS[task]
            rounds = range(1 if short else 3)
            samples = [[operation.sample(side, size) for size in operation.sizes] for _ in rounds]
            usual, large = map(median, zip(*samples, strict=True))
            sizes = "{:,} and {:,}".format(*operation.sizes)
            figures = f"{figure(usual):>9}{figure(large):>11}{large / usual:6.1f}x"
            print(f"  {task:<15}{operation.title:<46}{sizes:<22}{figures}", flush=True)
        print()
        return True
