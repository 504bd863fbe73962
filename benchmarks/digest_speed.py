"""Time what Digest adds to a model call at 1,000 messages, with and without a cut.

Usage: python -m benchmarks.digest_speed   (make bench-strategies runs it too)
"""

import asyncio
import json
import platform
import time
from pathlib import Path
from statistics import median

from agent_framework import AgentSession, ChatContext, ChatResponse, Content, Message

from cachebench.prompts.tokens import get_tokenizer
from cachebench.workloads.filler import Writer
from cachebench_agent import Digest

RESULTS = Path(__file__).parent / "results/digest-speed.json"
MESSAGES = 1_000
TIMED_CALLS = 25


def turn(number: int, writer: Writer) -> list[Message]:
    arguments = {"path": f"/srv/app/module_{number}.py"}
    return [
        Message("assistant", [writer.paragraph(40)]),
        Message("user", [f"Now look at module {number}."]),
        Message("assistant", [Content.from_function_call(f"call{number}", "read", arguments=arguments)]),
        Message("tool", [Content.from_function_result(f"call{number}", result=writer.document(800))]),
    ]


async def milliseconds(digest: Digest, session: AgentSession, history: list[Message]) -> float:
    """Return the CPU time of the middleware and of the strategy that it installs, around a call that takes none."""
    context = ChatContext(None, list(history), {"instructions": "Help."}, session=session)

    async def call() -> None:
        await context.kwargs["compaction_strategy"](context.messages)
        context.result = ChatResponse()

    started = time.process_time()
    await digest.process(context, call)
    return round(1000 * (time.process_time() - started), 2)


async def measure() -> dict:
    writer = Writer("digest speed", get_tokenizer("estimator"))
    history = [message for number in range(MESSAGES // 4 + TIMED_CALLS) for message in turn(number, writer)]
    results: dict = {"messages": MESSAGES, "python": platform.python_version(), "machine": platform.machine()}
    # With free reads nothing pays, so the first is never cut, and the second only on its first call.
    for name, budget in (("never_cut", 10**7), ("after_a_cut", 150_000)):
        digest, session = Digest(budget, read_price=0, write_price=1), AgentSession()
        first, *later = [await milliseconds(digest, session, history[: MESSAGES + 4 * n]) for n in range(TIMED_CALLS)]
        assert digest.counters["cuts_forced"] == (name == "after_a_cut")
        results[name] = {"first_call_ms": first, "median_ms": median(later), "slowest_ms": max(later)}
    return results


if __name__ == "__main__":
    RESULTS.write_text(json.dumps(asyncio.run(measure()), indent=1) + "\n")
    print(RESULTS.read_text())
