"""The chat rows in LangGraph. Called as the Rust sides are: TASK name=value...

The task `messages` keeps the chat in `MessagesState`, and `delta` in a `DeltaChannel`, which is in
beta. The texts are those of `work/src/chat.rs`: the mock's answers differ if they are not.
"""

import sys
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import SecretStr

settings = dict(argument.split("=", 1) for argument in sys.argv[2:])
CHATS, HISTORY, COUNT = (int(settings[name]) for name in ("chats", "history", "count"))
CONFIGS: list[RunnableConfig] = [
    {"configurable": {"thread_id": f"chat-{chat}"}} for chat in range(CHATS)
]

SYSTEM = SystemMessage("You are a strict editor. Read what you need, then give your verdict.")
QUESTION = (
    'Is this blurb ready? "Ledger closes your books in an afternoon: it matches payments to '
    'invoices, flags what is missing, and writes the report."'
)
VERDICT = "Not yet: say who it is for, and cut the last clause."
LINE = 'The "quarterly" report lists each invoice, who paid it, and on what day.\n'
PROSE = "".join(islice(cycle(LINE), int(settings["bytes"])))


class DeltaState(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)]


def page(number: int) -> str:
    return f"Page {number}\n{PROSE}"


@tool
def read_page(number: int) -> str:
    """Reads one page of the report."""
    return page(number)


def earlier_turn(number: int) -> list[AnyMessage]:
    call = {"id": f"call_{number:024}", "name": "read_page", "args": {"number": number}}
    return [
        HumanMessage(QUESTION),
        AIMessage("", tool_calls=[call]),
        ToolMessage(page(number), tool_call_id=call["id"]),
        AIMessage(VERDICT),
    ]


def compiled(saver: SqliteSaver) -> Any:
    server = ChatOpenAI(model="mock", base_url=settings["url"], api_key=SecretStr("none"))
    model = server.bind_tools([read_page])

    def speak(state: Any) -> Any:
        return {"messages": [model.invoke([SYSTEM, *state["messages"]])]}

    schema: Any = DeltaState if sys.argv[1] == "delta" else MessagesState
    graph = StateGraph(schema).add_node("model", speak).add_node("tools", ToolNode([read_page]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return graph.add_edge("tools", "model").compile(checkpointer=saver)


def used() -> float:
    """The microseconds of CPU, or the bytes that this process has sent to the disk."""
    if settings["measure"] == "cpu":
        return time.process_time() * 1e6
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["write_bytes"])


def take_turns(graph: Any) -> None:
    for config in CONFIGS:
        graph.invoke({"messages": [HumanMessage(QUESTION)]}, config, durability="sync")


with SqliteSaver.from_conn_string(settings["file"]) as saver:
    graph = compiled(saver)
    for config in CONFIGS:
        earlier = [message for turn in range(HISTORY - 1) for message in earlier_turn(turn)]
        graph.update_state(config, {"messages": earlier}, as_node="model")
    take_turns(graph)
    before = used()
    for _ in range(COUNT):
        take_turns(graph)
    each = (used() - before) / (CHATS * COUNT)

with SqliteSaver.from_conn_string(settings["file"]) as saver:
    graph = compiled(saver)
    chats = [graph.get_state(config).values["messages"] for config in CONFIGS]
print(each, f"{sum(map(len, chats))} stored, the last: {chats[-1][-1].text}")
