"""Digest on each provider's real client, against a server that refuses what that provider refuses."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product

import boto3
import pytest
from agent_framework import Agent, AgentSession, Content, FunctionTool, Message
from agent_framework.anthropic import AnthropicClient
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from agent_framework_bedrock import BedrockChatClient
from agent_framework_gemini import GeminiChatClient
from agent_framework_mistral import MistralChatClient
from botocore.config import Config
from google import genai

import cachebench
from cachebench.simulator.model import Reply
from cachebench_agent import Digest, Recorder
from cachebench_agent.conversation import ToolCall
from tests.agent.scripted import prose

BUDGET = 4_000
CACHED = {"cache_control": {"type": "ephemeral"}}
MANUAL = {"thinking": {"type": "enabled", "budget_tokens": 2_000}}


@cache
def _aws():
    return boto3.Session(aws_access_key_id="none", aws_secret_access_key="none", region_name="us-east-1")


def bedrock(model, server):
    def add_cache_point(params, **_):
        params["messages"][-1]["content"].append({"cachePoint": {"type": "default"}})

    sdk = _aws().client("bedrock-runtime", endpoint_url=server.url, config=Config(defaults_mode="legacy"))
    sdk.meta.events.register("provide-client-params.bedrock-runtime", add_cache_point)
    return BedrockChatClient(model=model, client=sdk)


def gemini(model, server):
    sdk = genai.Client(vertexai=False, api_key="none", http_options={"base_url": server.url})
    return GeminiChatClient(model=model, client=sdk)


def deepseek(model, server):
    """The client carries DeepSeek's `reasoning_content` only through these two hooks."""

    def parse(message, contents):
        thought = getattr(message, "reasoning_content", None)
        return [Content.from_text_reasoning(text=thought), *contents] if thought else contents

    def prepare(message, prepared):
        thoughts = [content.text or "" for content in message.contents if content.type == "text_reasoning"]
        calls = [call for one in prepared for call in one.get("tool_calls", ())]
        whole = {"role": "assistant", "content": message.text, "reasoning_content": "".join(thoughts)}
        return [whole | ({"tool_calls": calls} if calls else {})] if thoughts else prepared

    return OpenAIChatCompletionClient(model=model, response_parser=parse, message_preparer=prepare)


def openrouter(model, server):
    return OpenAIChatCompletionClient(model=model, base_url=f"{server.url}/api/v1")


def by_environment(client):
    return lambda model, server: client(model=model)


@dataclass
class Provider:
    model: str
    client: Callable
    options: dict = field(default_factory=dict)


PROVIDERS = {
    "chat": Provider("gpt-5.4-mini", by_environment(OpenAIChatCompletionClient)),
    "responses": Provider("gpt-5.6-luna", by_environment(OpenAIChatClient), {"store": False}),
    "messages-bound": Provider("claude-sonnet-5-5", by_environment(AnthropicClient), CACHED),
    "messages-manual": Provider(
        "claude-haiku-4-5", by_environment(AnthropicClient), CACHED | MANUAL | {"max_tokens": 4_000}
    ),
    "converse-bound": Provider("global.anthropic.claude-opus-5-5", bedrock),
    "converse-manual": Provider(
        "global.anthropic.claude-sonnet-4-6", bedrock, {"additionalModelRequestFields": MANUAL, "max_tokens": 4_000}
    ),
    "gemini": Provider("gemini-3.1-pro-preview", gemini),
    "mistral": Provider("mistral-large-2512", by_environment(MistralChatClient)),
    "deepseek": Provider("deepseek-v4-pro", deepseek),
    "deepseek-openrouter": Provider(
        "deepseek/deepseek-v4-pro", openrouter, {"extra_body": {"reasoning": {"effort": "high"}}}
    ),
}
# The number of tool calls in each turn.
SHAPES = {"tool-loop": [9, 1], "turns": [1] * 6, "no-tools": [0] * 8}


def talk(server, provider, steps, middleware, *, restarts=False, stream=False):
    """Play one turn for each of `steps`, and return the size of each prompt as the server counted it.

    With `restarts`, the host keeps the messages and no session, and each turn has new middleware.
    """
    replies = []
    for turn, calls in enumerate(steps):
        replies += [Reply(calls=(ToolCall(f"call{turn:03}{n:02}", "lookup", "{}"),)) for n in range(calls)]
        replies.append(Reply(f"Crate {turn} is done." if calls else prose(2_400, turn)))
    sizes, complete = [], server.simulator.complete

    def scripted(request):
        completion = complete(replace(request, scripted_reply=replies[len(sizes)]))
        sizes.append(completion.input_tokens)
        return completion

    server.simulator.complete = scripted

    async def run():
        results = (f"{prose(2_400, n)}\nseal = SL-{7000 + n}" for n in range(sum(steps)))
        lookup = FunctionTool(name="lookup", description="Look it up.", func=lambda: next(results))
        client, history, session, agent = provider.client(provider.model, server), [], AgentSession(), None
        for turn in range(len(steps)):
            if restarts or not agent:
                tools, options = [lookup] if any(steps) else [], dict(provider.options)
                agent = Agent(client, prose(600), tools=tools, middleware=middleware(), default_options=options)
            history.append(Message("user", [f"Please see to crate {turn}."]))
            pending = (
                agent.run(history, stream=stream)
                if restarts
                else agent.run(history[-1], session=session, stream=stream)
            )
            history += (await (pending.get_final_response() if stream else pending)).messages
            if restarts:
                history = [Message.from_dict(json.loads(message.to_json())) for message in history]

    asyncio.run(run())
    return sizes


# Each provider's hardest case runs on every change, and the rest with the slow tests.
QUICK = {(name, "tool-loop", name.endswith("-bound")) for name in PROVIDERS} | {("converse-manual", "no-tools", False)}


@pytest.mark.parametrize(
    ("name", "shape", "restarts"),
    [
        pytest.param(*case, marks=() if case in QUICK else pytest.mark.ops)
        for case in product(PROVIDERS, SHAPES, [False, True])
    ],
)
def test_every_request_is_accepted_and_within_the_budget(serve, caplog, name, shape, restarts):
    provider, steps, digests = PROVIDERS[name], SHAPES[shape], []

    def middleware():
        digests.append(Digest(BUDGET))
        return digests[-1:]

    server = serve(model=provider.model, token_scale=1.2)
    # The client does not join the pieces of streamed `reasoning_details`, with or without Digest.
    stream = shape == "turns" and not restarts and provider.client is not openrouter
    sizes = talk(server, provider, steps, middleware, restarts=restarts, stream=stream)

    assert (server.totals["refused"], len(sizes)) == (0, sum(steps) + len(steps))
    assert max(sizes) <= BUDGET
    assert sum(digest.counters["cuts_forced"] for digest in digests) >= 1
    assert [record.message for record in caplog.records if record.name == "cachebench_agent"] == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["converse-manual", "gemini", "mistral"])
def test_the_recorder_counts_what_the_server_billed(serve, tmp_path, name, stream):
    provider, recorder = PROVIDERS[name], Recorder(tmp_path / "calls.jsonl")
    server = serve(model=provider.model, reasoning_tokens=40, sim_cache_minimum=128)
    talk(server, provider, [3, 1], lambda: [recorder], stream=stream)

    (conversation,) = cachebench.audit(recorder.path).to_dict()["conversations"]
    counts = ("input_tokens", "cached_tokens", "output_tokens")
    assert {count: conversation[count] for count in counts} == {count: server.totals[count] for count in counts}
    assert server.totals["cached_tokens"] > 0
