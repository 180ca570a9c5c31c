"""The PostgreSQL rows in DBOS's Python library. Called as the Rust sides are: TASK name=value..."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS, SetWorkflowID

settings = dict(argument.split("=", 1) for argument in sys.argv[2:])
RUNS, STEPS = int(settings["runs"]), int(settings["steps"])


@DBOS.step()
def add_one(count: int) -> int:
    return count + 1


@DBOS.workflow()
def counter(steps: int) -> int:
    count = 0
    while count < steps:
        count = add_one(count)
    return count


@DBOS.step()
async def add_one_async(count: int) -> int:
    return count + 1


@DBOS.workflow()
async def counter_async(steps: int) -> int:
    count = 0
    while count < steps:
        count = await add_one_async(count)
    return count


async def on_threads(name: str, steps: int) -> None:
    def count(run: int) -> None:
        with SetWorkflowID(f"{name}-{run}"):
            counter(steps)

    with ThreadPoolExecutor(RUNS) as pool:
        list(pool.map(count, range(RUNS)))


async def on_asyncio(name: str, steps: int) -> None:
    async def count(run: int) -> None:
        with SetWorkflowID(f"{name}-{run}"):
            await counter_async(steps)

    await asyncio.gather(*map(count, range(RUNS)))


async def main() -> None:
    count_all = on_asyncio if sys.argv[1] == "asyncio" else on_threads
    await count_all("warm", int(settings["warm"]))
    clock = time.perf_counter()
    await count_all("run", STEPS)
    seconds = time.perf_counter() - clock
    stored = [len(await DBOS.list_workflow_steps_async(f"run-{run}")) for run in range(RUNS)]
    print(RUNS * STEPS / seconds, f"{sum(stored)} steps")


DBOS(
    config={
        "name": "bench",
        "system_database_url": settings["database"],
        "sys_db_pool_size": int(settings["pool"]),
        # Otherwise each use of a connection begins with a round trip to test it.
        "db_engine_kwargs": {"pool_pre_ping": False},
        "log_level": "ERROR",
    }
)
DBOS.launch()
asyncio.run(main())
DBOS.destroy()
