"""Our own strategy, from cachebench_agent. It is built and measured like any other."""

from typing import Any

from cachebench.settings.base import Group, Positive, setting
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.bundle import StrategyBundle
from cachebench.strategies.context import BuildContext


class DigestOptions(Group):
    """Digest."""

    digest_keep_tokens: Positive = setting(24_000, "How much of the conversation a cut usually leaves.")
    digest_fetch: bool = setting(False, "Give the agent a tool that fetches back what a cut left out.")


def _build(context: BuildContext) -> StrategyBundle:
    from cachebench_agent import Digest
    from cachebench_agent.digest.compactor import Compactor
    from cachebench_agent.digest.policy import Policy
    from cachebench_agent.digest.state import MemoryStore

    options = context.options(DigestOptions)
    # Unlike the others, Digest counts the instructions and tools itself, so it gets the whole budget.
    budget = context.max_input_tokens + context.prefix_tokens
    digest = context.make(
        Digest, budget, keep_tokens=options.digest_keep_tokens, **_cache(context), clock=context.clock
    )
    tools = [context.make(digest.fetch_tool)] if options.digest_fetch else []
    core, store = Compactor(Policy(budget, keep_tokens=options.digest_keep_tokens, **_cache(context))), MemoryStore()
    return StrategyBundle(
        None,
        middleware=[digest],
        tools=tools,
        counters=lambda: digest.counters + core.counters,
        without_framework=lambda request: core.compact(request, store, now=context.clock()),
    )


def _cache(context: BuildContext) -> dict[str, Any]:
    """Return what is known of the provider's cache, as Digest's options."""
    known: dict[str, Any] = {"cache_lifetime": context.cache_lifetime}
    if context.prices is not None:
        tier = context.prices.base
        write = tier.write_rate(one_hour=context.settings.cache_lifetime == "1h")
        known |= {"read_price": min(tier.cached, write), "write_price": write, "price_line": context.prices.long_above}
    return {name: value for name, value in known.items() if value is not None and (value or name != "cache_lifetime")}


SPECS = [
    StrategySpec(
        name="digest",
        description="Ours. Replaces old steps with excerpts when it must, when the cache has expired, or when it pays.",
        build=_build,
        options=(DigestOptions,),
        sweeps={"digest_keep_tokens": (12_000, 24_000, 48_000)},
    )
]
