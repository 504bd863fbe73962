"""A transport for httpx and httpx2, sync and async. It imports neither, and uses the one that a request came from."""

import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from cachebench_agent.digest.state import MemoryStore
from cachebench_agent.recording.log import LogWriter
from cachebench_agent.transport.compaction import BodyCompactor
from cachebench_agent.transport.cut_store import DiskStore
from cachebench_agent.transport.exchange import Exchange, Shared
from cachebench_agent.wire.api import Api
from cachebench_agent.wire.apis import api_of_path
from cachebench_agent.wire.replies import READABLE_ENCODINGS

# To a type checker this is any library's transport. At run time none of them asks for its base class.
if TYPE_CHECKING:
    _AnyTransport = Any
else:
    _AnyTransport = object

_REFUSED = (400, 413, 422)
# These threads take turns with the event loop at the interpreter, so many more would starve the streams it relays.
_WORKER_THREADS = 8
_OTHER_MODEL_ROUTES = re.compile(r"(generateContent|rawPredict|/invoke|/converse|/api/chat)[\w-]*$", re.IGNORECASE)


class Transport(_AnyTransport):  # type: ignore[misc]
    """Records an SDK's model calls, compacts them, or both. Other requests, and all replies, pass untouched.

    Give it as `OpenAI(http_client=openai.DefaultHttpxClient(transport=Transport(digest=100_000)))`, or likewise to
    the async client or to anthropic's. One transport serves any number of users and conversations.

    Args:
        record: The file to append each call to, for `cachebench audit` and `cachebench trace`.
        digest: The largest prompt to send, in tokens, with instructions and tools.
        keep_tokens, read_price, write_price, cache_lifetime, price_line: As for `Digest`. The last four default to
            those of each request's model.
        state: A folder in which cuts outlast the process. Without one they are kept in memory.
        redact: Removes more from every recorded text than the keys and passwords that are always masked.
        transport: The transport that really sends, if you need one of your own, as for client certificates.
    """

    def __init__(
        self,
        *,
        record: str | os.PathLike[str] | None = None,
        digest: int | None = None,
        keep_tokens: int | None = None,
        read_price: float | None = None,
        write_price: float | None = None,
        cache_lifetime: float | None = None,
        price_line: int | None = None,
        state: str | os.PathLike[str] | None = None,
        redact: Callable[[str], str] | None = None,
        transport: Any = None,
    ) -> None:
        compactor = None
        if digest is not None:
            compactor = BodyCompactor(
                digest,
                keep_tokens=keep_tokens,
                read_price=read_price,
                write_price=write_price,
                cache_lifetime=cache_lifetime,
                price_line=price_line,
            )
        log = None if record is None else LogWriter(record, redact=redact)
        self._shared = Shared(log, compactor, DiskStore(state) if compactor and state is not None else MemoryStore())
        self._inner = transport
        self._clients: dict[tuple[ModuleType, str], Any] = {}
        self._lock = threading.Lock()

    def summary(self) -> str:
        """Say what the calls so far cost at list prices, and what compaction saved."""
        return self._shared.spend.summary(compacts=self._shared.compactor is not None)

    def handle_request(self, request: Any) -> Any:
        client = self._client(request, "Client")
        if (api := self._api(request)) is None:
            response = client.send(request, stream=True)
            return _relayed(request, response, response.stream)
        exchange = Exchange(self._shared, api, request.url.host, request.headers, request.read())
        response = client.send(self._with_body(request, exchange.first_body()), stream=True)
        for body in exchange.fallback_bodies() if response.status_code in _REFUSED else ():
            # If this is refused too, the client gets the first refusal.
            response = _whole(request, response, list(response.iter_raw()))
            retried = client.send(self._with_body(request, body), stream=True)
            if retried.status_code not in _REFUSED:
                exchange.note_fallback()
                response = retried
                break
            retried.close()
        exchange.begin_reply(response.status_code, response.headers)
        return _relayed(request, response, _stream_type(_library(request), _Stream)(response, exchange))

    async def handle_async_request(self, request: Any) -> Any:
        client = self._client(request, "AsyncClient")
        if (api := self._api(request)) is None:
            response = await client.send(request, stream=True)
            return _relayed(request, response, response.stream)
        exchange = Exchange(self._shared, api, request.url.host, request.headers, await request.aread())
        first = await _in_thread(exchange.first_body) if self._shared.reads_requests else exchange.first_body()
        response = await client.send(self._with_body(request, first), stream=True)
        for body in await _in_thread(exchange.fallback_bodies) if response.status_code in _REFUSED else ():
            response = _whole(request, response, [chunk async for chunk in response.aiter_raw()])
            retried = await client.send(self._with_body(request, body), stream=True)
            if retried.status_code not in _REFUSED:
                exchange.note_fallback()
                response = retried
                break
            await retried.aclose()
        exchange.begin_reply(response.status_code, response.headers)
        return _relayed(request, response, _stream_type(_library(request), _AsyncStream)(response, exchange))

    def close(self) -> None:
        for client in self._take_clients("Client"):
            client.close()

    async def aclose(self) -> None:
        for client in self._take_clients("AsyncClient"):
            await client.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _api(self, request: Any) -> Api | None:
        if request.method != "POST":
            return None
        if self._shared.reads_requests and _OTHER_MODEL_ROUTES.search(request.url.path):
            self._shared.warnings.once(
                "Only Chat Completions, Responses and Messages are recorded and compacted. Other calls pass through."
            )
        return api_of_path(request.url.path)

    def _client(self, request: Any, kind: str) -> Any:
        """Send through a client, and not a bare transport, since only a client obeys HTTPS_PROXY and NO_PROXY."""
        library = _library(request)
        with self._lock:
            if (library, kind) not in self._clients:
                limits = library.Limits(max_connections=None, max_keepalive_connections=100)
                self._clients[library, kind] = getattr(library, kind)(transport=self._inner, limits=limits)
            return self._clients[library, kind]

    def _take_clients(self, kind: str) -> list[Any]:
        with self._lock:
            return [self._clients.pop(key) for key in list(self._clients) if key[1] == kind]

    def _with_body(self, request: Any, body: bytes) -> Any:
        if not self._shared.reads_requests:
            return request
        library, headers = _library(request), request.headers.copy()
        headers.pop("transfer-encoding", None)
        headers["content-length"] = str(len(body))
        # The reply has to be read as it passes, so only the compressions that we can undo are asked for.
        offered = headers.get_list("accept-encoding", split_commas=True)
        readable = [name for name in offered if name.partition(";")[0].strip().lower() in READABLE_ENCODINGS]
        if readable != offered:
            headers["accept-encoding"] = ", ".join(readable) or "identity"
        stream = library.ByteStream(body)
        return library.Request(
            request.method, request.url, headers=headers, stream=stream, extensions=request.extensions
        )


class _Stream:
    """Hands on each chunk of a reply as it comes, after showing it to the exchange."""

    base = "SyncByteStream"

    def __init__(self, response: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = response.stream, exchange

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            if self._exchange.feed(chunk):
                self._exchange.finish()
            yield chunk

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._exchange.finish()


class _AsyncStream:
    base = "AsyncByteStream"

    def __init__(self, response: Any, exchange: Exchange) -> None:
        self._stream, self._exchange = response.stream, exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            if self._exchange.feed(chunk):
                await _in_thread(self._exchange.finish)
            yield chunk

    async def aclose(self) -> None:
        import anyio

        # A call whose client has given up was billed all the same.
        with anyio.CancelScope(shield=True):
            try:
                await self._stream.aclose()
            finally:
                if self._exchange.is_open:
                    await _in_thread(self._exchange.finish)


async def _in_thread[T](work: Callable[[], T]) -> T:
    # Both libraries bring anyio, which serves asyncio and trio alike.
    from anyio import CapacityLimiter, to_thread

    if (workers := _workers().get(None)) is None:
        _workers().set(workers := CapacityLimiter(_WORKER_THREADS))
    return await to_thread.run_sync(work, limiter=workers)


@cache
def _workers() -> Any:
    """Return the variable that holds each event loop's limit on our threads."""
    from anyio.lowlevel import RunVar

    return RunVar("cachebench_workers")


def _library(request: Any) -> ModuleType:
    return sys.modules[type(request).__mro__[-2].__module__.partition(".")[0]]


@cache
def _stream_type(library: ModuleType, ours: Any) -> Any:
    """A client takes only a stream that derives from its own library's."""
    return type(ours.__name__, (ours, getattr(library, ours.base)), {})


def _relayed(request: Any, response: Any, stream: Any) -> Any:
    make = _library(request).Response
    return make(response.status_code, headers=response.headers, stream=stream, extensions=response.extensions)


def _whole(request: Any, response: Any, chunks: list[bytes]) -> Any:
    return _relayed(request, response, _library(request).ByteStream(b"".join(chunks)))
