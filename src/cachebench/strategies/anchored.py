"""The strategies of maf-compaction."""

import json
from typing import Any

from cachebench.strategies.context import BuildContext
from cachebench.strategies.hooks import MEDIA_HOOKS, RESULT_HOOKS, PdfOnlyUserSummary
from cachebench.strategies.library import maf


def anchored(bench: BuildContext) -> maf.AnchoredCompactionStrategy:
    return bench.make(maf.AnchoredCompactionStrategy, **_anchored_arguments(bench))


def anchored_no_assistant(bench: BuildContext) -> maf.AnchoredCompactionStrategy:
    return bench.make(maf.AnchoredCompactionStrategy, **_anchored_arguments(bench), collapse_assistant_text=False)


def anchored_min_gain(bench: BuildContext) -> maf.AnchoredCompactionStrategy:
    return bench.make(
        maf.MinimumGainAnchoredCompactionStrategy,
        **_anchored_arguments(bench),
        min_gain_fraction=bench.settings.min_gain_fraction,
    )


def tool_summary(bench: BuildContext) -> maf.ToolResultAnchoredSummarizationCompactionStrategy:
    settings = bench.settings
    return bench.make(
        maf.ToolResultAnchoredSummarizationCompactionStrategy,
        max_input_tokens=bench.max_input_tokens,
        tokenizer=bench.tokenizer,
        keep_head_groups=settings.keep_head_groups,
        keep_tail_groups=settings.keep_tail_groups,
        trigger_fraction=settings.trigger_fraction,
        fallback_fraction=settings.fallback_fraction,
        coverage_share=settings.coverage_share,
        record_target_tokens=settings.record_target_tokens or None,
        fallback=anchored(bench),
        rewrite_result_text=RESULT_HOOKS.get(settings.result_rewrite_profile),
    )


def user_summary(bench: BuildContext) -> maf.UserTurnAnchoredSummarizationCompactionStrategy:
    return bench.make(
        _user_summary_class(bench),
        **_user_summary_arguments(bench),
        summary_mode=bench.settings.user_summary_mode,
        remembered_requests=1,
    )


def tool_and_user_summary(
    bench: BuildContext,
) -> maf.ToolResultAndUserTurnAnchoredSummarizationCompactionStrategy:
    settings = bench.settings
    return bench.make(
        maf.ToolResultAndUserTurnAnchoredSummarizationCompactionStrategy,
        tokenizer=bench.tokenizer,
        tool_results=tool_summary(bench),
        user_turns=bench.make(
            _user_summary_class(bench), **_user_summary_arguments(bench), summary_mode="boundary", remembered_requests=2
        ),
        harder_attempts=settings.record_harder_attempts,
        chain_gain_fraction=settings.chain_gain_fraction,
        overflow_policy=settings.overflow_policy,
        estimate_margin=settings.estimate_margin,
        merge_prompt=settings.record_merge_prompt,
    )


def _anchored_arguments(bench: BuildContext) -> dict[str, Any]:
    settings = bench.settings
    return {
        "max_input_tokens": bench.max_input_tokens,
        "tokenizer": bench.tokenizer,
        "keep_head_groups": settings.keep_head_groups,
        "keep_tail_groups": settings.keep_tail_groups,
        "keep_tokens": settings.keep_tokens or None,
        "band_share": settings.band_share,
        "rewrite_result_text": RESULT_HOOKS.get(settings.result_rewrite_profile),
    }


def _user_summary_arguments(bench: BuildContext) -> dict[str, Any]:
    settings = bench.settings
    return {
        "max_input_tokens": bench.max_input_tokens,
        "tokenizer": bench.tokenizer,
        "client": bench.summarizer,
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
        "describe_media": MEDIA_HOOKS.get(settings.media_profile),
    }


def _user_summary_class(bench: BuildContext) -> type[maf.UserTurnAnchoredSummarizationCompactionStrategy]:
    selects = bench.settings.media_profile == "select_pdf"
    return PdfOnlyUserSummary if selects else maf.UserTurnAnchoredSummarizationCompactionStrategy
