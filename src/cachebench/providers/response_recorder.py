"""See each HTTP response whole.

The framework's clients lose errors that arrive inside a 200, and usage fields that they do not
know. Reading the response here gives every provider the same treatment.
"""

import html
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachebench.secrets import mask
from cachebench.simulator.server import CLOCK_HEADER

# Where the wire formats nest what is said of an answer: its ending, its usage or its error.
_NESTED = ("response", "choices", "message", "delta", "output", "content", "x_groq")
_DEEPEST = 4
_TITLE = re.compile(r"<(?:title|h1)[^<>]*>([^<]*)", re.IGNORECASE)


@dataclass(frozen=True)
class HttpExchange:
    """A response: its JSON body, or each JSON event of its stream."""

    status: int
    headers: Mapping[str, str]
    payloads: list[dict[str, Any]]
    text: str

    @cached_property
    def parts(self) -> list[dict[str, Any]]:
        """Each payload, and the objects in it that describe the answer."""
        return list(_parts(self.payloads, _DEEPEST))

    @property
    def choices(self) -> list[dict[str, Any]]:
        lists = (payload.get("choices") for payload in self.payloads)
        return [one for choices in lists if isinstance(choices, list) for one in choices[:1] if isinstance(one, dict)]

    @property
    def stopped_short(self) -> bool:
        """Whether this is a stream without its closing mark."""
        is_one_body = len(self.payloads) == 1 and self.text.lstrip().startswith(("{", "["))
        if is_one_body:
            return self.payloads[0].get("done") is False
        return not self.text.rstrip().endswith("[DONE]")

    @property
    def is_foreign(self) -> bool:
        """Whether something other than a model's API claims success: a sign-in page, a proxy or a web site."""
        start = self.text.lstrip()[:10]
        looks_like_api = not start or start.startswith(("{", "[", "data:", "event:", ":"))
        return self.status < 400 and (start.startswith("<") or not (self.payloads or looks_like_api))

    @property
    def summary(self) -> str:
        """Describe a body that is not JSON."""
        is_page = self.text.lstrip().startswith("<")
        title = _TITLE.search(self.text) if is_page else None
        words = " ".join(mask(html.unescape(title[1]) if title else "" if is_page else self.text).split())[:200]
        return ("an HTML page" if is_page else "plain text") + (f' ("{words}")' if words else "")


class ResponseRecorder:
    """httpx event hooks for one client, whose calls never overlap."""

    def __init__(self, clock: Callable[[], float] | None) -> None:
        self.last: HttpExchange | None = None
        self._clock = clock

    @property
    def hooks(self) -> dict[str, list[Any]]:
        return {"request": [self._on_request], "response": [self._on_response]}

    async def _on_request(self, request: Any) -> None:
        if self._clock:
            request.headers[CLOCK_HEADER] = str(self._clock())

    async def _on_response(self, response: Any) -> None:
        text = (await response.aread()).decode(errors="replace")
        self.last = HttpExchange(response.status_code, response.headers, _payloads(text), text)


def _payloads(text: str) -> list[dict[str, Any]]:
    with suppress(ValueError, RecursionError):
        whole = json.loads(text)
        return [item for item in (whole if isinstance(whole, list) else [whole]) if isinstance(item, dict)]
    events = []
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            events.append(json.loads(line.removeprefix("data:")))
    return [event for event in events if isinstance(event, dict)]


def _parts(value: Any, depth: int) -> Iterator[dict[str, Any]]:
    for part in value if isinstance(value, list) else [value]:
        if isinstance(part, dict):
            yield part
            for name in _NESTED if depth else ():
                if name in part:
                    yield from _parts(part[name], depth - 1)
