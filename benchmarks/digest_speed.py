"""Time what Digest adds to a model call, with and without a cut, and how long it holds up the event loop.

Usage: python -m benchmarks.digest_speed   (make bench-strategies runs it too)
"""

import asyncio
import json
import platform
import random
import time
from collections.abc import Awaitable
from pathlib import Path
from statistics import median

from agent_framework import AgentSession, ChatContext, ChatResponse, Content, Message

from cachebench.prompts.tokens import get_tokenizer
from cachebench.workloads.filler import Writer
from cachebench_agent import Digest

RESULTS = Path(__file__).parent / "results/digest-speed.json"
MESSAGES = 1_000
TIMED_CALLS = 25
BUDGET = 100_000


def turn(number: int, result: str) -> list[Message]:
    arguments = {"path": f"/srv/app/module_{number}.py"}
    return [
        Message("assistant", [f"Module {number - 1} is in order."]),
        Message("user", [f"Now look at module {number}."]),
        Message("assistant", [Content.from_function_call(f"call{number}", "read", arguments=arguments)]),
        Message("tool", [Content.from_function_result(f"call{number}", result=result)]),
    ]


def history_of(messages: int) -> list[Message]:
    """Each result is some 1,500 characters of prose, and ten lines with an id and a path."""
    writer, chance = Writer("digest speed", get_tokenizer("estimator")), random.Random(0)
    prose = [writer.document(375) for _ in range(50)]

    def result(number: int) -> str:
        rows = (f"order {chance.randrange(10**7)} is in src/part_{chance.randrange(999)}.py" for _ in range(10))
        return "\n".join([prose[number % len(prose)], *rows])

    return [message for number in range(messages // 4) for message in turn(number, result(number))]


async def as_middleware(digest: Digest, session: AgentSession, history: list[Message]) -> None:
    """Run the middleware and the strategy that it installs, around a model call that takes no time."""
    context = ChatContext(None, list(history), {"instructions": "Help."}, session=session)

    async def call() -> None:
        await context.kwargs["compaction_strategy"](context.messages)
        context.result = ChatResponse()

    await digest.process(context, call)


async def timed(work: Awaitable) -> dict:
    """Return the CPU time of `work`, and the longest that another task had to wait meanwhile."""
    waits = [0.0]

    async def tick() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            waits.append(time.perf_counter() - before)

    ticking, started = asyncio.create_task(tick()), time.process_time()
    await asyncio.sleep(0)
    await work
    cpu = time.process_time() - started
    await asyncio.sleep(0.002)
    ticking.cancel()
    return {"cpu_ms": round(1000 * cpu, 1), "stall_ms": round(1000 * max(waits), 1)}


async def between_cuts(budget: int, history: list[Message]) -> float:
    # With free reads no cut pays, so only the budget can bring one about, on the first call.
    digest, session = Digest(budget, read_price=0, write_price=1), AgentSession()
    calls = [await timed(as_middleware(digest, session, history[: MESSAGES + 4 * n])) for n in range(TIMED_CALLS)]
    assert digest.counters["cuts_forced"] == (budget == BUDGET)
    return median(call["cpu_ms"] for call in calls[1:])


async def first_cut(history: list[Message], *, as_strategy: bool = False) -> dict:
    """A new Digest has counted nothing yet, so this is the worst case: the first call after a restart."""
    digest = Digest(BUDGET)
    messages = list(history)
    figures = await timed(digest(messages) if as_strategy else as_middleware(digest, AgentSession(), history))
    assert digest.counters or len(messages) > len(history), "nothing was cut"
    return figures


async def measure() -> dict:
    history, chance = history_of(5_000), random.Random(1)
    log = "".join(f"12:00:01 INFO request={chance.randrange(10**9)} GET /api/item/{n} 200\n" for n in range(90_000))
    records = json.dumps([{"id": f"A-{chance.randrange(10**6)}", "count": n % 99, "ok": True} for n in range(112_000)])
    return {
        "python": platform.python_version(),
        "machine": platform.machine(),
        "messages": MESSAGES,
        "never_cut_ms": await between_cuts(10**7, history),
        "after_a_cut_ms": await between_cuts(BUDGET, history),
        "cuts": {
            "5,000 messages": await first_cut(history),
            "One 5 MB result, a log": await first_cut([*history[:8], *turn(9, log)]),
            "One 5 MB result, JSON": await first_cut([*history[:8], *turn(9, records)]),
            "The cut after that result": await first_cut([*turn(9, records), *history[:8]]),
            "2,000 messages, as `compaction_strategy=`": await first_cut(history[:2_000], as_strategy=True),
        },
    }


if __name__ == "__main__":
    RESULTS.write_text(json.dumps(asyncio.run(measure()), indent=1) + "\n")
    print(RESULTS.read_text())
