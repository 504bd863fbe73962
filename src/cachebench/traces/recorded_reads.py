"""Find the calls on which the log shows another cache read than the text and the cache's rules explain."""

from collections.abc import Iterator, Sequence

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


def recorded_reads(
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
