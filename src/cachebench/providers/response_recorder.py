"""See each HTTP response whole.

The framework's clients lose errors that arrive inside a 200, and usage fields that they do not
know. Reading the response here gives every provider the same treatment.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cachebench.simulator.server import CLOCK_HEADER


@dataclass(frozen=True)
class Exchange:
    """A response: its JSON body, or each JSON event of its stream."""

    status: int
    headers: Mapping[str, str]
    payloads: list[dict[str, Any]]
    text: str


class ResponseRecorder:
    """httpx event hooks for one client, whose calls never overlap."""

    def __init__(self, clock: Callable[[], float] | None) -> None:
        self.last: Exchange | None = None
        self._clock = clock

    @property
    def hooks(self) -> dict[str, list[Any]]:
        return {"request": [self._on_request], "response": [self._on_response]}

    async def _on_request(self, request: Any) -> None:
        if self._clock:
            request.headers[CLOCK_HEADER] = str(self._clock())

    async def _on_response(self, response: Any) -> None:
        text = (await response.aread()).decode(errors="replace")
        self.last = Exchange(response.status_code, response.headers, _payloads(text), text)


def _payloads(text: str) -> list[dict[str, Any]]:
    with suppress(ValueError):
        whole = json.loads(text)
        return [item for item in (whole if isinstance(whole, list) else [whole]) if isinstance(item, dict)]
    events = []
    for line in text.split("\n"):
        with suppress(ValueError):
            events.append(json.loads(line.removeprefix("data:")))
    return [event for event in events if isinstance(event, dict)]
