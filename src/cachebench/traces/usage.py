"""Make a log's record of a request into a call, and settle what its counts mean."""

from collections import Counter
from collections.abc import Iterable, Sequence

from cachebench.traces.fields import Json, first, label, time_of
from cachebench.traces.model import TraceCall
from cachebench_agent.conversation import Usage
from cachebench_agent.wire.usage import read_usage

_USAGE_KEYS = ("usage", "usage_metadata", "token_usage", "usage_details")
# An input that is at most this many times its cache counts is taken to include them.
_MOSTLY_CACHE = 1.05


def call_of(holder: Json, remarks: Counter[str]) -> TraceCall:
    """Return the call that a response, or a logged reply, describes."""
    usage = first(holder, *_USAGE_KEYS)
    if isinstance(usage, dict) and holder.get("service_tier"):
        usage = {"service_tier": holder["service_tier"]} | usage
    model = label(first(holder, "model", "model_name", "model_id", "model_version"))
    seller = label(first(holder, "provider_name", "model_provider", "custom_llm_provider"))
    # OpenRouter's ids look so, and its responses name the upstream that it paid.
    if "provider" in holder and str(holder.get("id")).startswith("gen-"):
        seller = "openrouter"
    return TraceCall(time_of(holder, remarks), model, read_usage(usage), seller)


def usage_from_parts(fresh: object, cached: object, written: object, output: object, **more: object) -> Usage:
    """Return the usage from a log that counts uncached input, reads and writes side by side."""
    counts = {"input_tokens": fresh, "cached_tokens": cached, "written_tokens": written, "output_tokens": output}
    return read_usage(counts | more, cache_apart=True)


def include_cache(conversations: Iterable[Sequence[TraceCall]]) -> None:
    """Add the cache to the input counts that leave it out, as several instrumentations do for Anthropic and Bedrock.

    A call that read and wrote more than its whole input shows that its conversation was counted so. The model's other
    conversations are taken to be as well, unless their counts show that they come from a version that includes it.
    """
    groups: dict[tuple[int, str | None], list[TraceCall]] = {}
    for number, calls in enumerate(conversations):
        for call in calls:
            if call.input is not None and cache_tokens(call):
                groups.setdefault((number, call.model), []).append(call)
    smallest = {key: min((call.input or 0) / cache_tokens(call) for call in calls) for key, calls in groups.items()}
    models = {model for (_, model), ratio in smallest.items() if ratio < 1}
    for key, calls in groups.items():
        if key[1] in models and not 1 <= smallest[key] <= _MOSTLY_CACHE:
            for call in calls:
                call.usage = call.usage._replace(input=(call.input or 0) + cache_tokens(call))


def fill_in(call: TraceCall, other: TraceCall) -> TraceCall:
    """Give `call` the time, model, seller and usage that only `other`, another record of the same request, has."""
    call.time = other.time if call.time is None else call.time
    call.model, call.seller = call.model or other.model, call.seller or other.seller
    if call.input is None:
        call.usage = other.usage
    return call


def cache_tokens(call: TraceCall) -> int:
    return (call.usage.cached or 0) + (call.usage.written or 0)


def with_inner_calls(calls: Iterable[TraceCall]) -> list[TraceCall]:
    """Give each model call that a provider made inside a request an entry of its own, before that request's."""
    whole: list[TraceCall] = []
    for call in calls:
        for kind, model, usage in call.usage.inner_calls:
            model = label(model) or call.model
            # An advisor is another model, which the request's speed setting does not reach.
            modifiers = (one for one in call.usage.modifiers if one[0] != "speed" or model == call.model)
            inner = TraceCall(call.time, model, usage._replace(modifiers=tuple(modifiers)), call.seller)
            inner.aside = kind != "message" or model != call.model
            if not inner.aside:
                # What happened since the last request bears on the first step of this one.
                inner.compacted, inner.prefix_changed, inner.results = call.compacted, call.prefix_changed, call.results
                call.compacted, call.results = False, ()
                call.prefix_changed = None if call.prefix_changed is None else False
            call.compacted |= kind == "compaction"
            whole.append(inner)
        whole.append(call)
    return whole
