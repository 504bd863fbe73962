"""Sort whatever went wrong with a request into the few kinds that are handled differently."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from cachebench.providers.response_recorder import HttpExchange
from cachebench.secrets import mask

type Kind = Literal["throttled", "failed", "unreachable", "overflow", "rejected", "fatal"]

_QUOTA = re.compile(r"insufficient_quota|credit.balance|spend.limit|usage.limit|perday")
_OVERFLOW = re.compile(
    "|".join(
        (
            r"context.(length|window|size|limit)",  # OpenAI, Anthropic, DeepSeek, Mistral, llama.cpp, OpenRouter
            r"max(imum)?.(model|prompt|input|sequence).len",  # vLLM, xAI
            # Anthropic, Bedrock, Gemini, Ollama, Copilot, Z.ai
            r"\b(prompt|input|context|messages?|conversation)\b(?!\[)[^:\"]{0,60}(too (long|large)|exceed|longer than)",
            r"too many (\w+ ){0,2}tokens",  # Bedrock, Cohere
            r"exceed\w* [^:\"]{0,30}(token limit|number of tokens)|tokens_limit_reached",  # Moonshot, GitHub Models
            r"reduce the length of",  # Groq, Cerebras
            r"range of input length",  # Qwen
            r"`inputs` (tokens \+|must have less)",  # Together, Hugging Face
            r"max_tokens must be at least 1, got -",  # vLLM, when nothing of the window is left for the answer
            r"(content|output|text)\W{0,4}string too long|request_too_large",  # OpenAI and Anthropic, by size
        )
    )
)
_NO_UPSTREAM = re.compile(r"no endpoints found that")
_THROTTLE = re.compile(r"rate.limit|slow_down|too.many.requests|overloaded_error")
_FATAL_STATUSES = {
    401: "the key or credential was refused",
    402: "the account is out of credit",
    403: "access was refused",
    404: "the model or endpoint was not found",
}


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str
    retry_after: float | None = None


def fault_in(exchange: HttpExchange) -> Fault | None:
    """Classify the error that a response reports, by its status or in its body."""
    reported = _reported_error(exchange)
    if reported is None and exchange.status >= 400:
        reported = exchange.payloads[0] if exchange.payloads else exchange.summary
    return None if reported is None else _from_response(exchange, reported)


def redact(text: str) -> str:
    """Return `text` on one bounded line, without any key."""
    return " ".join(mask(text).split()).encode(errors="replace").decode()[:400]


def _from_response(exchange: HttpExchange, reported: Any) -> Fault:
    details = reported if isinstance(reported, Mapping) else {"message": reported}
    code = str(details.get("code"))
    status = int(code) if exchange.status < 400 and re.fullmatch(r"[45]\d\d", code) else exchange.status
    wait = _retry_after(exchange.headers)
    said = _said(reported)
    text = f"{said} {json.dumps(reported)}".lower()
    message = redact(f"HTTP {exchange.status}: {said}")
    if _QUOTA.search(text):
        return Fault("fatal", f"the quota or spend limit is used up ({message})")
    if "request too large" in text and (status == 429 or "per min" in text):
        return Fault("rejected", f"one request is over the account's limit for a minute ({message})")
    if status in (429, 529) or (status == 402 and wait is not None) or (status < 400 and _THROTTLE.search(text)):
        return Fault("throttled", message, wait)
    # OpenRouter's 404 can mean that the model exists, but that no upstream takes one of our options.
    if status in _FATAL_STATUSES and not _NO_UPSTREAM.search(text):
        return Fault("fatal", f"{_FATAL_STATUSES[status]} ({message})")
    if status == 413 or _OVERFLOW.search(text):
        return Fault("overflow", message)
    if status in (408, 409) or status >= 500 or (status < 400 and "invalid_" not in text):
        return Fault("failed", message, wait)
    return Fault("rejected", message)


def _said(error: Any, depth: int = 4) -> str:
    """Return an error's words. A gateway wraps its upstream's error, as an object or as JSON text."""
    if isinstance(error, str) and error.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            error = json.loads(error)
    if isinstance(error, list) and error:
        error = error[0]
    if not isinstance(error, Mapping) or not depth:
        return str(error)
    metadata, param = error.get("metadata"), error.get("param")
    inner = metadata.get("raw") if isinstance(metadata, Mapping) else error.get("error")
    words = [str(own)] if (own := error.get("message")) else []
    said = ": ".join([*words, _said(inner, depth - 1)] if inner else words) or json.dumps(error)
    return f"{said} ({param})" if isinstance(param, str) and param not in said else said


def _reported_error(exchange: HttpExchange) -> Any:
    """Return the last error in the body, wherever this wire format puts it."""
    found = None
    for payload in exchange.payloads:
        choices = payload.get("choices")
        nested = [payload.get("response"), *(choices if isinstance(choices, list) else ())]
        for part in (payload, *(part for part in nested if isinstance(part, Mapping))):
            if part.get("error"):
                # Some servers put only the status's name under `error`, and the reason beside it.
                found = part if isinstance(part.get("message"), str) else part["error"]
            elif "error" in (part.get("type"), part.get("object")):
                found = part
            elif found is None and (part.get("status") == "failed" or part.get("finish_reason") == "error"):
                found = "the response ended in an error"
    return found


def fault_from(error: BaseException) -> Fault:
    """Classify a request that got no response."""
    chain = list(_chain(error))
    # By name, because httpx and httpx2 have the same errors under different modules.
    names = {kind.__name__ for link in chain for kind in type(link).__mro__}
    cause = next((link for link in reversed(chain) if str(link)), chain[-1])
    message = redact(f"{type(cause).__name__}: {cause}")
    if "ClientAuthenticationError" in names:
        return Fault("fatal", f"no Azure credential could be had ({message})")
    if names & {"ConnectError", "ConnectTimeout", "ProxyError"}:
        return Fault("unreachable", message)
    if names & {"TransportError", "ConnectionError", "TimeoutError"}:
        return Fault("failed", "the request timed out" if isinstance(error, TimeoutError) else message)
    return Fault("rejected", message)


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.__cause__ or link.__context__


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / per_second):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, TypeError):
        return max((parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds(), 0.0)
    return None
