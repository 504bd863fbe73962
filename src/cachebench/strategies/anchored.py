"""The strategies of maf-compaction."""

import json
from typing import Any

from cachebench.strategies.context import StrategyContext
from cachebench.strategies.library import maf


def anchored(context: StrategyContext) -> maf.AnchoredCompactionStrategy:
    return maf.AnchoredCompactionStrategy(**_anchored_arguments(context))


def anchored_no_assistant(context: StrategyContext) -> maf.AnchoredCompactionStrategy:
    return maf.AnchoredCompactionStrategy(**_anchored_arguments(context), collapse_assistant_text=False)


def anchored_min_gain(context: StrategyContext) -> maf.AnchoredCompactionStrategy:
    return maf.MinimumGainAnchoredCompactionStrategy(
        **_anchored_arguments(context), min_gain_fraction=context.settings.min_gain_fraction
    )


def tool_summary(context: StrategyContext) -> maf.ToolResultAnchoredSummarizationCompactionStrategy:
    settings = context.settings
    return maf.ToolResultAnchoredSummarizationCompactionStrategy(
        max_input_tokens=context.max_input_tokens,
        tokenizer=context.tokenizer,
        keep_head_groups=settings.keep_head_groups,
        keep_tail_groups=settings.keep_tail_groups,
        trigger_fraction=settings.trigger_fraction,
        fallback_fraction=settings.fallback_fraction,
        coverage_share=settings.coverage_share,
        record_target_tokens=settings.record_target_tokens or None,
        fallback=anchored(context),
    )


def user_summary(context: StrategyContext) -> maf.UserTurnAnchoredSummarizationCompactionStrategy:
    return maf.UserTurnAnchoredSummarizationCompactionStrategy(
        **_user_summary_arguments(context),
        summary_mode=context.settings.user_summary_mode,
        remembered_requests=1,
    )


def tool_and_user_summary(
    context: StrategyContext,
) -> maf.ToolResultAndUserTurnAnchoredSummarizationCompactionStrategy:
    settings = context.settings
    return maf.ToolResultAndUserTurnAnchoredSummarizationCompactionStrategy(
        tokenizer=context.tokenizer,
        tool_results=tool_summary(context),
        user_turns=maf.UserTurnAnchoredSummarizationCompactionStrategy(
            **_user_summary_arguments(context), summary_mode="boundary", remembered_requests=2
        ),
        harder_attempts=settings.record_harder_attempts,
        chain_gain_fraction=settings.chain_gain_fraction,
        overflow_policy=settings.overflow_policy,
        estimate_margin=settings.estimate_margin,
        merge_prompt=settings.record_merge_prompt,
    )


def _anchored_arguments(context: StrategyContext) -> dict[str, Any]:
    settings = context.settings
    return {
        "max_input_tokens": context.max_input_tokens,
        "tokenizer": context.tokenizer,
        "keep_head_groups": settings.keep_head_groups,
        "keep_tail_groups": settings.keep_tail_groups,
        "keep_tokens": settings.keep_tokens or None,
        "band_share": settings.band_share,
    }


def _user_summary_arguments(context: StrategyContext) -> dict[str, Any]:
    settings = context.settings
    return {
        "max_input_tokens": context.max_input_tokens,
        "tokenizer": context.tokenizer,
        "client": context.summarizer,
        "keep_head_user_turns": settings.keep_head_user_turns,
        "keep_tail_user_turns": settings.keep_tail_user_turns,
        "trigger_fraction": settings.user_trigger_fraction,
        "min_band_share": settings.user_min_band_share,
        "max_summary_input_tokens": settings.max_summary_input_tokens,
        "summary_input_policy": settings.summary_input_policy,
        "chunk_cache_size": settings.chunk_cache_size,
        "summary_options": json.loads(settings.summary_options_json),
        "retry_without_summary_options": settings.retry_without_summary_options,
        "summary_timeout_seconds": settings.summary_timeout_seconds,
        "max_consecutive_summary_failures": settings.max_consecutive_summary_failures,
        "summary_backoff_seconds": settings.summary_backoff_seconds,
        "prompt": settings.user_summary_prompt,
        "fold_prompt": settings.user_fold_prompt,
    }
