"""Read what a call was billed for, in the words of whichever provider, SDK or framework reported it.

Nothing here raises on odd input: a count that cannot be read is None.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from cachebench_agent.conversation import InnerCall, Usage

MAX_TOKENS = 10**12

# The names that each count goes by. Case and underscores do not matter, so `inputTokens` is `input_tokens`.
# These are read only at the top of a usage object.
_TOP_LEVEL = {
    "prompt": "prompt_tokens",
    "input": "input_tokens input_token_count request_tokens prompt_eval_count",
    "output": "output_tokens completion_tokens output_token_count response_tokens eval_count predicted_n",
    "total": "total_tokens total_token_count",
    "uncached": "prompt_n",  # llama.cpp's timings.
    "gemini_input": "prompt_token_count total_input_tokens",
    "gemini_tool_input": "tool_use_prompt_token_count",
    "gemini_output": "candidates_token_count response_token_count total_output_tokens",
    "gemini_thoughts": "thoughts_token_count total_thought_tokens",
}
# These are also read in the objects inside it.
_ANY_LEVEL = {
    "cached": """cached_tokens cache_read cache_read_tokens cached_input_tokens input_tokens_cache_read cache_n
        cached_prompt_tokens num_cached_tokens prompt_cache_hit_tokens prompt_eval_cached_count total_cached_tokens
        cached_content_token_count cache_read_input_token_count cached_input_token_count input_cached_tokens""",
    "written": """cache_write_tokens cache_creation cache_creation_tokens input_tokens_cache_write written_tokens
        cache_creation_input_token_count cache_write_input_token_count""",
    # Anthropic and Bedrock use these names, and leave what they count out of the input.
    "cached_apart": "cache_read_input_tokens",
    "written_apart": "cache_creation_input_tokens cache_write_input_tokens",
    "written_short": "ephemeral_5m_input_tokens ttl_30m_tokens",
    "written_1h": "ephemeral_1h_input_tokens written_1h_tokens",
    "written_12h": "ttl_12h_tokens",
}
# Counts that only break down another one, at the same price, or that cost nothing.
_NO_PRICE_OF_ITS_OWN = re.compile(
    r"reasoning|thinking|thought|text|prediction|miss|no_cache|uncached|^max|total|web_fetch|^(input|output)_tokens$"
)
_IS_COUNT = re.compile(r"(tokens|token_count|_requests|_queries|sources_used)$")
_MODIFIERS = ("service_tier", "speed", "inference_geo", "traffic_type")
_STANDARD = frozenset(("", "standard", "default", "auto", "global", "not_available", "on_demand", "unspecified"))

# Asking for a dict first is several times faster, and an audit reads usage by the hundred thousand.
_OBJECT = (dict, Mapping)
_USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata", "timings")
# Where a response or a stream's event nests the object that has the usage.
_NESTED = ("response", "message", "choices", "delta", "metadata", "x_groq")


def read_usage(usage: object, *, cache_apart: bool = False) -> Usage:
    """Read a usage object. Pass `cache_apart` if its input count is known to leave out cache reads and writes.

    Otherwise that is worked out from the names of the counts, and from whether they add up.
    """
    if not isinstance(usage, _OBJECT):
        return Usage()
    counts: dict[str, int] = {}
    others: dict[str, int] = {}
    modifiers: dict[str, str] = {}
    _collect(usage, "", counts, others, modifiers)
    read = _from_counts(counts, usage, cache_apart)
    if isinstance(iterations := usage.get("iterations"), list):
        read = _with_iterations(read, iterations, others)
    charged = _charge(usage) if "cost" in usage else None
    if charged is None and not modifiers and not others:
        return read
    return read._replace(
        charged_usd=charged, modifiers=tuple(sorted(modifiers.items())), other_counts=tuple(sorted(others.items()))
    )


def response_usage(body: object, *, cache_apart: bool = False) -> Usage:
    """Read the usage of a whole response, as parsed from its JSON."""
    return stream_usage(body if isinstance(body, list) else [body], cache_apart=cache_apart)


def stream_usage(events: Iterable[object], *, cache_apart: bool = False) -> Usage:
    """Read the usage of a stream, from the parsed JSON of each event."""
    stream = StreamUsage()
    for event in events:
        stream.add(event)
    return stream.usage(cache_apart=cache_apart)


class StreamUsage:
    """Follows a stream's usage as its events pass, without keeping them."""

    def __init__(self) -> None:
        self._latest: dict[str, Any] = {}

    def add(self, event: object) -> None:
        """A stream's counts are running totals, so the last that is not zero or null wins."""
        for usage in _usage_objects(event, depth=2):
            for name, value in usage.items():
                if value or self._latest.get(name) is None:
                    self._latest[name] = value

    def usage(self, *, cache_apart: bool = False) -> Usage:
        return read_usage(self._latest, cache_apart=cache_apart)


def token_count(value: object) -> int | None:
    """Return a number of tokens. Some servers and exporters write it as text, or as 12.0."""
    if type(value) is int:
        return value if 0 <= value < MAX_TOKENS else None
    if isinstance(value, str):
        return token_count(int(value)) if value.isdecimal() and len(value) < 20 else None
    return int(value) if isinstance(value, float) and 0 <= value < MAX_TOKENS else None


def _usage_objects(part: object, depth: int) -> Iterator[Mapping[str, Any]]:
    if isinstance(part, list) and part:
        part = part[0]
    if not isinstance(part, Mapping):
        return
    if "done" in part:  # Ollama's counts stand beside its message.
        yield {name: value for name, value in part.items() if name.endswith("_count")}
    yield from (usage for name in _USAGE_KEYS if isinstance(usage := part.get(name), Mapping))
    # OpenAI and Bedrock name the tier beside the usage, and not in it.
    if tier := part.get("service_tier") or part.get("serviceTier"):
        yield {"service_tier": tier.get("type") if isinstance(tier, Mapping) else tier}
    for name in _NESTED if depth else ():
        if name in part:
            yield from _usage_objects(part[name], depth - 1)


def _collect(
    level: Mapping[str, Any], parent: str, counts: dict[str, int], others: dict[str, int], modifiers: dict[str, str]
) -> None:
    """Sort the values of one level of a usage object, and of those inside it, by what they mean."""
    for (kind, name), value in zip(_meanings(parent, tuple(level)), level.values(), strict=True):
        if type(value) is dict:
            if parent.count(".") < 2:
                _collect(value, f"{parent}.{name}", counts, others, modifiers)
        elif kind == "count":
            # A server may leave the standard field at zero, and fill one of its own.
            if (count := token_count(value)) is not None and (name not in counts or count > counts[name]):
                counts[name] = count
        elif kind == "other" and value and (count := token_count(value)):
            others[name] = count
        elif kind == "modifier" and isinstance(value, str) and value.lower() not in _STANDARD:
            modifiers[name] = value.lower()
        elif kind == "list" and isinstance(value, list):
            _collect(_listed_counts(value), f"{parent}.{name}", counts, others, modifiers)


@lru_cache(maxsize=1024)
def _meanings(parent: str, keys: tuple[object, ...]) -> list[tuple[str, str]]:
    return [_meaning(parent, key) for key in keys]


def _meaning(parent: str, key: object) -> tuple[str, str]:
    """Return what kind of value stands under `key`, and our name for it."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key)).lower()
    for role, names in (_ANY_LEVEL if parent else _TOP_LEVEL | _ANY_LEVEL).items():
        if name.replace("_", "") in names.replace("_", "").split():
            # Inside another object, Anthropic's names are only details of a count that includes them.
            return "count", role.removesuffix("_apart") if parent else role
    if name in _MODIFIERS and not parent:
        return "modifier", name
    if name.endswith("details") and not parent:
        return "list", name
    if name in ("web_search_requests", "web_search_queries"):
        return "other", "web_searches"
    if _IS_COUNT.search(name) and not _NO_PRICE_OF_ITS_OWN.search(name):
        sides = (("cache", "cached_"), ("prompt|input", "input_"), ("completion|output|candidates", "output_"))
        return "other", next((side for words, side in sides if re.search(words, parent)), "") + name
    return "", name


def _listed_counts(entries: list[Any]) -> dict[str, Any]:
    """Name the counts that come as a list: Gemini's by modality, and Bedrock's cache writes by lifetime."""
    counts = {}
    for entry in (entry for entry in entries if isinstance(entry, Mapping)):
        if "ttl" in entry:
            counts[f"ephemeral_{entry['ttl']}_input_tokens"] = entry.get("inputTokens")
        elif "modality" in entry:
            counts[f"{entry['modality']}_tokens".lower()] = entry.get("tokenCount", entry.get("token_count"))
    return counts


def _from_counts(counts: dict[str, int], usage: Mapping[str, Any], cache_apart: bool) -> Usage:
    get = counts.get
    cached, written = _larger(get("cached"), get("cached_apart")), _larger(get("written"), get("written_apart"))
    written = written or (get("written_short", 0) + get("written_1h", 0) + get("written_12h", 0)) or written
    sent, output, total = get("prompt") or get("input", get("prompt")), get("output"), get("total")
    if sent is None and "gemini_input" in counts:
        # Gemini leaves out a count that is zero, and counts thoughts and its own tools' prompts apart.
        sent, cached = counts["gemini_input"] + get("gemini_tool_input", 0), cached or 0
        output = get("gemini_output", 0) + get("gemini_thoughts", 0)
    elif sent is None and "uncached" in counts:
        sent, cache_apart = counts["uncached"], True
    if sent is None:
        return Usage(output=output)

    in_cache = (cached or 0) + (written or 0)
    openai_style = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    named_apart = "cached_apart" in counts or "written_apart" in counts
    # LiteLLM and Codex mix Anthropic's names with OpenAI's, and count as OpenAI does.
    if named_apart and not (openai_style or "prompt" in counts or "cached" in counts):
        cache_apart = True
    guessed = False
    if cache_apart or (in_cache and total == sent + in_cache + (output or 0)):
        sent += in_cache
    elif (cached or 0) > sent:
        # The reads cannot be part of this input. A total that says they are makes the counts doubtful.
        sent, guessed = sent + in_cache, total is not None
    elif in_cache > sent and openai_style and not named_apart:
        written = sent - (cached or 0)  # Tokens that are written and read in one request may be counted as both.
    elif in_cache > sent:
        sent += written or 0  # Older LiteLLM counts reads in the prompt, and not writes.
    elif total is not None and total > sent + (output or 0) and ("prompt" in counts or "input" not in counts):
        output = total - sent  # Some compatible servers bill thinking, yet count it only in the total.
    for_an_hour, for_half_a_day = get("written_1h"), get("written_12h") or None
    for_an_hour = for_an_hour and min(for_an_hour, written or 0)
    for_half_a_day = for_half_a_day and min(for_half_a_day, written or 0)
    return Usage(sent, cached, written, for_an_hour, output, None, guessed, for_half_a_day)


def _with_iterations(whole: Usage, iterations: list[Any], others: dict[str, int]) -> Usage:
    """Split up a request for which Anthropic called a model more than once.

    The top-level counts add up the steps of a tool loop, so they are no prompt's size. They also leave out an
    advisor's call, a compaction, and an attempt that another model took over.
    """
    steps = [step for step in iterations if isinstance(step, Mapping)]
    kinds = [str(step.get("type") or "message") for step in steps]
    if kinds in ([], ["message"]):
        return whole
    calls = [
        InnerCall(kind, model if isinstance(model := step.get("model"), str) else None, read_usage(step))
        for kind, step in zip(kinds, steps, strict=True)
    ]
    replies = [place for place, kind in enumerate(kinds) if kind in ("message", "fallback_message")]
    last = calls.pop(replies[-1]).usage if replies else whole
    if "fallback_message" in kinds:
        # An attempt that was declined before any output is billed in only some cases, which the usage does not tell.
        declined = [call for call in calls if call.kind == "message" and not call.usage.output]
        calls = [call for call in calls if call not in declined]
        if declined:
            others["declined_input_tokens"] = sum(call.usage.input or 0 for call in declined)
    return (whole if last.input is None else last)._replace(inner_calls=tuple(calls))


def _larger(one: int | None, other: int | None) -> int | None:
    return other if one is None else one if other is None else max(one, other)


def _charge(usage: Mapping[str, Any]) -> float | None:
    """Return what OpenRouter charged. With the user's own upstream key, `cost` is only the gateway's fee."""
    parts = [usage["cost"]]
    if isinstance(details := usage.get("cost_details"), Mapping) and usage.get("is_byok") is not False:
        parts.append(details.get("upstream_inference_cost") or 0)
    return float(sum(parts)) if all(isinstance(usd, int | float) and 0 <= usd < math.inf for usd in parts) else None
