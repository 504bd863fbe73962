"""Add a strategy to an agent that already exists. Trials wire their agents here too, so what ships is what ran."""

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from agent_framework import (
    Agent,
    ChatContext,
    CompactionProvider,
    CompactionStrategy,
    HistoryProvider,
    InMemoryHistoryProvider,
    TokenizerProtocol,
    chat_middleware,
    normalize_tools,
)

from cachebench_agent.agent_framework.digest import Digest
from cachebench_agent.agent_framework.history import NumberInputs, StableHistory, TurnContext
from cachebench_agent.strategy import StrategyBundle


def add_compaction[A: Agent[Any]](
    agent: A,
    strategy: CompactionStrategy | StrategyBundle | None,
    *,
    tokenizer: TokenizerProtocol | None = None,
    options: Mapping[str, Any] | None = None,
    measured_on: Mapping[str, str] | None = None,
) -> A:
    """Make `agent` compact with `strategy`, in place of any compaction that it has, and return it.

    The agent keeps its instructions, tools, middleware, context providers and history provider. The strategy's
    tools and middleware come after its own.

    Args:
        agent: An `Agent`, or what `create_harness_agent` returns.
        strategy: A compaction strategy, or a bundle of one with its tools and middleware.
        tokenizer: What the strategy counts with.
        options: Chat options to add, such as those that turn on the prompt cache. The agent's own take precedence.
        measured_on: The versions of packages that were measured. Any other gets a warning.
    """
    bundle = strategy if isinstance(strategy, StrategyBundle) else StrategyBundle(strategy)
    own_middleware = list(agent.middleware or ())
    if any(isinstance(one, Digest | NumberInputs) for one in own_middleware):
        raise ValueError("This agent already has Digest or add_compaction: give it one of them, once.")
    merged = _merged(options or {}, agent.default_options) | dict(bundle.request_options)
    if merged.get("store") and (options or {}).get("store") is False:
        raise ValueError("History that the service stores cannot be compacted: take store out of the agent's options.")
    for package, measured in (measured_on or {}).items():
        if version(package) != measured:
            warnings.warn(f"This agent was measured on {package} {measured}, not {version(package)}.", stacklevel=2)

    # Trials store the history after every call, as a strategy needs: it notes what it dropped on the stored messages.
    # Middleware such as Digest does not need that, and the agent's own parts would notice, so then it is left alone.
    stores_every_call = bundle.strategy is not None or not (own_middleware or agent.context_providers)
    history = _stabilise_history(agent, bundle.strategy, tokenizer)
    agent.middleware = [*own_middleware, NumberInputs(history), *bundle.middleware]
    if "cache_control" in merged:
        agent.middleware.append(_cache_instructions)
    agent.default_options = merged | {"tools": [*merged.get("tools", ()), *normalize_tools(list(bundle.tools))]}
    agent.compaction_strategy = bundle.strategy
    # Given a tokenizer, the framework counts every message on every call, even with no strategy.
    agent.tokenizer = None if bundle.strategy is None else tokenizer
    agent.require_per_service_call_history_persistence |= stores_every_call
    return agent


def _merged(added: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Both may put fields of their own into `extra_body`."""
    body = {**added.get("extra_body", {}), **own.get("extra_body", {})}
    return {**added, **own} | ({"extra_body": body} if body else {})


def _stabilise_history(
    agent: Agent[Any], strategy: CompactionStrategy | None, tokenizer: TokenizerProtocol | None
) -> StableHistory:
    """Wrap the agent's history provider, or a new one, and have the strategy compact it after each turn."""
    providers = [one for one in agent.context_providers if not isinstance(one, CompactionProvider)]
    if not any(isinstance(one, HistoryProvider) and one.load_messages for one in providers):
        providers.insert(0 if _puts_default_history_first() else len(providers), InMemoryHistoryProvider())
    place, own = next(
        (place, one) for place, one in enumerate(providers) if isinstance(one, HistoryProvider) and one.load_messages
    )
    moves_context = strategy is not None and not agent.require_per_service_call_history_persistence
    later = {one.source_id for one in providers[place + 1 :]}
    history = providers[place] = StableHistory(own, TurnContext(later) if moves_context else None)
    if strategy is not None and history.is_in_session:
        after_turn = CompactionProvider(after_strategy=strategy, tokenizer=tokenizer, history_source_id=own.source_id)
        providers.insert(place + 1, after_turn)
    elif strategy is not None:
        warnings.warn(
            f"{type(own).__name__} does not store what a strategy dropped, so the strategy will decide afresh on "
            "every call, and may break the cache more often than was measured. Digest has no such limit.",
            stacklevel=3,
        )
    agent.context_providers = providers
    return history


def _puts_default_history_first() -> bool:
    """An agent with no history provider is given one: after its other providers in 1.23, and before them in 1.26."""
    major, minor = map(int, version("agent-framework-core").split(".")[:2])
    return (major, minor) > (1, 23)


@chat_middleware
async def _cache_instructions(context: ChatContext, call_next: Any) -> None:
    """Give Claude's instructions a cache breakpoint, so that they and the tools outlast a compaction.

    Claude's client then refuses a history that begins with a system message.
    """
    options = dict(context.options or {})
    if "cache_control" in options and isinstance(text := options.get("instructions"), str) and text:
        block = {"type": "text", "text": text, "cache_control": options["cache_control"]}
        context.options = options | {"instructions": [block]}
    await call_next()
