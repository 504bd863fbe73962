"""One model call, from the client's bytes to the log. Nothing here does network I/O, and nothing here raises."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from cachebench_agent.conversation import Message, Request, Usage
from cachebench_agent.digest.compactor import Warnings
from cachebench_agent.digest.state import StateStore
from cachebench_agent.recording.log import LoggedCall, LogWriter
from cachebench_agent.transport.compaction import BodyCompactor, Compacted, without_claudes_thinking
from cachebench_agent.transport.prices import list_price
from cachebench_agent.transport.spend import SpendTotals, usage_if_sent_whole
from cachebench_agent.wire.api import Api
from cachebench_agent.wire.bodies import BodyParser, encoded
from cachebench_agent.wire.content import Json
from cachebench_agent.wire.markers import markers_of
from cachebench_agent.wire.replies import ReplyReader, UnreadableReply

# Ours, then Claude Code's, Codex's, and those of other clients.
_CONVERSATION_HEADERS = ("x-conversation-id", "x-claude-code-session-id", "session-id", "session_id", "x-session-id")
_SUBAGENT_HEADERS = ("x-claude-code-agent-id", "thread-id")

logger = logging.getLogger("cachebench_agent")


@dataclass
class Shared:
    """What all the calls through one transport use."""

    log: LogWriter | None
    compactor: BodyCompactor | None
    store: StateStore
    parser: BodyParser = field(default_factory=BodyParser)
    spend: SpendTotals = field(default_factory=SpendTotals)
    warnings: Warnings = field(default_factory=Warnings)

    @property
    def reads_requests(self) -> bool:
        return bool(self.log or self.compactor)


class Exchange:
    """Call `first_body`, then `begin_reply`, `feed` and `finish`. The first and the last block."""

    def __init__(self, shared: Shared, api: Api, host: str, headers: Mapping[str, str], content: bytes) -> None:
        self._shared, self._api, self._host, self._headers, self._content = shared, api, host, headers, content
        self._started = time.time()
        self._body: Json = {}
        self._request: Request | None = None
        self._compacted: Compacted | None = None
        self._is_changed = False
        self._reader: ReplyReader | None = None

    def first_body(self) -> bytes:
        """Return the body to send. It is the client's own, byte for byte, unless Digest changes something."""
        shared = self._shared
        if not shared.reads_requests:
            return self._content
        if self._headers.get("content-encoding", "identity") != "identity":
            shared.warnings.once("Compressed requests pass through, and are neither recorded nor compacted.")
            return self._content
        with self._never_failing("A request could not be read, and passed through"):
            self._body = shared.parser.parse(self._content)
            self._request = self._api.read(self._body)
        if self._request is None or shared.compactor is None:
            return self._content
        if self._headers.get("authorization", "").startswith("AWS4-"):
            shared.warnings.once("Digest cannot change a request that is signed for AWS, so such calls pass through.")
            return self._content
        with self._never_failing("A request could not be compacted, and passed through"):
            compacted = shared.compactor.compact(
                self._api, self._body, self._request, shared.store, now=self._started, host=self._host
            )
            content = encoded(compacted.body) if compacted and compacted.body is not self._body else self._content
            self._compacted, self._is_changed = compacted, content is not self._content
            return content
        return self._content

    def fallback_bodies(self) -> list[bytes]:
        """Return what to try if the provider refuses the first body, in case the fault is ours."""
        self._compacted = None
        bodies = [self._content] if self._is_changed else []
        with self._never_failing("A request could not be compacted, and passed through"):
            request = self._request if self._shared.compactor else None
            if request and (body := without_claudes_thinking(self._api, self._body, request)):
                bodies.append(encoded(body))
        return bodies

    def note_fallback(self) -> None:
        self._shared.warnings.once(
            "The provider refused a request as Digest left it, so it was sent uncompacted, whatever the budget."
        )

    def begin_reply(self, status: int, headers: Mapping[str, str]) -> None:
        self._content = b""
        if status == 200:
            with self._never_failing("A reply could not be read, and its call is left out"):
                keeps_messages = bool(self._shared.log and self._request)
                self._reader = ReplyReader(self._api, headers, keeps_messages=keeps_messages)

    def feed(self, chunk: bytes) -> bool:
        """Return whether it is time to `finish`: once the client has this chunk, it may hang up or call again."""
        reader, self._reader = self._reader, None
        if reader:
            with self._never_failing("A reply could not be read, and its call is left out"):
                reader.feed(chunk)
                self._reader = reader
                return reader.is_complete
        return False

    @property
    def is_open(self) -> bool:
        return self._reader is not None

    def finish(self) -> None:
        """Account for the call, once. A reply that broke off counts for as much as arrived."""
        reader, self._reader = self._reader, None
        if reader is None:
            return
        with self._never_failing("A reply could not be read, and its call is left out"):
            reply, usage = reader.finish()
            if self._compacted:
                self._compacted.compaction.observe(usage)
            if usage.input is None and reader.is_complete and self._body.get("stream") and self._api.name == "chat":
                self._shared.warnings.once(
                    'A stream reported no usage. Have the client send stream_options={"include_usage": true}.'
                )
            if reply or usage.input is not None:
                self._record(reader, reply, usage)
            self._add_to_spend(usage, reader.model or (self._request.model if self._request else None))

    def _record(self, reader: ReplyReader, reply: list[Message], usage: Usage) -> None:
        if self._shared.log is None or self._request is None:
            return
        session, agent = (_first(self._headers, names) for names in (_CONVERSATION_HEADERS, _SUBAGENT_HEADERS))
        is_subagent = bool(session) and agent not in (None, session)
        follows = self._api.stored_history(self._body)
        needs_markers = "claude" in (reader.model or self._request.model or "")
        call = LoggedCall(
            request=self._request,
            reply=reply,
            usage=usage,
            started=self._started,
            seconds=time.time() - self._started,
            sent=self._compacted.messages if self._compacted else None,
            model=reader.model,
            conversation=f"{session}/{agent}" if is_subagent else session or self._server_conversation(follows),
            subagent=is_subagent,
            cache_requested=bool(markers_of(self._api, self._body)) if needs_markers else None,
            provider=self._host,
            client=self._headers.get("user-agent") or "http",
            follows=follows,
            response_id=reader.id,
        )
        self._shared.log.write(call)

    def _server_conversation(self, follows: str | None) -> str | None:
        return follows if self._body.get("conversation") else None

    def _add_to_spend(self, usage: Usage, model: str | None) -> None:
        compacted, request = self._compacted, self._request
        whole = usage_if_sent_whole(usage, request, compacted) if compacted and request and self._is_changed else usage
        listed = list_price(usage, model, self._host)
        if_whole = listed if whole is usage else list_price(whole, model, self._host)
        self._shared.spend.add(
            usage,
            listed if usage.charged_usd is None else usage.charged_usd,
            is_cut=bool(compacted and compacted.compaction.reason),
            removed_tokens=(whole.input or 0) - (usage.input or 0),
            saved_usd=(if_whole or 0) - (listed or 0),
        )

    @contextmanager
    def _never_failing(self, consequence: str) -> Iterator[None]:
        """Only the error's type is shown, since its text may quote the conversation."""
        try:
            yield
        except Exception as error:
            cause = error if isinstance(error, UnreadableReply) else type(error).__name__
            self._shared.warnings.once(consequence, f" ({cause}).")
            logger.debug("The error in full:", exc_info=True)


def _first(headers: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    return next((headers[name] for name in names if headers.get(name)), None)
