"""Codex's rollout files: Responses items, with a `token_count` event for each call.

That event may be null, may repeat, and comes before or after the tool results. Newer versions also write a
`token_usage_record`, which is all that there is of a compaction's call. A fork begins with a copy of its parent's
lines, under new times.
"""

from collections.abc import Iterator

from cachebench.traces.descriptions import ToolResults, project_of, texts_in, title_in
from cachebench.traces.dialects import is_message, read_instructions, read_tools
from cachebench.traces.fields import Json, first, label, object_at, time_of, token_count
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import ToolResult, Trace, TraceCall
from cachebench_agent.conversation import Usage
from cachebench_agent.wire.usage import read_usage

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "token_usage_record")


def _recognises(record: Json) -> bool:
    return record.get("type") in _LINE_TYPES and isinstance(record.get("payload"), dict)


def _read(log: Log) -> Iterator[Found]:
    rollout = _Rollout(log)
    for line in log.records():
        if rollout.ends_before(line):
            yield rollout.finished()
            rollout = _Rollout(log)
        rollout.add(line)
    yield rollout.finished()


class _Response:
    """The items that one call produced. `call` is None until its usage is logged."""

    def __init__(self, time: float | None, model: str | None, results: tuple[ToolResult, ...]) -> None:
        self.time, self.model, self.results = time, model, results
        self.place: int | None = None
        self.call: TraceCall | None = None
        self.answered = False


class _Rollout:
    def __init__(self, log: Log) -> None:
        self.builder = log.builder()
        self._sessions: list[str | None] = []
        self._origin: str | None = None
        self._model: str | None = None
        self._seller: str | None = None
        self._tier: object = None
        self._tool_results = ToolResults()
        self._unmatched: tuple[str, TraceCall] | None = None
        """The last call, with the kind of line that it came from, until the other kind has repeated it."""
        self._reply: _Response | None = None
        self._replies: list[_Response] = []
        self._early_call: TraceCall | None = None
        self._last_info: tuple[object, ...] = ()
        self._total_input: int | None = None
        self._turn_starts: list[int] = []

    def ends_before(self, line: Json) -> bool:
        """Files may have been joined, so a new session's header after some replies starts another conversation."""
        is_header = line.get("type") == "session_meta" and bool(self._replies)
        return is_header and label(object_at(line, "payload").get("id")) not in self._sessions

    def add(self, line: Json) -> None:
        kind, payload = line.get("type"), object_at(line, "payload")
        if kind == "response_item":
            self._item(line, payload)
        elif kind == "event_msg":
            self._event(line, payload)
        elif kind == "turn_context":
            self._model = label(payload.get("model")) or self._model
            self._tier = payload.get("service_tier", self._tier)
        elif kind == "token_usage_record":
            usage = self._usage(object_at(payload, "usage"))
            if usage.input:
                call, response = self._bill(line, usage, kind), label(payload.get("response_id"))
                call.key = call.key or (hash((response, usage.input)) if response else None)
        elif kind == "compacted":
            self.builder.compaction()
            self._reply = self._early_call = None
        elif kind == "session_meta":
            self._meta(payload)

    def finished(self) -> Trace:
        trace = self.builder.trace
        if trace.calls:
            unbilled = sum(reply.call is None for reply in self._replies)
            trace.remarks["replies that have no usage, as in an aborted turn"] += unbilled
        for reply in () if trace.calls else self._replies:
            reply.call = TraceCall(reply.time, reply.model)
            self.builder.bill(reply.call)
        for reply in self._replies:
            if reply.call is not None:
                reply.call.reply, reply.call.results = reply.place, reply.results
        return trace

    def _meta(self, meta: Json) -> None:
        trace, session, parent = self.builder.trace, label(meta.get("id")), label(meta.get("forked_from_id"))
        if not self._sessions:
            trace.id, trace.subagent = session or trace.id, "subagent" in object_at(meta, "source")
            trace.project, self._seller = project_of(meta.get("cwd")), label(meta.get("model_provider"))
            given = object_at(meta, "base_instructions").get("text") or meta.get("instructions")
            trace.instructions, trace.tools = read_instructions(given), read_tools(meta.get("dynamic_tools"))
        if session not in self._sessions:
            self._sessions.append(session)
            # A fork has its ancestors' headers after its own, so the last one leads to the session that began it all.
            self._origin = parent or session
            trace.is_copy |= parent is not None or len(self._sessions) > 1

    def _item(self, line: Json, item: Json) -> None:
        kind, builder = label(item.get("type")) or "", self.builder
        if kind.endswith("_output"):
            if self._reply:
                self._reply.answered = True
            self._tool_results.answered(item.get("call_id"), item.get("output"))
            self._add(item)
        elif kind == "agent_message" or (kind == "message" and item.get("role") != "assistant"):
            # An agent message is what another agent wrote to this one, so it is asked as a user's message is.
            role, content = item.get("role") or "user", item.get("content")
            self._reply = self._early_call = None
            if role == "user" and builder.trace.title is None:
                builder.trace.title = title_in(texts_in(content))
            self._add({"role": role, "content": content})
        elif kind in ("message", "reasoning") or kind.endswith("_call"):
            if self._reply is None or self._reply.answered:
                self._reply = _Response(time_of(line, builder.remarks), self._model, self._tool_results.take())
                self._reply.call, self._early_call = self._early_call, None
                self._replies.append(self._reply)
            if "call_id" in item:
                self._tool_results.asked(item["call_id"], item.get("name") or kind, first(item, "arguments", "input"))
            self._reply.place = self._add(item, self._reply.place)
        else:
            builder.note(f"items of type {kind:.30} left out, having no text")

    def _add(self, item: Json, part_of: int | None = None) -> int | None:
        """These folders reach gigabytes, so an audit does not make messages of the items."""
        if self.builder.text and is_message(item):
            return self.builder.add(item, part_of=part_of)
        self.builder.note(f"items of type {label(item.get('type')) or '':.30} left out, having no text")
        return part_of

    def _event(self, line: Json, event: Json) -> None:
        kind, trace = event.get("type"), self.builder.trace
        if kind == "token_count":
            self._count(line, object_at(event, "info"))
        elif kind == "thread_settings_applied":
            settings = object_at(event, "thread_settings")
            self._model, self._tier = label(settings.get("model")) or self._model, settings.get("service_tier")
        elif kind == "user_message":
            self._turn_starts.append(max(len(trace.messages) - 1, 0))
        elif kind == "thread_rolled_back" and (turns := token_count(event.get("num_turns"))) and self._turn_starts:
            start = self._turn_starts[-turns:][0]
            del self._turn_starts[-turns:], trace.messages[start:]
            self._reply = None
            for reply in self._replies:
                if reply.place is not None and reply.place >= start:
                    reply.place = None
                    self.builder.abandoned()
        window = token_count((object_at(event, "info") or event).get("model_context_window"))
        trace.context_window = window or trace.context_window

    def _count(self, line: Json, info: Json) -> None:
        usage, total = self._usage(object_at(info, "last_token_usage")), object_at(info, "total_token_usage")
        sent, total_input = usage.input, token_count(total.get("input_tokens"))
        figures = (total_input, token_count(total.get("output_tokens")), sent, usage.cached, usage.output)
        if not sent or figures == self._last_info or (total_input and total_input == self._total_input != sent):
            return
        if total_input and self._total_input and (missing := total_input - self._total_input - sent) > 0:
            self.builder.remarks["input tokens left out that only the running total has"] += missing
        self._last_info, self._total_input = figures, total_input
        call = self._bill(line, usage, "token_count")
        call.key = hash((self._origin, *figures)) if self._origin and total_input else call.key

    def _usage(self, counts: Json) -> Usage:
        return read_usage({"service_tier": self._tier} | counts)

    def _bill(self, line: Json, usage: Usage, kind: str) -> TraceCall:
        """Return the call that `usage` is of. It is a new one, unless the other kind of line has just logged it."""
        if self._unmatched and self._unmatched[0] != kind and self._unmatched[1].usage == usage:
            (_, call), self._unmatched = self._unmatched, None
            return call
        reply = self._reply
        if reply is not None and reply.call is None:
            call = reply.call = TraceCall(reply.time, reply.model, usage, self._seller)
        else:
            # Early versions log the usage first, and the items after it.
            call = self._early_call = TraceCall(time_of(line, self.builder.remarks), self._model, usage, self._seller)
        self._reply, self._unmatched = None, (kind, call)
        self.builder.bill(call)
        return call


FORMAT = Format("codex", _recognises, _read)
