"""The strategies of agent-framework-core."""

from collections.abc import Callable

from agent_framework import (
    CompactionStrategy,
    ContextWindowCompactionStrategy,
    SelectiveToolCallCompactionStrategy,
    SlidingWindowStrategy,
    SummarizationStrategy,
    TokenBudgetComposedStrategy,
    ToolResultCompactionStrategy,
    TruncationStrategy,
)

from cachebench.strategies.context import StrategyContext

type Builder = Callable[[StrategyContext], CompactionStrategy]


def context_window(evict_tools_at: float, truncate_at: float) -> Builder:
    return lambda context: ContextWindowCompactionStrategy(
        max_context_window_tokens=context.settings.context_window,
        max_output_tokens=context.settings.max_output_tokens,
        tokenizer=context.tokenizer,
        tool_eviction_threshold=evict_tools_at,
        truncation_threshold=truncate_at,
        keep_last_tool_call_groups=context.settings.keep_last_tool_groups,
    )


def truncation(context: StrategyContext) -> CompactionStrategy:
    budget = context.max_input_tokens
    return TruncationStrategy(max_n=_part(budget, 0.8), compact_to=_part(budget, 0.5), tokenizer=context.tokenizer)


def sliding_window(context: StrategyContext) -> CompactionStrategy:
    return SlidingWindowStrategy(keep_last_groups=context.settings.keep_last_groups)


def tool_result(context: StrategyContext) -> CompactionStrategy:
    return ToolResultCompactionStrategy(keep_last_tool_call_groups=context.settings.keep_last_tool_groups)


def selective_tool_call(context: StrategyContext) -> CompactionStrategy:
    return SelectiveToolCallCompactionStrategy(keep_last_tool_call_groups=context.settings.keep_last_tool_groups)


def summarization(context: StrategyContext) -> CompactionStrategy:
    return SummarizationStrategy(
        client=context.summarizer,
        target_count=context.settings.keep_last_groups,
        # The library's own limit of 8,000 would skip large tool results.
        max_summary_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
    )


def token_budget(*steps: Builder) -> Builder:
    return lambda context: TokenBudgetComposedStrategy(
        token_budget=_token_budget(context),
        tokenizer=context.tokenizer,
        strategies=[step(context) for step in steps],
    )


def truncation_to_budget(context: StrategyContext) -> CompactionStrategy:
    budget = _token_budget(context)
    return TruncationStrategy(max_n=budget, compact_to=_part(budget, 0.8), tokenizer=context.tokenizer)


def _token_budget(context: StrategyContext) -> int:
    return _part(context.max_input_tokens, context.settings.budget_fraction)


def _part(tokens: int, fraction: float) -> int:
    return max(int(tokens * fraction), 1)
