"""The durable rows in LangGraph. Called as the Rust sides are: TASK name=value..."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

settings = dict(argument.split("=", 1) for argument in sys.argv[2:])
RUNS, STEPS, FILE = int(settings["runs"]), int(settings["steps"]), settings["file"]
CONFIGS = [
    {"configurable": {"thread_id": f"run-{run}"}, "recursion_limit": STEPS + 10}
    for run in range(RUNS)
]


class Counter(TypedDict):
    count: int


def add_one(state):
    return {"count": state["count"] + 1}


def after(state):
    return "add_one" if state["count"] < STEPS else END


def compiled(saver, node, route):
    graph = StateGraph(Counter).add_node("add_one", node).add_edge(START, "add_one")
    return graph.add_conditional_edges("add_one", route).compile(checkpointer=saver)


def on_threads():
    with SqliteSaver.from_conn_string(FILE) as saver, ThreadPoolExecutor(RUNS) as pool:
        saver.setup()
        graph = compiled(saver, add_one, after)
        clock = time.perf_counter()
        list(
            pool.map(lambda config: graph.invoke({"count": 0}, config, durability="sync"), CONFIGS)
        )
        return time.perf_counter() - clock


async def on_asyncio():
    # LangGraph would hand plain functions to a thread.
    async def node(state):
        return add_one(state)

    async def route(state):
        return after(state)

    async with AsyncSqliteSaver.from_conn_string(FILE) as saver:
        await saver.setup()
        graph = compiled(saver, node, route)
        clock = time.perf_counter()
        await asyncio.gather(
            *(graph.ainvoke({"count": 0}, config, durability="sync") for config in CONFIGS)
        )
        return time.perf_counter() - clock


seconds = asyncio.run(on_asyncio()) if sys.argv[1] == "asyncio" else on_threads()
with SqliteSaver.from_conn_string(FILE) as saver:
    stored = sum(saver.get(config)["channel_values"]["count"] for config in CONFIGS)
print(RUNS * STEPS / seconds, f"{stored} steps")
