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

from cachebench.strategies.context import BuildContext

type Builder = Callable[[BuildContext], CompactionStrategy]


def context_window(evict_tools_at: float, truncate_at: float) -> Builder:
    return lambda bench: bench.make(
        ContextWindowCompactionStrategy,
        max_context_window_tokens=bench.settings.context_window,
        max_output_tokens=bench.settings.max_output_tokens,
        tokenizer=bench.tokenizer,
        tool_eviction_threshold=evict_tools_at,
        truncation_threshold=truncate_at,
        keep_last_tool_call_groups=bench.settings.keep_last_tool_groups,
    )


def truncation(bench: BuildContext) -> CompactionStrategy:
    budget = bench.max_input_tokens
    return bench.make(
        TruncationStrategy, max_n=_part(budget, 0.8), compact_to=_part(budget, 0.5), tokenizer=bench.tokenizer
    )


def sliding_window(bench: BuildContext) -> CompactionStrategy:
    return bench.make(SlidingWindowStrategy, keep_last_groups=bench.settings.keep_last_groups)


def tool_result(bench: BuildContext) -> CompactionStrategy:
    return bench.make(ToolResultCompactionStrategy, keep_last_tool_call_groups=bench.settings.keep_last_tool_groups)


def selective_tool_call(bench: BuildContext) -> CompactionStrategy:
    return bench.make(
        SelectiveToolCallCompactionStrategy, keep_last_tool_call_groups=bench.settings.keep_last_tool_groups
    )


def summarization(bench: BuildContext) -> CompactionStrategy:
    return bench.make(
        SummarizationStrategy,
        client=bench.summarizer,
        target_count=bench.settings.keep_last_groups,
        # The library's own limit of 8,000 would skip large tool results.
        max_summary_input_tokens=bench.max_input_tokens,
        tokenizer=bench.tokenizer,
    )


def token_budget(*steps: Builder) -> Builder:
    return lambda bench: bench.make(
        TokenBudgetComposedStrategy,
        token_budget=_token_budget(bench),
        tokenizer=bench.tokenizer,
        strategies=[step(bench) for step in steps],
    )


def truncation_to_budget(bench: BuildContext) -> CompactionStrategy:
    budget = _token_budget(bench)
    return bench.make(TruncationStrategy, max_n=budget, compact_to=_part(budget, 0.8), tokenizer=bench.tokenizer)


def _token_budget(bench: BuildContext) -> int:
    return _part(bench.max_input_tokens, bench.settings.budget_fraction)


def _part(tokens: int, fraction: float) -> int:
    return max(int(tokens * fraction), 1)
