"""Our own strategy, from cachebench_agent. It is built and measured like any other."""

from typing import Any

from cachebench.settings.base import Group, Positive, setting
from cachebench.settings.strategies import StrategySpec
from cachebench_agent.conversation import Request
from cachebench_agent.strategy import StrategyBundle, StrategyContext


class DigestOptions(Group):
    """Digest."""

    digest_keep_tokens: Positive = setting(24_000, "How much of the conversation a cut usually leaves.")
    digest_fetch: bool = setting(False, "Give the agent a tool that fetches back what a cut left out.")


def _build(context: StrategyContext) -> StrategyBundle:
    from cachebench_agent import Digest
    from cachebench_agent.digest.compactor import Compaction, Compactor
    from cachebench_agent.digest.policy import Policy
    from cachebench_agent.digest.state import MemoryStore

    options = context.options(DigestOptions)
    # Unlike the others, Digest counts the instructions and tools itself, so it gets the whole budget.
    budget = context.max_input_tokens + context.prefix_tokens
    policy: dict[str, Any] = {name: getattr(context, name) for name in ("read_price", "write_price", "price_line")}
    policy["keep_tokens"] = options.digest_keep_tokens
    if context.cache_lifetime:
        policy["cache_lifetime"] = context.cache_lifetime
    digest = context.make(Digest, budget, **policy, clock=context.clock)
    tools = [context.make(digest.fetch_tool)] if options.digest_fetch else []
    core, store = Compactor(Policy(budget, **policy)), MemoryStore()
    last = Compaction(())

    def compact(request: Request) -> Compaction:
        nonlocal last
        last = core.compact(request, store, now=context.clock(), earlier=last.history)
        return last

    return StrategyBundle(
        middleware=[digest],
        tools=tools,
        counters=lambda: digest.counters + core.counters,
        without_framework=compact,
    )


SPECS = [
    StrategySpec(
        name="digest",
        description="Ours. Replaces old steps with excerpts when it must, when the cache has expired, or when it pays.",
        build=_build,
        revision=2,
        options=(DigestOptions,),
        sweeps={"digest_keep_tokens": (12_000, 24_000, 48_000)},
    )
]
