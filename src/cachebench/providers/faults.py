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

from cachebench.providers.response_recorder import Exchange
from cachebench.secrets import mask

type Kind = Literal["throttled", "failed", "unreachable", "overflow", "rejected", "fatal"]

_QUOTA = re.compile(r"insufficient_quota|credit.balance|spend.limit|usage.limit|perday")
_OVERFLOW = re.compile(
    r"context.(length|window|size)|prompt is too long|too large for model|exceeds the maximum number of tokens"
)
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


def fault_of(exchange: Exchange | None, error: BaseException | None) -> Fault | None:
    """Classify a request by its response if it got one, else by its exception. None is success."""
    if exchange is not None:
        reported = _reported_error(exchange)
        if reported is not None or exchange.status >= 400:
            return _from_response(exchange, reported if reported is not None else exchange.text)
        return Fault("failed", redact(f"the response could not be read: {error}")) if error else None
    return _from_exception(error) if error else None


def redact(text: str) -> str:
    """Return `text` on one bounded line, without any key."""
    return " ".join(mask(text).split()).encode(errors="replace").decode()[:400]


def _from_response(exchange: Exchange, reported: Any) -> Fault:
    details = reported if isinstance(reported, Mapping) else {"message": reported}
    code = str(details.get("code"))
    status = int(code) if exchange.status < 400 and re.fullmatch(r"[45]\d\d", code) else exchange.status
    wait = _retry_after(exchange.headers)
    text = json.dumps(reported).lower()
    message = redact(f"HTTP {exchange.status}: {details.get('message') or json.dumps(reported)}")
    if _QUOTA.search(text):
        return Fault("fatal", f"the quota or spend limit is used up ({message})")
    if status == 429 and "request too large" in text:
        return Fault("rejected", f"one request is over the account's limit for a minute ({message})")
    if status in (429, 529) or (status == 402 and wait is not None) or (status < 400 and _THROTTLE.search(text)):
        return Fault("throttled", message, wait)
    if status in _FATAL_STATUSES:
        return Fault("fatal", f"{_FATAL_STATUSES[status]} ({message})")
    if _OVERFLOW.search(text):
        return Fault("overflow", message)
    if status in (408, 409) or status >= 500 or (status < 400 and "invalid_" not in text):
        return Fault("failed", message, wait)
    return Fault("rejected", message)


def _reported_error(exchange: Exchange) -> Any:
    """Return the last error in the body, wherever this wire format puts it."""
    found = None
    for payload in exchange.payloads:
        nested = [payload.get("response"), *(payload.get("choices") or ())]
        for part in (payload, *(part for part in nested if isinstance(part, Mapping))):
            if part.get("error"):
                found = part["error"]
            elif "error" in (part.get("type"), part.get("object")):
                found = part
            elif found is None and (part.get("status") == "failed" or part.get("finish_reason") == "error"):
                found = "the response ended in an error"
    return found


def _from_exception(error: BaseException) -> Fault:
    chain = list(_chain(error))
    # By name, because httpx and httpx2 have the same errors under different modules.
    names = {kind.__name__ for link in chain for kind in type(link).__mro__}
    cause = next((link for link in reversed(chain) if str(link)), chain[-1])
    message = redact(f"{type(cause).__name__}: {cause}")
    if "ClientAuthenticationError" in names:
        return Fault("fatal", f"no Azure credential could be had ({message})")
    if names & {"ConnectError", "ConnectTimeout"}:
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
