"""Solve the sizes of filler and tool results so that the conversation fills the window as asked."""

import math
from dataclasses import dataclass

from cachebench.errors import InputError
from cachebench.settings.experiment import CellSettings
from cachebench.workloads.filler import sizing_tokenizer
from cachebench.workloads.model import Workload
from cachebench.workloads.planted import Sizes, planted_workload

# Allowances for what the framework and the provider add to our text.
_TOKENS_PER_TOOL_CALL = 20
_TOKENS_PER_TOOL_SCHEMA = 12
_TOKENS_PER_TURN = 6
_HARNESS_INSTRUCTION_TOKENS = 150
MAX_CONVERSATION_TOKENS = 20_000_000


@dataclass(frozen=True)
class Solution:
    sizes: Sizes
    target_tokens: int | None
    predicted_tokens: int
    tool_tokens: int


def solve(settings: CellSettings) -> Solution:
    """Return the sizes for `settings.fill`, or the stated ones if it is 0."""
    target = round(settings.context_window * settings.fill)
    stated = Sizes(settings.filler_turns, settings.filler_tokens, settings.tool_result_tokens)
    lookups = settings.tool_turns + settings.filler_tool_turns
    tools = 0 if settings.fill and settings.tool_share else lookups * stated.tool_result_tokens
    size = max(target, tools) if settings.fill else tools + stated.filler_turns * (stated.filler_tokens + 100)
    check_size(size)
    sizes = _fit(settings, target) if settings.fill else stated
    workload = planted_workload(settings, sizes, seed=0)
    return Solution(sizes, target or None, predicted_tokens(settings, workload), _tool_tokens(settings, workload))


def check_size(tokens: int) -> None:
    if tokens > MAX_CONVERSATION_TOKENS:
        raise InputError(f"A conversation of {tokens:,} tokens is over the limit of {MAX_CONVERSATION_TOKENS:,}.")


def _fit(settings: CellSettings, target: int) -> Sizes:
    result_tokens = settings.tool_result_tokens
    if settings.tool_share:
        lookups = settings.tool_turns + settings.filler_tool_turns
        result_tokens = max(round(settings.tool_share * target / lookups) - _TOKENS_PER_TOOL_CALL, 0)

    def size(filler_turns: int, filler_tokens: int) -> int:
        sizes = Sizes(filler_turns, filler_tokens, result_tokens)
        return predicted_tokens(settings, planted_workload(settings, sizes, seed=0))

    # Each further lookup follows a filler turn, and the three sections are equal.
    fewest = 3 * max(1, math.ceil(max(settings.tool_turns - 3, settings.filler_tool_turns) / 3))
    floor = size(fewest, 0)
    if floor >= target:
        smaller = "--tool-share" if settings.tool_share else "--tool-result-tokens"
        raise InputError(
            f"--fill {settings.fill:g} allows {target:,} tokens, but the facts, tool results and replies alone "
            f"take {floor:,}: raise --fill or --context-window, or lower {smaller} or --tool-turns."
        )
    empty_turn = size(fewest + 1, 0) - floor
    wanted = 3 * round((target - floor) / (3 * settings.filler_tokens))
    affordable = fewest + 3 * ((target - floor) // (6 * empty_turn))
    turns = max(fewest, min(wanted, affordable))
    tokens = round((target - floor - (turns - fewest) * empty_turn) / turns)
    correction = round((target - size(turns, tokens)) / turns)
    return Sizes(turns, max(tokens + correction, 0), result_tokens)


def predicted_tokens(settings: CellSettings, workload: Workload) -> int:
    count = sizing_tokenizer(settings).count_tokens
    opening = count(workload.instructions) + _TOKENS_PER_TOOL_SCHEMA * len(workload.lookups)
    if settings.agent == "harness":
        opening += _HARNESS_INSTRUCTION_TOKENS
    turns = sum(count(turn.text) + _TOKENS_PER_TURN for turn in workload.turns)
    # The last reply is in no conversation prompt.
    replies = (len(workload.turns) - 1) * min(settings.assumed_reply_tokens, settings.max_output_tokens)
    return opening + turns + replies + _tool_tokens(settings, workload)


def _tool_tokens(settings: CellSettings, workload: Workload) -> int:
    count = sizing_tokenizer(settings).count_tokens
    return sum(count(lookup.result) + _TOKENS_PER_TOOL_CALL for lookup in workload.lookups)
