"""Every row, with its work, its sides and its targets."""

from collections.abc import Sequence

from . import charts, newcomer
from .builds import ALONE, DEFAULT, SMLANG, STATIG, WITH_MODELS, Check, CleanBuild
from .measure import Either, Limit, Row, Side, Target, Work
from .postgres import BareCommits, OnPostgres
from .programs import Python, Rust, XState
from .wide import OPERATIONS, Wide

# More events than a branch predictor can learn by heart.
EVENTS: Work = {"events": 1 << 18, "passes": 40}
LOOP: Work = {"script": "loop/8", "turns": 8, "bytes": 2048, "count": 150}
LONG_LOOP: Work = {"script": "loop/200", "turns": 200, "bytes": 2048, "count": 2}
CHAT: Work = {"script": "chat", "bytes": 512}
LONG_CHAT: Work = CHAT | {"history": 1000, "chats": 1, "count": 4}

LANGGRAPH = {f"LangGraph, {on}": Python("langgraph/steps.py", on) for on in ("threads", "asyncio")}
DBOS_PYTHON = {f"DBOS, {on}": Python("dbos/workflows.py", on) for on in ("threads", "asyncio")}
DBOS = {"DBOS, Rust": Rust("dbos", "steps"), **DBOS_PYTHON}


def below(peer: str, times: float) -> Target:
    return Target(peer, at_most=1 / times)


def model_row(title: str, task: str, targets: list[Target], work: Work, rounds: int = 9) -> Row:
    # To the peers, a declared agent's work is a tool loop.
    theirs = "loop" if task == "agent" else task
    sides = {"ours": Rust("agents", task), "rig": Rust("rig", theirs)}
    sides["bare reqwest"] = Rust("reqwest", theirs)
    return Row(title, "µs of CPU a turn", sides, targets, {"turns": 1} | work, rounds)


def chat_row(title: str, unit: str, work: Work, rounds: int) -> Row:
    peers = {
        "LangGraph": Python("langgraph/chat.py", "messages"),
        "LangGraph, DeltaChannel": Python("langgraph/chat.py", "delta"),
    }
    sides = {"ours": Rust("agents", "chat"), **peers}
    return Row(title, unit, sides, [below("LangGraph", 10)], work, rounds, slow=[*peers])


def sqlite_row(title: str, targets: Sequence[Target | Either], work: Work) -> Row:
    sides = {"ours": Rust("agents", "durable"), **LANGGRAPH}
    sides["bare commits"] = Rust("sqlite", "commits")
    return Row(title, "steps a second", sides, targets, work, slow=[*LANGGRAPH])


def postgres_row(title: str, targets: Sequence[Target | Either], work: Work) -> Row:
    programs: dict[str, Side] = {"ours": Rust("agents", "postgres"), **DBOS, **LANGGRAPH}
    programs["bare commits"] = BareCommits()
    sides = {name: OnPostgres(program) for name, program in programs.items()}
    slow = [*DBOS_PYTHON, *LANGGRAPH]
    return Row(title, "steps a second", sides, targets, work, rounds=7, slow=slow)


ROWS: dict[str, Row | Wide] = {
    "send": Row(
        "4 states, a guard, a counter, random events",
        "ns an event",
        {
            "ours": Rust("send", "flat"),
            "hand-written": Rust("machines", "by-hand"),
            "statig": Rust("machines", "flat"),
            "XState": XState("flat"),
        },
        [Target("hand-written", at_most=1.25), Target("statig", at_most=1)],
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
            Target("smlang", at_most=0.8),
            Target("statig", at_most=1, side="ours without serde"),
            Target("ours", at_most=12, side="ours, 1,000 states"),
        ],
        rounds=15,
        slow=("ours, 1,000 states",),
    ),
    "decision": model_row(
        "one decision among three events",
        "decide",
        [below("rig", 2.5)],
        {"script": "decide", "count": 1500},
    ),
    "loop": model_row("tool loop, 8 turns, 2 KB results", "loop", [below("rig", 3)], LOOP),
    "loop-long": model_row(
        "tool loop, 200 turns, 2 KB results", "loop", [below("rig", 15)], LONG_LOOP
    ),
    "agent": model_row(
        "a declared agent in a run, 8 turns, 2 KB results", "agent", [below("rig", 6)], LOOP
    ),
    "agent-long": model_row(
        "a declared agent in a run, 200 turns, 2 KB results", "agent", [below("rig", 20)], LONG_LOOP
    ),
    "stream": model_row(
        "200 chunks in a burst",
        "stream",
        [below("rig", 8), Target("bare reqwest", at_most=1.3)],
        {"script": "stream/200/0", "count": 100},
    ),
    "stream-paced": model_row(
        "200 chunks, 1 ms apart",
        "stream",
        [below("rig", 2)],
        {"script": "stream/200/1000", "count": 4},
        rounds=7,
    ),
    "chat": chat_row(
        "a durable chat turn, after 10 others",
        "µs of CPU",
        CHAT | {"history": 10, "chats": 20, "count": 2, "measure": "cpu"},
        rounds=7,
    ),
    "chat-long": chat_row(
        "a durable chat turn, after 1,000 others",
        "µs of CPU",
        LONG_CHAT | {"measure": "cpu"},
        rounds=7,
    ),
    "chat-bytes": chat_row(
        "a durable chat turn, after 1,000 others",
        "bytes written",
        LONG_CHAT | {"measure": "bytes"},
        rounds=1,
    ),
    "heap": Row(
        "100,000 live runs, each waiting for an event",
        "bytes a run",
        {"ours": Rust("agents", "heap", binary="heap"), "XState": XState("heap")},
        [below("XState", 2)],
        {"runs": 100_000},
        rounds=3,
    ),
    "heap-chat": Row(
        "1,000 live chats with a journal, each waiting for its second message",
        "bytes a run, less its messages",
        {"ours": Rust("agents", "chat", binary="heap")},
        [Limit(at_most=2048)],
        CHAT | {"runs": 1000},
        rounds=1,
    ),
    "durable": sqlite_row(
        "one run, every step synced",
        # The second is the lower bar only where the disk is the limit.
        [Either(Target(it, at_least=4), Target("bare commits", at_least=0.6)) for it in LANGGRAPH],
        # Enough for SQLite to reuse its log file, which is slower to sync while it grows.
        {"runs": 1, "steps": 4000},
    ),
    "durable-many": sqlite_row(
        "64 runs at once, every step synced",
        [Target(peer, at_least=50) for peer in LANGGRAPH],
        {"runs": 64, "steps": 30},
    ),
    "postgres": postgres_row(
        "one run on PostgreSQL, every step synced",
        [Either(Target(peer, at_least=3), Target("bare commits", at_least=0.7)) for peer in DBOS],
        {"runs": 1, "steps": 1500, "warm": 50, "pool": 4},
    ),
    "postgres-many": postgres_row(
        "64 runs at once on PostgreSQL, every step synced",
        [Target(peer, at_least=5) for peer in DBOS]
        + [Target(peer, at_least=30) for peer in LANGGRAPH],
        {"runs": 64, "steps": 30, "warm": 3, "pool": 20},
    ),
    **newcomer.ROWS,
    "check-tools": Row(
        "cargo check after an edit: 1,000 states, 3,000 arms",
        "seconds of CPU",
        {
            "100 tools, one approval": Check(
                "check-tools", WITH_MODELS, charts.ours_with_tools, states=1000
            ),
            "no tools": Check("check-large", DEFAULT, charts.ours, states=1000),
        },
        targets=[],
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
    **{f"wide-{task}": Wide([task]) for task in OPERATIONS},
}
