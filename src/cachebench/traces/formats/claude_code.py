"""Claude Code's session files, and the `stream-json` output of its SDK.

A line is an entry in a tree, under its `parentUuid`. A reply is split over lines that share a `message.id`, with tool
results in between. Sub-agents are side chains, files of their own, or nested in `progress` lines.
"""

import re
from collections.abc import Iterator
from itertools import count

from cachebench.traces.builder import TraceBuilder, main_line
from cachebench.traces.fields import Json, label, object_at, objects, time_of, token_count
from cachebench.traces.formats import Copy, Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import Trace, TraceCall
from cachebench.traces.usage import from_parts

_TOOL_RESULT = re.compile(rb'"role": ?"user", ?"content": ?\[\{"(?:tool_use_id"|type": ?"tool_result")')
_PROGRESS = re.compile(rb'"data": ?\{"type": ?"(?:bash|hook|mcp)_progress"')
_UNIQUE_ID_LENGTH = 16
_HEAD_BYTES, _TAIL_BYTES = 700, 1500


def _recognises(record: Json) -> bool:
    kind = record.get("type")
    return isinstance(kind, str) and (
        ("sessionId" in record and ("parentUuid" in record or "uuid" in record or kind == "queue-operation"))
        or ("parentUuid" in record and "uuid" in record)
        or ("session_id" in record and "parent_tool_use_id" in record)
        or (kind == "summary" and "leafUuid" in record)
        or kind == "file-history-snapshot"
    )


def _has_no_call(line: bytes) -> bool:
    """Whether a line is surely a tool's result or progress. They are most of a file, and its start tells."""
    head = line[:_HEAD_BYTES]
    if b'"assistant"' in head or not (_TOOL_RESULT.search(head) or _PROGRESS.search(head)):
        return False
    # A side chain without an agent's id is followed from line to line, so none may be missing.
    return b'"totalToolUseCount"' not in line[-_TAIL_BYTES:] and (
        b'Sidechain":true' not in head or b'"agentId"' in head
    )


def _read(log: Log) -> Iterator[Found]:
    threads = _Threads(log)
    for line in log.records(None if log.text else _has_no_call):
        threads.add(line)
    for thread in (*threads.sessions, *threads.agents.values()):
        if thread.calls:
            yield thread.trace()
    yield from (Copy(thread.trace()) for thread in threads.nested.values() if thread.calls)


class _Thread:
    """The lines of one conversation: a session's own, or a sub-agent's."""

    def __init__(self, builder: TraceBuilder) -> None:
        self.builder = builder
        self.calls: dict[str, TraceCall] = {}
        self._parents: dict[object, object] = {}
        self._named_parents: dict[object, str | None] = {}
        self._said: dict[object, Json] = {}
        self._replies: dict[str, list[Json]] = {}
        self._results: dict[str | None, Json] = {}
        self._previous: object = None
        self._leaf: object = None
        self._numbers = count()
        self._is_tree = self._results_cleared = False

    def add(self, line: Json) -> None:
        kind, message = line.get("type"), object_at(line, "message")
        reply_id = None
        if kind == "assistant" and message.get("model") != "<synthetic>" and not line.get("isApiErrorMessage"):
            reply_id = label(message.get("id") or line.get("requestId") or line.get("uuid")) or str(next(self._numbers))
            self._bill(reply_id, line, message)
        elif line.get("subtype") == "compact_boundary":
            self.builder.compaction()
        elif line.get("subtype") == "microcompact_boundary":
            self._results_cleared = True
        if self.builder.text and ("uuid" in line or message):
            self._keep(line, message, reply_id)

    def bill_last(self, usage: Json) -> None:
        """Progress lines leave out a sub-agent's closing call. The result that it hands back has that call's usage."""
        call, last = _usage(usage), self.builder.trace.calls[-1]
        if call.input and call.input != last.input:
            call.time, call.model, call.key = last.time, last.model, hash((last.key, "closing"))
            self.builder.bill(call)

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

    def _bill(self, reply_id: str, line: Json, message: Json) -> None:
        call = _usage(object_at(message, "usage"))
        if known := self.calls.get(reply_id):
            # Each line has the usage so far, and only the output grows.
            if (call.input or 0) > (known.input or 0):
                known.input, known.cached = call.input, call.cached
                known.written, known.written_1h = call.written, call.written_1h
            known.output = call.output if (call.output or 0) > (known.output or 0) else known.output
            return
        call.time, call.model = time_of(line, self.builder.remarks), label(message.get("model"))
        # A local server may number its replies from 1 in every session.
        request = label(line.get("requestId")) or (call.time if len(reply_id) < _UNIQUE_ID_LENGTH else None)
        call.key = hash((reply_id, request, call.input, call.cached)) if call.input else None
        call.prefix_changed, self._results_cleared = self._results_cleared or None, False
        self.calls[reply_id] = call
        self.builder.bill(call)

    def _keep(self, line: Json, message: Json, reply_id: str | None) -> None:
        node = label(line.get("uuid")) or next(self._numbers)
        if node in self._parents:
            return
        parent = label(line.get("parentUuid") or line.get("logicalParentUuid"))
        # A new root is a rewind to the very start. Any other missing link is bridged by the order of the lines.
        is_root = line.get("parentUuid", "") is None and line.get("type") == "user" and self._is_tree
        is_root = is_root and not line.get("isCompactSummary")
        self._is_tree = self._is_tree or parent in self._parents
        self._parents[node] = parent if parent in self._parents else None if is_root else self._previous
        self._named_parents[node], self._previous = label(line.get("parentUuid")), node
        if reply_id is not None:
            self._replies.setdefault(reply_id, []).append(message)
            self._said[node], self._leaf = {"reply": reply_id}, node
        elif line.get("type") == "user" and not line.get("isCompactSummary"):
            content = message.get("content")
            if isinstance(content, list):
                results = [block for block in objects(content) if block.get("type") == "tool_result"]
                self._results.update((label(block.get("tool_use_id")), block) for block in results)
                content = [block for block in content if object_at(block).get("type") != "tool_result"]
            if content:
                self._said[node], self._leaf = {"role": "user", "content": content}, node
        elif (attached := object_at(line, "attachment")).get("type") == "queued_command":
            self._said[node] = {"role": "user", "content": attached.get("prompt")}
        elif attached:
            self.builder.note("attachments left out, since the log lacks the text that was sent for them")

    def _play(self, reply_id: str) -> None:
        """Add a reply whole, then the results of its tool calls, wherever in the file they were."""
        builder, blocks = self.builder, list[object]()
        for piece in self._replies[reply_id]:
            content = piece.get("content")
            blocks += [block for block in (content if isinstance(content, list) else [content]) if block not in blocks]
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
        self._last_chain: str | None = None

    def add(self, line: Json) -> None:
        if line.get("isSidechain") is True or line.get("parent_tool_use_id"):
            agent = label(line.get("agentId") or line.get("parent_tool_use_id")) or self._chain_of(line)
            self._agent(self.agents, agent).add(line)
        elif "uuid" in line or "message" in line or "subtype" in line:
            self._session(line).add(line)
        data, result = object_at(line, "data"), object_at(line, "toolUseResult")
        if data.get("type") == "agent_progress":
            thread = self._agent(self.nested, label(data.get("agentId") or line.get("parentToolUseID")) or "agent")
            thread.add({key: value for key, value in object_at(data, "message").items() if key != "parentUuid"})
        elif (ended := self.nested.get(label(result.get("agentId")) or "")) and ended.calls:
            ended.bill_last(object_at(result, "usage"))

    def _session(self, line: Json) -> _Thread:
        """A resumed session carries on under a new id. Only one that starts from nothing is another conversation."""
        session = label(line.get("sessionId") or line.get("session_id"))
        if session not in self._by_session:
            is_new = session is not None and not line.get("parentUuid") and not line.get("logicalParentUuid")
            if is_new or not self.sessions:
                self.sessions.append(_Thread(self.log.builder(session)))
            self._by_session[session] = self.sessions[-1]
        thread = self._by_session[session]
        if session is not None and line.get("type") == "assistant":
            thread.builder.trace.id = session
        return thread

    def _agent(self, threads: dict[str, _Thread], agent: str) -> _Thread:
        if agent not in threads:
            threads[agent] = _Thread(self.log.builder(f"agent-{agent}", subagent=True))
        return threads[agent]

    def _chain_of(self, line: Json) -> str:
        """Name a side chain after its first line."""
        node, parent = label(line.get("uuid")), label(line.get("parentUuid"))
        chain = self._chains.get(parent) if parent else None
        chain = chain or (self._last_chain if parent and line.get("type") != "user" else None) or node or "side"
        self._chains[node] = self._last_chain = chain
        return chain


def _usage(usage: Json) -> TraceCall:
    get = usage.get
    call = from_parts(
        get("input_tokens"), get("cache_read_input_tokens"), get("cache_creation_input_tokens"), get("output_tokens")
    )
    call.written_1h = token_count(object_at(usage, "cache_creation").get("ephemeral_1h_input_tokens"))
    return call


FORMAT = Format("claude-code", _recognises, _read)
