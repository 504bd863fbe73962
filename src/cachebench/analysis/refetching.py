"""Estimate what an agent would pay to fetch again the content that its strategy lost."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from statistics import median

from cachebench.pricing.rates import Rates
from cachebench.records.schema import Call, Refetch


def refetch_usd(refetches: Sequence[Refetch], calls: Sequence[Call], rates: Rates) -> float:
    """Price one more round trip before each reply that lacked something. `calls` are the agent's replies.

    The extra call reads the prompt from cache and writes a typical reply. What it fetches is sent fresh
    once, and is then read from cache by each later call until the strategy next edits the prompt.
    """
    if not refetches or not calls:
        return 0.0
    tokens_before: Counter[int] = Counter()
    for refetch in refetches:
        tokens_before[min(max(refetch.call, 1), len(calls))] += refetch.tokens
    typical_output = round(median(call.output or 0 for call in calls))
    total = 0.0
    for number, tokens in tokens_before.items():
        prompt = calls[number - 1].input or 0
        tier = rates.tier(prompt)
        later = (calls[index] for index in range(number, len(calls)))
        rereads = sum(1 for _ in takewhile(lambda call: call.changed_at is None, later))
        cached = prompt + tokens * rereads
        total += tier.input_usd(cached + tokens, cached, None) + tier.output_usd(typical_output)
    return total
