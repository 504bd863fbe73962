"""Read a call's usage, in the words of whichever provider or framework reported it."""

from collections import Counter
from collections.abc import Sequence

from cachebench.traces.fields import Json, first, label, object_at, time_of, token_count
from cachebench.traces.model import TraceCall

_USAGE_KEYS = ("usage", "usage_metadata", "token_usage", "usage_details")
_INPUT = ("input_tokens", "input_token_count", "prompt_token_count", "request_tokens", "prompt_eval_count")
_OUTPUT = ("output_tokens", "completion_tokens", "output_token_count", "response_tokens", "eval_count")
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
# Anthropic and Bedrock use these names, and leave what they count out of the input.
_READ_APART = ("cache_read_input_tokens",)
_WRITTEN_APART = ("cache_creation_input_tokens", "cache_write_input_tokens")
_READ = (
    *("cached_tokens", "cache_read", "cache_read_tokens", "cached_input_tokens", "input_tokens_cache_read"),
    *("prompt_cache_hit_tokens", "cached_content_token_count", "cache_read_input_token_count"),
    *("cached_input_token_count", *_READ_APART),
)
_WRITTEN = (
    *("cache_write_tokens", "cache_creation", "cache_creation_tokens", "input_tokens_cache_write"),
    *("cache_creation_input_token_count", "written_tokens", *_WRITTEN_APART),
)


def call_of(holder: Json, remarks: Counter[str]) -> TraceCall:
    """Return the call that a response, or a logged reply, describes."""
    call = read_usage(first(holder, *_USAGE_KEYS))
    call.time = time_of(holder, remarks)
    call.model = label(first(holder, "model", "model_name", "model_id", "model_version"))
    return call


def read_usage(usage: object) -> TraceCall:
    """Return a call that has only its token counts."""
    if not isinstance(usage, dict):
        return TraceCall()
    prompt = _count(usage, "prompt_tokens")
    sent = _count(usage, *_INPUT) if prompt is None else prompt
    if sent is None:
        return TraceCall()
    details = object_at(first(usage, *_DETAILS))
    counts = {key: value for key, value in (*usage.items(), *details.items()) if token_count(value) is not None}
    call = TraceCall(input=sent, cached=_count(counts, *_READ), written=_count(counts, *_WRITTEN))
    call.output = _count(usage, *_OUTPUT)
    lifetimes = object_at(first(usage, "cache_creation") or details.get("cache_creation_token_details")) or details
    call.written_1h = _count(lifetimes | counts, "ephemeral_1h_input_tokens", "written_1h_tokens")
    if by_lifetime := (call.written_1h or 0) + (_count(lifetimes, "ephemeral_5m_input_tokens") or 0):
        call.written = call.written or by_lifetime
    if first(usage, "prompt_token_count") is not None:
        # Gemini leaves out a count that is zero, and keeps thoughts apart from the output.
        call.cached = call.cached or 0
        call.output = (_count(usage, "candidates_token_count") or 0) + (_count(usage, "thoughts_token_count") or 0)
    cache, total = cache_tokens(call), _count(usage, "total_tokens", "total_token_count")
    named_apart = prompt is None and not details and first(usage, *_READ_APART, *_WRITTEN_APART) is not None
    if named_apart or total == sent + cache + (call.output or 0) or (call.cached or 0) > sent:
        call.input = sent + cache
    elif cache > sent:
        call.input = sent + (call.written or 0)
    elif prompt is not None and total is not None and call.output is not None:
        # Some compatible servers bill thinking, yet count it only in the total.
        call.output = max(call.output, total - sent)
    return call


def from_parts(fresh: object, cached: object, written: object, output: object) -> TraceCall:
    """Return a call from a log that counts uncached input, reads and writes side by side."""
    call = TraceCall(None, None, token_count(fresh), token_count(cached), token_count(written))
    if call.input is not None:
        call.input += cache_tokens(call)
    call.output = token_count(output)
    return call


def include_cache(calls: Sequence[TraceCall]) -> None:
    """Add the cache to the input of each model whose counts show that the log left it out.

    Telemetry should include it, but several instrumentations pass on Anthropic's own count.
    """
    apart = {call.model for call in calls if call.input is not None and cache_tokens(call) > call.input}
    for call in calls:
        if call.model in apart and call.input is not None:
            call.input += cache_tokens(call)


def fill_in(call: TraceCall, other: TraceCall) -> TraceCall:
    """Give `call` the time, model and usage that only `other`, another record of the same request, has."""
    call.time = other.time if call.time is None else call.time
    call.model = call.model or other.model
    if call.input is None:
        call.input, call.cached, call.output = other.input, other.cached, other.output
        call.written, call.written_1h = other.written, other.written_1h
    return call


def cache_tokens(call: TraceCall) -> int:
    return (call.cached or 0) + (call.written or 0)


def _count(usage: Json, *keys: str) -> int | None:
    return token_count(first(usage, *keys))
