"""The control, and the strategies of agent-framework-core."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from cachebench.settings.base import Count, Fraction, Group, Positive, setting
from cachebench.settings.strategies import StrategySpec
from cachebench_agent.strategy import StrategyContext

if TYPE_CHECKING:
    from agent_framework import CompactionStrategy

type Builder = Callable[[StrategyContext], CompactionStrategy]


class LastGroupsOptions(Group):
    """Framework strategies and baselines."""

    keep_last_groups: Positive = setting(6, "Message groups that a sliding window or a summary leaves.")


class LastToolsOptions(Group):
    """Framework strategies and baselines."""

    keep_last_tool_groups: Count = setting(4, "Tool calls that tool compaction leaves whole.")


class BudgetOptions(Group):
    """Framework strategies and baselines."""

    budget_fraction: Fraction = setting(0.5, "Share of the input budget for token_budget_* and the baselines.")


def _context_window(evict_tools_at: float, truncate_at: float, context: StrategyContext) -> "CompactionStrategy":
    from agent_framework import ContextWindowCompactionStrategy

    return context.make(
        ContextWindowCompactionStrategy,
        max_context_window_tokens=context.max_input_tokens + context.reply_tokens,
        max_output_tokens=context.reply_tokens,
        tokenizer=context.tokenizer,
        tool_eviction_threshold=evict_tools_at,
        truncation_threshold=truncate_at,
        keep_last_tool_call_groups=context.options(LastToolsOptions).keep_last_tool_groups,
    )


def _truncation(context: StrategyContext) -> "CompactionStrategy":
    budget = context.max_input_tokens
    return _truncating(context, above=_part(budget, 0.8), down_to=_part(budget, 0.5))


def _truncation_to_budget(context: StrategyContext) -> "CompactionStrategy":
    budget = _token_budget(context)
    return _truncating(context, above=budget, down_to=_part(budget, 0.8))


def _truncating(context: StrategyContext, *, above: int, down_to: int) -> "CompactionStrategy":
    from agent_framework import TruncationStrategy

    return context.make(TruncationStrategy, max_n=above, compact_to=down_to, tokenizer=context.tokenizer)


def _sliding_window(context: StrategyContext) -> "CompactionStrategy":
    from agent_framework import SlidingWindowStrategy

    return context.make(SlidingWindowStrategy, keep_last_groups=context.options(LastGroupsOptions).keep_last_groups)


def _tool_result(context: StrategyContext) -> "CompactionStrategy":
    from agent_framework import ToolResultCompactionStrategy

    kept = context.options(LastToolsOptions).keep_last_tool_groups
    return context.make(ToolResultCompactionStrategy, keep_last_tool_call_groups=kept)


def _selective_tool_call(context: StrategyContext) -> "CompactionStrategy":
    from agent_framework import SelectiveToolCallCompactionStrategy

    kept = context.options(LastToolsOptions).keep_last_tool_groups
    return context.make(SelectiveToolCallCompactionStrategy, keep_last_tool_call_groups=kept)


def _summarization(context: StrategyContext) -> "CompactionStrategy":
    from agent_framework import SummarizationStrategy

    return context.make(
        SummarizationStrategy,
        client=context.summarizer,
        target_count=context.options(LastGroupsOptions).keep_last_groups,
        # The library's own limit of 8,000 would skip large tool results.
        max_summary_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
    )


def _within_budget(steps: list[Builder], context: StrategyContext) -> "CompactionStrategy":
    from agent_framework import TokenBudgetComposedStrategy

    return context.make(
        TokenBudgetComposedStrategy,
        token_budget=_token_budget(context),
        tokenizer=context.tokenizer,
        strategies=[step(context) for step in steps],
    )


def _token_budget(context: StrategyContext) -> int:
    return _part(context.max_input_tokens, context.options(BudgetOptions).budget_fraction)


def _part(tokens: int, fraction: float) -> int:
    return max(int(tokens * fraction), 1)


_SWEEPS = {
    "keep_last_groups": (3, 6, 12, 24),
    "keep_last_tool_groups": (1, 4, 8),
    "budget_fraction": (0.5, 0.7, 0.9),
}


def _spec(name: str, description: str, build: Builder, *options: type[Group], summarizer: bool = False) -> StrategySpec:
    return StrategySpec(
        name=name,
        description=description,
        build=build,
        options=options,
        sweeps={name: _SWEEPS[name] for group in options for name in group.model_fields},
        summarizer=summarizer,
        position=10,
    )


SPECS = [
    StrategySpec(name="none", description="No compaction: the control.", build=lambda context: None, position=0),
    _spec(
        "context_window",
        "Collapses old tool results at 50% of the input budget, and truncates at 80%.",
        partial(_context_window, 0.5, 0.8),
        LastToolsOptions,
    ),
    _spec(
        "context_window_aggressive", "The same, at 30% and 50%.", partial(_context_window, 0.3, 0.5), LastToolsOptions
    ),
    _spec("context_window_lazy", "The same, at 70% and 95%.", partial(_context_window, 0.7, 0.95), LastToolsOptions),
    _spec("truncation", "At 80% of the budget, drops the oldest messages down to 50%.", _truncation),
    _spec("sliding_window", "Keeps only the last few message groups.", _sliding_window, LastGroupsOptions),
    _spec("tool_result", "Cuts all but the last few tool results to their start.", _tool_result, LastToolsOptions),
    _spec("selective_tool_call", "Drops all but the last few tool calls.", _selective_tool_call, LastToolsOptions),
    _spec(
        "summarization",
        "Replaces all but the last few messages with a five-sentence summary.",
        _summarization,
        LastGroupsOptions,
        summarizer=True,
    ),
    _spec(
        "token_budget_fallback",
        "Drops the oldest messages, just enough to meet a token budget.",
        partial(_within_budget, []),
        BudgetOptions,
    ),
    _spec(
        "token_budget_tools_first",
        "Over the token budget: collapses tool results, drops tool calls, then truncates.",
        partial(_within_budget, [_tool_result, _selective_tool_call, _truncation_to_budget]),
        BudgetOptions,
        LastToolsOptions,
    ),
    _spec(
        "token_budget_truncate_first",
        "Over the token budget: truncates, then collapses tool results.",
        partial(_within_budget, [_truncation_to_budget, _tool_result]),
        BudgetOptions,
        LastToolsOptions,
    ),
    _spec(
        "token_budget_window_first",
        "Over the token budget: keeps the last few groups, then truncates.",
        partial(_within_budget, [_sliding_window, _truncation_to_budget]),
        BudgetOptions,
        LastGroupsOptions,
    ),
    _spec(
        "token_budget_summarize",
        "Over the token budget: collapses tool results, then summarises.",
        partial(_within_budget, [_tool_result, _summarization]),
        BudgetOptions,
        LastToolsOptions,
        LastGroupsOptions,
        summarizer=True,
    ),
]
