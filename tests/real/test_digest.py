"""Digest on llama.cpp, whose cache reports what it really reused."""

import asyncio
import json
from itertools import pairwise

import pytest
from agent_framework import Agent, AgentSession
from agent_framework.openai import OpenAIChatCompletionClient

from cachebench_agent import Digest, Recorder
from tests.agent.scripted import prose
from tests.support import ROOT

pytestmark = pytest.mark.real

BUDGET = 1_000


def test_the_real_cache_holds_between_cuts_and_breaks_only_at_them(llama_url, tmp_path):
    digest, log = Digest(BUDGET), tmp_path / "calls.jsonl"

    async def talk():
        client = OpenAIChatCompletionClient(model="smol", base_url=llama_url, api_key="none")
        options = {"max_tokens": 12, "temperature": 0}
        agent = Agent(client, "Reply in a few words.", middleware=[Recorder(log), digest], default_options=options)
        session = AgentSession()
        for number in range(20):
            await agent.run(f"Crate {number} has seal SL-{7000 + number}.\n{prose(240, number)}", session=session)

    asyncio.run(talk())
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    cuts = [before != after for before, after in pairwise([None, *(line.get("compaction") for line in lines)])]
    calls = [{"cut": cut, **line["usage"]} for cut, line in zip(cuts, lines, strict=True)]
    results = ROOT / "benchmarks/results/digest-local-model.json"
    results.write_text(json.dumps({"budget": BUDGET, "calls": calls}, indent=1) + "\n")

    assert max(call["input"] for call in calls) <= BUDGET
    assert 2 <= sum(call["cut"] for call in calls) == digest.counters["cuts_forced"] <= 4
    for before, call in pairwise(calls):
        assert (call["cached"] < before["input"]) == call["cut"]
