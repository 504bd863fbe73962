"""Real agents, through the transport or the proxy: recorded, audited, forecast, and then compacted."""

import asyncio
import itertools
from contextlib import contextmanager
from functools import partial

import anthropic
import openai
import pytest

from cachebench.pricing.lists import listed_rates
from cachebench_agent import Transport
from tests.support import KEY
from tests.wire.support import FIRST_SEAL, INSTRUCTIONS, LOOPS, QUESTION, order, proxy_command, report

pytestmark = pytest.mark.clients

BUDGET = 16_000
# A cut near the end may fall in one run and not in the other. At this length, one cut is under 5% of the bill.
TURNS = [*map(order, range(60)), QUESTION]


def new_tool():
    crates = itertools.count()

    def inspect_crate() -> str:
        """Inspect the next crate."""
        return report(next(crates))

    return inspect_crate


def langchain(model, url, transport):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
    from langchain_openai import ChatOpenAI

    if "claude" in model:
        chat, middleware = (
            ChatAnthropic(model=model, base_url=url, max_tokens=999),
            [AnthropicPromptCachingMiddleware()],
        )
    else:
        http = openai.DefaultHttpxClient(transport=transport)
        chat, middleware = ChatOpenAI(model=model, base_url=f"{url}/v1", http_client=http), []
    agent, history = create_agent(chat, [new_tool()], system_prompt=INSTRUCTIONS, middleware=middleware), []
    for turn in TURNS:
        history = agent.invoke({"messages": [*history, ("user", turn)]})["messages"]
    return history[-1].text


def pydantic_ai(model, url, transport):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    async def talk():
        if "claude" in model:
            provider = AnthropicProvider(
                base_url=url, http_client=anthropic.DefaultAsyncHttpxClient(transport=transport)
            )
            chat = AnthropicModel(model, provider=provider, settings={"anthropic_cache_messages": True})
        else:
            provider = OpenAIProvider(f"{url}/v1", http_client=openai.DefaultAsyncHttpxClient(transport=transport))
            chat = OpenAIResponsesModel(model, provider=provider)
        agent, history = Agent(chat, instructions=INSTRUCTIONS, tools=[new_tool()]), []
        for turn in TURNS:
            result = await agent.run(turn, message_history=history)
            history = result.all_messages()
        return result.output

    return asyncio.run(talk())


def openai_agents(model, url, transport):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool

    async def talk():
        chat = OpenAIResponsesModel(model, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY))
        agent, history = Agent("clerk", instructions=INSTRUCTIONS, model=chat, tools=[function_tool(new_tool())]), []
        for turn in TURNS:
            result = Runner.run_streamed(agent, [*history, {"role": "user", "content": turn}])
            async for _ in result.stream_events():
                pass
            history = result.to_input_list()
        return result.final_output

    return asyncio.run(talk())


def bare_loop(api, model, url, transport):
    agent = LOOPS[api](url, transport=transport, model=model, stream=True)
    return [agent.say(turn) for turn in TURNS][-1]


@contextmanager
def through(door, server, record, digest=None):
    """Give the address and the transport that a client should use."""
    if door == "transport":
        yield server.url, Transport(record=record, digest=digest)
    else:
        compacting = ("--digest", digest, "--state", "state") if digest else ()
        with proxy_command(server.url, "--record", record, *compacting) as proxy:
            yield proxy.url, None


CASES = {
    "langchain-chat": (langchain, "gpt-5.4-mini", "transport"),
    "langchain-messages": (langchain, "claude-sonnet-5", "proxy"),
    "pydantic-ai-responses": (pydantic_ai, "gpt-5.6-luna", "transport"),
    "pydantic-ai-messages": (pydantic_ai, "claude-sonnet-5-5", "transport"),
    "openai-agents-responses": (openai_agents, "gpt-5.6-luna", "proxy"),
    "bare-chat": (partial(bare_loop, "chat"), "gpt-5.4-mini", "proxy"),
    "bare-responses": (partial(bare_loop, "responses"), "gpt-5.6-luna", "transport"),
    "bare-messages": (partial(bare_loop, "messages"), "claude-sonnet-5-5", "transport"),
}


@pytest.mark.parametrize(("agent", "model", "door"), CASES.values(), ids=CASES)
def test_the_recording_is_the_bill_and_compaction_costs_what_was_forecast(serve, cli, capsys, agent, model, door):
    def bill(log, budget=None):
        server = serve(model=model, rates=listed_rates(model, None), context_limit=budget)
        with through(door, server, log, budget) as (url, transport):
            assert FIRST_SEAL in agent(model, url, transport)
        audit = cli("audit", log, "--format", "json").data
        assert (server.totals["refused"], len(audit["conversations"])) == (0, 1)
        assert audit["usd"] == pytest.approx(server.totals["usd"])
        return server.totals["usd"]

    whole = bill("whole.jsonl")
    forecast = cli("trace", "whole.jsonl", "--strategies", "digest", "--budget", BUDGET, "--format", "json")
    expected, compacted = forecast.rows["digest"]["seed_usd"], bill("compacted.jsonl", BUDGET)
    with capsys.disabled():
        print(f"\nWhole ${whole:.4f}, forecast ${expected:.4f}, compacted ${compacted:.4f}.")
    assert compacted == pytest.approx(expected, rel=0.05)
