"""Every row, with its work, its sides and its targets."""

from . import charts
from .builds import ALONE, DEFAULT, SMLANG, STATIG, Check, CleanBuild
from .measure import Either, Row, Target
from .programs import LangGraph, Rust, XState
from .wide import OPERATIONS, Wide

# More events than a branch predictor can learn by heart.
EVENTS = {"events": 1 << 18, "passes": 40}


def model_row(title, task, below_rig, rounds=9, **work):
    sides = {"ours": Rust("agents", task), "rig": Rust("rig", task)}
    sides["bare reqwest"] = Rust("reqwest", task)
    targets = [Target("rig", at_most=1 / below_rig)]
    return Row(title, "µs of CPU a turn", sides, targets, {"turns": 1} | work, rounds)


def durable_row(title, targets, **work):
    sides = {
        "ours": Rust("agents", "durable"),
        "LangGraph, threads": LangGraph("threads"),
        "LangGraph, asyncio": LangGraph("asyncio"),
        "bare commits": Rust("sqlite", "commits"),
    }
    peers = ("LangGraph, threads", "LangGraph, asyncio")
    return Row(title, "steps a second", sides, [*map(targets, peers)], work, slow=peers)


ROWS = {
    "send": Row(
        "4 states, a guard, a counter, random events",
        "ns an event",
        {
            "ours": Rust("send", "flat"),
            "hand-written": Rust("machines", "by-hand"),
            "statig": Rust("machines", "flat"),
            "XState": XState("flat"),
        },
        [Target("hand-written", at_most=1.25)],
        EVENTS,
        rounds=15,
        slow=("XState",),
    ),
    "send-nested": Row(
        "three levels deep, with entry and exit",
        "ns an event",
        {"ours": Rust("send", "nested"), "statig": Rust("machines", "nested")},
        [Target("statig", at_most=1)],
        EVENTS,
        rounds=15,
    ),
    "check": Row(
        "cargo check after an edit: 100 states, 300 arms",
        "seconds of CPU",
        {
            "ours": Check("check-ours", DEFAULT, charts.ours),
            "smlang": Check("check-smlang", SMLANG, charts.smlang),
            "ours without serde": Check("check-plain", ALONE, charts.ours_without_serde),
            "statig": Check("check-statig", STATIG, charts.statig),
            "ours, 1,000 states": Check("check-large", DEFAULT, charts.ours, states=1000),
        },
        [
            Target("smlang", at_most=1),
            Target("statig", at_most=1, side="ours without serde"),
            Target("ours", at_most=12, side="ours, 1,000 states"),
        ],
        rounds=15,
        slow=("ours, 1,000 states",),
    ),
    "decision": model_row(
        "one decision among three events", "decide", 2, script="decide", count=1500
    ),
    "loop": model_row(
        "tool loop, 8 turns, 2 KB results",
        "loop",
        3,
        script="loop/8",
        turns=8,
        bytes=2048,
        count=150,
    ),
    "loop-long": model_row(
        "tool loop, 200 turns, 2 KB results",
        "loop",
        15,
        script="loop/200",
        turns=200,
        bytes=2048,
        count=2,
    ),
    "stream": model_row("200 chunks in a burst", "stream", 8, script="stream/200/0", count=100),
    "stream-paced": model_row(
        "200 chunks, 1 ms apart", "stream", 2, rounds=7, script="stream/200/1000", count=4
    ),
    "heap": Row(
        "100,000 live runs, each waiting for an event",
        "bytes a run",
        {"ours": Rust("agents", "heap", binary="heap"), "XState": XState("heap")},
        [Target("XState", at_most=1 / 2)],
        {"runs": 100_000},
        rounds=3,
    ),
    "durable": durable_row(
        "one run, every step synced",
        # The second is the lower bar only where the disk is the limit.
        lambda peer: Either(Target(peer, at_least=4), Target("bare commits", at_least=0.6)),
        runs=1,
        # Enough for SQLite to reuse its log file, which is slower to sync while it grows.
        steps=4000,
    ),
    "durable-many": durable_row(
        "64 runs at once, every step synced",
        lambda peer: Target(peer, at_least=50),
        runs=64,
        steps=30,
    ),
    "clean-build": Row(
        "cargo build of a small machine, with nothing compiled yet",
        "seconds of CPU",
        {
            "default features": CleanBuild("clean-default", DEFAULT, charts.ours, states=12),
            "no default features": CleanBuild("clean-alone", ALONE, charts.ours, states=12),
        },
        targets=[],
        rounds=1,
    ),
    "wide": Wide(OPERATIONS),
} | {f"wide-{task}": Wide([task]) for task in OPERATIONS}
