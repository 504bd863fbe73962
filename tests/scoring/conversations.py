"""Small recorded conversations, and ways to score them."""

import json
from pathlib import Path

import cachebench
from cachebench.scoring.mining import with_needs
from cachebench.workloads.model import Step, Turn, Workload
from cachebench_agent.conversation import Message, ToolCall
from tests.traces.layouts import Said, Used, chat

CHEATS = "tests.scoring.cheats"
CITIES = ("Lisbon", "Oslo", "Madrid", "Dublin", "Vienna", "Prague")
SOURCE = [
    "def refill_bucket(bucket, elapsed_seconds):",
    "    earned = elapsed_seconds * bucket.refill_rate",
    "    if earned is None: raise BucketStalled(bucket)",
    "    return min(bucket.capacity, bucket.tokens + earned)",
]


def order(number):
    return {"order_id": f"ORD-71{number}4", "city": CITIES[number], "parcel": f"PX{number}93Q", "status": "shipped"}


def support_desk():
    """Six orders are looked up and a file is read. All are used only at the end."""
    steps = [Said("system", "Help the customer."), Said("user", "Look at my orders, please.")]
    steps += [Used("find_order", f"page {number}", json.dumps([order(number)])) for number in range(len(CITIES))]
    listing = "\n".join(f"{row}\t{line}" for row, line in enumerate(SOURCE, 1))
    steps += [Used("read_file", "limits", listing), Said("assistant", "I have them."), Said("user", "List them.")]
    report = [f"Order {order(n)['order_id']} is parcel {order(n)['parcel']}." for n in range(len(CITIES))]
    return [*steps, Said("assistant", "\n".join([*report, *SOURCE[1:]]))]


def replay(steps, strategies, folder=".", **settings):
    """Return each row by the last part of its name."""
    (path := Path(folder, "trace.json")).write_text(json.dumps(chat(steps)))
    usual = {"context_window": 50_000, "results": Path(folder, "results")}
    return rows_of(cachebench.trace(path, strategies=strategies, **usual | settings))


def rows_of(results):
    (cell,) = results.to_dict()["cells"]
    return {row["strategy"].rpartition(":")[2]: row for row in cell["rows"]}


def plugins(*names):
    return ",".join(f"{CHEATS}:{name}" for name in names)


def mined(result, reply, *, request="Go on.", instructions="", said_before="Looking.", **options):
    """A tool gives `result` on the first turn, and the agent writes `reply` on the second."""
    call = Step(Message("assistant", said_before, (ToolCall("1", "fetch", "{}"),)), "script", (result,))
    first = Turn("Have a look.", script=(call, Step(Message("assistant", "Done."), "script")))
    second = Turn(request, script=(Step(Message("assistant", reply), "script"),))
    return with_needs(Workload(instructions, (first, second), ()), **options)
