"""The rows of durable steps in LangGraph. Called as the Rust sides are: TASK name=value...

With a `database` the saver is PostgreSQL's, on a pool. Otherwise it is SQLite's, on `file`.
"""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

settings = dict(argument.split("=", 1) for argument in sys.argv[2:])
RUNS, STEPS = int(settings["runs"]), int(settings["steps"])
CONFIGS: list[RunnableConfig] = [
    {"configurable": {"thread_id": f"run-{run}"}, "recursion_limit": STEPS + 10}
    for run in range(RUNS)
]


class Counter(TypedDict):
    count: int


def add_one(state: Counter) -> Counter:
    return {"count": state["count"] + 1}


def after(state: Counter) -> str:
    return "add_one" if state["count"] < STEPS else END


def compiled(saver: Any, node: Any, route: Any) -> Any:
    graph = StateGraph(Counter).add_node("add_one", node).add_edge(START, "add_one")
    return graph.add_conditional_edges("add_one", route).compile(checkpointer=saver)


def pool_settings() -> dict[str, Any]:
    """Each connection is set as the saver's own `from_conn_string` sets one."""
    connection = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    size = int(settings["pool"])
    return {"conninfo": settings["database"], "min_size": size, "kwargs": connection, "open": False}


@contextmanager
def blocking_saver() -> Iterator[Any]:
    if "database" in settings:
        with ConnectionPool[Any](**pool_settings()) as pool:
            pool.wait()
            yield PostgresSaver(pool)
    else:
        with SqliteSaver.from_conn_string(settings["file"]) as saver:
            yield saver


@asynccontextmanager
async def async_saver() -> AsyncIterator[Any]:
    if "database" in settings:
        async with AsyncConnectionPool[Any](**pool_settings()) as pool:
            await pool.wait()
            yield AsyncPostgresSaver(pool)
    else:
        async with AsyncSqliteSaver.from_conn_string(settings["file"]) as saver:
            yield saver


def on_threads() -> float:
    with blocking_saver() as saver, ThreadPoolExecutor(RUNS) as pool:
        saver.setup()
        graph = compiled(saver, add_one, after)
        clock = time.perf_counter()
        list(
            pool.map(lambda config: graph.invoke({"count": 0}, config, durability="sync"), CONFIGS)
        )
        return time.perf_counter() - clock


async def on_asyncio() -> float:
    # LangGraph would hand plain functions to a thread.
    async def node(state: Counter) -> Counter:
        return add_one(state)

    async def route(state: Counter) -> str:
        return after(state)

    async with async_saver() as saver:
        await saver.setup()
        graph = compiled(saver, node, route)
        clock = time.perf_counter()
        await asyncio.gather(
            *(graph.ainvoke({"count": 0}, config, durability="sync") for config in CONFIGS)
        )
        return time.perf_counter() - clock


seconds = asyncio.run(on_asyncio()) if sys.argv[1] == "asyncio" else on_threads()
with blocking_saver() as reader:
    stored = sum(reader.get(config)["channel_values"]["count"] for config in CONFIGS)
print(RUNS * STEPS / seconds, f"{stored} steps")
