"""Find the calls on which the log shows another cache read than the text and the cache's rules explain."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import Tokenizer
from cachebench.simulator.cache import PromptCache
from cachebench.simulator.cache_rules import CacheRules
from cachebench.simulator.model import AUTO
from cachebench.traces.model import TraceCall
from cachebench.workloads.model import RecordedRead, Workload
from cachebench.workloads.script_sizes import billed_steps, fixed_tokens, prompts_of

# A real hit falls short of the previous prompt by its closing tokens.
_CLOSING_TOKENS = 32


class RecordedReads(NamedTuple):
    """`reads` has an entry for each billed step. `marks_opening` says whether the recorded agent seems to have put a
    cache breakpoint after its instructions.
    """

    reads: list[RecordedRead | None]
    marks_opening: bool = True


def recorded_reads(
    workload: Workload, calls: Sequence[TraceCall], rules: CacheRules, tokenizer: Tokenizer
) -> RecordedReads:
    """Claude stores the opening apart only on request. A log does not say, so take what explains more of its reads."""
    marked = list(_unexplained(workload, calls, rules, tokenizer))
    if rules.sells_one_hour and any(read and not read.opening for read in marked):
        unmarked = list(_unexplained(workload, calls, rules.model_copy(update={"caches_opening": False}), tokenizer))
        if unmarked.count(None) > marked.count(None):
            return RecordedReads(unmarked, marks_opening=False)
    return RecordedReads(marked)


def _unexplained(
    workload: Workload, calls: Sequence[TraceCall], rules: CacheRules, tokenizer: Tokenizer
) -> Iterator[RecordedRead | None]:
    """Send the uncompacted prompts through a cache with `rules`, and compare each read with that of its call."""
    cache, last, now = PromptCache(rules, tokenizer), Prompt((), ()), 0.0
    last_tokens = last_billed = 0
    usual_opening = fixed_tokens(workload, tokenizer)
    for step, prompt, call in zip(billed_steps(workload), prompts_of(workload), calls, strict=True):
        last, now = prompt.after(last), now + (step.gap or 0.0)
        use = cache.use(last, AUTO, now)
        billed, read = call.input or 0, call.cached or 0
        # Our sizes are only fitted to the bill, so the prediction is put in the log's own tokens.
        is_whole_hit = 0 < rules.cacheable(last_tokens) <= use.read
        expected = rules.cacheable(min(last_billed, billed)) if is_whole_hit else use.read * billed / use.tokens
        opening = fixed_tokens(workload, tokenizer, step) if step.has_own_prefix else usual_opening
        if not billed or abs(read - expected) <= _CLOSING_TOKENS:
            yield None
        elif is_whole_hit and read > expected:
            yield RecordedRead(hit=True, opening=0, unread=0, ahead=read - last_billed)
        else:
            unread = billed - read if read > opening else None
            yield RecordedRead(hit=read > expected, opening=min(read, opening), unread=unread)
        last_tokens, last_billed = use.tokens, billed or last_billed
