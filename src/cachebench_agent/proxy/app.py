"""An ASGI application that hands each request to the transport, addressed to one upstream."""

import json
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any
from urllib.parse import unquote_to_bytes

import anyio
import httpx2

from cachebench_agent.transport.http import Transport

type Event = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Event]]
type Send = Callable[[Event], Awaitable[None]]
type Headers = list[tuple[bytes, bytes]]

MOST_BODY_BYTES = 100_000_000

# These describe one connection, and end with it (RFC 9110, section 7.6.1).
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)
# A model may think for many minutes, so only the client decides when to stop waiting for a reply.
_TIMEOUT = httpx2.Timeout(None, connect=30).as_dict()


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Proxy:
    def __init__(self, upstream: httpx2.URL, transport: Transport) -> None:
        self._upstream, self._transport = upstream, transport

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        try:
            request = await self._request(scope, receive)
        except _Refusal as refusal:
            await _refuse(refusal, send)
            return
        if request is None:
            return
        async with anyio.create_task_group() as tasks:

            async def stop_when_the_client_leaves() -> None:
                await receive()
                tasks.cancel_scope.cancel()

            tasks.start_soon(stop_when_the_client_leaves)
            await self._relay(request, send)
            tasks.cancel_scope.cancel()

    async def _request(self, scope: Event, receive: Receive) -> httpx2.Request | None:
        """Return the request for the upstream, or None if the client left while sending it."""
        given = dict(scope["headers"])
        if given.get(b"upgrade", b"").lower() == b"websocket":
            # Codex takes this status as the sign to use HTTP.
            raise _Refusal(426, "Websockets are not relayed. Use HTTP.")
        url = self._url(scope)
        too_large = _Refusal(413, f"The request's body is over {MOST_BODY_BYTES // 10**6} MB.")
        if int(given.get(b"content-length", 0)) > MOST_BODY_BYTES:
            raise too_large
        chunks, size, event = [], 0, dict[str, Any](more_body=True)
        while event.get("more_body"):
            event = dict(await receive())
            if event["type"] == "http.disconnect":
                return None
            chunks.append(event.get("body", b""))
            if (size := size + len(chunks[-1])) > MOST_BODY_BYTES:
                raise too_large
        headers = _end_to_end(scope["headers"], b"host", b"expect", b"content-length")
        extensions = {"timeout": _TIMEOUT}
        return httpx2.Request(scope["method"], url, headers=headers, content=b"".join(chunks), extensions=extensions)

    def _url(self, scope: Event) -> httpx2.URL:
        """Only the path and the query are the client's to choose, and the path stays below the upstream's own."""
        path, query = scope["raw_path"], scope["query_string"]
        segments = unquote_to_bytes(path).replace(b"\\", b"/").split(b"/")
        if not path.startswith(b"/") or b".." in segments:
            raise _Refusal(400, "The path must begin with a slash, and have no '..' in it.")
        target = self._upstream.raw_path.rstrip(b"/") + path + (b"?" + query if query else b"")
        try:
            return self._upstream.copy_with(raw_path=target)
        except (httpx2.InvalidURL, UnicodeError):
            raise _Refusal(400, "The path is not a valid part of a URL.") from None

    async def _relay(self, request: httpx2.Request, send: Send) -> None:
        try:
            response = await self._transport.handle_async_request(request)
        except httpx2.HTTPError as error:
            # An error's own text may quote a header, and so a key.
            await _refuse(_Refusal(502, f"{self._upstream.host} did not answer ({type(error).__name__})."), send)
            return
        try:
            headers = _end_to_end(response.headers.raw)
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for chunk in response.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except httpx2.HTTPError:
            # The server drops a connection whose response is left unfinished, so the client sees the same break.
            return
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], *also_dropped: bytes) -> Headers:
    headers = list(headers)
    named = b",".join(value for name, value in headers if name.lower() == b"connection").lower().split(b",")
    dropped = _HOP_BY_HOP | {*also_dropped, *map(bytes.strip, named)}
    return [(name, value) for name, value in headers if name.lower() not in dropped]


async def _refuse(refusal: _Refusal, send: Send) -> None:
    """Answer in a shape that both OpenAI's and Anthropic's clients read as an error."""
    kind = "api_error" if refusal.status >= 500 else "invalid_request_error"
    body = json.dumps({"type": "error", "error": {"type": kind, "message": f"cachebench proxy: {refusal.message}"}})
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await send({"type": "http.response.body", "body": body.encode()})
