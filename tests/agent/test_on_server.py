"""Digest and Recorder on the providers' own clients, against the strict sim-server."""

import asyncio
import random

import pytest
from agent_framework import Agent, AgentSession, FunctionTool
from agent_framework.anthropic import AnthropicClient
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from cachebench_agent import Digest
from tests.agent.scripted import prose

BUDGET = 4_000
# Each model's client and options. Claude binds its thinking to the history, and GPT its reasoning to its calls.
ROUTES = {
    "claude-sonnet-5-5": (AnthropicClient, {"cache_control": {"type": "ephemeral"}}),
    "gpt-5.6-luna": (OpenAIChatClient, {"store": False}),
    "gpt-5.4-mini": (OpenAIChatCompletionClient, {}),
}


def talk(model, middleware, sizes, *, stream=False, **options):
    """Ask for one lookup for each of `sizes`, and return every call's response."""
    results = (f"{prose(size, n)}\nseal = SL-{7000 + n}" for n, size in enumerate(sizes))

    async def run():
        client, defaults = ROUTES[model]
        lookup = FunctionTool(name="lookup", description="Look it up.", func=lambda: next(results))
        agent = Agent(
            client(model=model), prose(5_000), tools=[lookup], middleware=middleware, default_options=defaults | options
        )
        session = AgentSession()
        for number in range(len(sizes)):
            pending = agent.run(f"Please call lookup now, for crate {number}.", session=session, stream=stream)
            await (pending.get_final_response() if stream else pending)
        return session

    return asyncio.run(run())


@pytest.mark.parametrize("model", ROUTES)
@settings(
    max_examples=3,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(seed=st.integers(), stream=st.booleans())
def test_a_strict_server_accepts_every_prompt_that_digest_sends(serve, model, seed, stream):
    server, digest = serve(model=model, context_limit=BUDGET), Digest(BUDGET)
    sizes = random.Random(seed).sample([30_000, 4_000, 4_000, 3_000, 1_000, 50], k=6)
    talk(model, [digest], sizes, stream=stream)

    assert server.totals["refused"] == 0
    assert server.totals["completed"] == 12
    assert digest.counters["cuts_forced"] >= 2
    assert digest.counters["clips"] >= 1


@pytest.mark.parametrize(("options", "warns"), [({}, True), ({"cache_control": {"type": "ephemeral"}}, False)])
def test_claude_without_cache_control_gets_a_warning(serve, caplog, options, warns):
    serve(model="claude-sonnet-5-5")
    agent = Agent(AnthropicClient(model="claude-sonnet-5-5"), middleware=[Digest(BUDGET)], default_options=options)
    asyncio.run(agent.run("Hello."))
    assert ("caches nothing unless asked" in caplog.text) == warns
