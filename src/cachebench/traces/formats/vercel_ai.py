"""The Vercel AI SDK's UI messages. One assistant message holds a whole tool loop, with a `step-start` for each call."""

from cachebench.traces.fields import Json, first, holds, object_at, objects
from cachebench.traces.formats import Format, Rank
from cachebench.traces.layouts import conversations_in

_RESULT_KEYS = ("output", "result", "errorText")


def _is_own(item: Json) -> bool:
    return item.get("role") == "assistant" and (
        bool(objects(item.get("toolInvocations")))
        or any(part.get("type") == "step-start" or _tool_of(part) for part in objects(item.get("parts")))
    )


def _plain(item: Json) -> list[Json] | None:
    if not _is_own(item):
        return None
    steps: list[list[Json]] = [[]]
    older = [{"toolInvocation": one} for one in objects(item.get("toolInvocations"))]
    for part in objects(item.get("parts")) or [*older, {"type": "text", "text": item.get("content")}]:
        # Without markers, text after a tool's result can only come from another call.
        if part.get("type") == "step-start" or (part.get("type") == "text" and any(map(_tool_of, steps[-1]))):
            steps.append([])
        if part.get("type") != "step-start" and (part.get("type") != "text" or part.get("text")):
            steps[-1].append(part)
    steps = list(filter(None, steps))
    # The message's time and usage, where an application saves them, are those of the whole loop.
    beside = object_at(item, "metadata") | item if len(steps) == 1 else {}
    return [message for step in steps for message in _step(step, beside)]


def _step(parts: list[Json], beside: Json) -> list[Json]:
    tools = list(filter(None, map(_tool_of, parts)))
    reply = {key: beside.get(key) for key in ("usage", "model", "createdAt")}
    reply |= {"role": "assistant", "content": [part for part in parts if not _tool_of(part)], "tool_calls": tools}
    results = [
        {"role": "tool", "tool_call_id": tool["toolCallId"], "content": first(tool, *_RESULT_KEYS)}
        for tool in tools
        if not tool.keys().isdisjoint(_RESULT_KEYS)
    ]
    return [reply, *results]


def _tool_of(part: Json) -> Json | None:
    tool = object_at(part, "toolInvocation") or part
    if "toolCallId" not in tool or "state" not in tool:
        return None
    return {"toolName": str(part.get("type")).removeprefix("tool-"), **tool}


FORMAT = Format(
    "vercel-ai", lambda record: holds(record, _is_own), lambda log: conversations_in(log, _plain), Rank.OWN_MESSAGES
)
