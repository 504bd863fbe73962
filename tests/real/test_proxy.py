"""The proxy in front of llama.cpp, whose cache reports what it really reused."""

import re
from itertools import pairwise

import openai
import pytest

from tests.agent.scripted import prose
from tests.wire.support import lines_of, proxy_command

pytestmark = pytest.mark.real

BUDGET = 1_000


def test_the_real_cache_hits_between_cuts_through_the_proxy(llama_url, tmp_path):
    history = [{"role": "system", "content": "Reply in a few words."}]
    with proxy_command(llama_url, "--digest", BUDGET, "--state", "state", "--record", "calls.jsonl") as proxy:
        client = openai.OpenAI(base_url=proxy.url, api_key="none", max_retries=0)
        for number in range(20):
            history.append(
                {"role": "user", "content": f"Crate {number} has seal SL-{7000 + number}.\n{prose(240, number)}"}
            )
            options = {"max_tokens": 12, "temperature": 0, "stream_options": {"include_usage": True}}
            chunks = client.chat.completions.create(model="smol", messages=history, stream=True, **options)
            said = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
            history.append({"role": "assistant", "content": said})
        summary = proxy.stop().err

    lines = lines_of(tmp_path / "calls.jsonl")
    print(summary, [(line["usage"]["input"], line["usage"]["cached"]) for line in lines])
    is_cut = [line.get("compaction") != before.get("compaction") for before, line in pairwise(lines)]
    is_miss = [line["usage"]["cached"] < before["usage"]["input"] for before, line in pairwise(lines)]
    assert max(line["usage"]["input"] for line in lines) <= BUDGET
    assert 2 <= sum(is_cut) == int(re.search(r"made (\d+) cut", summary)[1]) <= 5
    assert is_miss == is_cut
