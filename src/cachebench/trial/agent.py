"""Assemble the framework's agent around a strategy."""

from collections.abc import Sequence
from typing import Any

from agent_framework import (
    Agent,
    ChatMiddleware,
    CompactionProvider,
    ContextProvider,
    SupportsChatGetResponse,
    create_harness_agent,
)

from cachebench.strategies.bundle import StrategyBundle
from cachebench.strategies.context import BuildContext
from cachebench.trial.history import HISTORY, NumberedHistory, NumberInputs


def build_agent(
    client: SupportsChatGetResponse[Any],
    bundle: StrategyBundle,
    bench: BuildContext,
    *,
    instructions: str,
    tools: Sequence[Any],
    outermost: Sequence[ChatMiddleware] = (),
) -> Agent[Any]:
    """One strategy object serves both before each model call and after each turn."""
    settings, tokenizer, strategy = bench.settings, bench.tokenizer, bundle.strategy
    history = NumberedHistory(keeps_originals=settings.history_mode == "replay")
    middleware = [*outermost, NumberInputs(), *([bundle.recall.middleware] if bundle.recall else [])]
    tools = [*tools, *([bundle.recall.tool] if bundle.recall else [])]
    if settings.agent == "harness":
        return create_harness_agent(
            client,
            agent_instructions=instructions,
            tools=tools,
            middleware=middleware,
            max_context_window_tokens=settings.context_window,
            max_output_tokens=settings.max_output_tokens,
            history_provider=history,
            before_compaction_strategy=strategy,
            after_compaction_strategy=strategy,
            disable_compaction=strategy is None,
            tokenizer=tokenizer,
            disable_todo=True,
            disable_mode=True,
            disable_file_memory=True,
            disable_web_search=True,
        )
    providers: list[ContextProvider] = [history]
    if strategy is not None:
        providers.append(CompactionProvider(after_strategy=strategy, tokenizer=tokenizer, history_source_id=HISTORY))
    return Agent(
        client,
        instructions,
        tools=tools,
        middleware=middleware,
        context_providers=providers,
        compaction_strategy=strategy,
        tokenizer=tokenizer,
        require_per_service_call_history_persistence=True,
    )
