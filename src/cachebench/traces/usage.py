"""Read a call's usage, in the words of whichever provider or framework reported it."""

from collections import Counter
from collections.abc import Sequence

from cachebench.traces.fields import Json, first, label, time_of, token_count
from cachebench.traces.model import TraceCall
from cachebench_agent.wire import usage as wire_usage

_USAGE_KEYS = ("usage", "usage_metadata", "token_usage", "usage_details")


def call_of(holder: Json, remarks: Counter[str]) -> TraceCall:
    """Return the call that a response, or a logged reply, describes."""
    call = read_usage(first(holder, *_USAGE_KEYS))
    call.time = time_of(holder, remarks)
    call.model = label(first(holder, "model", "model_name", "model_id", "model_version"))
    return call


def read_usage(usage: object) -> TraceCall:
    """Return a call that has only its token counts."""
    read = wire_usage.read_usage(usage)
    return TraceCall(None, None, *read[:5]) if read.input is not None else TraceCall()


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
