"""Claude Code's session files, and the `stream-json` output of its SDK.

A line is an entry in a tree, under its `parentUuid`. A reply is split over lines that share a `message.id`, with tool
results in between. Sub-agents are side chains, files of their own, or nested in `progress` lines.
"""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from msgspec import Struct, field

from cachebench.traces.builder import TraceBuilder, main_line
from cachebench.traces.descriptions import ToolResults, project_of, texts_in, title_in
from cachebench.traces.fields import Json, as_list, label, object_at, objects, time_from
from cachebench.traces.formats import Format, Found, messages
from cachebench.traces.logs import Log
from cachebench.traces.model import Trace, TraceCall
from cachebench_agent.wire.usage import read_usage

_UNIQUE_ID_LENGTH = 16
_LINES_TO_TELL_QWEN = 3
# How a line with a tool's result begins, within its first bytes, and how its message ends.
_RESULT_START = re.compile(
    rb'"content":\[\{(?:"type":"tool_result",)?"tool_use_id":"([\w-]+)",(?:"type":"\w+",)?"content":"'
)
_RESULT_END = b'}]},"uuid":"'
_HEAD_BYTES, _TAIL_BYTES = 700, 3000


# These folders reach gigabytes. With the fields declared, the rest of each line is never decoded.
class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: Any = None
    content: Any = None


class _Attachment(Struct, gc=False):
    type: Any = None
    prompt: Any = None


class _Entry(Struct, rename="camel", gc=False):
    """`parent_uuid` is None for a root, and empty where the line does not say."""

    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = ""
    logical_parent_uuid: str | None = None
    request_id: str | None = None
    timestamp: Any = None
    is_api_error_message: bool | None = None
    is_compact_summary: bool | None = None
    is_meta: bool | None = None
    cwd: str | None = None
    message: _Message | str | None = None
    attachment: _Attachment | None = None


class _Progress(Struct, rename="camel", gc=False):
    type: Any = None
    agent_id: str | None = None
    message: _Entry | str | None = None


class _ToolResult(Struct, rename="camel", gc=False):
    """A tool may return anything, under these keys too."""

    agent_id: Any = None
    usage: Any = None


class _Line(_Entry, rename="camel"):
    session_id: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    parent_tool: str | None = field(default=None, name="parentToolUseID")
    sdk_session_id: str | None = field(default=None, name="session_id")
    sdk_parent_tool: str | None = field(default=None, name="parent_tool_use_id")
    data: _Progress | str | list[Any] | None = None
    tool_use_result: _ToolResult | str | list[Any] | None = None


def _recognises(record: Json) -> bool:
    kind = record.get("type")
    return isinstance(kind, str) and (
        ("sessionId" in record and ("parentUuid" in record or "uuid" in record or kind == "queue-operation"))
        or ("parentUuid" in record and "uuid" in record)
        or ("session_id" in record and "parent_tool_use_id" in record)
        or (kind == "summary" and "leafUuid" in record)
        or kind == "file-history-snapshot"
    )


def _read(log: Log) -> Iterator[Found]:
    # Qwen Code has the same envelope around Gemini's messages.
    if any("parts" in object_at(line, "message") for line in log.preview(_LINES_TO_TELL_QWEN)):
        log.format = messages.FORMAT.name
        yield from messages.FORMAT.read(log)
        return
    threads = _Threads(log)
    for line in log.records_as(_Line, None if log.text else threads.measure_result):
        threads.add(line)
    for thread in threads.nested.values():
        thread.builder.trace.is_copy = True  # The sub-agent's own file, if there is one, has more than these lines.
    yield from (thread.trace() for thread in (*threads.sessions, *threads.agents.values(), *threads.nested.values()))


class _Thread:
    """The lines of one conversation: a session's own, or a sub-agent's."""

    def __init__(self, builder: TraceBuilder) -> None:
        self.builder = builder
        self.calls: dict[str, TraceCall] = {}
        self._parents: dict[object, object] = {}
        self._named_parents: dict[object, str | None] = {}
        self._said: dict[object, Json] = {}
        self._replies: dict[str, list[object]] = {}
        self._results: dict[str | None, Json] = {}
        self._previous: object = None
        self._leaf: object = None
        self._numbers = count()
        self._requests: dict[str, str | None] = {}
        self._last_logged: object = None
        self._last_reply = ""
        self.tool_results = ToolResults()
        self._is_tree = self._results_cleared = False

    def add(self, line: _Entry) -> None:
        message, reply_id, trace = line.message, None, self.builder.trace
        content = message.content if isinstance(message, _Message) else message
        if line.type == "assistant" and isinstance(message, _Message):
            if message.model != "<synthetic>" and not line.is_api_error_message:
                reply_id = self._bill(line, message)
        elif line.subtype == "compact_boundary":
            self.builder.compaction()
        elif line.subtype == "microcompact_boundary":
            self._results_cleared = True
        elif trace.title is None and line.type == "user" and not line.is_meta and not line.is_compact_summary:
            trace.title = title_in(texts_in(content))
        if line.cwd and trace.project is None:
            trace.project = project_of(line.cwd)
        for block in content if isinstance(content, list) else ():
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_use":
                self.tool_results.asked(block.get("id"), block.get("name"), block.get("input"))
            elif kind == "tool_result":
                self.tool_results.answered(block.get("tool_use_id"), block.get("content"))
        if self.builder.text and (line.uuid or message):
            self._keep(line, content, reply_id)

    def bill_last(self, counts: object) -> None:
        """Progress lines leave out a sub-agent's closing call. The result that it hands back has that call's usage."""
        usage, last = read_usage(counts, cache_apart=True), self.builder.trace.calls[-1]
        if usage.input and usage.input != last.input:
            self.builder.bill(TraceCall(last.time, last.model, usage, key=hash((last.key, "closing"))))

    def trace(self) -> Trace:
        builder, played = self.builder, set()
        # A line can be written before its parent.
        parents = self._parents | {node: one for node, one in self._named_parents.items() if one in self._parents}
        for node in main_line(parents, self._leaf):
            said = self._said.get(node, {})
            if "role" in said:
                builder.add(said)
            elif said and said["reply"] not in played:
                played.add(said["reply"])
                self._play(said["reply"])
        builder.abandoned(len(self.calls) - len(played))
        builder.note("tool results off the main line left out", len(self._results))
        return builder.trace

    def _bill(self, line: _Entry, message: _Message) -> str:
        """Bill the call that a line is a part of, if it is new, and return an id for its reply."""
        message_id = message.id or line.request_id or line.uuid or str(next(self._numbers))
        logged = (message_id, line.request_id, message.usage)
        if logged == self._last_logged:
            return self._last_reply
        usage, reply_id = read_usage(message.usage, cache_apart=True), message_id
        first_request = self._requests.setdefault(message_id, line.request_id)
        # A reply may be logged again under a new request id. With another prompt too, it is another reply.
        if first_request and line.request_id not in (None, first_request):
            reply_id += "" if self.calls[message_id].input == usage.input else f" {line.request_id}"
        self._last_logged, self._last_reply = logged, reply_id
        if known := self.calls.get(reply_id):
            # Each line has the usage so far.
            fuller = usage if (usage.input or 0) >= (known.input or 0) else known.usage
            most = max(usage.output or 0, known.output or 0)
            known.usage = fuller._replace(output=most) if most > (fuller.output or 0) else fuller
            return reply_id
        call = TraceCall(time_from(line.timestamp, self.builder.remarks), label(message.model), usage)
        # A local server may number its replies from 1 in every session.
        request = (line.request_id or call.time) if len(message_id) < _UNIQUE_ID_LENGTH else None
        call.key = hash((message_id, request, usage.input, usage.cached)) if usage.input else None
        call.prefix_changed, self._results_cleared = self._results_cleared or None, False
        call.results = self.tool_results.take()
        self.calls[reply_id] = call
        self.builder.bill(call)
        return reply_id

    def _keep(self, line: _Entry, content: object, reply_id: str | None) -> None:
        node = line.uuid or next(self._numbers)
        if node in self._parents:
            return
        parent = line.parent_uuid or line.logical_parent_uuid
        is_question = line.type == "user" and not line.is_compact_summary
        # A new root is a rewind to the very start. Any other missing link is bridged by the order of the lines.
        is_root = line.parent_uuid is None and is_question and self._is_tree
        self._is_tree = self._is_tree or parent in self._parents
        self._parents[node] = parent if parent in self._parents else None if is_root else self._previous
        self._named_parents[node], self._previous = line.parent_uuid, node
        if reply_id is not None:
            self._replies.setdefault(reply_id, []).append(content)
            self._said[node], self._leaf = {"reply": reply_id}, node
        elif is_question:
            if isinstance(content, list):
                results = [block for block in objects(content) if block.get("type") == "tool_result"]
                self._results.update((label(block.get("tool_use_id")), block) for block in results)
                content = [block for block in content if object_at(block).get("type") != "tool_result"]
            if content:
                self._said[node], self._leaf = {"role": "user", "content": content}, node
        elif line.attachment and line.attachment.type == "queued_command":
            self._said[node] = {"role": "user", "content": line.attachment.prompt}
        elif line.attachment:
            self.builder.note("attachments left out, since the log lacks the text that was sent for them")

    def _play(self, reply_id: str) -> None:
        """Add a reply whole, then the results of its tool calls, wherever in the file they were."""
        builder, blocks = self.builder, list[object]()
        for content in self._replies[reply_id]:
            blocks += [block for block in as_list(content) if block not in blocks]
        place = self.calls[reply_id].reply = builder.add({"role": "assistant", "content": list(filter(None, blocks))})
        for call in () if place is None else builder.trace.messages[place].calls:
            if result := self._results.pop(call.id, None):
                builder.add({"role": "user", "content": [result]})


class _Threads:
    """Sorts the lines of a file into its conversations."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.sessions: list[_Thread] = []
        self.agents: dict[str, _Thread] = {}
        self.nested: dict[str, _Thread] = {}
        self._by_session: dict[str | None, _Thread] = {}
        self._chains: dict[str | None, str] = {}
        self._last: _Thread | None = None
        self._last_chain: str | None = None
        self._replying_session: str | None = None

    def measure_result(self, line: bytes) -> bool:
        """Take the size of a plain tool result from its bytes, and return whether that is all that its line has.

        Results are most of a file, so not decoding them saves an audit much of its time.
        """
        start = _RESULT_START.search(line, 0, _HEAD_BYTES)
        # A side chain without an id needs every line, as a link.
        if start is None or self._last is None or self._chains or not line.endswith(b"}\n"):
            return False
        call_id, results, end = start[1].decode(), self._last.tool_results, line.find(_RESULT_END, start.end())
        # The line may end with a sub-agent's usage, or with a second record where two writers met.
        if end < 0 or not results.awaits(call_id) or line.find(b"cache_read_input_tokens", -_TAIL_BYTES) >= 0:
            return False
        results.measured(call_id, end - start.end())
        return True

    def add(self, line: _Line) -> None:
        if line.is_sidechain or line.sdk_parent_tool:
            self._last = self._agent(self.agents, line.agent_id or line.sdk_parent_tool or self._chain_of(line))
            self._last.add(line)
        elif line.type == "progress" and line.parent_uuid and not self.log.text:
            pass  # It starts no session and bills no call.
        elif line.uuid or line.message or line.subtype:
            self._last = self._session(line)
            self._last.add(line)
        data, result = line.data, line.tool_use_result
        if data and isinstance(data, _Progress) and data.type == "agent_progress" and isinstance(data.message, _Entry):
            data.message.parent_uuid = ""
            self._agent(self.nested, data.agent_id or line.parent_tool or "agent").add(data.message)
        elif self.nested and isinstance(result, _ToolResult):
            ended = self.nested.get(label(result.agent_id) or "")
            if ended and ended.calls:
                ended.bill_last(result.usage)

    def _session(self, line: _Line) -> _Thread:
        """A resumed session carries on under a new id. Only one that starts from nothing is another conversation."""
        session = line.session_id or line.sdk_session_id
        if (thread := self._by_session.get(session)) is None:
            if not self.sessions or (session and not line.parent_uuid and not line.logical_parent_uuid):
                self.sessions.append(_Thread(self.log.builder(session)))
            thread = self._by_session[session] = self.sessions[-1]
        if session != self._replying_session and line.type == "assistant":
            self._replying_session, thread.builder.trace.id = session, label(session) or thread.builder.trace.id
        return thread

    def _agent(self, threads: dict[str, _Thread], agent: str) -> _Thread:
        if agent not in threads:
            threads[agent] = _Thread(self.log.builder(f"agent-{agent}", subagent=True))
        return threads[agent]

    def _chain_of(self, line: _Line) -> str:
        """Name a side chain after its first line."""
        node, parent = line.uuid, line.parent_uuid
        chain = self._chains.get(parent) if parent else None
        chain = chain or (self._last_chain if parent and line.type != "user" else None) or node or "side"
        self._chains[node] = self._last_chain = chain
        return chain


FORMAT = Format("claude-code", _recognises, _read)
