"""opencode's exported sessions. A message has its role under `info`, and a tool's call and result share a part."""

from collections.abc import Iterator

from cachebench.traces.builder import TraceBuilder
from cachebench.traces.descriptions import project_of
from cachebench.traces.fields import Json, first, label, object_at, objects, seconds, token_count
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench.traces.usage import usage_from_parts

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "tool", "retry", "agent", "compaction")


def _is_own(message: object) -> bool:
    return "role" in object_at(message, "info") and "parts" in object_at(message)


def _recognises(record: Json) -> bool:
    return _is_own(record) or (isinstance(record.get("messages"), list) and any(map(_is_own, record["messages"][:1])))


def _read(log: Log) -> Iterator[Found]:
    loose: dict[str | None, list[Json]] = {}
    for record in log.records():
        if _is_own(record):
            loose.setdefault(label(record["info"].get("sessionID")), []).append(record)
        else:
            yield from _session(object_at(record, "info"), objects(record.get("messages")), log)
    for session, messages in loose.items():
        yield from _session({"id": session}, messages, log)


def _session(session: Json, messages: list[Json], log: Log) -> Iterator[Found]:
    builder = log.builder(session.get("id"), subagent=bool(session.get("parentID")))
    builder.trace.project, builder.trace.title = project_of(session.get("directory")), label(session.get("title"))
    reverted, undone_from = False, object_at(session, "revert").get("messageID")
    for message in messages:
        info, parts = object_at(message, "info"), objects(message.get("parts"))
        reverted = reverted or (undone_from is not None and info.get("id") == undone_from)
        if info.get("role") == "assistant":
            _reply(info, parts, builder, reverted)
        elif not reverted and (content := _content(parts)):
            builder.add({"role": "user", "content": content})
    yield builder.trace


def _reply(info: Json, parts: list[Json], builder: TraceBuilder, reverted: bool) -> None:
    steps: list[list[Json]] = [[]]
    for part in parts:
        # Early versions keep a whole tool loop in one message.
        if part.get("type") == "step-start" and any(one.get("type") == "step-finish" for one in steps[-1]):
            steps.append([])
        steps[-1].append(part)
    for step in steps:
        finish = next((part for part in step if part.get("type") == "step-finish"), info if len(steps) == 1 else {})
        call = _call(info, object_at(finish, "tokens"))
        tools = [part for part in step if part.get("type") == "tool"]
        if info.get("summary") is True or reverted:
            if call.input:
                builder.bill(call)
            builder.abandoned(reverted)
        elif call.input or tools or _content(step):
            calls = [
                {"id": one.get("callID"), "name": one.get("tool"), "input": _state(one).get("input")} for one in tools
            ]
            builder.remarks["replies that have no usage, as in an aborted turn"] += call.input == 0
            reply = {"role": "assistant", "content": _content(step), "tool_calls": calls}
            builder.add(reply, None if call.input == 0 else call)
            for tool in tools:
                builder.result(tool.get("callID"), first(_state(tool), "output", "error"))
    if info.get("summary") is True and not info.get("error"):
        builder.compaction()


def _call(info: Json, tokens: Json) -> TraceCall:
    cache = object_at(tokens, "cache")
    usage = usage_from_parts(tokens.get("input"), cache.get("read"), cache.get("write"), tokens.get("output"))
    # Whether reasoning is within the output depends on the version and the provider. The total tells.
    if usage.output is not None and token_count(tokens.get("total")) != (usage.input or 0) + usage.output:
        usage = usage._replace(output=usage.output + (token_count(tokens.get("reasoning")) or 0))
    time = seconds(object_at(info, "time").get("created"))
    call = TraceCall(time, label(info.get("modelID")), usage, label(info.get("providerID")))
    # A fork gives its copies new ids, but keeps their times.
    call.key = hash((call.time, call.model, call.input, call.output)) if call.time and call.input else None
    return call


def _state(tool: Json) -> Json:
    return object_at(tool, "state")


def _content(parts: list[Json]) -> list[Json]:
    return [part for part in parts if part.get("type") not in _BOOKKEEPING and not part.get("ignored")]


FORMAT = Format("opencode", _recognises, _read)
