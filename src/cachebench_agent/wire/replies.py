"""Read a reply from its bytes as they pass, whether it is one JSON document or a stream of server-sent events."""

import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress

from cachebench_agent.conversation import Message, Usage
from cachebench_agent.wire.api import Api
from cachebench_agent.wire.content import Json
from cachebench_agent.wire.usage import StreamUsage

READABLE_ENCODINGS = ("gzip", "deflate", "identity")

_MOST_PENDING_BYTES = 100_000_000
_LINE_END = re.compile(rb"\r\n|\r|\n")
# A call whose content is not understood was billed all the same, so its usage is still read.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class UnreadableReply(Exception):
    """Its text is safe to show: it quotes nothing of the reply."""


class ReplyReader:
    """Without `keeps_messages` it follows only the usage, and holds one event at a time however long the stream is."""

    def __init__(self, api: Api, headers: Mapping[str, str], *, keeps_messages: bool) -> None:
        encoding = headers.get("content-encoding", "identity").lower()
        if encoding not in READABLE_ENCODINGS:
            raise UnreadableReply(f"it is compressed with {encoding}")
        self.model: str | None = None
        self.id: str | None = None
        self.is_complete = False
        """Whether the client now has all that it waits for."""
        self._api = api
        self._keeps_messages = keeps_messages
        self._decompressor = None if encoding == "identity" else zlib.decompressobj(_GZIP_OR_ZLIB)
        self._bytes_left = int(headers.get("content-length", -1))
        self._is_stream: bool | None = None
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._after_return = False
        self._streamed = api.streamed_reply()
        self._usage = StreamUsage()

    def feed(self, chunk: bytes) -> None:
        self._bytes_left -= len(chunk)
        self.is_complete |= self._bytes_left == 0
        if self._decompressor:
            chunk = self._decompressor.decompress(chunk, _MOST_PENDING_BYTES + 1)
        if len(self._pending) + self._data_bytes + len(chunk) > _MOST_PENDING_BYTES:
            raise UnreadableReply(f"it, or one event of it, is over {_MOST_PENDING_BYTES // 10**6} MB")
        if self._is_stream is None:
            # Not every server names a stream's content type. Some send blank space while they work.
            if not (chunk := chunk.lstrip()):
                return
            self._is_stream = chunk[:1] not in b"{["
        if self._is_stream:
            self._feed_stream(chunk)
        else:
            self._pending += chunk

    def finish(self) -> tuple[list[Message], Usage]:
        """Return the reply and its usage, as far as they have arrived."""
        whole: Json | None = None
        if self._is_stream:
            self._feed_stream(b"\n\n")  # The last event may lack its blank line.
        elif self._pending:
            self._note(whole := json.loads(self._pending))
        messages: list[Message] = []
        with suppress(*_MALFORMED):
            messages = self._api.read_reply(whole or self._streamed.whole()) if self._keeps_messages else []
        said = [message for message in messages if message.text or message.calls or message.attachments]
        return said, self._usage.usage()

    def _feed_stream(self, chunk: bytes) -> None:
        if not chunk:
            return
        # The two bytes of one line ending may arrive apart.
        *ended, rest = _LINE_END.split(chunk.removeprefix(b"\n") if self._after_return else chunk)
        self._after_return = chunk.endswith(b"\r")
        for line in ended:
            if self._pending:
                line, self._pending = bytes(self._pending) + line, bytearray()
            if line.startswith(b"data:"):
                self._data.append(line[5:])
                self._data_bytes += len(line)
            elif not line and self._data:
                data, self._data, self._data_bytes = b"\n".join(self._data).strip(), [], 0
                self._on_event(data)
        self._pending += rest

    def _on_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.is_complete = True
        elif data.startswith(b"{"):
            try:
                event = json.loads(data)
            except ValueError:
                return  # The events around a broken one still have the usage.
            self._note(event)
            self.is_complete |= event.get("type") in self._api.last_events
            if self._keeps_messages:
                with suppress(*_MALFORMED):
                    self._streamed.add(event)

    def _note(self, event: Json) -> None:
        self._usage.add(event)
        for holder in (event, event.get("response"), event.get("message")):
            if isinstance(holder, dict) and isinstance(holder.get("model"), str) and holder["model"]:
                self.model = holder["model"]
            if isinstance(holder, dict) and isinstance(holder.get("id"), str):
                self.id = self.id or holder["id"]
